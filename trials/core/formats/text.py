"""Text as files and models give it, and the types that every file format is built from."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from importlib.resources.abc import Traversable
from io import TextIOWrapper
from pathlib import Path
from typing import IO, Annotated, TextIO

import msgspec

from trials.core.errors import InputError, quoted

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def require_content(start: bytes) -> None:
    """Refuses a download that went wrong. `start` is the whole file, or its first part."""
    if start.startswith(_LFS_POINTER):
        raise InputError("The file is a Git LFS pointer, and not the data. Run `git lfs pull`, or download it again.")
    if not start or start == codecs.BOM_UTF8 or start.isspace():
        raise InputError("The file is empty.")


def decode_text(data: bytes, encoding: str | None = None, advice: str = "Save the file as UTF-8.") -> str:
    """Without an `encoding`, any form of Unicode that editors and shells save, with or without a byte order mark."""
    encoding = encoding or json.detect_encoding(data)
    try:
        return data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(f"Line {line} is not valid {encoding.upper().removesuffix('-SIG')}. {advice}") from None


@contextmanager
def as_text_stream(file: IO[bytes], errors: str = "strict") -> Iterator[TextIO]:
    """From its start, in any encoding that `decode_text` takes. The file is left open."""
    file.seek(0)
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    text = TextIOWrapper(file, encoding, errors)
    try:
        yield text
    finally:
        text.detach()


def as_utf8(data: bytes) -> bytes | memoryview:
    """Without a byte order mark. What is UTF-8 already is not copied."""
    if not json.detect_encoding(data).startswith("utf-8"):
        return decode_text(data).encode()
    return memoryview(data)[len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8) :]


def check_encoding(name: str | None) -> None:
    try:
        b"\x00\x00\x00\x00".decode(name or "utf-8", "replace")
    except (LookupError, ValueError):
        raise InputError.at("encoding", f"{quoted(name or '')} is not a known one. Give one such as cp1250.") from None


MAX_MESSAGE_CHARS = 20_000
MAX_NAME_CHARS = 200
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_CHARS)]
Text = Annotated[str, msgspec.Meta(max_length=MAX_MESSAGE_CHARS)]


class Value(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Base of every part of a file. A misspelt field is an error, so nothing is silently dropped."""


NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,79}$"


def check_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(
            f"{quoted(name)} cannot be a name. Use up to 80 letters, digits, dots, hyphens "
            "and underscores, starting with a letter or a digit."
        )


EXAMPLE_PROTOCOLS = (
    "recall-local",
    "recall-hindsight-jev",
    "revision-local",
    "proposed-evaluation",
    "experiment",
    "locomo",
)


def fixture(name: str) -> Traversable:
    """A wheel holds the fixtures inside the package, and a checkout holds them beside it."""
    packaged = files("trials") / "fixtures" / name
    return packaged if packaged.is_file() else Path(__file__).parents[3] / "fixtures" / name


_THINKING = re.compile(r"\s*<think>.*?</think>", re.DOTALL)
# Some chat templates open the block themselves. What follows the tag tells it from one inside a JSON string.
_END_OF_THINKING = re.compile(r"</think>(?=[ \t]*[\r\n{`~])")


def unwrap(draft: str, *, needs_opening_tag: bool = False) -> str:
    """Remove one closed <think> block from the front, and then one enclosing code fence."""
    thinking = _THINKING.match(draft) or (None if needs_opening_tag else _END_OF_THINKING.search(draft))
    rest = draft[thinking.end() if thinking else 0 :].strip()
    fenced = FENCE.fullmatch(rest)
    return fenced["body"].strip() if fenced else rest


def is_still_thinking(draft: str) -> bool:
    """Whether it opens a <think> block and never closes it, so that it holds no answer."""
    return draft.lstrip().startswith("<think>") and "</think>" not in draft


FENCE = re.compile(r"(?P<fence>`{3,10}|~{3,10})[ \t]*[\w+-]{0,20}(?P<body>.*)(?P=fence)", re.DOTALL)
