from argparse import ArgumentParser
from typing import Any

from trials.core.formats import jsontext
from trials.management.base import BenchCommand, print_lines
from trials.management.schemas import FORMATS, json_schema


class Command(BenchCommand):
    help = "Print the JSON Schema of a file format."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", choices=list(FORMATS))

    def handle(self, *args: Any, name: str, **options: Any) -> None:
        print_lines([jsontext.pretty(json_schema(name))])
