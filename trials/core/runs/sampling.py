"""Chooses what a run with a `limit` reads."""

from collections.abc import Iterable
from itertools import chain, zip_longest

from trials.core.formats import jsontext


def chosen(groups: Iterable[Iterable[str]], limit: int | None) -> set[str]:
    """Up to `limit` names, taken from each group in turn.

    The order within a group is that of the names' hashes. So the choice is the same each time, it does not favour
    the start of a file, and a higher limit keeps all that a lower one chose.
    """
    in_order = [sorted(set(names), key=jsontext.digest) for names in groups]
    in_turn = chain.from_iterable(zip_longest(*in_order))
    return set([name for name in in_turn if name is not None][:limit])
