"""For any task whose samples are frozen whole with each run."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from trials.core.runs.conditions import rotated
from trials.core.tasks.task import Sample, SelfContainedTask
from trials.models import Run, RunTrial, User
from trials.queries import runs
from trials.services.runs.plans import PlannedTrial
from trials.services.runs.stores.base import Resolved, TaskStore


class SelfContainedStore(TaskStore):
    task: SelfContainedTask[Any, Any]

    def resolve(self, protocol: Any, person: User | None, folder: Path | None) -> Resolved:
        return Resolved(self.task.load(protocol, folder))

    def count_samples(self, resolved: Resolved) -> int:
        return len(self.task.samples(resolved.frozen.material))

    def plan(self, run: Run) -> Iterator[PlannedTrial]:
        protocol = runs.frozen_of(run).protocol
        conditions = protocol.condition_names
        for repeat in range(protocol.repeats):
            for number, sample in enumerate(_samples(self.task, run, run.frozen_hash)):
                for condition in rotated(conditions, number + repeat):
                    yield PlannedTrial(sample.id, number, condition, repeat + 1)

    def sample(self, run: Run, trial: RunTrial) -> Sample[Any, Any]:
        return _samples(self.task, run, run.frozen_hash)[trial.row_number]

    def describe(self, run: Run, trial: RunTrial) -> dict[str, str]:
        return self.task.describe(self.sample(run, trial))


@lru_cache(maxsize=8)
def _samples(task: SelfContainedTask[Any, Any], run: Run, frozen_hash: str) -> Sequence[Sample[Any, Any]]:
    return task.samples(runs.frozen_of(run).material)
