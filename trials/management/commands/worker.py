from argparse import ArgumentParser
from typing import Any

from benchsite import processes
from benchsite.supervisor import become_supervisor
from trials.management.base import BenchCommand, positive, release_database, use_database


class Command(BenchCommand):
    help = "Run a Celery worker alone, beside `serve --no-worker` or on another machine."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--concurrency", type=positive, default=2, help="job processes (default: %(default)s)")

    def handle(self, *args: Any, concurrency: int, **options: Any) -> None:
        use_database()
        release_database()
        become_supervisor(processes.worker_commands(concurrency))
