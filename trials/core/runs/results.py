"""How one planned trial came out."""

from typing import Any, Literal

import msgspec

from trials.core.formats import jsontext
from trials.core.runs import release_0_1
from trials.core.runs.trace import Trace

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
