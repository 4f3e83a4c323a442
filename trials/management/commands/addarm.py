from argparse import ArgumentParser
from typing import Any

from trials.core.errors import InputError, quoted
from trials.errors import ConflictError
from trials.management.arms import is_address, memory_in, split
from trials.management.base import BenchCommand, read_input, stored_corpus, use_database
from trials.services.corpora import uploads
from trials.services.memories import arm_queries
from trials.services.runs import catalogue


class Command(BenchCommand):
    help = "Register a memory, or store a file of packets, as an arm for studies and runs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("arm", metavar="ARM", help="NAME=URL, NAME=PROTOCOL or NAME=FILE")
        parser.add_argument("--corpus", help="the stored corpus that a file's packets were made from")
        parser.add_argument("--api-key-env", metavar="VARIABLE", default="", help="the variable with the server's key")
        parser.add_argument(
            "--refresh", action="store_true", help="the server NAME has changed, so ask it for new packets"
        )

    def handle(self, *args: Any, arm: str, corpus: str | None, api_key_env: str, **options: Any) -> None:
        name, source = split(arm)
        if options["refresh"]:
            use_database()
            catalogue.refresh_arm(name=name, base_url=source, api_key_env=api_key_env)
            self.stdout.write(name)
            return
        memory = memory_in(source, name)
        if not source or not (is_address(source) or memory or corpus):
            raise InputError("Give NAME=URL, NAME=PROTOCOL, or NAME=FILE with --corpus.")
        use_database()
        if not corpus and arm_queries.registered().filter(name=name).exists():
            raise ConflictError(f"There is already an endpoint named {quoted(name)}. If it has changed, add --refresh.")
        if memory:
            catalogue.register_memory(name=name, memory=memory)
        elif is_address(source):
            catalogue.save_endpoint(actor=None, name=name, kind="http", base_url=source, api_key_env=api_key_env)
        else:
            stored = stored_corpus(corpus or "")
            uploads.upload_packets(actor=None, corpus=stored, name=name, data=read_input(source), notify=self.note)
        self.stdout.write(name)
