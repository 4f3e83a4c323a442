from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from trials.core.formats.archives import open_archive
from trials.core.reports.findings import after_the_verdict, verdicts_in
from trials.management.base import BenchCommand, print_lines

_MAX_LISTED = 100


class Command(BenchCommand):
    help = "Recompute every score and verdict in a bundle, with no database. Exits with 1 if anything differs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("bundle", metavar="BUNDLE")
        parser.add_argument("--lock-hash", metavar="HASH", help="the hash that was published before the first answer")

    def handle(self, *args: Any, bundle: str, lock_hash: str | None, **options: Any) -> None:
        with open_archive(bundle) as archive:
            from trials.core.reports.verification import verification_of  # SciPy loads only for a valid archive.

            verification = verification_of(archive)
            faults = list(verification.faults(lock_hash))
        if faults:
            print_lines([f"DIFFERS  {fault}" for fault in faults[:_MAX_LISTED]])
            raise CommandError(f"The bundle does not verify. Differences: {len(faults)}. The first: {faults[0]}")
        heading = verification.results.heading
        lines = [f"OK  {heading.source}"]
        lines += [f"Lock hash {verification.lock_hash}" + ("" if lock_hash else ". Compare it with the published one.")]
        if verification.run_hash and not lock_hash:
            lines += [f"If it was the run's PROTOCOL.md that was published, its hash is {verification.run_hash}."]
        lines += filter(None, [verification.caveat])
        lines += [
            f"{gate.name}: {gate.verdict}. {after_the_verdict(text)}"
            for _, _, gate, text in verdicts_in(verification.results)
        ]
        print_lines(lines)
        warnings = [warning for warning in heading.warnings if warning not in heading.limits]
        self.note("\n".join([*warnings, "Limits", *(f"- {limit}" for limit in heading.limits)]))
