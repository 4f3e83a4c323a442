from argparse import ArgumentParser
from typing import Any

from trials.core.formats.text import EXAMPLE_PROTOCOLS, fixture
from trials.management.base import BenchCommand, write_output


class Command(BenchCommand):
    help = "Print a commented protocol for `revbench run`, or the models for `revbench reword`, to save and edit."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", choices=(*EXAMPLE_PROTOCOLS, "models"))

    def handle(self, *args: Any, name: str, **options: Any) -> None:
        write_output([fixture(f"{name}.toml").read_bytes()])
