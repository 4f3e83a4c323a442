"""A user's source as the turns that an outside memory is given."""

import re
from collections.abc import Iterator

from trials.core.formats import jsontext
from trials.core.memory.history import Message
from trials.core.memory.interface import Turn


def turns_from(owner: str, source: str) -> list[Turn]:
    """No other user's turns have these keys, so a leak between spaces shows."""
    prefix = jsontext.digest([owner, source])[:10]
    texts = enumerate(_pieces(source))
    return [Turn(f"{prefix}-{position:06}", Message(type="chatter", text=text)) for position, text in texts]


def _pieces(source: str) -> Iterator[str]:
    """Paragraphs. A long one goes a passage at a time, so that a memory that only points can fit it in its cap."""
    from trials.core.memory.methods import splitting  # `regex` stays out of start-up.

    for paragraph in filter(None, map(str.strip, re.split(r"\n[^\S\n]*\n", source))):
        if splitting.word_total(paragraph) <= splitting.MOST_PASSAGE_WORDS:
            yield paragraph
        else:
            yield from filter(None, splitting.passages(paragraph))
