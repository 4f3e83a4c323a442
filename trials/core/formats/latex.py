"""A table as LaTeX that stays on the page, whatever the paper's width."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, groupby

from trials.core.formats.tables import Table
from trials.core.surrogates import utf8_lines

_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\u2212": "$-$"}
_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_ESCAPES |= {"\u2013": "--", "≤": r"$\leq$", "≥": r"$\geq$"} | {sign: f"\\{sign}" for sign in "#$%&_{}"}
_CELL_CHARACTERS = 22
# A float cannot break across pages.
_FLOAT_LINES = 32

# The lines of each cell.
_Row = Sequence[Sequence[str]]


def as_latex(table: Table, source: str, cautions: Sequence[str]) -> Iterator[bytes]:
    text_rows = table.text_rows
    numeric = table.numeric
    shown = [index for index in range(len(numeric)) if not text_rows or any(row[index] for row in text_rows)]
    sides = ["r" if numeric[index] else "l" for index in shown]
    rows = [[_wrapped(row[index], _CELL_CHARACTERS) for index in shown] for row in text_rows]
    header = [_heading(table.columns[index], [row[at] for row in rows]) for at, index in enumerate(shown)]

    lines = [f"% {' '.join(text.split())}" for text in ("Needs \\usepackage{booktabs,graphicx}.", *cautions)]
    for number, part in enumerate(_parts(rows) or [[]]):
        caption = f"{table.title}, continued. {source}" if number else f"{table.title}. {source} {table.note}"
        lines += [
            "\\begin{table*}\n  \\centering\\small\\setlength{\\tabcolsep}{4pt}",
            f"  \\caption{{{_escaped(caption)}}}\\smallskip",
            "  \\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%",
            f"  \\begin{{tabular}}{{{''.join(sides)}}}\n    \\toprule",
            _line(header, sides, "b"),
            "    \\midrule",
            *(_line(row, sides, "t") for row in part),
            "    \\bottomrule\n  \\end{tabular}}\n\\end{table*}",
        ]
    return utf8_lines(lines)


def _wrapped(text: str, width: int) -> list[str]:
    """Ids and figures stay whole."""
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False) or [""]


def _heading(text: str, cells: Sequence[Sequence[str]]) -> list[str]:
    """No wider than the column has to be."""
    return _wrapped(text, max(map(len, chain(text.split(), *cells))))


def _parts(rows: Sequence[_Row]) -> list[list[_Row]]:
    ends = zip(rows, accumulate(max(map(len, row)) for row in rows), strict=True)
    return [[row for row, _ in part] for _, part in groupby(ends, lambda found: (found[1] - 1) // _FLOAT_LINES)]


def _line(row: _Row, sides: Sequence[str], baseline: str) -> str:
    def cell(lines: Sequence[str], side: str) -> str:
        text = "\\\\".join(map(_escaped, lines))
        return f"\\begin{{tabular}}[{baseline}]{{@{{}}{side}@{{}}}}{text}\\end{{tabular}}" if lines[1:] else text

    return f"    {' & '.join(map(cell, row, sides))} \\\\"


def _escaped(text: str) -> str:
    return "".join(_ESCAPES.get(character, character) for character in " ".join(text.split()))
