"""What happens around the trials: ingestion, warm-up, probes and tidying up."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from trials.core.errors import ServiceError
from trials.core.memory.interface import Turn
from trials.core.runs.trace import Trace
from trials.core.runs.trial import Rig

# For each mode with memory, each bank's name and text.
Banks = Mapping[str, Mapping[str, Sequence[Turn]]]


class NotReadyError(Exception):
    """A service failed outside a trial. The message names it."""


@contextmanager
def _naming(service: str, doing: str) -> Iterator[None]:
    try:
        yield
    except ServiceError as error:
        raise NotReadyError(f"The {service} failed {doing} ({error.kind}): {error}") from None


def ingest(rig: Rig, banks: Banks) -> list[dict[str, Any]]:
    """Fill every bank, and return how long each mode's took."""
    timings = []
    for mode, texts in banks.items():
        assert rig.memory is not None
        started, failures = time.perf_counter(), list[ServiceError]()
        with _naming("memory", "during ingestion"):
            for bank, text in texts.items():
                rig.with_retries("memory", partial(rig.memory.add, bank, text), failures.append)
        seconds = time.perf_counter() - started
        timings.append({"mode": mode, "banks": len(texts), "seconds": seconds, "retries": len(failures)})
    return timings


def probe(rig: Rig, service: str, bank: str | None, doing: str) -> None:
    """Ask one service a question that is in no suite."""
    with _naming(service, doing):
        if service == "worker":
            rig.draft(Trace(), rig.prompts.warm_up)
        elif service == "reviewer":
            rig.passes(Trace(), "preflight", rig.prompts.warm_up)
        elif bank is not None:
            rig.recall(Trace(), bank, rig.prompts.warm_up)


def warm_up(rig: Rig, banks: Banks) -> None:
    for texts in banks.values():
        probe(rig, "memory", next(iter(texts)), "at warm-up")
    probe(rig, "worker", None, "at warm-up")


def delete_banks(rig: Rig, banks: Banks) -> list[str]:
    """Returns the banks that could not be deleted."""
    left: list[str] = []
    for bank in (bank for texts in banks.values() for bank in texts):
        assert rig.memory is not None
        try:
            if left:  # Waiting out a time-out for each of many banks would hold up the result.
                left.append(bank)
            else:
                rig.memory.delete(bank)
        except ServiceError:
            left.append(bank)
    return left
