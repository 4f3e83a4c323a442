"""What a check of an arm found, in words."""

from typing import NamedTuple


class Outcome(NamedTuple):
    check: str
    # None if the check cannot be made on this arm.
    passed: bool | None
    detail: str


def outcome(check: str, passed: bool | None, if_passed: str, if_failed: str) -> Outcome:
    if passed is None:
        return Outcome(check, None, "Another fault leaves this check nothing to go on.")
    return Outcome(check, passed, if_passed if passed else if_failed)


def ingestion(passed: bool | None, patience: float) -> Outcome:
    return outcome(
        "ingestion",
        passed,
        f"A search straight after adding finds all that one {patience:g} s later does.",
        f"A search straight after adding found nothing, or not what one {patience:g} s later did.",
    )


def repeatability(passed: bool | None) -> Outcome:
    return outcome(
        "repeatability",
        passed,
        "The same history gives the same packet again.",
        "The same history gave another packet the second time.",
    )
