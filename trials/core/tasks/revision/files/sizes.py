"""Refuses a large file that is past a limit before it is parsed, which would take ten times its size."""

from contextlib import suppress

import msgspec

from trials.core.errors import InputError
from trials.core.formats.text import as_utf8
from trials.core.formats.values import MAX_MESSAGE_CHARS
from trials.core.memory.history import MAX_MESSAGES
from trials.core.tasks.revision.corpus import MAX_HISTORIES

# Below this the parser is quick, and lists every fault.
_LARGE_BYTES = 4 * 1024**2
# The parser words these better.
_MALFORMED = (msgspec.DecodeError, UnicodeError, RecursionError)


class _Skipped(msgspec.Struct, gc=False):
    """An object of which nothing is kept."""


class _Counted(msgspec.Struct):
    histories: list[_Skipped] = []
    cases: list[_Skipped] = []


class _Unparsed(msgspec.Struct):
    histories: list[msgspec.Raw] = []


class _Message(msgspec.Struct, gc=False):
    text: str = ""


class _Public(msgspec.Struct):
    messages: list[_Message] = []


class _History(msgspec.Struct):
    public: _Public = msgspec.field(default_factory=_Public)


def check_suite_sizes(data: bytes, most_cases: int) -> None:
    if len(data) > _LARGE_BYTES:
        with suppress(*_MALFORMED):
            _refuse_over(most_cases, len(msgspec.json.decode(as_utf8(data), type=_Counted).cases), "cases")


def check_corpus_sizes(data: bytes) -> None:
    if len(data) <= _LARGE_BYTES:
        return
    with suppress(*_MALFORMED):
        text = as_utf8(data)
        _refuse_over(MAX_HISTORIES, len(msgspec.json.decode(text, type=_Counted).histories), "histories")
        for index, raw in enumerate(msgspec.json.decode(text, type=_Unparsed).histories):
            path, messages = (
                f"histories[{index}].public.messages",
                msgspec.json.decode(raw, type=_History).public.messages,
            )
            _refuse_over(MAX_MESSAGES, len(messages), path)
            for position, message in enumerate(messages):
                if len(message.text) > MAX_MESSAGE_CHARS:
                    _refuse_over(MAX_MESSAGE_CHARS, len(message.text), f"{path}[{position}].text", " characters")


def _refuse_over(limit: int, count: int, path: str, unit: str = "") -> None:
    if count > limit:
        raise InputError(f"$.{path}: there are {count:,}{unit}. The limit is {limit:,}.")
