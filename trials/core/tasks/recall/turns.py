"""A user's source as the turns that an outside memory is given."""

import re
from collections.abc import Iterator

from trials.core.formats import jsontext
from trials.core.memory.history import Message
from trials.core.memory.interface import Turn
from trials.core.memory.items import keyed


def turns_from(owner: str, source: str) -> list[Turn]:
    messages = (Message(type="chatter", text=text) for text in _pieces(source))
    return keyed(jsontext.digest([owner, source]), messages)


def _pieces(source: str) -> Iterator[str]:
    """Paragraphs. A long one goes a passage at a time, so that a memory that only points can fit it in its cap."""
    from trials.core.memory.methods import splitting  # `regex` stays out of start-up.

    for paragraph in filter(None, map(str.strip, re.split(r"\n[^\S\n]*\n", source))):
        if splitting.word_total(paragraph) <= splitting.MOST_PASSAGE_WORDS:
            yield paragraph
        else:
            yield from filter(None, splitting.passages(paragraph))
