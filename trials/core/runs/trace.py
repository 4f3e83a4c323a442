"""The full record of one attempt at a trial."""

from typing import Any, Literal

import msgspec

from trials.core.errors import FailureKind
from trials.core.runs.settings import MODEL

Stage = Literal["recall", "preflight", "worker", "review"]
Disposition = Literal["answered", "clarify", "review", "error"]
SERVICE_OF = {"recall": "memory", "preflight": "reviewer", "worker": MODEL, "review": "reviewer"}
# Stages are stored under their released names. "preflight" is the reviewer's look before the draft.
STAGE_NAMES = {"recall": "recall", "preflight": "screening", "worker": "draft", "review": "review"}


class Failure(msgspec.Struct, frozen=True):
    stage: Stage
    kind: FailureKind
    message: str

    @property
    def service(self) -> str:
        return SERVICE_OF[self.stage]


class Call(msgspec.Struct):
    """`failures` lists each attempt that failed, whether or not a retry then worked."""

    stage: Stage
    request: Any
    reply: Any = None
    failures: list[Failure] = []
    seconds: float = 0.0


class Trace(msgspec.Struct):
    disposition: Disposition = "error"
    # Where the reviewer withheld the answer.
    stopped_at: Stage | None = None
    error: Failure | None = None
    evidence: list[str] = []
    draft: str | None = None
    finish_reason: str | None = None
    calls: list[Call] = []
    seconds: float = 0.0

    @property
    def absence(self) -> str:
        """Why there is no answer: "withheld" or "error". Empty if there is one."""
        return {"answered": "", "error": "error"}.get(self.disposition, "withheld")

    def seconds_in(self, service: str) -> float | None:
        """None if the trial never reached the service."""
        times = [call.seconds for call in self.calls if SERVICE_OF[call.stage] == service]
        return sum(times) if times else None

    def replies_from(self, service: str) -> list[Any]:
        return [call.reply for call in self.calls if SERVICE_OF[call.stage] == service and call.reply is not None]
