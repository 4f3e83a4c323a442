"""Parse the commands' arm arguments: NAME, NAME=MODULE:CLASS, NAME=URL, NAME=FILE or NAME=PROTOCOL."""

import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from trials.adapters.memories import sources
from trials.core.errors import InputError, Notify, quoted, suggestion
from trials.core.formats import jsontext
from trials.core.formats.json_files import read_document
from trials.core.memory.arm import Arm, CompanionArm
from trials.core.memory.built_in import check_new_name
from trials.core.memory.items import PrebuiltArm
from trials.core.runs.memory_kinds import MemorySettings, completed_memory, why_spaces_stay
from trials.core.runs.packet_builder import OutsideArm
from trials.core.runs.settings import MODEL, Chat
from trials.core.tasks.recall.conversations.task import BUILT_IN_ARMS
from trials.core.tasks.revision.corpus import Corpus
from trials.core.tasks.revision.files.answers import parse_packets
from trials.management.base import read_input, use_database
from trials.services.memories.arm_queries import outside_memories
from trials.services.memories.packets import make_arms, memories_behind

logger = logging.getLogger(__name__)

ARM_HELP = (
    "a built-in, installed or registered arm's NAME, NAME=MODULE:CLASS for a memory in a Python file, "
    "NAME=URL for the HTTP contract, NAME=FILE of packets, or NAME=PROTOCOL for a memory that a protocol describes"
)
_MISTYPED_CLASS = re.compile(r"\.py(:|$)|^\w+\.[A-Z][a-z]\w*$")


def split(argument: str) -> tuple[str, str]:
    """Split an argument into a name and a source, which may be empty. A bare address or path is named "outside"."""
    name, _, source = argument.partition("=")
    return (name, source) if source or not any(sign in name for sign in "/.:") else ("outside", argument)


def is_address(source: str) -> bool:
    return "://" in source


def memory_in(source: str, name: str) -> MemorySettings | None:
    """Return the memory that a class or a protocol file gives, or else None. A `[memory]` table fits any name."""
    if not is_address(source) and _MISTYPED_CLASS.search(source):
        raise InputError(f"Name a memory as MODULE:CLASS, such as {name}=my_memory:Notes, with a colon and no .py.")
    if sources.is_import_path(source):
        return MemorySettings(kind="python", entry_point=source, retries=0)
    document = None
    if source.lower().endswith(".toml") and not is_address(source):
        document = read_document(read_input(source))
    elif source.lower().endswith(".json") and not is_address(source):
        with suppress(InputError):  # The file may hold packets instead.
            document = read_document(read_input(source))
    if not isinstance(document, dict) or "history" in document:
        return None
    described = jsontext.convert(document.get("memories", {}), dict[str, dict[str, Any]], "$.memories")
    if name not in described and "memory" not in document:
        offered = f"It describes {', '.join(described)}." if described else "It has no [memories.NAME]."
        raise InputError(f"{source} describes no memory {quoted(name)}. {offered}")
    path = f"$.memories.{name}" if name in described else "$.memory"
    memory = jsontext.convert(described.get(name, document.get("memory")), MemorySettings, path)
    inherits = memory.kind == "compaction" and MODEL in document
    return completed_memory(name, memory, jsontext.convert(document[MODEL], Chat, f"$.{MODEL}") if inherits else None)


def arm_argument(argument: str, corpus: Corpus, api_key_env: str | None, notify: Notify) -> Arm:
    """Return the arm that an argument names, for a corpus of histories."""
    name, source = split(argument)
    if not source:
        if name in (makers := sources.local_makers()):
            return sources.make(name, makers)
        use_database()  # The name may be that of a registered arm.
        (arm,) = make_arms([name])
        return arm.principal if isinstance(arm, CompanionArm) else arm  # The checks add its companion themselves.
    if memory := _outside_arm(name, source, api_key_env):
        return memory
    histories = {history.id: history.public for history in corpus.histories}
    return PrebuiltArm(name, "file", parse_packets(read_input(source), histories, notify).get)


def conversation_arm(argument: str, api_key_env: str | None) -> Arm:
    """Return the arm that an argument names, for a suite of conversations."""
    name, source = split(argument)
    if not source:
        return sources.local_makers()[name]() if name in BUILT_IN_ARMS else _installed_or_registered(name)
    if memory := _outside_arm(name, source, api_key_env):
        return memory
    raise InputError(f"{quoted(source)} is not MODULE:CLASS, an address or a protocol that describes a memory.")


def _outside_arm(name: str, source: str, api_key_env: str | None) -> OutsideArm | None:
    """Return the arm if the source is an address, a class or a protocol that describes a memory, and otherwise None."""
    check_new_name(name)
    if is_address(source):
        return sources.at_address(name, source, api_key_env)
    if memory := memory_in(source, name):
        sources.import_from(Path(source).parent)
        if reason := why_spaces_stay(name, memory):
            logger.warning(reason)
        return sources.outside_arm(name, memory)
    return None


def _installed_or_registered(name: str) -> OutsideArm:
    use_database()
    memories = outside_memories()
    if name not in memories:
        known = [*BUILT_IN_ARMS, *memories]
        hint = f"{suggestion(name, known)} Those that can are {', '.join(known)}."
        raise InputError(f"No arm {quoted(name)} can read conversations.{hint}")
    (memory,) = memories_behind(make_arms([name]))
    return memory
