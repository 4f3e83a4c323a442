"""Refuses a large corpus file that is past a limit before it is parsed."""

from contextlib import suppress

import msgspec

from trials.core.formats.sizes import LARGE_BYTES, MALFORMED, list_length, refuse_over
from trials.core.formats.text import as_utf8
from trials.core.formats.values import MAX_MESSAGE_CHARS
from trials.core.memory.history import MAX_MESSAGES
from trials.core.tasks.revision.corpus import MAX_HISTORIES


class _Unparsed(msgspec.Struct):
    histories: list[msgspec.Raw] = []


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
        for index, raw in enumerate(msgspec.json.decode(text, type=_Unparsed).histories):
            path = f"histories[{index}].public.messages"
            messages = msgspec.json.decode(raw, type=_History).public.messages
            refuse_over(MAX_MESSAGES, len(messages), path)
            for position, message in enumerate(messages):
                if len(message.text) > MAX_MESSAGE_CHARS:
                    refuse_over(MAX_MESSAGE_CHARS, len(message.text), f"{path}[{position}].text", " characters")
