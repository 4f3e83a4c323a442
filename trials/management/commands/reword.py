import os
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from django.core.management.base import CommandError
from filelock import FileLock, Timeout

from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.formats.json_files import as_json_lines, read_document
from trials.core.formats.table_files import csv_lines
from trials.core.formats.tables import Money, counted
from trials.core.formats.text import naming_the_file
from trials.core.tasks.revision.generator.domains import Dice
from trials.core.tasks.revision.rewording.requests import Models
from trials.core.tasks.revision.rewording.work import Reply, Rewording, RewordingError
from trials.management.base import (
    BenchCommand,
    corpus_argument,
    print_lines,
    progress_bars,
    read_input,
    save_corpus,
    use_database,
    write_output,
)
from trials.services.corpora import rewording

_SAMPLE = 50


class Command(BenchCommand):
    help = (
        "Have a model reword a corpus of threads, and another check that its keys still hold. Run it again to resume."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("corpus", metavar="CORPUS", help="a file, or a stored or reference corpus's name")
        parser.add_argument("--models", metavar="FILE", required=True, help="TOML with [writer] and [checker]")
        parser.add_argument("--out", metavar="FILE", type=Path, help="the new corpus. Replies are kept beside it")
        parser.add_argument("--name", help="default: the source's, with -reworded")
        parser.add_argument("--dry-run", action="store_true", help="estimate the calls, tokens and cost")
        parser.add_argument("--export-requests", metavar="FILE", help="call no model: write what is to be asked next")
        parser.add_argument("--import-replies", metavar="FILE", help="call no model: take the replies to those")

    def handle(self, *args: Any, corpus: str, out: Path | None, dry_run: bool, **options: Any) -> None:
        export, replies = options["export_requests"], options["import_replies"]
        models = _read_models(options["models"], will_call=not (dry_run or export or replies))
        source = corpus_argument(corpus)
        name = options["name"] or f"{source.name[:71]}-reworded"
        if dry_run:
            return print_lines(rewording.estimate_lines(Rewording(source, name, models, (), id)))
        if out is None or out.name in ("", "-") or out.is_dir():
            raise InputError("Give --out FILE, or --dry-run.")
        if out.resolve() == Path(corpus).resolve():
            raise InputError("--out is the corpus itself, which resuming needs. Name another file.")
        with _journal(out.with_name(f"{out.stem}.replies.jsonl")) as journal:
            work = Rewording(source, name, models, _replies_in(journal), lambda reply: _append(journal, reply))
            try:
                if self._use_files(work, export, replies) if export or replies else self._call(work):
                    self._write(work, out)
            except RewordingError as error:
                raise CommandError(f"{error}\nThe replies so far are kept, and are not asked for again.") from None
            finally:
                if work.tokens and (cost := work.pricing.whole_cost_of(work.tokens)) is not None:
                    self.note(f"Spent so far: {Money(cost)}.")
        return None

    def _call(self, work: Rewording) -> bool:
        with progress_bars() as show:
            return rewording.call_models(work, lambda: show("Messages", work.messages_done, work.messages) or True)

    def _use_files(self, work: Rewording, export: str | None, replies: str | None) -> bool:
        """Take one file and write the next. Return whether the work is done."""
        if replies:
            data = read_input(replies)
            with naming_the_file(replies):
                rewording.import_replies(work, data, self.note)
        due = rewording.requests_to_export(work)
        if export:
            write_output(rewording.batch_file(work, due), export, private=True)
        if due:
            asked = f"{counted(len(due), 'request')} for the {due[0].role}"
            self.note(f"Wrote {asked} to {export}." if export else f"Next, use --export-requests for {asked}.")
        return not due

    def _write(self, work: Rewording, out: Path) -> None:
        corpus = work.corpus()
        save_corpus(corpus, str(out), self.note)
        drawn = Dice(corpus.content_hash()).shuffled(work.pairs())[:_SAMPLE]
        rows = [(message.id, message.speaker, message.text, text) for message, text in drawn]
        sample = out.with_name(f"{out.stem}.sample.csv")
        write_output(csv_lines(("id", "speaker", "original", "reworded"), rows), str(sample), private=True)
        for reason in work.reasons_for_dropping():
            self.note(f"Dropped {reason}")
        self.note(
            f"Wrote {counted(len(corpus.histories), 'history')}, status {corpus.status}. Read a sample in {sample}."
        )


def _read_models(path: str, *, will_call: bool) -> Models:
    data = read_input(path)
    with naming_the_file(path):
        models = jsontext.convert(read_document(data), Models)
        if models.writer.endpoint or models.checker.endpoint:
            use_database()
        return rewording.completed(models, will_call=will_call)


@contextmanager
def _journal(path: Path) -> Iterator[IO[bytes]]:
    """Open the file of replies, which only one process may use."""
    try:
        lock = FileLock(path.with_name(f".{path.name}.lock"), blocking=False).acquire()
        path.touch(mode=0o600)
        journal = path.open("a+b", buffering=0)
    except Timeout:
        raise InputError(f"Another `revbench reword` is using {path}.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    with lock, journal:
        yield journal


def _replies_in(journal: IO[bytes]) -> Iterator[Reply]:
    journal.seek(0)
    for line in journal.read().splitlines():
        with suppress(ValueError):  # A kill may have cut a line short. Its request is then asked again.
            yield jsontext.decode(line, Reply)


def _append(journal: IO[bytes], reply: Reply) -> None:
    # The line break goes first, to end any line that was cut short.
    journal.write(b"\n" + next(as_json_lines([reply])).rstrip())
    os.fsync(journal)
