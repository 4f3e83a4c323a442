"""The record of a trial: its calls, its trace and its grade."""

from typing import Any, Final, Literal

import msgspec

from trials.core.errors import FailureKind
from trials.core.formats import jsontext
from trials.core.runs import release_0_1
from trials.core.runs.settings import MODEL

Stage = Literal["recall", "preflight", "worker", "review"]
# "postponed" is never a result. The trial stopped waiting for a service, and will be run again.
Disposition = Literal["answered", "clarify", "review", "refused", "error", "postponed"]
DraftGrade = Literal["right", "wrong", "malformed", "ungraded"]
SERVICE_OF = {"recall": "memory", "preflight": "reviewer", "worker": MODEL, "review": "reviewer"}
# Stages are stored under their released names. Screening is the reviewer's check before the draft.
SCREENING: Final = "preflight"
DRAFT: Final = "worker"
STAGE_NAMES = {"recall": "recall", "preflight": "screening", "worker": "draft", "review": "review"}


def is_cut_off(finish_reason: str | None) -> bool:
    """Return whether a reply ended at the token limit, under any provider's name for that."""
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
    """One call to a service. `failures` lists each failed attempt, whether or not a retry then worked."""

    stage: Stage
    request: Any
    reply: Any = None
    failures: list[Failure] = []
    # The tokens of any requests that only checked whether the server had read the whole prompt.
    check_usage: dict[str, int] = {}
    # Time spent in attempts, except those that hit a rate limit.
    seconds: float = 0.0
    # Seconds spent waiting between attempts, or for a slot under a rate limit.
    waited: float = 0.0
    # The host of the proxy that the environment sent it through.
    proxy: str | None = None
    # An earlier attempt at the trial made this call, so it was not made again.
    reused: bool = False
    # The reply is an earlier run's, and the service was not called.
    cached: bool = False


class Trace(msgspec.Struct):
    disposition: Disposition = "error"
    # The stage at which the reviewer withheld the answer.
    stopped_at: Stage | None = None
    error: Failure | None = None
    # The lines that the model was given. Where they are kept apart, this is their name. See `abbreviation`.
    evidence: list[str] | str = []
    # The positions of the conversation's turns that the evidence came from, if they are known.
    origins: list[int] | None = None
    # Every source that the memory named, if more than fit the cap.
    claimed_origins: list[int] | None = None
    # The words counted toward the cap, if the evidence is a packet.
    packet_words: int | None = None
    draft: str | None = None
    finish_reason: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    # The memory had been given a source, and found nothing in it.
    empty_recall: bool = False
    calls: list[Call] = []
    seconds: float = 0.0
    # The trial was copied from an earlier run of the experiment, whose cap or search gives the same prompt.
    copied: bool = False
    # If the model searched for itself: how many searches it used. Each is a call of the stage "recall".
    searches: int | msgspec.UnsetType = msgspec.UNSET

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
        """Return the seconds spent calling a service, or None if the trial never called it."""
        times = [call.seconds for call in self.calls if SERVICE_OF[call.stage] == service and not call.cached]
        return sum(times) if times else None

    def replies_from(self, service: str) -> list[Any]:
        return [call.reply for call in self.calls if SERVICE_OF[call.stage] == service and call.reply is not None]


class Grade(msgspec.Struct, kw_only=True):
    """A task's grading of a trace."""

    success: bool
    # The grade of the draft, whatever the reviewer did with it. None if there was no draft, or a refusal.
    draft_grade: DraftGrade | None
    # The draft differed from the expected answer only in form. The protocol says whether that is right.
    near_miss: bool = False
    # 0 or 1 for each of the task's metrics that applies to this sample.
    metrics: dict[str, int] = {}
    # The task's details of the score, as plain JSON.
    score: Any = None


class Result(Grade, kw_only=True):
    sample: str = msgspec.field(name="row")
    condition: str = msgspec.field(name="column")
    repeat: int
    trace: Trace
    # Attempts that failed or were postponed, and were made again.
    earlier_attempts: list[Trace] = []
    # The trial failed again while a probe succeeded, so the cause was not an outage.
    service_is_up: bool = False


def read_result(text: str | bytes) -> Result:
    result = jsontext.decode(text, Result)
    if result.metrics:
        return result
    stored = jsontext.decode(text, dict)
    return result if "metrics" in stored else jsontext.convert(release_0_1.with_metrics(stored), Result)
