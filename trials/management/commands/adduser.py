from argparse import ArgumentParser
from typing import Any

from trials.management.base import BenchCommand, use_database
from trials.models import Role
from trials.services import people


class Command(BenchCommand):
    help = "Create a user and print a one-time sign-in link."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")
        parser.add_argument("--role", action="append", choices=Role.values, help="repeatable (default: annotator)")

    def handle(self, *args: Any, name: str, role: list[str] | None, **options: Any) -> None:
        use_database()
        user = people.create_user(actor=None, username=name, roles=role or [Role.ANNOTATOR])
        self.note(f"Created {user} ({', '.join(sorted(user.roles))}). This link signs them in once:")
        self.stdout.write(people.issue_link(actor=None, user=user))
