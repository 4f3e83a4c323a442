from argparse import ArgumentParser
from typing import Any

from trials.management.base import BenchCommand, use_database, user_named
from trials.services import people


class Command(BenchCommand):
    help = "Print a new API token for a user. It is shown only this once."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")

    def handle(self, *args: Any, name: str, **options: Any) -> None:
        use_database()
        self.stdout.write(people.issue_token(actor=None, user=user_named(name), label="From the command line"))
