"""A study's results as JSON Lines and CSV, and the codebook that explains them."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from trials.core import jsontext
from trials.core.claims import LIMITS

COLUMNS = {
    "session": "The trial session's random id.",
    "reader": "The reader's pseudonym in this study.",
    "simulated": "True if the reader was a script and not a person.",
    "status": "The corpus's status. Quote it with every result.",
    "family": "The history's family. Families are the independent unit.",
    "pair": "The history's pair, if it has one.",
    "kind": "The kind of pair: cc, we, se or vt.",
    "history": "The history's id.",
    "arm": "The memory method that made the packet.",
    "label": "A warning that goes with the arm, if it has one.",
    "exposed": "True if the reader had seen this pair or its key by another road. Leave these out of blind totals.",
    "excluded": "True if an amendment excluded the history. Leave these out of every total.",
    "disposition": "answered, or for a model also withheld or error. Those two have no answer, and score 0.",
    "answer": "The answer's text, as given.",
    "scorable": "False if the history had no valid key. The outcomes are then empty.",
    "format_error": "Why the answer is not well formed. Every outcome but support_in_packet is then 0.",
    "primary": "1 if both decisions are grounded.",
    "target": "1 if the target decision is grounded.",
    "control": "1 if the control decision is grounded.",
    "action_only": "1 if both actions and options are right, whatever was cited.",
    "support_in_packet": "1 if the packet held an accepted citation for both decisions.",
    "decisions": "For each decision, as JSON: its id, whether it is grounded, what failed, and the cause.",
    "score_version": "1 for the score as locked. Higher if a key correction rescored this answer.",
    "seconds": "Time on task, as the server measured it, leaving out pauses and time away from the page.",
    "opened_at": "When the trial was first served, in UTC.",
    "submitted_at": "When the answer was stored, in UTC.",
}
_CSV_NOTE = (
    "In CSV, text that a spreadsheet could run as a formula, or that starts with an apostrophe, gets one apostrophe "
    "in front. Remove it to get the text back. JSON Lines holds every text exactly."
)
_RUNS_AS_FORMULA = re.compile(r"[\t\r\n']|[\s\x00-\x1f]*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def as_json_lines(rows: Iterable[object]) -> Iterator[bytes]:
    for row in rows:
        # Some readers of lines also split at these three.
        line = jsontext.encode(row).decode()
        yield re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", line).encode() + b"\n"


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Iterator[bytes]:
    return csv_lines(columns, ([row[column] for column in columns] for row in rows))


def csv_lines(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[bytes]:
    """UTF-8 with the byte order mark that Excel needs to recognise it."""
    yield codecs.BOM_UTF8 + _line(map(_cell, header))
    for row in rows:
        yield _line(map(_cell, row))


def codebook() -> Iterator[bytes]:
    entries = [*COLUMNS.items(), ("(note)", _CSV_NOTE), *(("(limit on claims)", limit) for limit in LIMITS)]
    return as_csv(["column", "meaning"], ({"column": name, "meaning": meaning} for name, meaning in entries))


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return f"'{value}" if _RUNS_AS_FORMULA.match(value) else value
    return "" if value is None else jsontext.encode(value).decode()


def _line(cells: Iterable[str]) -> bytes:
    line = io.StringIO()
    # Quoting everything keeps a semicolon from starting a new cell where that is the separator.
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue().encode("utf-8", "backslashreplace")
