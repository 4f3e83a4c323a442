"""Flat zip files with a list of hashes, used for bundles and backups. Nothing is ever unpacked to disk."""

import hashlib
import io
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from trials.core.errors import InputError, TooLargeError, quoted

HASHES = "SHA256SUMS"
_PADDING = "padding"

# Text compresses about tenfold. Only a zip bomb, or an archive too small to matter, goes far past that.
_MAX_RATIO = 200
_HARMLESS_BYTES = 64 * 1024**2
_MAX_FILES = 200
# Every run ends by writing an archive, and the default level, 6, takes over twice as long.
_LEVEL = 3
_CHUNK = 1024**2
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError, ValueError)


def write_archive(out: IO[bytes], files: Iterable[tuple[str, Iterable[bytes]]]) -> None:
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=_LEVEL) as archive:
        hashes = [_write(archive, name, pieces) for name, pieces in files]
        expanded = sum(member.file_size for member in archive.infolist())
        packed = sum(member.compress_size for member in archive.infolist())
        # Repetitive answers can compress as well as a zip bomb. Padding lowers the ratio so that the archive opens.
        if 2 * expanded > max(_HARMLESS_BYTES, _MAX_RATIO * packed):
            archive.compression = zipfile.ZIP_STORED
            hashes.append(_write(archive, _PADDING, [bytes(2 * expanded // _MAX_RATIO)]))
        archive.writestr(HASHES, "".join(hashes))


def archive_of(files: Iterable[tuple[str, Iterable[bytes]]]) -> bytes:
    write_archive(out := io.BytesIO(), files)
    return out.getvalue()


def _write(archive: zipfile.ZipFile, name: str, pieces: Iterable[bytes]) -> str:
    """Write one member, and return its line for the list of hashes."""
    digest = hashlib.sha256()
    with archive.open(name, "w", force_zip64=True) as member:
        for piece in pieces:
            digest.update(piece)
            member.write(piece)
    return f"{digest.hexdigest()}  {name}\n"


class Archive:
    """An open archive that has been checked for zip bombs and unsafe names."""

    def __init__(self, opened: zipfile.ZipFile, size: int) -> None:
        members = opened.infolist()
        self._opened = opened
        self.names = [member.filename for member in members]
        expanded = sum(member.file_size for member in members)
        if expanded > max(_HARMLESS_BYTES, _MAX_RATIO * size) or len(members) > _MAX_FILES:
            raise TooLargeError(
                f"The archive would expand to {expanded:,} bytes in {len(members):,} files. "
                f"The limits are {_MAX_RATIO} times its own size, and {_MAX_FILES} files."
            )
        for member in members:
            if not re.fullmatch(r"\w[\w.-]*", member.filename) or self.names.count(member.filename) > 1:
                raise InputError(f"The archive holds {quoted(member.filename)}. It must be flat, with no name twice.")
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError(f"{member.filename} is compressed by a method other than deflate.")

    def chunks(self, name: str) -> Iterator[bytes]:
        """Yield a member in chunks, so that one that lies about its size is cut off at the size that it stated."""
        if name not in self.names:
            raise InputError(f"{name} is missing from the archive.")
        try:
            with self._opened.open(name) as member:
                while chunk := member.read(_CHUNK):
                    yield chunk
        except (*ZIP_ERRORS, OSError) as error:
            raise InputError(f"{name} is damaged: {error}") from None

    def read(self, name: str, most: int = _HARMLESS_BYTES) -> bytes:
        if name in self.names and (size := self._opened.getinfo(name).file_size) > most:
            raise TooLargeError(f"{name} would expand to {size:,} bytes. Its limit is {most:,}.")
        return b"".join(self.chunks(name))

    def lines(self, name: str) -> Iterator[bytes]:
        pending: list[bytes] = []
        for chunk in self.chunks(name):
            *whole, rest = chunk.split(b"\n")
            if whole:
                whole[0] = b"".join([*pending, whole[0]])
                pending = []
            yield from whole
            pending.append(rest)
        yield b"".join(pending)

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


def with_file(content: bytes, name: str, pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Yield an archive that `archive_of` made, with this file added unless it has one of that name."""
    archive = Archive(zipfile.ZipFile(io.BytesIO(content)), len(content))
    if name in archive.names:
        yield content
        return
    kept = [(own, archive.chunks(own)) for own in archive.names if own not in (HASHES, _PADDING)]
    with tempfile.TemporaryFile() as whole:
        write_archive(whole, [*kept, (name, pieces)])
        whole.seek(0)
        yield from iter(partial(whole.read, _CHUNK), b"")


@contextmanager
def open_archive(path: str | Path) -> Iterator[Archive]:
    try:
        opened = zipfile.ZipFile(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ZIP_ERRORS:
        raise InputError(f"{path} is not a zip file, or has been cut short.") from None
    with opened:
        yield Archive(opened, Path(path).stat().st_size)
