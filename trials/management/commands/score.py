from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from typing import Any

from django.core.management.base import CommandError

from trials.core.formats import jsontext
from trials.core.formats.tables import Percent, counted
from trials.core.memory.packet import DEFAULT_WORD_CAP
from trials.core.tasks.revision.files.answers import score_lines
from trials.core.tasks.revision.instructions import LIMITS
from trials.core.tasks.revision.metrics import EVIDENCE_SHARE
from trials.core.tasks.revision.scorer import OUTCOMES
from trials.management.base import BenchCommand, add_search, corpus_argument, positive, read_input, write_output


class Command(BenchCommand):
    help = "Score a JSON Lines file of answers, with one line of output for each."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("corpus", metavar="CORPUS", help="a file, or a stored or reference corpus's name")
        parser.add_argument("answers", metavar="ANSWERS", help="a file, or - for standard input")
        parser.add_argument("--word-cap", type=positive, default=DEFAULT_WORD_CAP, help="default: %(default)s")
        add_search(parser)

    def handle(self, *args: Any, corpus: str, answers: str, word_cap: int, **options: Any) -> None:
        content = corpus_argument(corpus)
        data = read_input(answers)
        totals: Counter[str] = Counter()
        shares: list[float] = []

        def lines() -> Iterator[bytes]:
            for result in score_lines(content, data, word_cap, self.note, options["search"]):
                _count(totals, result)
                if result.get("scorable"):
                    shares.append(result[EVIDENCE_SHARE])
                yield jsontext.encode(result) + b"\n"

        write_output(lines())
        self.note(f"{content.name}, status {content.status}: {counted(totals['scored'], 'answer')} scored")
        for name in (*OUTCOMES, "format_failure", "over_cap"):
            self.note(f"  {name:<18} {totals[name]}/{totals['scored'] - totals[f'without_{name}']}")
        if shares:
            self.note(f"  {EVIDENCE_SHARE:<18} {Percent(sum(shares) / len(shares))}")
        if totals["unscorable"]:
            self.note(f"Answers to unscorable histories, left out of these totals: {totals['unscorable']}")
        self.note("\n".join(["Limits", *(f"- {limit}" for limit in LIMITS)]))
        if totals["unusable"]:
            raise CommandError(f'Lines that could not be used: {totals["unusable"]}. See their "error".', returncode=2)


def _count(totals: Counter[str], result: dict[str, Any]) -> None:
    if "error" in result:
        totals["unusable"] += 1
    elif not result["scorable"]:
        totals["unscorable"] += 1
    else:
        totals.update({name: int(result[name] or 0) for name in (*OUTCOMES, "over_cap")})
        totals.update(f"without_{name}" for name in OUTCOMES if result[name] is None)
        totals.update(scored=1, format_failure=int(result["format_error"] is not None))
