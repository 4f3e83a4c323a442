"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Iterator

from trials.core.formats.tables import Table


def escaped(text: str) -> str:
    """One line. An underscore inside a word is no emphasis, so names such as nn_full stay readable."""
    one_line = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|#~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line)


def bullets(lines: Iterable[str]) -> Iterator[str]:
    items = [f"- {escaped(line)}" for line in lines]
    yield from [*items, ""] if items else ()


def paragraphs(texts: Iterable[str]) -> Iterator[str]:
    return (f"{escaped(text)}\n" for text in texts if text)


def table(shown: Table) -> Iterator[str]:
    yield f"### {escaped(shown.title)}\n"
    for cells in (shown.columns, ["---"] * len(shown.columns), *shown.text_rows):
        yield f"| {' | '.join(map(escaped, cells))} |"
    yield f"\n{escaped(shown.note)}\n" if shown.note else ""


def block(text: str, language: str = "") -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`+", f"{text} `")))
    return f"{fence}{language}\n{text}\n{fence}\n"
