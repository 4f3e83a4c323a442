"""Where each task's samples, answers and reports are kept."""

from trials.core.tasks.registry import TASKS
from trials.services.runs.stores.base import TaskStore
from trials.services.runs.stores.recall import RecallStore
from trials.services.runs.stores.revision import RevisionStore
from trials.services.runs.stores.self_contained import SelfContainedStore

_OWN_STORES: dict[str, type[TaskStore]] = {"recall": RecallStore, "revision": RevisionStore}


def store_for(task_name: str) -> TaskStore:
    return _OWN_STORES.get(task_name, SelfContainedStore)(TASKS[task_name])
