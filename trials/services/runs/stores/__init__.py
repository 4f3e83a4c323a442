"""Where each task's samples, answers and reports are kept."""

from trials.core.tasks.registry import every_task
from trials.models import Run
from trials.queries import runs
from trials.services.runs.stores.base import TaskStore
from trials.services.runs.stores.conversations import ConversationStore
from trials.services.runs.stores.recall import RecallStore
from trials.services.runs.stores.revision import RevisionStore
from trials.services.runs.stores.self_contained import SelfContainedStore

_OWN_STORES: dict[str, type[TaskStore]] = {
    "recall": RecallStore,
    "conversations": ConversationStore,
    "revision": RevisionStore,
}


def store_for(task_key: str) -> TaskStore:
    return _OWN_STORES.get(task_key, SelfContainedStore)(every_task()[task_key])


def store_of(run: Run) -> TaskStore:
    return store_for(runs.frozen_of(run).task_key)
