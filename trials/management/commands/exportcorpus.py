from argparse import ArgumentParser
from typing import Any

from trials.management.base import BenchCommand, add_include_private, stored_corpus, write_output
from trials.services.keys import showing


class Command(BenchCommand):
    help = "Write a stored corpus out as a file."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")
        parser.add_argument("--out", metavar="FILE", help="default: standard output")
        parser.add_argument("--public", action="store_true", help="leave out all that is sealed")
        add_include_private(parser)

    def handle(self, *args: Any, name: str, out: str | None, public: bool, **options: Any) -> None:
        version = stored_corpus(name).current
        asked = options["include_private"]
        pieces = showing.export(actor=None, version=version, public_only=public, include_private=asked)
        write_output(pieces, out, private=asked or not public)
