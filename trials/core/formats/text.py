"""Decoding of text files, the base types of every file format, fixtures, and the unwrapping of a model's reply."""

import codecs
import json
import os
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

MAX_MESSAGE_CHARS = 20_000
MAX_NAME_CHARS = 200
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,79}$"

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_CHARS)]
Text = Annotated[str, msgspec.Meta(max_length=MAX_MESSAGE_CHARS)]

EXAMPLE_PROTOCOLS = (
    "recall-local",
    "recall-hindsight-jev",
    "revision-local",
    "proposed-evaluation",
    "experiment",
    "locomo",
    "agent",
    "aml",
    "mcp-memory",
    "mcp-basic-memory",
)

FENCE = re.compile(r"(?P<fence>`{3,10}|~{3,10})[ \t]*[\w+-]{0,20}(?P<body>.*)(?P=fence)", re.DOTALL)
_THINKING = re.compile(r"\s*<think>.*?</think>", re.DOTALL)
# Some chat templates supply the opening tag. The lookahead tells the closing tag from one inside a JSON string.
_END_OF_THINKING = re.compile(r"</think>(?=[ \t]*[\r\n{`~])")
_USE_UTF8 = "Save the file as UTF-8."
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class Value(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Base of every part of a file. A misspelt field is an error, so nothing is silently dropped."""


class Unstated(int):
    """Marks an argument's default, so that another default can take its place unless a number was given."""


@contextmanager
def naming_the_file(path: str | os.PathLike[str]) -> Iterator[None]:
    """Add the file's name to any `InputError`, and turn an `OSError` into one."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from None
    except InputError as error:
        raise type(error)(f"{path}: {error.summary}", error.faults) from None


def require_content(start: bytes) -> None:
    """Refuse an empty file or a Git LFS pointer. `start` is the whole file, or its first part."""
    if start.startswith(_LFS_POINTER):
        raise InputError("The file is a Git LFS pointer, and not the data. Run `git lfs pull`, or download it again.")
    if not start or start == codecs.BOM_UTF8 or start.isspace():
        raise InputError("The file is empty.")


def decode_text(data: bytes, encoding: str | None = None, advice: str = _USE_UTF8) -> str:
    """Decode a file. With no `encoding`, detect UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    encoding = encoding or json.detect_encoding(data)
    try:
        return data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(f"Line {line} is not valid {encoding.upper().removesuffix('-SIG')}. {advice}") from None


def decode_as_saved(data: bytes, encoding: str | None = None, advice: str = _USE_UTF8) -> tuple[str, bool]:
    """Decode as Unicode, or else as `encoding`. Return the text, and whether it was Unicode."""
    try:
        return decode_text(data), True
    except InputError:
        # Windows-1252 is what Excel's plain CSV is in western Europe and the Americas.
        return decode_text(data, encoding or "windows-1252", advice), False


@contextmanager
def as_text_stream(file: IO[bytes], errors: str = "strict") -> Iterator[TextIO]:
    """Read a binary file as text from its start, detecting the encoding as `decode_text` does. It is left open."""
    file.seek(0)
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    text = TextIOWrapper(file, encoding, errors)
    try:
        yield text
    finally:
        text.detach()


def as_utf8(data: bytes) -> bytes | memoryview:
    """Return the data as UTF-8 with no byte order mark. Data that is already UTF-8 is not copied."""
    if not json.detect_encoding(data).startswith("utf-8"):
        return decode_text(data).encode()
    return memoryview(data)[len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8) :]


def check_encoding(name: str | None) -> None:
    try:
        b"\x00\x00\x00\x00".decode(name or "utf-8", "replace")
    except (LookupError, ValueError):
        raise InputError.at("encoding", f"{quoted(name or '')} is not a known one. Give one such as cp1250.") from None


def check_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(
            f"{quoted(name)} cannot be a name. Use up to 80 letters, digits, dots, hyphens "
            "and underscores, starting with a letter or a digit."
        )


def fixture(name: str) -> Traversable:
    """Return a file that ships with the bench. A wheel has it inside the package, and a checkout beside it."""
    packaged = files("trials") / "fixtures" / name
    return packaged if packaged.is_file() else Path(__file__).parents[3] / "fixtures" / name


def unwrap(draft: str, *, needs_opening_tag: bool = False) -> str:
    """Remove one closed <think> block from the front, and then one enclosing code fence."""
    thinking = _THINKING.match(draft) or (None if needs_opening_tag else _END_OF_THINKING.search(draft))
    rest = draft[thinking.end() if thinking else 0 :].strip()
    fenced = FENCE.fullmatch(rest)
    return fenced["body"].strip() if fenced else rest


def is_still_thinking(draft: str) -> bool:
    """Return whether a draft opens a <think> block and never closes it, and so holds no answer."""
    return draft.lstrip().startswith("<think>") and "</think>" not in draft
