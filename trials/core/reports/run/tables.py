"""A run's summary as tables, which its page and its files share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from trials.core.formats.tables import Cell, Table
from trials.core.formats.terms import Term
from trials.core.memory.built_in import Tag, describe
from trials.core.reports.run.summary import Summary
from trials.core.runs.readiness import Ingestion
from trials.core.runs.settings import MODEL
from trials.core.tasks.task import Task

_FAILURES = {
    "accepted_non_successes": Term("Accepted non-successes", "Let through, and not right"),
    "withheld": "Withheld",
    "refusals": "Refusals",
    "errors": "Errors",
}
_DRAFTS = {
    "preflight_stops": "Stopped at screening",
    "reviewed_drafts": "Reviewed drafts",
    "good_drafts_withheld": "Good drafts withheld",
    "bad_drafts_caught": "Bad drafts caught",
    "malformed_drafts": "Malformed drafts",
    "cut_off_drafts": "Cut off drafts",
    "cut_off_verdicts": "Cut off verdicts",
}
_CALLS = {
    "empty_recalls": "Empty recalls",
    "rate_limits": "Rate limits waited out",
    "retries": "Retries",
    "token_limits_raised": "Token limits raised",
    "attempts_repeated": "Attempts repeated",
}
_TOKENS = {
    "worker_input_tokens": "Model input tokens",
    "worker_output_tokens": "Model output tokens",
    "reviewer_input_tokens": "Reviewer input tokens",
    "reviewer_output_tokens": "Reviewer output tokens",
    "replies_without_usage": "Replies without usage",
}
_STAGES = {"recall": "Recall", MODEL: "Model", "reviewer": "Reviewer"}


def summary_tables(
    task: Task[Any, Any], summary: Summary, tags: Mapping[str, Tag], ingestions: Sequence[Ingestion]
) -> dict[str, Table]:
    heading = task.words.condition.capitalize()

    def table(title: str, columns: Iterable[str], cells_of: Callable[[str], Iterable[Cell]], note: str) -> Table:
        return Table(title, [heading, *columns], [[describe(tags[name]), *cells_of(name)] for name in tags], note)

    def counted(keys: Iterable[str]) -> Callable[[str], Iterable[Cell]]:
        return lambda name: [summary.counts(name).get(key) for key in keys]

    def calls(name: str) -> Iterator[Cell]:
        makes_recalls = summary.medians(name)["median_seconds_where_reached"]["recall"] is not None
        for key in _CALLS:
            yield "no recalls" if key == "empty_recalls" and not makes_recalls else summary.counts(name).get(key)

    def outcomes(name: str) -> Iterator[Cell]:
        counts = summary.counts(name)
        yield f"{counts['successes']}/{counts['trials']}"
        for metric in task.metrics:
            # Release 0.1 stored no total for a metric that applies to every trial.
            total = counts.get(f"{metric.name}_trials", counts["trials"])
            yield f"{counts[metric.count_key]}/{total}" if total else "none"
        yield from counted(_FAILURES)(name)

    def seconds(name: str) -> list[Cell]:
        medians = summary.medians(name)
        of_all = [medians["median_seconds"][stage] for stage in ("total", *_STAGES)]
        where_reached = [medians["median_seconds_where_reached"][stage] for stage in _STAGES]
        return ["none" if value is None else f"{value:.3f}" for value in of_all + where_reached]

    filled: list[list[Cell]] = [[one.condition, one.spaces, f"{one.seconds:.3f}", one.retries] for one in ingestions]
    drafts = _DRAFTS | ({"near_misses": "Near misses"} if summary.total("near_misses") else {})
    tables = {
        "outcomes": table(
            "Outcomes",
            ["Successes", *(metric.title for metric in task.metrics), *_FAILURES.values()],
            outcomes,
            f"Withheld is clarify or review. {task.words.withholding}",
        ),
        "drafts": table("Drafts and reviews", drafts.values(), counted(drafts), "Cut off means at the token limit."),
        "calls": table(
            "Calls",
            _CALLS.values(),
            calls,
            "A recall is a search during a trial, and is empty if it found nothing in a source. Attempts repeated "
            "failed or were postponed, and were made again later.",
        ),
        "seconds": table(
            "Median seconds",
            ["Total", *_STAGES.values(), *(f"{title}, if reached" for title in _STAGES.values())],
            seconds,
            "Each median is taken on its own. A skipped stage counts as 0, which makes withholding look fast. "
            "Waits for a rate limit or a retry are left out.",
        ),
        "tokens": table("Tokens", _TOKENS.values(), counted(_TOKENS), "As the services reported them."),
        "ingestion": Table("Ingestion", [heading, "Banks", "Seconds", "Retries"], filled),
    }
    return {name: found for name, found in tables.items() if found.rows}
