"""Read CSV, and write CSV, Markdown and LaTeX. Users' text is escaped, so it never acts as a formula or as markup."""

import codecs
import csv
import io
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, groupby, islice
from typing import Any, NamedTuple

from trials.core.errors import InputError, utf8, utf8_lines
from trials.core.formats import jsontext
from trials.core.formats.tables import Cell, Percent, Points, Table

_HEADER_SEARCH_ROWS = 20
_RUNS_AS_FORMULA = re.compile(r"[\t\r\n']|[\s\x00-\x1f]*[=+\-@\uff1d\uff0b\uff0d\uff20]")

_LATEX_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\u2212": "$-$"}
_LATEX_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX_ESCAPES |= {"\u2013": "--", "≤": r"$\leq$", "≥": r"$\geq$"} | {sign: f"\\{sign}" for sign in "#$%&_{}"}
_LATEX_CELL_WIDTH = 22
# A LaTeX float cannot break across pages, so a longer table is split.
_FLOAT_LINES = 32

# The lines of each cell.
_LatexRow = Sequence[Sequence[str]]


class Row(NamedTuple):
    # Such as "Line 3".
    place: str
    # An unreadable cell holds its error, which is raised only if the column is used.
    cells: Sequence[str | InputError]

    @property
    def names(self) -> list[str]:
        return [str(cell).lower() for cell in self.cells]

    def has_columns(self, columns: Sequence[str]) -> bool:
        return set(columns) <= set(self.names)


def has_header(rows: Iterable[Row], columns: Sequence[str]) -> bool:
    """Return whether the first rows include a header, which may be below a title."""
    return any(row.has_columns(columns) for row in islice(rows, _HEADER_SEARCH_ROWS))


def csv_rows(text: str, columns: Sequence[str], if_no_header: str) -> Iterator[Row]:
    """Return the rows that are not blank, split at whichever separator gives a header with these columns."""
    for separator in ",;\t|":
        # With the wrong separator, quotes fall in odd places, so the search for the header forgives them.
        if has_header(_split(text, separator, strict=False), columns):
            return _split(text, separator, strict=True)
    raise InputError(if_no_header)


def _split(text: str, separator: str, *, strict: bool) -> Iterator[Row]:
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t", strict=strict)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield Row(f"Line {reader.line_num}", [cell.strip() for cell in cells])
    except csv.Error as error:
        raise InputError(f"Line {reader.line_num} is not valid CSV: {error}. Is a quote left open?") from None


def records_as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Iterator[bytes]:
    return csv_lines(columns, ([row[column] for column in columns] for row in rows))


def csv_lines(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[bytes]:
    """Yield a CSV file in UTF-8, with the byte order mark that Excel needs to recognise it."""
    yield codecs.BOM_UTF8 + _csv_line(map(_csv_cell, header))
    for row in rows:
        yield _csv_line(map(_csv_cell, row))


def _csv_cell(value: Any) -> str:
    if isinstance(value, str):
        return f"'{value}" if _RUNS_AS_FORMULA.match(value) else value
    return "" if value is None else jsontext.encode(value).decode()


def _csv_line(cells: Iterable[str]) -> bytes:
    line = io.StringIO()
    # Quoting everything keeps a semicolon from starting a new cell where that is the separator.
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(cells)
    return utf8(line.getvalue())


def as_csv(table: Table, source: str, cautions: Sequence[str]) -> Iterator[bytes]:
    """Yield a table as CSV. `source` goes on every row, so that it survives sorting, and the notes on the first."""
    notes = " ".join(["Rates are in percent.", table.note, *cautions]).strip()
    rows = ([*map(_csv_number, row), source, "" if index else notes] for index, row in enumerate(table.rows))
    return csv_lines([*table.columns, "Source", "Notes"], rows)


def _csv_number(cell: Cell) -> Cell:
    """Scale a rate to percent or points, as a page does, but keep six decimals."""
    return round(cell * (100 if isinstance(cell, Percent | Points) else 1), 6) if isinstance(cell, float) else cell


def markdown_text(text: str) -> str:
    """Escape text as one line of Markdown. An underscore inside a word, as in nn_full, needs no escape."""
    one_line = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|#~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line)


def markdown_bullets(lines: Iterable[str]) -> Iterator[str]:
    items = [f"- {markdown_text(line)}" for line in lines]
    yield from [*items, ""] if items else ()


def markdown_paragraphs(texts: Iterable[str]) -> Iterator[str]:
    return (f"{markdown_text(text)}\n" for text in texts if text)


def markdown_table(shown: Table) -> Iterator[str]:
    yield f"### {markdown_text(shown.title)}\n"
    for cells in (shown.columns, ["---"] * len(shown.columns), *shown.text_rows):
        yield f"| {' | '.join(map(markdown_text, cells))} |"
    yield f"\n{markdown_text(shown.note)}\n" if shown.note else ""


def markdown_block(text: str, language: str = "") -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`+", f"{text} `")))
    return f"{fence}{language}\n{text}\n{fence}\n"


def as_latex(table: Table, source: str, cautions: Sequence[str]) -> Iterator[bytes]:
    text_rows = table.text_rows
    numeric = table.numeric
    shown = [index for index in range(len(numeric)) if not text_rows or any(row[index] for row in text_rows)]
    sides = ["r" if numeric[index] else "l" for index in shown]
    rows = [[_wrapped(row[index], _LATEX_CELL_WIDTH) for index in shown] for row in text_rows]
    header = [_heading(table.columns[index], [row[at] for row in rows]) for at, index in enumerate(shown)]

    lines = [f"% {' '.join(text.split())}" for text in ("Needs \\usepackage{booktabs,graphicx}.", *cautions)]
    for number, part in enumerate(_split_into_floats(rows) or [[]]):
        caption = f"{table.title}, continued. {source}" if number else f"{table.title}. {source} {table.note}"
        lines += [
            "\\begin{table*}\n  \\centering\\small\\setlength{\\tabcolsep}{4pt}",
            f"  \\caption{{{_latex_text(caption)}}}\\smallskip",
            "  \\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%",
            f"  \\begin{{tabular}}{{{''.join(sides)}}}\n    \\toprule",
            _latex_row(header, sides, "b"),
            "    \\midrule",
            *(_latex_row(row, sides, "t") for row in part),
            "    \\bottomrule\n  \\end{tabular}}\n\\end{table*}",
        ]
    return utf8_lines(lines)


def _wrapped(text: str, width: int) -> list[str]:
    """Wrap text without breaking an id or a number."""
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False) or [""]


def _heading(text: str, cells: Sequence[Sequence[str]]) -> list[str]:
    """Wrap a heading to the width of its column's cells, or of its own longest word."""
    return _wrapped(text, max(map(len, chain(text.split(), *cells))))


def _split_into_floats(rows: Sequence[_LatexRow]) -> list[list[_LatexRow]]:
    ends = zip(rows, accumulate(max(map(len, row)) for row in rows), strict=True)
    return [[row for row, _ in part] for _, part in groupby(ends, lambda found: (found[1] - 1) // _FLOAT_LINES)]


def _latex_row(row: _LatexRow, sides: Sequence[str], baseline: str) -> str:
    def cell(lines: Sequence[str], side: str) -> str:
        text = "\\\\".join(map(_latex_text, lines))
        return f"\\begin{{tabular}}[{baseline}]{{@{{}}{side}@{{}}}}{text}\\end{{tabular}}" if lines[1:] else text

    return f"    {' & '.join(map(cell, row, sides))} \\\\"


def _latex_text(text: str) -> str:
    return "".join(_LATEX_ESCAPES.get(character, character) for character in " ".join(text.split()))
