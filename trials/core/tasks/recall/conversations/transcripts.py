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


class Said(NamedTuple):
    speaker: str
    date: str
    time: str | None
    text: str


def turns_in(transcript_hash: str, packed: bytes) -> list[Turn]:
    """A key is made of the hash and a position, so it marks no evidence, and a leak between spaces shows."""
    transcript = jsontext.decode(zlib.decompress(packed), list[Said])
    return [
        Turn(f"{transcript_hash[:10]}-{position:06}", Utterance(**said._asdict()))
        for position, said in enumerate(transcript)
    ]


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
