"""What the commands share: exit statuses, the database, and reading and writing files."""

import argparse
import ctypes
import filecmp
import os
import platform
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from functools import cache
from itertools import count
from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import BaseCommand, CommandError
from django.db import OperationalError, connection, connections

from trials import models
from trials.core.errors import InputError, Notify, quoted, suggestion, utf8_lines
from trials.core.memory.arm import ArmError
from trials.core.memory.search import PACKET_SEARCHES
from trials.core.tasks.revision.corpus import Corpus
from trials.core.tasks.revision.files.corpus import check_file_size, write_corpus
from trials.core.tasks.revision.reference import REFERENCES, load_corpus
from trials.errors import status_of
from trials.models import User
from trials.services.corpora import corpus_queries, managing
from trials.services.keys import showing
from trials.services.operations import setup

_M_MMAP_THRESHOLD = -3


class BenchCommand(BaseCommand):
    """A command that exits with 2 for bad input and 1 for a failure, each with a message and no traceback."""

    requires_system_checks = ()
    suppressed_base_arguments = {
        "--version",
        "--verbosity",
        "--settings",
        "--pythonpath",
        "--traceback",
        "--no-color",
        "--force-color",
    }

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute(*args, **options)
        except OperationalError as error:
            raise CommandError(f"The database cannot be used: {error}. Check DATABASE_URL.") from None
        except MemoryError:
            raise CommandError("This needs more memory than the machine allows.") from None
        except ArmError as error:
            raise CommandError(str(error)) from None
        except Exception as error:
            if status_of(error) is None:
                raise
            raise CommandError(str(error), returncode=2) from None

    def run_from_argv(self, argv: list[str]) -> None:
        try:
            super().run_from_argv(argv)
        finally:
            release_database()

    def note(self, message: str) -> None:
        """Write a message to standard error, without styling it as an error."""
        self.stderr.write(message, style_func=str)


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function `show(label, done, total)`, which updates a progress bar for each label.

    Meanwhile, whatever a user's memory prints goes to standard error, so that it cannot spoil the results.
    """
    from rich.console import Console  # Most commands show no progress, so rich loads late.
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with redirect_stdout(sys.stderr), Progress(*columns, console=Console(stderr=True)) as bars:
        row_for = cache(bars.add_task)
        yield lambda counted, done, total: bars.update(row_for(counted), completed=done, total=total)


def use_database(*, migrate: bool = False) -> None:
    """Prepare the database. The embedded one is migrated on demand, and a shared one only if `migrate` is set."""
    require_home()
    if not (migrate or connection.vendor == "sqlite") and setup.needs_migrating():
        raise CommandError("The database is not set up for this release. Run `revbench setup` first.")
    setup.prepare()


def require_home() -> None:
    try:
        usable = bool(settings.SECRET_KEY)
    except ImproperlyConfigured:
        usable = False
    try:
        if connection.vendor == "sqlite":
            settings.REVBENCH_HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        usable = False
    if not usable:
        raise InputError(f"Cannot write to {settings.REVBENCH_HOME}. Set REVBENCH_HOME to a folder of yours.")


def release_database() -> None:
    for open_connection in connections.all(initialized_only=True):
        open_connection.close()
        if close_pool := getattr(open_connection, "close_pool", None):
            close_pool()


def give_back_large_blocks() -> None:
    """Have glibc unmap each large block once it is freed. By default, many long rows leave a heap full of holes."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 512 * 1024)


def corpus_argument(name_or_path: str) -> Corpus:
    """Load a corpus from a file or a reference corpus's name, which need no database, or else by its stored name."""
    is_a_path = os.path.isfile(name_or_path) or os.sep in name_or_path or name_or_path.endswith(".json")  # noqa: PTH113
    if is_a_path or name_or_path in REFERENCES:
        return load_corpus(name_or_path)
    return showing.open_corpus(version=stored_corpus(name_or_path).current)


def save_corpus(corpus: Corpus, out: str, note: Notify) -> None:
    """Write a new corpus. A different file of that name is renamed, since it may not be possible to make it again."""
    with output(out, private=True) as stream:
        stream.writelines(write_corpus(corpus.name, corpus.status, corpus.histories, corpus.origin))
        stream.flush()
        earlier = Path(out).resolve()
        is_taken = out != "-" and earlier.is_file() and earlier.stat().st_size
        if is_taken and not filecmp.cmp(earlier, stream.name, shallow=False):
            names = (earlier.with_stem(f"{earlier.stem}.earlier-{number}") for number in count(1))
            note(f"The earlier file is now {earlier.rename(next(name for name in names if not name.exists()))}.")
    for sentence in corpus.origin.sentences():
        note(sentence)


def stored_corpus(name: str) -> models.Corpus:
    use_database()
    managing.store_if_reference(name)
    return corpus_queries.managed(None, name)


def add_search(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--search", choices=PACKET_SEARCHES, help="how a memory is searched (default: checklist on threads)"
    )


def add_include_private(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--include-private", action="store_true", help="write the text of a private corpus too")


def user_named(name: str) -> User:
    user = User.objects.named(name)
    if user is None:
        hint = suggestion(name, User.objects.values_list("username", flat=True))
        raise InputError(f"There is no user {quoted(name)}.{hint or ' Create one with `revbench adduser`.'}")
    return user


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def read_input(path: str) -> bytes:
    try:
        if path != "-":
            check_file_size(Path(path).stat().st_size)
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as stream:
            data = bytearray()
            while chunk := stream.read(1024**2):  # A pipe's size is not known in advance.
                data += chunk
                check_file_size(len(data))
            return bytes(data)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def print_lines(lines: Iterable[str]) -> None:
    """Print lines to standard output, as UTF-8 whatever the locale."""
    write_output(utf8_lines(lines))


def write_output(pieces: Iterable[bytes], path: str | None = None, *, private: bool = False) -> None:
    with output(path, private=private) as stream:
        stream.writelines(pieces)


@contextmanager
def output(path: str | None, *, private: bool) -> Iterator[IO[bytes]]:
    """Open a file for an atomic write, or standard output for None or "-". Only its owner can read a `private` file."""
    if path in (None, "-"):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    try:
        target = Path(path)
        if target.exists() and not target.is_file():  # A pipe or a device cannot be replaced.
            with target.open("wb") as stream:
                yield stream
            return
        target = target.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder) / target.name
            draft.touch(mode=0o600 if private else 0o666)
            with draft.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
