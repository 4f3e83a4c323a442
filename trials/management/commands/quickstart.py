from argparse import ArgumentParser
from typing import Any

from trials.core.evaluation import read_corpus
from trials.core.formats.tables import as_text
from trials.core.memory.built_in import arms_for
from trials.core.memory.packet import Packet
from trials.core.reports.estimator import results_of
from trials.core.reports.tables import paper_table
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.core.tasks.revision.metrics import EVIDENCE_SHARE, METRICS
from trials.core.tasks.revision.scorer import Scorer
from trials.management.base import BenchCommand, print_lines

_FAMILIES = 10
_MESSAGES = 2000
_CAPS = (512, 2048)


class Command(BenchCommand):
    help = "Generate a small corpus of threads, and print how the built-in memories compare. It needs no model."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--seed", default="quickstart", help="any text (default: %(default)s)")

    def handle(self, *args: Any, seed: str, **options: Any) -> None:
        self.note(f"Generating {2 * _FAMILIES} team chats of {_MESSAGES:,} messages, and asking each built-in memory…")
        corpus = generate_corpus("quickstart", _FAMILIES, _MESSAGES, seed, style="thread")
        arms = list(arms_for("thread").values())
        results = results_of(read_corpus(corpus, _oracle, "oracle", arms, _CAPS))
        kept = paper_table(results, METRICS[EVIDENCE_SHARE], "Share of the needed messages that each memory kept")
        proved = paper_table(
            results, METRICS["primary"], "Share of questions that a perfect reader can then answer and prove"
        )
        lines = [
            *as_text(kept.without(["Model", "Rank"])),
            "",
            *as_text(proved.without(["Model"])),
            "",
            f"In percent, with 95% intervals over {_FAMILIES} families. No model was used: the reader is a program.",
            "A rank such as 2\u20134 means that the data cannot tell those places apart.",
            "full_history has no cap, and needed_only is made from the right answers, so neither takes a rank.",
            "The nn_ arms search by similarity. hme_hybrid is an empty slot, and gives what nn_projected does.",
            "To do this with your own models and memories, see the tutorial 'Compare memories' in the manual.",
        ]
        print_lines(lines)


def _oracle(history: History, packet: Packet) -> str:
    return Scorer(history, packet).oracle_answer.as_text()
