"""Corpora that can measure: secret, varied, and too long for the word cap."""

import secrets
from collections.abc import Callable

from trials.core.errors import InputError
from trials.core.formats.values import check_name
from trials.core.tasks.revision.claims import GENERATED
from trials.core.tasks.revision.corpus import MAX_HISTORIES, Corpus, History
from trials.core.tasks.revision.files.corpus import MAX_FILE_BYTES
from trials.core.tasks.revision.generator.dice import Dice, token
from trials.core.tasks.revision.generator.domains import domains
from trials.core.tasks.revision.generator.pairs import KINDS, generate_pair
from trials.core.tasks.revision.generator.policies import SHAPES

# Raise this when any seed would give other bytes.
GENERATOR_VERSION = 1

DEFAULT_FAMILIES = 60
DEFAULT_MESSAGES = 400
FEWEST_MESSAGES = 80
MOST_MESSAGES = 10_000

_PER_FAMILY = 2 * len(KINDS)
# Upper estimates of a history's size in a file.
_BYTES_A_MESSAGE = 125
_BYTES_A_HISTORY = 20_000


def check_request(name: str, families: int, messages: int) -> None:
    check_name(name)
    if not FEWEST_MESSAGES <= messages <= MOST_MESSAGES:
        raise InputError(f"A history has {FEWEST_MESSAGES} to {MOST_MESSAGES:,} messages, not {messages:,}.")
    fit = min(MAX_HISTORIES, MAX_FILE_BYTES // (_BYTES_A_HISTORY + messages * _BYTES_A_MESSAGE)) // _PER_FAMILY
    if not 1 <= families <= fit:
        raise InputError(f"With {messages:,} messages, a corpus file of 1 GiB holds 1 to {fit:,} families.")


def generate_corpus(
    name: str,
    families: int = DEFAULT_FAMILIES,
    messages: int = DEFAULT_MESSAGES,
    seed: str | int | None = None,
    step: Callable[[], None] = lambda: None,
) -> Corpus:
    """The seed gives every key, so by default it is random and is kept nowhere. `step` is called for each family."""
    check_request(name, families, messages)
    secret = f"{GENERATOR_VERSION} {secrets.token_hex(32) if seed is None else seed}"
    dice = Dice(secret)
    histories = []
    settings = dice.shuffled(domains())
    shapes = dice.shuffled(SHAPES)
    for number in range(families):
        domain = settings[number % len(settings)]
        shape = shapes[number % len(shapes)]
        for kind in KINDS:
            place = secret, number, kind
            labels = f"f-{token(secret, number, 'family')}", f"p-{token(*place, 'pair')}", kind
            for side, parts in enumerate(generate_pair(Dice(*place), domain, shape, kind, messages)):
                histories.append(History(f"h-{token(*place, side, length=12)}", *labels, *parts))
        step()
    return Corpus(name, GENERATED, tuple(sorted(histories, key=lambda history: history.id)))
