"""The turns of conversations, which are too many to hold in memory. A transcript is packed, and found by its hash."""

import hashlib
import os
import tempfile
import weakref
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from trials.core.formats import jsontext
from trials.core.memory.history import Utterance
from trials.core.memory.interface import Turn
from trials.core.memory.items import keyed


class Said(NamedTuple):
    speaker: str
    date: str
    time: str | None
    text: str


def turns_in(transcript_hash: str, packed: bytes) -> list[Turn]:
    transcript = jsontext.decode(zlib.decompress(packed), list[Said])
    return keyed(transcript_hash, (Utterance(**said._asdict()) for said in transcript))


class Spool:
    """Holds a file's transcripts in a temporary file, so that none is stored until the whole has proved sound."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        # By hash: where each one starts, and its length.
        self._places: dict[str, tuple[int, int]] = {}

    @property
    def hashes(self) -> list[str]:
        return list(self._places)

    def add(self, transcript: Sequence[Said]) -> str:
        """Returns its hash."""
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
