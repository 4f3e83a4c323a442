from argparse import ArgumentParser
from typing import Any

from trials.core.formats import jsontext
from trials.management.base import BenchCommand, write_output
from trials.management.schemas import FORMATS, json_schema


class Command(BenchCommand):
    help = "Print the JSON Schema of a file format."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", choices=list(FORMATS))

    def handle(self, *args: Any, name: str, **options: Any) -> None:
        write_output([f"{jsontext.pretty(json_schema(name))}\n".encode()])
