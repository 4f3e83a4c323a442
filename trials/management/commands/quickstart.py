from argparse import ArgumentParser
from typing import Any

from trials.core.memory.built_in import arms_for
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.core.tasks.revision.reference import REFERENCES, reference_corpus
from trials.management.base import BenchCommand, print_lines
from trials.management.commands.retrieval import rank_with_the_oracle

_CORPUS = "threads-s"
_ARMS = ("no_memory", "recent", "nn_projected", "nn_full", "bm25", "keyword_tracker", "needed_only")


class Command(BenchCommand):
    help = f"Rank the built-in memories on the reference corpus {_CORPUS}. It needs no model."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--seed", default="quickstart", help="any other text gives a new corpus of the same size")

    def handle(self, *args: Any, seed: str, **options: Any) -> None:
        families, messages, _ = REFERENCES[_CORPUS]
        if seed == "quickstart":
            corpus = reference_corpus(_CORPUS)
        else:
            corpus = generate_corpus("quickstart", families, messages, seed, style="thread")
        found = rank_with_the_oracle(corpus, [arms_for("thread")[name] for name in _ARMS], ())
        lines = [
            repr(found),
            "",
            f"Each memory read team chats of {messages:,} messages. The reader, the oracle, is a program and no model.",
            "Each level adds an obstacle: paraphrases, then aliases, then replies and relative values.",
            "The nn_ arms search by similarity. needed_only is made from the right answers.",
            f"To rank your own memory: revbench retrieval {_CORPUS} --arm bm25 mine=my_memory:Notes --out results",
        ]
        print_lines(lines)
