import os
import socket
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from benchsite import environment, processes
from benchsite.supervisor import become_supervisor
from trials.core.errors import InputError
from trials.management.base import BenchCommand, positive, release_database, use_database
from trials.services import people


class Command(BenchCommand):
    help = "Migrate, load the built-in corpus, and run the web server and a Celery worker."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="address to listen on (default: %(default)s)")
        parser.add_argument("--port", type=int, default=8000, help="0 takes any free port (default: %(default)s)")
        parser.add_argument("--workers", type=positive, default=2, help="web processes (default: %(default)s)")
        parser.add_argument("--concurrency", type=positive, default=2, help="job processes (default: %(default)s)")
        parser.add_argument("--no-worker", action="store_true", help="leave the jobs to `revbench worker`")

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        with self._listen(host, port) as listener:
            use_database(migrate=True)
            if not os.environ.get("REVBENCH_URL"):
                self._use_own_address(host, listener.getsockname()[1])
            with suppress(OSError):
                (settings.REVBENCH_HOME / environment.ADDRESS_FILE).write_text(settings.REVBENCH_URL)
            self.note(f"Decision Revision Bench is starting at {settings.REVBENCH_URL}")
            self.announce()
            self.stdout.flush()
            release_database()
            commands = [processes.web_command(listener, options["workers"])]
            if not options["no_worker"]:
                commands += processes.worker_commands(options["concurrency"])
            become_supervisor(commands, listener)

    def announce(self) -> None:
        if link := people.issue_first_admin_link():
            self.note("Open this one-time link to create the admin:")
            self.stdout.write(link)

    def _listen(self, host: str, port: int) -> socket.socket:
        if not 0 <= port <= 65535:
            raise InputError(f"--port must be from 0 to 65535, not {port}.")
        try:
            return processes.listen(host, port)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown host"
            raise CommandError(f"Cannot listen on {host}:{port}: {cause}. Try another --host or --port.") from None

    def _use_own_address(self, host: str, port: int) -> None:
        if host in ("0.0.0.0", "::", ""):
            self.note("Other machines are refused until REVBENCH_URL names the address that they will use.")
            host = "127.0.0.1"
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        settings.REVBENCH_URL = os.environ["REVBENCH_URL"] = url
