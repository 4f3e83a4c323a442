from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.db import connection

from trials.core.errors import InputError
from trials.management.base import BenchCommand, give_back_large_blocks, output, use_database
from trials.services.operations import backups


class Command(BenchCommand):
    help = "Save everything to a zip file, even while the bench is running. It holds keys and password hashes."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE")

    def handle(self, *args: Any, file: str, **options: Any) -> None:
        use_database()
        give_back_large_blocks()
        database = connection.settings_dict["NAME"]
        # A scheduled backup that lacks the service's variables finds an empty bench, and must not replace a good file.
        if Path(file).is_file() and Path(file).stat().st_size and not backups.holds_data():
            raise InputError(
                f"The bench in {database} is empty, so {file} is kept. Check REVBENCH_HOME and DATABASE_URL."
            )
        with output(file, private=True) as stream:
            tables = backups.back_up(stream).tables
        counts = {"people": "trials_user", "studies": "trials_study", "answers": "trials_submission"}
        self.note(f"Saved {database}. " + " ".join(f"{k.capitalize()}: {tables[v].rows:,}." for k, v in counts.items()))
