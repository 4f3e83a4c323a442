from argparse import ArgumentParser
from typing import Any

from trials.core.formats.archives import open_archive
from trials.management.base import BenchCommand, require_home
from trials.services.operations import backups


class Command(BenchCommand):
    help = "Load a backup into an empty bench, on either database, and migrate it to this release."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE")

    def handle(self, *args: Any, file: str, **options: Any) -> None:
        with open_archive(file) as archive:
            contents = backups.read_contents(archive)
            require_home()
            backups.restore(archive, contents)
        self.note(f"Restored {sum(table.rows for table in contents.tables.values()):,} rows.")
