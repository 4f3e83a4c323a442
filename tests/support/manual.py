"""The manual's examples."""

import re
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


class Block(NamedTuple):
    language: str
    text: str
    # The file that the prose before it says to save it as.
    filename: str | None


def blocks_in_order(page):
    found = re.findall(r"(.*?)```(\w+)\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    return [
        Block(language, text, next(iter(re.findall(r"Save this as `(.+?)`", prose)), None))
        for prose, language, text in found
    ]


def lines_missing(shown, printed):
    """Those of the manual's that were not printed. In the manual, … stands for any text."""
    patterns = {line: ".*".join(map(re.escape, line.split("…"))) for line in shown.splitlines()}
    return [line for line, pattern in patterns.items() if not re.search(f"^{pattern}$", printed, re.MULTILINE)]
