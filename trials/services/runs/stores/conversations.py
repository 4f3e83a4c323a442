"""The recall task's suites of conversations. A run freezes the cases, and the bench stores each conversation once."""

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from trials.adapters.memories import built_in, dense, kinds
from trials.core.errors import InputError
from trials.core.memory.built_in import describe, tag
from trials.core.memory.companion import companion_name
from trials.core.memory.interface import Item, Question, Turn
from trials.core.memory.items import packet_from
from trials.core.memory.methods.controls import FullHistory
from trials.core.reports.table import SampleNote
from trials.core.runs.conditions import Condition
from trials.core.runs.frozen import Frozen
from trials.core.runs.ingestion_estimates import Workload
from trials.core.runs.outside_arm import OutsideArm
from trials.core.runs.prompts import Prompt
from trials.core.tasks.recall.conversations.errata import with_errata_at
from trials.core.tasks.recall.conversations.files import load_conversations
from trials.core.tasks.recall.conversations.longmemeval import as_its_authors_score_it
from trials.core.tasks.recall.conversations.protocol import BUILT_IN_ARMS, DEFAULT_WORD_CAP, ConversationProtocol
from trials.core.tasks.recall.conversations.scoring import Key, can_be_traced
from trials.core.tasks.recall.conversations.suite import ConversationSuite
from trials.core.tasks.recall.conversations.task import Asked, ConversationTask
from trials.core.tasks.task import Sample
from trials.models import Run, User
from trials.queries import arms, runs, suites
from trials.services.memories.source_packets import Source
from trials.services.runs import catalogue
from trials.services.runs.stores import remembered
from trials.services.runs.stores.base import Choice, Resolved, file_named, path_in


class ConversationStore(remembered.RememberedStore):
    task: ConversationTask
    default_word_cap = DEFAULT_WORD_CAP

    def choices(self, person: User) -> dict[str, Choice]:
        names = [name for name in BUILT_IN_ARMS if name != dense.Dense.name or dense.installed()]
        names += [name for memory in arms.outside_memories() for name in (memory, companion_name(memory))]
        in_use = suites.suite_names()
        return {
            "suite": Choice({name: name for name in suites.of_conversations() if name in in_use}),
            "arms": Choice({name: describe(tag(name)) for name in names}, ticked=["bm25", "no_memory"]),
        }

    def resolve(self, protocol: ConversationProtocol, person: User | None, folder: Path | None) -> Resolved:
        completed = remembered.with_the_benchs_memories(protocol).completed()
        path = file_named(protocol.suite, folder)
        suite, spool = load_conversations(path) if path else (suites.usable_suite(protocol.suite), None)
        assert isinstance(suite, ConversationSuite)
        if protocol.errata is not None:
            if folder is None:
                raise InputError(
                    "$.errata: it names a file, so only `revbench run` takes it. Upload it with the suite."
                )
            suite = with_errata_at(suite, path_in(folder, protocol.errata))
        usual = ConversationProtocol(task=protocol.task, model=protocol.model)
        idle = [key for key in ("encoding", "source", "grader") if getattr(protocol, key) != getattr(usual, key)]
        notices = [f'The suite holds conversations, so the protocol\'s "{key}" changes nothing.' for key in idle]
        # The content is frozen, so moving its files changes nothing.
        completed = replace(completed, suite=suite.name, source=None, errata=None)
        return Resolved(self.with_versions(self.task.frozen(completed, suite, notices)), spool)

    def as_read_today(self, dataset: ConversationSuite) -> ConversationSuite:
        return as_its_authors_score_it(dataset)

    def longest_prompt(self, resolved: Resolved) -> Prompt:
        frozen = resolved.frozen
        words = {conversation.hash: conversation.words for conversation in frozen.dataset.conversations}
        sample = max(self.task.samples_to_run(frozen), key=lambda one: words[one.public.transcript])
        prompts = (self._stood_in_for(resolved, sample, condition) for condition in frozen.protocol.conditions())
        return max(prompts, key=lambda prompt: len(prompt.evidence))

    def typical_prompts(self, resolved: Resolved, condition: Condition) -> list[Prompt]:
        return [self._stood_in_for(resolved, sample, condition) for sample in self.typical_samples(resolved)]

    def _stood_in_for(self, resolved: Resolved, sample: Sample[Asked, Key], condition: Condition) -> Prompt:
        """A memory's packet is stood in for by as many of the first turns as the cap allows."""
        turns_of = resolved.unstored.turns if resolved.unstored else suites.turns_of
        turns = turns_of(sample.public.transcript) if condition.memory else []
        cap = None if condition.memory == FullHistory.name else condition.word_cap
        packet = packet_from([Item(sources=[turn.key for turn in turns])], turns, cap)
        return self.task.prompt(sample.public._replace(evidence=packet.lines()))

    def store_dataset(self, resolved: Resolved) -> None:
        if resolved.unstored:
            catalogue.store_transcripts(resolved.unstored)

    def memories(self, frozen: Frozen) -> list[OutsideArm]:
        wanted = dict.fromkeys(one.memory for one in frozen.protocol.conditions() if isinstance(one.memory, str))
        pointing = arms.showing_originals()
        outside = [
            kinds.outside_arm(name, settings, shows_originals=settings.endpoint in pointing)
            for name, settings in frozen.protocol.outside_memories().items()
        ]
        return [built_in.as_memory(name) for name in wanted if name in BUILT_IN_ARMS] + outside

    def sources(self, run: Run) -> Collection[Source]:
        return _sources(run, run.frozen_hash).values()

    def workload(self, resolved: Resolved) -> Workload:
        turns_of = resolved.unstored.turns if resolved.unstored else suites.turns_of
        return remembered.workload_of(_sources_in(resolved.frozen, turns_of).values())

    def with_evidence(self, run: Run, sample: Sample[Any, Any], arm: str | None) -> Sample[Any, Any]:
        asked = sample.public
        if arm is None:
            return replace(sample, public=asked._replace(origins=[]))
        source = _sources(run, run.frozen_hash)[asked.transcript]
        packet = remembered.packet_under(run, arm, source, asked.question)
        asked = asked._replace(evidence=packet.lines(), packet_words=packet.words)
        if _can_be_traced(run, run.frozen_hash, remembered.principal_of(run, arm)):
            claimed = packet.origins if packet.counted else None
            asked = asked._replace(origins=packet.counted_origins, claimed_origins=claimed)
        return replace(sample, public=asked)

    def sample_notes(self, run: Run) -> dict[str, SampleNote]:
        notes = super().sample_notes(run)
        if errata := runs.frozen_of(run).dataset.errata:
            disputed = set(errata.disputed)
            for name, note in notes.items():
                note.columns["disputed"] = "true" if name in disputed else "false"
        return notes


@lru_cache(maxsize=8)
def _sources(run: Run, frozen_hash: str) -> dict[str, Source]:
    return _sources_in(runs.frozen_of(run), _turns_of)


def _sources_in(frozen: Frozen, turns_of: Callable[[str], Sequence[Turn]]) -> dict[str, Source]:
    """By the hash of its turns, so two conversations that are the same are read once."""
    asked: dict[str, list[Question]] = {}
    for sample in ConversationTask().samples_to_run(frozen):
        asked.setdefault(sample.public.transcript, []).append(sample.public.question)
    sizes = {conversation.hash: conversation.turns for conversation in frozen.dataset.conversations}
    return {
        stamp: Source(stamp, partial(turns_of, stamp), questions, has_turns=bool(sizes[stamp]))
        for stamp, questions in asked.items()
    }


@lru_cache(maxsize=4)
def _turns_of(transcript_hash: str) -> Sequence[Turn]:
    """Trials go conversation by conversation, so the last few are enough."""
    return suites.turns_of(transcript_hash)


@lru_cache(maxsize=64)
def _can_be_traced(run: Run, frozen_hash: str, memory: str) -> bool:
    built = remembered.packets_of(run, memory, _sources(run, frozen_hash).values())
    return can_be_traced(one.packet for one in built)
