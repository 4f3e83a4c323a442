"""Assemble and validate a suite from any format of file. Turns are spooled to disk, being too many for memory."""

import hashlib
import os
import tempfile
import weakref
import zlib
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from trials.core.errors import InputError, TooLargeError, as_question_marks, is_plain, quoted
from trials.core.formats import jsontext
from trials.core.formats.text import MAX_MESSAGE_CHARS, MAX_NAME_CHARS
from trials.core.memory.history import MAX_MESSAGES, Utterance
from trials.core.memory.interface import Turn
from trials.core.memory.items import keyed
from trials.core.tasks.recall.conversations.suite import Case, Conversation
from trials.core.tasks.recall.suite import MAX_CASES, number_as_written

TurnText = Annotated[str, msgspec.Meta(max_length=1_000_000)]

_ODD_CHARACTERS = 'texts in which a NUL or half of a surrogate pair became "?"'
_NUMBERS = "answers that were numbers, read as text"


class Said(NamedTuple):
    """One turn of a transcript, as it is stored and hashed."""

    speaker: str
    date: str
    time: str | None
    text: str


def turns_in(transcript_hash: str, packed: bytes) -> list[Turn]:
    """Decompress a stored transcript into turns."""
    transcript = jsontext.decode(zlib.decompress(packed), list[Said])
    return keyed(transcript_hash, (Utterance(**said._asdict()) for said in transcript))


class Spool:
    """Holds a file's transcripts in a temporary file, so that none is stored until the whole file proves valid."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        # Each transcript's offset and length, by its hash.
        self._places: dict[str, tuple[int, int]] = {}

    @property
    def hashes(self) -> list[str]:
        return list(self._places)

    def add(self, transcript: Sequence[Said]) -> str:
        """Compress and keep a transcript, and return its hash."""
        encoded = jsontext.encode(transcript)
        transcript_hash = hashlib.sha256(encoded).hexdigest()
        if transcript_hash not in self._places:
            start = self._file.seek(0, os.SEEK_END)
            self._places[transcript_hash] = start, self._file.write(zlib.compress(encoded, 1))
        return transcript_hash

    def packed(self, transcript_hash: str) -> bytes:
        start, length = self._places[transcript_hash]
        self._file.seek(start)
        return self._file.read(length)

    def turns(self, transcript_hash: str) -> list[Turn]:
        return turns_in(transcript_hash, self.packed(transcript_hash))


class Assembly:
    """Collects conversations and cases. Each `path` argument is the place in the file that an error names."""

    def __init__(self) -> None:
        self.spool = Spool()
        self.conversations: dict[str, Conversation] = {}
        self.cases: dict[str, Case] = {}
        self.repairs = Counter[str]()

    def add_conversation(self, path: str, name: str, transcript: Sequence[Said]) -> None:
        _require_plain(path, name, *{said.speaker for said in transcript})
        if name in self.conversations:
            raise InputError.at(path, f"the id {quoted(name)} is used twice.")
        if len(transcript) > MAX_MESSAGES:
            raise TooLargeError.at(path, f"it has {len(transcript):,} turns. The limit is {MAX_MESSAGES:,}.")
        if len(self.conversations) == MAX_CASES:
            raise TooLargeError.at(path, f"there are more than {MAX_CASES:,} conversations, which is the limit.")
        cleaned = [said._replace(text=self._clean(said.text)) for said in transcript]
        words = sum(len(said.text.split()) for said in cleaned)
        self.conversations[name] = Conversation(name, self.spool.add(cleaned), len(cleaned), words)

    def add_case(self, path: str, case: Case) -> None:
        _require_plain(path, case.id, case.cluster, case.category or "")
        if case.id in self.cases:
            raise InputError.at(path, f"the id {quoted(case.id)} is used twice.")
        if len(case.id) > MAX_NAME_CHARS:
            raise InputError.at(path, f"its id has more than {MAX_NAME_CHARS} characters, which is the limit.")
        if not case.question.strip():
            raise InputError.at(path, "the question is empty.")
        if case.expected is not None and not case.expected.strip():
            raise InputError.at(path, "the expected answer is empty.")
        require_room_for_a_case(path, len(self.cases))
        expected = case.expected and self._clean(case.expected)
        others = tuple(map(self._clean, case.also_accepted))
        self.cases[case.id] = replace(
            case, question=self._clean(case.question), expected=expected, also_accepted=others
        )

    def answer_text(self, path: str, value: Any) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int | Decimal):
            raise InputError.at(path, "expected text or a number.")
        text = number_as_written(value) if isinstance(value, Decimal) else str(value)
        if len(text) > MAX_MESSAGE_CHARS:
            raise InputError.at(path, f"it has more than {MAX_MESSAGE_CHARS:,} characters, which is the limit.")
        self.repairs[_NUMBERS] += not isinstance(value, str)
        return text

    def _clean(self, text: str) -> str:
        if is_plain(text):
            return text
        self.repairs[_ODD_CHARACTERS] += 1
        return as_question_marks(text).replace("\x00", "?")


def require_room_for_a_case(path: str, so_far: int) -> None:
    if so_far >= MAX_CASES:
        raise TooLargeError.at(path, f"there are more than {MAX_CASES:,} cases, which is the limit.")


def date_and_time(path: str, text: str, form: str, example: str) -> tuple[str, str]:
    """Parse `text` by the `strptime` format `form`, and return its ISO date and its time as HH:MM."""
    try:
        moment = datetime.strptime(text.strip(), form)
    except ValueError:
        raise InputError.at(path, f"{quoted(text)} is not a date such as {quoted(example)}.") from None
    return moment.date().isoformat(), f"{moment:%H:%M}"


def _require_plain(path: str, *names: str) -> None:
    if not all(map(is_plain, names)):
        raise InputError.at(path, "an id or a name holds a NUL or a lone surrogate, which services do not take.")
