"""The full record of one attempt at a trial."""

from typing import Any, Literal

import msgspec

from trials.core.errors import FailureKind

Stage = Literal["recall", "preflight", "worker", "review"]
Disposition = Literal["answered", "clarify", "review", "error"]
SERVICE_OF = {"recall": "memory", "preflight": "reviewer", "worker": "worker", "review": "reviewer"}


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
    # The gate that withheld the answer.
    stopped_at: Stage | None = None
    error: Failure | None = None
    evidence: list[str] = []
    draft: str | None = None
    finish_reason: str | None = None
    calls: list[Call] = []
    seconds: float = 0.0

    def seconds_in(self, service: str) -> float | None:
        """None if the trial never reached the service."""
        times = [call.seconds for call in self.calls if SERVICE_OF[call.stage] == service]
        return sum(times) if times else None

    def replies_from(self, service: str) -> list[Any]:
        return [call.reply for call in self.calls if SERVICE_OF[call.stage] == service and call.reply is not None]
