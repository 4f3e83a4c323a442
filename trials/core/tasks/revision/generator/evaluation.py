"""Generate evaluation corpora in either style: varied histories with secret keys, too long to fit the word cap."""

import secrets
from collections.abc import Callable, Iterator
from itertools import count, cycle, islice
from typing import NamedTuple

from trials.core.errors import InputError, quoted
from trials.core.formats.text import check_name
from trials.core.memory.history import Style
from trials.core.tasks.revision.corpus import LEVELS, MAX_HISTORIES, Background, Corpus, History, Origin
from trials.core.tasks.revision.files.corpus import MAX_FILE_BYTES
from trials.core.tasks.revision.generator.domains import Dice, domains, token
from trials.core.tasks.revision.generator.pairs import KINDS, generate_pair
from trials.core.tasks.revision.generator.policies import SHAPES
from trials.core.tasks.revision.generator.threads.background import Chat
from trials.core.tasks.revision.generator.threads.families import generate_family
from trials.core.tasks.revision.generator.threads.settings import settings
from trials.core.tasks.revision.instructions import GENERATED, PRIVATE_CHAT

# Raise a style's version whenever its output changes for any seed.
GENERATOR_VERSION = 1
THREAD_GENERATOR_VERSION = 2

DEFAULT_FAMILIES = 60
# In place of a level: the families take the levels in turn.
MIXED = "mixed"
LEVEL_CHOICES = (MIXED, *LEVELS)

_PER_FAMILY = 2 * len(KINDS)


class Sizes(NamedTuple):
    """The default and allowed numbers of messages in one history or thread."""

    default: int
    fewest: int
    most: int
    # Upper estimates of a family's size in a file.
    bytes_per_message: int
    other_bytes: int


SIZES: dict[Style, Sizes] = {
    "labelled": Sizes(400, 80, 10_000, 125 * _PER_FAMILY, 20_000 * _PER_FAMILY),
    "thread": Sizes(2000, 300, 100_000, 400, 100_000),
}


def check_request(
    name: str, families: int, messages: int, style: Style = "labelled", level: str = MIXED, chat: Chat | None = None
) -> None:
    """Raise `InputError` if the name, a size, the level or the background is invalid."""
    check_name(name)
    if level not in LEVEL_CHOICES:
        raise InputError(f"There is no level {quoted(level)}. The levels are {', '.join(LEVEL_CHOICES)}.")
    if level != MIXED and style != "thread":
        raise InputError("Only threads have levels. Choose the style thread, or leave the level out.")
    sizes = SIZES[style]
    if not sizes.fewest <= messages <= sizes.most:
        whole = "thread" if style == "thread" else "history"
        raise InputError(f"A {whole} has {sizes.fewest} to {sizes.most:,} messages, not {messages:,}.")
    fit = min(MAX_HISTORIES // _PER_FAMILY, MAX_FILE_BYTES // (sizes.other_bytes + messages * sizes.bytes_per_message))
    if not 1 <= families <= fit:
        raise InputError(f"With {messages:,} messages, a corpus file of 1 GiB holds 1 to {fit:,} families.")
    if chat and style != "thread":
        raise InputError("Only threads have a background. Choose the style thread, or leave the background out.")
    if chat:
        chat.check(messages)


def generate_corpus(
    name: str,
    families: int = DEFAULT_FAMILIES,
    messages: int | None = None,
    seed: str | int | None = None,
    step: Callable[[], None] = lambda: None,
    style: Style = "labelled",
    level: str = MIXED,
    chat: Chat | None = None,
) -> Corpus:
    """Generate a corpus, calling `step` after each family.

    The seed determines every key, so by default it is random and is not stored.
    """
    messages = SIZES[style].default if messages is None else messages
    check_request(name, families, messages, style, level, chat)
    secret = str(secrets.token_hex(32) if seed is None else seed)
    histories = []
    mix = (chat, Background(chat.share, token(secret, "background", length=32))) if chat else None
    endless = (
        _thread_families(secret, messages, level, mix) if style == "thread" else _labelled_families(secret, messages)
    )
    for family in islice(endless, families):
        histories += family
        step()
    # A thread corpus keeps each family together, so that code that reads it in order holds few threads in memory.
    histories.sort(key=lambda history: (history.family if style == "thread" else "", history.id))
    if mix:
        return Corpus(name, PRIVATE_CHAT, tuple(histories), Origin(background=mix[1]))
    return Corpus(name, GENERATED, tuple(histories))


def _labelled_families(seed: str, messages: int) -> Iterator[list[History]]:
    secret = f"{GENERATOR_VERSION} {seed}"
    dice = Dice(secret)
    shuffled_domains = dice.shuffled(domains())
    shapes = dice.shuffled(SHAPES)
    for number, domain, shape in zip(count(), cycle(shuffled_domains), cycle(shapes)):
        family = []
        for kind in KINDS:
            place = secret, number, kind
            labels = f"f-{token(secret, number, 'family')}", f"p-{token(*place, 'pair')}", kind
            for side, parts in enumerate(generate_pair(Dice(*place), domain, shape, kind, messages)):
                family.append(History(f"h-{token(*place, side, length=12)}", *labels, *parts))
        yield family


def _thread_families(
    seed: str, messages: int, wanted: str, mix: tuple[Chat, Background] | None
) -> Iterator[list[History]]:
    secret = f"threads {THREAD_GENERATOR_VERSION} {seed}"
    levels = [level for level in LEVELS if wanted in (level, MIXED)]
    for number, setting, level in zip(count(), cycle(Dice(secret).shuffled(settings())), cycle(levels)):
        yield generate_family(secret, number, setting, messages, level, mix)
