"""Reads the file that replaces a task's instructions."""

from io import StringIO
from pathlib import Path

from msgspec.structs import replace

from trials.core.errors import InputError, is_plain, quoted
from trials.core.formats.text import decode_text
from trials.core.runs.frozen import Frozen

MAX_INSTRUCTIONS_BYTES = 256 * 1024


def read_instructions(path: Path) -> str:
    """Line endings and the blank space around the text make no difference."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_INSTRUCTIONS_BYTES + 1)
        if len(data) > MAX_INSTRUCTIONS_BYTES:
            raise InputError("It is over the limit of 256 KiB.")
        text = StringIO(decode_text(data), newline=None).read().strip()
        if not text or not is_plain(text):
            raise InputError("It is empty, or is not text.")
    except (OSError, ValueError) as error:
        cause = f"{error.strerror}." if isinstance(error, OSError) else error
        raise InputError(f"instructions: cannot use {quoted(str(path), 200)}. {cause}") from None
    return f"{text}\n"


def with_instructions(frozen: Frozen, path: Path, text: str) -> Frozen:
    """The text is frozen, and of the path only the file's name, so moving the file changes nothing."""
    protocol = replace(frozen.protocol, instructions=path.name)
    return replace(frozen, protocol=protocol, prompts=replace(frozen.prompts, instructions=text))
