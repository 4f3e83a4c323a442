"""Small checks that each say where a fault is."""

import re
from collections.abc import Collection, Iterable, Iterator

from trials.core.errors import quoted

# A path within the history or the thread, and a sentence.
Fault = tuple[str, str]

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]|^\s|\s$")


def name_faults(path: str, names: Iterable[str | None]) -> Iterator[Fault]:
    for name in names:
        if name is not None and _UNPRINTABLE.search(name):
            yield path, f"{quoted(name)} has a control character, or starts or ends with a space."


def unknown(path: str, names: Iterable[str | None], known: Collection[str], what: str) -> Iterator[Fault]:
    for name in names:
        if name is not None and name not in known:
            yield path, f"{quoted(name)} is not {what}."


def repeats(path: str, names: Iterable[str]) -> Iterator[Fault]:
    seen = set()
    for name in names:
        if name in seen:
            yield path, f"duplicate id {quoted(name)}."
        seen.add(name)
