from argparse import ArgumentParser
from typing import Any

from django.template.defaultfilters import filesizeformat

from trials.management.base import BenchCommand, give_back_large_blocks, print_lines, use_database
from trials.services.operations import pruning, purging


class Command(BenchCommand):
    help = "Remove cached replies and packets, and whatever nothing uses, and give the space back to the disk."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--dry-run", action="store_true", help="list what would go, and change nothing")

    def handle(self, *args: Any, dry_run: bool, **options: Any) -> None:
        use_database()
        give_back_large_blocks()
        before = purging.database_bytes()
        found = pruning.preview() if dry_run else pruning.prune()
        print_lines(f"{one.what.capitalize():<34} {one.rows:>10,} {_size(one.size):>10}" for one in found)
        if dry_run:
            self.note(f"Nothing was removed. The database takes {_size(before)}.")
        elif purging.shrink():
            self.note(f"The database took {_size(before)}, and now takes {_size(purging.database_bytes())}.")
        else:
            self.note("The freed space will be used again. To shrink the files too, prune when the bench is idle.")


def _size(count: int) -> str:
    return filesizeformat(count).replace("\N{NO-BREAK SPACE}", " ")
