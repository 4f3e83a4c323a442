"""The record of a trial: its calls, its trace and its grade."""

from typing import Any, Literal

import msgspec

from trials.core.errors import FailureKind
from trials.core.formats import jsontext
from trials.core.runs import release_0_1
from trials.core.runs.settings import MODEL

Stage = Literal["recall", "preflight", "worker", "review"]
# "postponed" is never a result. The trial had to stop waiting for a service, and will be taken up again.
Disposition = Literal["answered", "clarify", "review", "refused", "error", "postponed"]
SERVICE_OF = {"recall": "memory", "preflight": "reviewer", "worker": MODEL, "review": "reviewer"}
# Stages are stored under their released names. "preflight" is the reviewer's look before the draft.
STAGE_NAMES = {"recall": "recall", "preflight": "screening", "worker": "draft", "review": "review"}


def is_cut_off(finish_reason: str | None) -> bool:
    """Whether a reply ended at the token limit, in any provider's word for that."""
    return (finish_reason or "").lower() in ("length", "model_length", "max_tokens")


class Failure(msgspec.Struct):
    stage: Stage
    kind: FailureKind
    message: str
    # The seconds before the next attempt.
    waited: float = 0.0
    # The tokens that the server counted for the attempt.
    usage: dict[str, int] = {}

    @property
    def service(self) -> str:
        return SERVICE_OF[self.stage]


class Call(msgspec.Struct):
    """`failures` lists each attempt that failed, whether or not a retry then worked."""

    stage: Stage
    request: Any
    reply: Any = None
    failures: list[Failure] = []
    # The tokens of any requests that only checked whether the server had read the whole prompt.
    check_usage: dict[str, int] = {}
    # Of its attempts, less any that met a rate limit.
    seconds: float = 0.0
    # Between attempts, and for its turn under a rate limit.
    waited: float = 0.0
    # The host of the proxy that the environment sent it through.
    proxy: str | None = None
    # An earlier attempt at the trial made this call, so it was not made again.
    reused: bool = False
    # The reply is an earlier run's, and the service was not called.
    cached: bool = False


class Trace(msgspec.Struct):
    disposition: Disposition = "error"
    # Where the reviewer withheld the answer.
    stopped_at: Stage | None = None
    error: Failure | None = None
    evidence: list[str] = []
    # The positions of the conversation's turns that the evidence came from, if they are known.
    origins: list[int] | None = None
    # All that the memory named, if that was more than fit the cap.
    claimed_origins: list[int] | None = None
    # What the evidence cost of the cap, if it is a packet.
    packet_words: int | None = None
    draft: str | None = None
    finish_reason: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    # The memory had been given a source, and found nothing in it.
    empty_recall: bool = False
    calls: list[Call] = []
    seconds: float = 0.0
    # It is a copy from the experiment's run at the smallest cap, since no cap changes its prompt.
    copied: bool = False

    @property
    def cached(self) -> bool:
        return any(call.cached for call in self.calls)

    @property
    def absence(self) -> str:
        """Why there is no answer: "withheld", "refused" or "error". Empty if there is one."""
        if self.stopped_at:
            return "withheld"
        return {"answered": "", "refused": "refused"}.get(self.disposition, "error")

    @property
    def cut_off(self) -> bool:
        return is_cut_off(self.finish_reason)

    def seconds_in(self, service: str) -> float | None:
        """None if the trial never called the service."""
        times = [call.seconds for call in self.calls if SERVICE_OF[call.stage] == service and not call.cached]
        return sum(times) if times else None

    def replies_from(self, service: str) -> list[Any]:
        return [call.reply for call in self.calls if SERVICE_OF[call.stage] == service and call.reply is not None]


DraftGrade = Literal["right", "wrong", "malformed", "ungraded"]


class Grade(msgspec.Struct, kw_only=True):
    """What a task makes of a trace."""

    success: bool
    # Of the draft alone, whatever the reviewer did with it. None if there was no draft, or a refusal.
    draft_grade: DraftGrade | None
    # The draft differed from the expected answer only in form. The protocol says whether that is right.
    near_miss: bool = False
    # 0 or 1 for each of the task's metrics that applies to this sample.
    metrics: dict[str, int] = {}
    # The task's own account of the score, as plain JSON.
    score: Any = None


class Result(Grade, kw_only=True):
    sample: str = msgspec.field(name="row")
    condition: str = msgspec.field(name="column")
    repeat: int
    trace: Trace
    # Attempts that failed or were postponed, and were made again.
    earlier_attempts: list[Trace] = []
    # It failed again, and a probe showed that this was no outage.
    service_is_up: bool = False


def read_result(text: str) -> Result:
    result = jsontext.decode(text, Result)
    if result.metrics:
        return result
    stored = jsontext.decode(text, dict)
    return result if "metrics" in stored else jsontext.convert(release_0_1.with_metrics(stored), Result)
