"""A finished run's figures. Every planned trial is in every denominator."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any

import msgspec

from trials.core.runs.trace import Trace
from trials.core.tasks.recall.grading import DraftGrade
from trials.core.tasks.revision.scoring.score import OUTCOMES, Score

SERVICES = {"recall": "memory", "worker": "worker", "reviewer": "reviewer"}


class Result(msgspec.Struct):
    """One planned trial's outcome. `row` is its case or history, and `column` its mode or arm."""

    row: str
    column: str
    repeat: int
    success: bool
    draft_grade: DraftGrade | None
    trace: Trace
    # For a recall trial: whether its case has an answer.
    known: bool | None = None
    score: Score | None = None
    # Attempts that failed during an outage, and were made again.
    earlier_attempts: list[Trace] = []
    # It failed again, and a probe showed that this was no outage.
    service_is_up: bool = False


def summarise(results: Iterable[Result], columns: Sequence[str]) -> dict[str, Any]:
    counts = {column: Counter[str]() for column in columns}
    times: dict[str, list[dict[str, float | None]]] = {column: [] for column in columns}
    successes: dict[tuple[str, int], dict[str, bool]] = {}
    models: dict[str, set[str]] = {"worker": set(), "reviewer": set()}
    for result in results:
        trace = result.trace
        counts[result.column].update(_counts(result))
        stages = {stage: trace.seconds_in(service) for stage, service in SERVICES.items()}
        times[result.column].append({"total": trace.seconds} | stages)
        successes.setdefault((result.row, result.repeat), {})[result.column] = result.success
        for service, names in models.items():
            names.update(reply["model"] for reply in trace.replies_from(service) if reply["model"])
    return {
        "summary": {column: dict(counts[column]) | _medians(times[column]) for column in columns},
        "paired": _paired(successes.values()) if {"memory", "combined"} <= set(columns) else None,
        "models": {service: sorted(names) for service, names in models.items()},
    }


def _counts(result: Result) -> dict[str, int]:
    trace, grade = result.trace, result.draft_grade
    verdicts, stopped_in_review = trace.replies_from("reviewer"), trace.stopped_at == "review"
    counts: dict[str, Any] = {
        "trials": 1,
        "successes": result.success,
        "accepted_non_successes": trace.disposition == "answered" and not result.success,
        "withheld": trace.stopped_at is not None,
        "errors": trace.disposition == "error",
        "preflight_stops": trace.stopped_at == "preflight",
        "reviewed_drafts": any(call.stage == "review" and call.reply is not None for call in trace.calls),
        "good_drafts_withheld": stopped_in_review and grade == "right",
        "bad_drafts_caught": stopped_in_review and grade != "right",
        "malformed_drafts": grade == "malformed",
        "cut_off_drafts": trace.finish_reason == "length",
        "unusable_verdicts": sum(not verdict["probabilities"] and verdict["text"] is not None for verdict in verdicts),
        "retries": sum(len(call.failures) - (call.reply is None) for call in trace.calls),
        "attempts_repeated": len(result.earlier_attempts),
    }
    if result.score is not None:
        counts |= {name: getattr(result.score, name) for name in OUTCOMES[1:]}
    else:
        for kind, applies in (("known", bool(result.known)), ("null", not result.known)):
            counts |= {f"{kind}_trials": applies, f"{kind}_successes": applies and result.success}
    for service in ("worker", "reviewer"):
        usages = [reply["usage"] for reply in trace.replies_from(service)]
        counts |= {f"{service}_{way}": sum(u.get(way, 0) for u in usages) for way in ("input_tokens", "output_tokens")}
    counts["replies_without_usage"] = sum(not reply["usage"] for reply in (*verdicts, *trace.replies_from("worker")))
    return {name: int(count) for name, count in counts.items()}


def _medians(times: list[dict[str, float | None]]) -> dict[str, Any]:
    """Over all trials, a skipped stage counts as 0 seconds. That flatters withholding, hence the second set."""
    reached = {stage: [time for trial in times if (time := trial[stage]) is not None] for stage in SERVICES}
    return {
        "median_seconds": {stage: median(trial[stage] or 0 for trial in times) for stage in ("total", *SERVICES)},
        "median_seconds_where_reached": {stage: median(found) if found else None for stage, found in reached.items()},
    }


def _paired(pairs: Iterable[dict[str, bool]]) -> dict[str, int]:
    changes = Counter(pair["combined"] - pair["memory"] for pair in pairs)
    return {"improved": changes[1], "regressed": changes[-1], "tied": changes[0]}
