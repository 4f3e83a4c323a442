from argparse import ArgumentParser
from typing import Any

from trials.core.formats.tables import counted
from trials.core.tasks.revision.files.corpus import load_corpus, parse_corpus
from trials.core.tasks.revision.solver import why_unscorable
from trials.management.base import BenchCommand, read_input, use_database
from trials.services.corpora import managing
from trials.services.corpora.corpus_queries import managed


class Command(BenchCommand):
    help = "Store a corpus file, all or nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="a file, or - for standard input")
        parser.add_argument("--name", default="", help="store it under this name instead of the file's own")
        parser.add_argument("--replace", action="store_true", help="replace the content of the stored corpus")

    def handle(self, *args: Any, file: str, name: str, replace: bool, **options: Any) -> None:
        content = parse_corpus(read_input(file)) if file == "-" else load_corpus(file)
        use_database()
        if replace:
            version = managing.replace_content(actor=None, corpus=managed(None, name or content.name), content=content)
        else:
            version = managing.import_corpus(actor=None, content=content, name=name).current
        self.stdout.write(version.corpus.name)
        self.note(f"Stored {version}: {counted(version.history_count, 'history')}, status {version.status}.")
        for history in content.histories:
            if reason := why_unscorable(history):
                self.note(f"{history.id} is unscorable and will not be served: {reason}.")
