from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from trials.adapters.memories.conformance import check_arm
from trials.core.errors import InputError
from trials.core.memory.arm import ArmError
from trials.core.memory.items import PrebuiltArm
from trials.core.memory.packet import DEFAULT_WORD_CAP
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.management.arms import ARM_HELP, arm_argument, is_address, memory_in, split
from trials.management.base import BenchCommand, corpus_argument, positive

_NEEDS_A_CORPUS = "A file of packets needs --corpus, the corpus that they are of."
_WAS_LABELLED = "It was given labelled histories, with no speakers or dates. For threads, add --corpus threads-s."


class Command(BenchCommand):
    help = "Test an arm for isolation between histories, finished ingestion, repeatability, the cap and a planted fact."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("arm", metavar="ARM", help=ARM_HELP)
        parser.add_argument("--corpus", help="needed for a file of packets (default: a small labelled one)")
        parser.add_argument("--word-cap", type=positive, default=DEFAULT_WORD_CAP, help="default: %(default)s")
        parser.add_argument(
            "--wait", type=positive, default=2, help="seconds for late ingestion (default: %(default)s)"
        )
        parser.add_argument("--api-key-env", metavar="VARIABLE", help="the variable that holds the server's key")

    def handle(self, *args: Any, arm: str, corpus: str | None, word_cap: int, wait: int, **options: Any) -> None:
        name, source = split(arm)
        if source and not (is_address(source) or corpus or memory_in(source, name)):
            raise InputError(_NEEDS_A_CORPUS)
        content = corpus_argument(corpus) if corpus else generate_corpus("sample", 1, 80, "checkarm")
        method = arm_argument(arm, content, options["api_key_env"], self.note)
        if isinstance(method, PrebuiltArm) and not corpus:
            raise InputError(_NEEDS_A_CORPUS)
        failed = []
        histories = [history.public for history in content.histories]
        try:
            for check, passed, detail in check_arm(method, histories, word_cap, wait):
                self.stdout.write(f"{'SKIP' if passed is None else 'PASS' if passed else 'FAIL'}  {check:<14} {detail}")
                if passed is False:
                    failed.append(check)
        except ArmError as error:
            raise error if corpus else ArmError(f"{error}\n{_WAS_LABELLED}") from None
        if failed:
            raise CommandError(f"{method.name} failed: {', '.join(failed)}.")
