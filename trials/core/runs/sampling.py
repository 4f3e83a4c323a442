"""Chooses the samples that a run with a `limit` reads, and those that a dry run looks at."""

from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from math import ceil
from typing import TypeVar

from trials.core.formats import jsontext

T = TypeVar("T")
# How many samples or spaces a dry run looks at.
TYPICAL_SAMPLES = 16


def chosen(groups: Iterable[Iterable[str]], limit: int | None) -> set[str]:
    """Up to `limit` names, taken from each group in turn.

    The order within a group is that of the names' hashes. So the choice is the same each time, it does not favour
    the start of a file, and a higher limit keeps all that a lower one chose.
    """
    in_order = [sorted(set(names), key=jsontext.digest) for names in groups]
    in_turn = chain.from_iterable(zip_longest(*in_order))
    return set([name for name in in_turn if name is not None][:limit])


def spread_over(items: Sequence[T]) -> Sequence[T]:
    """Up to `TYPICAL_SAMPLES` of them, evenly spaced."""
    return items[:: ceil(len(items) / TYPICAL_SAMPLES) or 1]
