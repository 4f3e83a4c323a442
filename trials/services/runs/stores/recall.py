"""The recall task's suites, which come from a file or from the bench."""

from pathlib import Path

from msgspec.structs import replace

from trials.core.errors import InputError
from trials.core.tasks.recall.protocol import MODES, RecallProtocol
from trials.models import User
from trials.queries import suites
from trials.services.runs.stores.base import Choice, Resolved, file_named
from trials.services.runs.stores.self_contained import SelfContainedStore


class RecallStore(SelfContainedStore):
    def choices(self, person: User) -> dict[str, Choice]:
        return {
            "suite": Choice({name: name for name in suites.suite_names()}),
            "modes": Choice({mode: mode for mode in MODES}, ticked=MODES),
        }

    def resolve(self, protocol: RecallProtocol, person: User | None, folder: Path | None) -> Resolved:
        if file_named(protocol.suite, folder):
            return super().resolve(protocol, person, folder)
        if protocol.source is not None and folder is None:
            raise InputError("$.source: store the suite first.")
        suite = suites.stored_suite(protocol.suite)
        notices = suites.suite_notices(protocol.suite)
        if protocol.encoding or protocol.source:
            notices.append('The suite is a stored one, so the protocol\'s "encoding" and "source" change nothing.')
        return Resolved(self.task.frozen(replace(protocol, source=None), suite, notices))
