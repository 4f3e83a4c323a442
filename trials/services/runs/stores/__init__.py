"""Where a run's samples, answers and estimates are kept: with the run itself, or in a corpus and a study."""

from trials.core.runs.protocol import RunProtocol
from trials.models import Run
from trials.services.runs import run_queries
from trials.services.runs.stores.base import Store
from trials.services.runs.stores.corpus import CorpusStore
from trials.services.runs.stores.snapshot import SnapshotStore


def store_for(protocol: RunProtocol) -> Store:
    return CorpusStore() if protocol.dataset_key == "corpus" else SnapshotStore()


def store_of(run: Run) -> Store:
    return store_for(run_queries.frozen_of(run).protocol)
