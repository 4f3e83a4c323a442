"""Refuses a large corpus file that is past a limit before it is parsed."""

from contextlib import suppress

import msgspec

from trials.core.errors import quoted
from trials.core.formats.json_files import LARGE_BYTES, MALFORMED, list_length, refuse_over
from trials.core.formats.text import MAX_MESSAGE_CHARS, as_utf8
from trials.core.memory.history import MAX_MESSAGES
from trials.core.tasks.revision.corpus import MAX_HISTORIES


class _Unparsed(msgspec.Struct):
    histories: list[msgspec.Raw] = []
    threads: dict[str, msgspec.Raw] = {}


class _Message(msgspec.Struct, gc=False):
    text: str = ""


class _Public(msgspec.Struct):
    messages: list[_Message] = []


class _History(msgspec.Struct):
    public: _Public = msgspec.field(default_factory=_Public)


def check_corpus_sizes(data: bytes) -> None:
    if len(data) <= LARGE_BYTES:
        return
    with suppress(*MALFORMED):
        text = as_utf8(data)
        refuse_over(MAX_HISTORIES, list_length(text, "histories"), "histories")
        file = msgspec.json.decode(text, type=_Unparsed)
        for index, raw in enumerate(file.histories):
            messages = msgspec.json.decode(raw, type=_History).public.messages
            _check_messages(messages, f"histories[{index}].public.messages")
        for name, raw in file.threads.items():
            _check_messages(msgspec.json.decode(raw, type=list[_Message]), f"threads[{quoted(name)}]")


def _check_messages(messages: list[_Message], path: str) -> None:
    refuse_over(MAX_MESSAGES, len(messages), path)
    for position, message in enumerate(messages):
        if len(message.text) > MAX_MESSAGE_CHARS:
            refuse_over(MAX_MESSAGE_CHARS, len(message.text), f"{path}[{position}].text", " characters")
