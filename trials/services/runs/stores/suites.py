"""Finds the recall suite that a protocol names, in a file or in the database. Its content decides the task."""

from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from trials.adapters.memories.sources import installed_memories
from trials.core.errors import InputError, quoted, suggestion
from trials.core.memory.arm import SUFFIX, companion_name
from trials.core.runs.memory_kinds import MemorySettings, completed_memory
from trials.core.tasks.recall.conversations.files import load_conversations, path_holds_conversations
from trials.core.tasks.recall.conversations.longmemeval import as_its_authors_score_it
from trials.core.tasks.recall.conversations.suite import ConversationSuite, with_errata_at
from trials.core.tasks.recall.conversations.task import ConversationProtocol, ConversationTask
from trials.core.tasks.recall.protocol import RecallProtocol
from trials.core.tasks.recall.suite_files import load_suite
from trials.core.tasks.recall.task import RecallTask
from trials.services.memories import arm_queries
from trials.services.runs import catalogue, run_queries
from trials.services.runs.stores.base import Resolved, file_named, path_in


def resolve_suite(protocol: RecallProtocol, folder: Path | None) -> Resolved:
    path = file_named(protocol.suite, folder)
    has_conversations = path_holds_conversations(path) if path else protocol.suite in run_queries.conversation_suites()
    if has_conversations:
        protocol = _with_known_memories(protocol.converted(ConversationProtocol)).completed()
        return _resolve_conversations(protocol, path, folder)
    return _resolve_plain_suite(_with_known_memories(protocol), path, folder)


def _resolve_plain_suite(protocol: RecallProtocol, path: Path | None, folder: Path | None) -> Resolved:
    if protocol.errata is not None:
        raise InputError.at("$.errata", "they are for LoCoMo's own file, and this suite is not that.")
    if protocol.source is not None and folder is None:
        raise InputError.at("$.source", "store the suite first.")
    notices: list[str] = []
    if path and folder:
        source = folder / protocol.source if protocol.source else None
        suite: Any = load_suite(path, source, protocol.encoding, notices.append)
    else:
        suite = run_queries.usable_suite(protocol.suite)
        notices += run_queries.suite_notices(protocol.suite)
        if protocol.encoding or protocol.source:
            notices.append('The suite is a stored one, so the protocol\'s "encoding" and "source" change nothing.')
    # The content is frozen, so moving its files changes nothing.
    return Resolved(RecallTask().freeze(replace(protocol, suite=suite.name, source=None), suite, notices))


def _resolve_conversations(protocol: RecallProtocol, path: Path | None, folder: Path | None) -> Resolved:
    suite, spool = load_conversations(path) if path else (run_queries.usable_suite(protocol.suite), None)
    assert isinstance(suite, ConversationSuite)
    if protocol.errata is not None:
        if folder is None:
            raise InputError.at(
                "$.errata", "it names a file, so only `revbench run` takes it. Upload it with the suite."
            )
        suite = with_errata_at(suite, path_in(folder, protocol.errata))
    defaults = ConversationProtocol(task=protocol.task, model=protocol.model)
    ignored = [key for key in ("encoding", "source", "grader") if getattr(protocol, key) != getattr(defaults, key)]
    notices = [f'The suite holds conversations, so the protocol\'s "{key}" changes nothing.' for key in ignored]
    frozen = ConversationTask().freeze(replace(protocol, suite=suite.name, source=None, errata=None), suite, notices)
    return Resolved(frozen, spool, partial(catalogue.store_transcripts, spool)) if spool else Resolved(frozen)


def upgraded_dataset(dataset: Any) -> Any:
    """Return a dataset that an earlier release froze, as this release would read it from the same file."""
    return as_its_authors_score_it(dataset) if isinstance(dataset, ConversationSuite) else dataset


def _with_known_memories(protocol: RecallProtocol) -> RecallProtocol:
    """Write each registered or installed memory among the arms into the protocol, so that its settings are frozen."""
    offered = {name: MemorySettings(kind="python") for name in installed_memories()}
    offered |= {row.name: replace(row.memory_settings, endpoint=row.name) for row in arm_queries.registered()}
    offered |= protocol.memories
    memories = dict(protocol.memories)
    for index, arm in enumerate(protocol.arms):
        name = arm if arm in offered else arm.removesuffix(SUFFIX)
        if name in offered:
            memories[name] = completed_memory(name, offered[name])
        elif arm not in protocol.built_in_arms:
            known = [*protocol.built_in_arms, *offered, *map(companion_name, offered)]
            hint = f"{suggestion(arm, known)} This suite's arms are {', '.join(known)}."
            raise InputError.at(f"arms[{index}]", f"There is no arm {quoted(arm)}.{hint}")
    return replace(protocol, memories=memories)
