"""Turns a file's bytes into text."""

import codecs
import json
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from typing import IO, TextIO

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
        raise InputError(f"encoding: {quoted(name or '')} is not a known one. Give one such as cp1250.") from None
