"""JSON with errors that name the place, and with no loss of odd characters."""

from trials.core.formats.jsontext.brackets import nests_deeper
from trials.core.formats.jsontext.reading import convert, decode, faults_in, loads
from trials.core.formats.jsontext.streaming import Part, lines_of, parts_of
from trials.core.formats.jsontext.writing import digest, encode, on_one_line, pretty

__all__ = [
    "Part",
    "convert",
    "decode",
    "digest",
    "encode",
    "faults_in",
    "lines_of",
    "loads",
    "nests_deeper",
    "on_one_line",
    "parts_of",
    "pretty",
]
