"""JSON with errors that name the place, and with no loss of odd characters."""

from trials.core.formats.jsontext.brackets import nests_deeper
from trials.core.formats.jsontext.reading import convert, decode, loads
from trials.core.formats.jsontext.writing import digest, encode, on_one_line, pretty

__all__ = ["convert", "decode", "digest", "encode", "loads", "nests_deeper", "on_one_line", "pretty"]
