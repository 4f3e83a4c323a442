"""The recall task's suites of plain sources, which come from a file or from the bench."""

from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.memory.interface import Question, Turn
from trials.core.runs.frozen import Frozen
from trials.core.runs.ingestion_estimates import Workload
from trials.core.tasks.recall.conversations.files import path_holds_conversations
from trials.core.tasks.recall.conversations.task import ConversationTask
from trials.core.tasks.recall.protocol import MODES, RecallProtocol
from trials.core.tasks.recall.task import RecallTask
from trials.core.tasks.recall.turns import turns_from
from trials.core.tasks.task import Sample
from trials.models import Run, User
from trials.queries import runs, suites
from trials.services.memories.source_packets import Source
from trials.services.runs.stores.base import Choice, Resolved, file_named
from trials.services.runs.stores.remembered import RememberedStore, packet_under, with_the_benchs_memories, workload_of


class RecallStore(RememberedStore):
    def choices(self, person: User) -> dict[str, Choice]:
        return {
            "suite": Choice({name: name for name in suites.suite_names()}),
            "modes": Choice({mode: mode for mode in MODES}, ticked=MODES),
        }

    def variant_for(self, protocol: RecallProtocol, folder: Path | None) -> str:
        path = file_named(protocol.suite, folder)
        has_conversations = path_holds_conversations(path) if path else protocol.suite in suites.of_conversations()
        return ConversationTask.variant if has_conversations else ""

    def resolve(self, protocol: RecallProtocol, person: User | None, folder: Path | None) -> Resolved:
        protocol = with_the_benchs_memories(protocol)
        if protocol.errata is not None:
            raise InputError("$.errata: they are for LoCoMo's own file, and this suite is not that.")
        if file_named(protocol.suite, folder):
            return Resolved(self.with_versions(self.task.load(protocol, folder)))
        if protocol.source is not None and folder is None:
            raise InputError("$.source: store the suite first.")
        suite = suites.usable_suite(protocol.suite)
        notices = suites.suite_notices(protocol.suite)
        if protocol.encoding or protocol.source:
            notices.append('The suite is a stored one, so the protocol\'s "encoding" and "source" change nothing.')
        return Resolved(self.with_versions(self.task.frozen(replace(protocol, source=None), suite, notices)))

    def sources(self, run: Run) -> Collection[Source]:
        return _sources(run, run.frozen_hash).values()

    def workload(self, resolved: Resolved) -> Workload:
        return workload_of(_sources_in(resolved.frozen).values())

    def with_evidence(self, run: Run, sample: Sample[Any, Any], arm: str | None) -> Sample[Any, Any]:
        if arm is None:
            return sample
        source = _sources(run, run.frozen_hash)[sample.public.user]
        packet = packet_under(run, arm, source, Question(sample.public.question))
        return replace(sample, public=sample.public._replace(evidence=packet.lines(), packet_words=packet.words))


@lru_cache(maxsize=8)
def _sources(run: Run, frozen_hash: str) -> dict[str, Source]:
    return _sources_in(runs.frozen_of(run))


def _sources_in(frozen: Frozen) -> dict[str, Source]:
    """By user."""
    asked: dict[str, list[Question]] = {}
    for sample in RecallTask().samples_to_run(frozen):
        asked.setdefault(sample.public.user, []).append(Question(sample.public.question))
    whole = RecallTask().sources(frozen.dataset)
    return {user: _source(user, turns_from(user, whole[user][0].text), questions) for user, questions in asked.items()}


def _source(user: str, turns: list[Turn], questions: list[Question]) -> Source:
    return Source(jsontext.digest([user, turns]), lambda: turns, questions, has_turns=bool(turns))
