"""Reads protocols, which are TOML or JSON."""

import tomllib
from typing import Any

from trials.core.errors import InputError, TooLargeError
from trials.core.formats import jsontext
from trials.core.formats.text import decode_text

MAX_PROTOCOL_BYTES = 512 * 1024


def read_document(data: bytes) -> Any:
    if len(data) > MAX_PROTOCOL_BYTES:
        raise TooLargeError("The protocol is over the limit of 512 KiB.")
    text = decode_text(data)
    if text.lstrip().startswith("{"):
        return jsontext.loads(text)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = " Use straight quotes, not curly ones." if "\u201c" in text else ""
        raise InputError(f"Not valid TOML: {error}.{hint}") from None
