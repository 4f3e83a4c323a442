"""Flat zip files with a list of hashes: bundles and backups. Nothing is ever unpacked to disk."""

import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from trials.core.errors import InputError, TooLargeError, quoted

HASHES = "SHA256SUMS"
_PADDING = "padding"

# Text compresses some ten times. Only a bomb, or an archive too small to matter, goes far past that.
_MOST_RATIO = 200
_HARMLESS_BYTES = 64 * 1024**2
_MOST_FILES = 200
# The default of 6 takes over twice as long, at the end of every run.
_LEVEL = 3
_CHUNK = 1024**2
_BROKEN = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError, ValueError)


def write_archive(out: IO[bytes], files: Iterable[tuple[str, Iterable[bytes]]]) -> None:
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=_LEVEL) as archive:
        hashes = [_write(archive, name, pieces) for name, pieces in files]
        expanded = sum(member.file_size for member in archive.infolist())
        packed = sum(member.compress_size for member in archive.infolist())
        # Answers that repeat themselves can make honest data look like a bomb, and it must still open.
        if 2 * expanded > max(_HARMLESS_BYTES, _MOST_RATIO * packed):
            archive.compression = zipfile.ZIP_STORED
            hashes.append(_write(archive, _PADDING, [bytes(2 * expanded // _MOST_RATIO)]))
        archive.writestr(HASHES, "".join(hashes))


def archive_of(files: Iterable[tuple[str, Iterable[bytes]]]) -> bytes:
    write_archive(out := io.BytesIO(), files)
    return out.getvalue()


def _write(archive: zipfile.ZipFile, name: str, pieces: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    with archive.open(name, "w", force_zip64=True) as member:
        for piece in pieces:
            digest.update(piece)
            member.write(piece)
    return f"{digest.hexdigest()}  {name}\n"


class Archive:
    def __init__(self, opened: zipfile.ZipFile, size: int) -> None:
        members = opened.infolist()
        self._opened = opened
        self.names = [member.filename for member in members]
        expanded = sum(member.file_size for member in members)
        if expanded > max(_HARMLESS_BYTES, _MOST_RATIO * size) or len(members) > _MOST_FILES:
            raise TooLargeError(
                f"The archive would expand to {expanded:,} bytes in {len(members):,} files. "
                f"The limits are {_MOST_RATIO} times its own size, and {_MOST_FILES} files."
            )
        for member in members:
            if not re.fullmatch(r"\w[\w.-]*", member.filename) or self.names.count(member.filename) > 1:
                raise InputError(f"The archive holds {quoted(member.filename)}. It must be flat, with no name twice.")
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError(f"{member.filename} is compressed by a method other than deflate.")

    def chunks(self, name: str) -> Iterator[bytes]:
        """A little at a time, so that a member that lies about its size stops at the size that it stated."""
        if name not in self.names:
            raise InputError(f"{name} is missing from the archive.")
        try:
            with self._opened.open(name) as member:
                while chunk := member.read(_CHUNK):
                    yield chunk
        except (*_BROKEN, OSError) as error:
            raise InputError(f"{name} is damaged: {error}") from None

    def read(self, name: str, most: int = _HARMLESS_BYTES) -> bytes:
        if name in self.names and (size := self._opened.getinfo(name).file_size) > most:
            raise TooLargeError(f"{name} would expand to {size:,} bytes. Its limit is {most:,}.")
        return b"".join(self.chunks(name))

    def lines(self, name: str) -> Iterator[bytes]:
        begun: list[bytes] = []
        for chunk in self.chunks(name):
            *whole, rest = chunk.split(b"\n")
            if whole:
                whole[0] = b"".join([*begun, whole[0]])
                begun = []
            yield from whole
            begun.append(rest)
        yield b"".join(begun)

    def hash_faults(self) -> Iterator[str]:
        listed = {
            name: digest for digest, name in re.findall(r"(\w{64}) [ *](\S+)", self.read(HASHES).decode("latin-1"))
        }
        yield from (f"{name}: it is listed in {HASHES}, and is missing." for name in listed if name not in self.names)
        for name in (name for name in self.names if name != HASHES):
            digest = hashlib.sha256()
            for chunk in self.chunks(name):
                digest.update(chunk)
            if listed.get(name) != digest.hexdigest():
                yield f"{name}: its SHA-256 is not the one in {HASHES}."


@contextmanager
def open_archive(path: str | Path) -> Iterator[Archive]:
    try:
        opened = zipfile.ZipFile(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except _BROKEN:
        raise InputError(f"{path} is not a zip file, or has been cut short.") from None
    with opened:
        yield Archive(opened, Path(path).stat().st_size)
