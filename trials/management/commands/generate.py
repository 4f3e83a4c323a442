import filecmp
from argparse import ArgumentParser
from itertools import count
from pathlib import Path
from typing import Any

from trials.core.errors import InputError
from trials.core.tasks.revision.files.corpus import write_corpus
from trials.core.tasks.revision.generator import evaluation
from trials.management.base import BenchCommand, output


class Command(BenchCommand):
    help = "Write a new evaluation corpus. The file holds every key, so keep it from readers."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--name", required=True)
        parser.add_argument("--out", metavar="FILE", required=True, help="a file, or - for standard output")
        parser.add_argument("--families", type=int, default=evaluation.DEFAULT_FAMILIES, help="default: %(default)s")
        parser.add_argument("--messages", type=int, default=evaluation.DEFAULT_MESSAGES, help="default: %(default)s")
        parser.add_argument("--seed", help="any text. It gives every key (default: secret and random)")

    def handle(self, *args: Any, name: str, out: str, families: int, messages: int, seed: str | None, **_: Any) -> None:
        if seed is not None and not seed.strip():
            raise InputError("--seed is empty. Leave it out for a secret one.")
        corpus = evaluation.generate_corpus(name, families, messages, seed)
        with output(out, private=True) as stream:
            stream.writelines(write_corpus(corpus.name, corpus.status, corpus.histories))
            stream.flush()
            if out != "-":
                self._keep_earlier(Path(out).resolve(), stream.name)
        self.note(
            f"Wrote {len(corpus.histories):,} histories of {messages:,} messages, status {corpus.status}, "
            f"by version {evaluation.GENERATOR_VERSION} of the generator."
        )

    def _keep_earlier(self, earlier: Path, draft: str) -> None:
        """A corpus from a secret seed cannot be made again, so it is never written over."""
        if earlier.is_file() and earlier.stat().st_size and not filecmp.cmp(earlier, draft, shallow=False):
            names = (earlier.with_stem(f"{earlier.stem}.earlier-{number}") for number in count(1))
            self.note(f"The earlier file is now {earlier.rename(next(name for name in names if not name.exists()))}.")
