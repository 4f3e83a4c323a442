"""The one place that knows of lone surrogates.

JSON can spell half of a surrogate pair, as in "\\ud800", and UTF-8 cannot hold one. An answer is kept as it was given,
so such text is not cleaned on its way in. Whatever turns users' text into bytes does it through this module.
"""

from collections.abc import Iterable, Iterator


def utf8(text: str) -> bytes:
    """For text that leaves the bench. A lone surrogate is written as its escape."""
    return text.encode("utf-8", "backslashreplace")


def utf8_lines(lines: Iterable[str]) -> Iterator[bytes]:
    return (utf8(f"{line}\n") for line in lines)


def spelled_out(text: str) -> str:
    """For a library that will encode the text itself."""
    return utf8(text).decode()


def exact_bytes(text: str) -> bytes:
    """For text that is stored, hashed or measured. `exact_text` gives it back unchanged."""
    return text.encode("utf-8", "surrogatepass")


def exact_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def is_plain(text: str) -> bool:
    """Whether any database column or service takes the text. They refuse NUL too."""
    return "\x00" not in text and spelled_out(text) == text


def as_question_marks(text: str) -> str:
    """For an embedding model, which would read an escape as words."""
    return text.encode(errors="replace").decode()
