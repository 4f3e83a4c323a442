from typing import Any

from trials.management.base import BenchCommand, use_database


class Command(BenchCommand):
    help = "Migrate the database and load the built-in corpus, without serving."

    def handle(self, *args: Any, **options: Any) -> None:
        use_database(migrate=True)
        self.note("The database is up to date.")
