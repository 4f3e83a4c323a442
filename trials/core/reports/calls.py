"""Counts of a finished run's drafts, calls and tokens, as the trials were run. Scores are in the table of trials."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations
from statistics import median

import msgspec
from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.formats.tables import Cell, Table, Term
from trials.core.memory.effort import MemoryStats
from trials.core.runs import release_0_2
from trials.core.runs.calling import LIMITS
from trials.core.runs.protocol import RunProtocol
from trials.core.runs.readiness import Ingestion
from trials.core.runs.results import Result
from trials.core.runs.settings import MODEL
from trials.core.runs.trace import SERVICE_OF, is_cut_off
from trials.core.tasks.metrics import Metrics
from trials.core.tasks.task import Words

# Each timed stage's key in a summary, and the service that it calls.
TIMED = {"recall": "memory", MODEL: MODEL, "reviewer": "reviewer"}
Seconds = dict[str, float | None]


class Paired(msgspec.Struct, frozen=True):
    """What a reviewer changed, trial by trial."""

    improved: int
    regressed: int
    tied: int


class Summary(msgspec.Struct):
    # For each condition: its counts, and its two sets of medians.
    conditions: dict[str, dict[str, int | Seconds]] = msgspec.field(name="summary")
    paired: Paired | None
    # The names under which each service answered.
    models: dict[str, list[str]]
    spaces_left: list[str] = []
    # For each service, the proxies that the environment sent its calls through.
    proxies: dict[str, list[str]] = {}
    # Empty for a run whose study has them.
    memories: list[MemoryStats] = []
    has_cached_packets: bool = False

    def total(self, key: str) -> int:
        """Over all conditions. An earlier release did not count all that this one does."""
        return sum(self.counts(condition).get(key, 0) for condition in self.conditions)

    def counts(self, condition: str) -> dict[str, int]:
        return {key: value for key, value in self.conditions[condition].items() if isinstance(value, int)}

    def medians(self, condition: str) -> dict[str, Seconds]:
        return {key: value for key, value in self.conditions[condition].items() if isinstance(value, dict)}


def read_summary(text: str) -> Summary:
    return jsontext.convert(release_0_2.as_todays_summary(jsontext.decode(text, dict)), Summary)


def summarise(results: Iterable[Result], protocol: RunProtocol, metrics: Metrics) -> Summary:
    names = protocol.condition_names
    counts = {name: Counter[str]() for name in names}
    times: dict[str, list[Seconds]] = {name: [] for name in names}
    successes: dict[tuple[str, int], dict[str, bool]] = {}
    models: dict[str, set[str]] = {MODEL: set(), "reviewer": set()}
    proxies: dict[str, set[str]] = {}
    for result in results:
        trace = result.trace
        for call in trace.calls:
            if call.proxy:
                proxies.setdefault(SERVICE_OF[call.stage], set()).add(call.proxy)
        counts[result.condition].update(_counts(result, metrics))
        stages = {stage: trace.seconds_in(service) for stage, service in TIMED.items()}
        times[result.condition].append({"total": None if trace.cached else trace.seconds} | stages)
        successes.setdefault((result.sample, result.repeat), {})[result.condition] = result.success
        for service, answered_as in models.items():
            answered_as.update(reply["model"] for reply in trace.replies_from(service) if reply["model"])
    pair = reviewed_pair(protocol)
    return Summary(
        conditions={name: {**counts[name], **_medians(times[name])} for name in names},
        paired=_paired(successes.values(), *pair) if pair else None,
        models={service: sorted(answered_as) for service, answered_as in models.items()},
        proxies={service: sorted(hosts) for service, hosts in proxies.items()},
    )


def reviewed_pair(protocol: RunProtocol) -> tuple[str, str] | None:
    """Two conditions with a memory that differ only in that the second has a reviewer."""
    for plain, reviewed in permutations(protocol.conditions(), 2):
        if plain.memory and reviewed.reviewer and replace(reviewed, name=plain.name, reviewer=None) == plain:
            return plain.name, reviewed.name
    return None


def _counts(result: Result, metrics: Metrics) -> dict[str, int]:
    trace = result.trace
    grade = result.draft_grade
    verdicts = trace.replies_from("reviewer")
    failures = [failure for call in trace.calls for failure in call.failures]
    is_off_form = grade == "malformed" or (grade is not None and not (trace.draft or "").lstrip().startswith("{"))
    stopped_in_review = trace.stopped_at == "review"
    counts = {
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
        "cut_off_drafts": trace.cut_off,
        "fenced_or_malformed_drafts": is_off_form and not trace.cut_off,
        "unwrapped_drafts": is_off_form and grade != "malformed",
        "refusals": trace.disposition == "refused",
        "near_misses": result.near_miss,
        "empty_recalls": trace.empty_recall,
        "cut_off_verdicts": sum(is_cut_off(verdict.get("finish_reason")) for verdict in verdicts),
        "unusable_verdicts": sum(not verdict["probabilities"] and verdict["text"] is not None for verdict in verdicts),
        "retries": sum(failure.kind not in (*LIMITS, "cut_off") for failure in failures) - (trace.error is not None),
        "token_limits_raised": sum(failure.kind == "cut_off" for failure in failures),
        "rate_limits": sum(failure.kind == "rate_limited" for failure in failures),
        "attempts_repeated": len(result.earlier_attempts),
        "cached_trials": trace.cached,
        "copied_trials": trace.copied,
    }
    for name, value in metrics.scores(result).items():
        if name != metrics.success and not metrics[name].is_fraction:
            counts |= {f"{name}_trials": value is not None, name: value == 1}
    for service in (MODEL, "reviewer"):
        usages = [reply["usage"] for reply in trace.replies_from(service)]
        counts |= {f"{service}_{way}": sum(u.get(way, 0) for u in usages) for way in ("input_tokens", "output_tokens")}
    counts["replies_without_usage"] = sum(not reply["usage"] for reply in (*verdicts, *trace.replies_from(MODEL)))
    return {name: int(count) for name, count in counts.items()}


def _medians(times: list[Seconds]) -> dict[str, Seconds]:
    """Over all trials, a skipped stage counts as 0 seconds. That flatters withholding, hence the second set."""
    reached = {stage: [time for trial in times if (time := trial[stage]) is not None] for stage in TIMED}
    timed = [trial for trial in times if trial["total"] is not None]
    of_all = {stage: [trial[stage] or 0 for trial in timed] for stage in ("total", *TIMED)}
    return {
        "median_seconds": {stage: median(found) if found else None for stage, found in of_all.items()},
        "median_seconds_where_reached": {stage: median(found) if found else None for stage, found in reached.items()},
    }


def _paired(trials: Iterable[dict[str, bool]], plain: str, reviewed: str) -> Paired:
    changes = Counter(success[reviewed] - success[plain] for success in trials)
    return Paired(improved=changes[1], regressed=changes[-1], tied=changes[0])


_ENDINGS = {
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
    "near_misses": "Near misses",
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


def call_tables(
    summary: Summary, names: Mapping[str, str], words: Words, ingestions: Sequence[Ingestion]
) -> dict[str, Table]:
    """By the name of each one's file. A count that is 0 for every condition is left out, and so is an empty table.

    Args:
        summary: The run's counts.
        names: Each condition's name as it is shown.
        words: The task's.
        ingestions: Of the memories that the trials searched themselves.
    """
    heading = words.condition.capitalize()

    def count(name: str, key: str) -> int | None:
        makes_recalls = summary.medians(name)["median_seconds_where_reached"]["recall"] is not None
        return summary.counts(name).get(key) if makes_recalls or key != "empty_recalls" else None

    def counts(title: str, columns: Mapping[str, str], note: str) -> Table:
        rows = [[shown, *(count(name, key) for key in columns)] for name, shown in names.items()]
        return Table(title, [heading, *columns.values()], rows, note).without_empty((None, 0))

    filled: list[list[Cell]] = [[one.condition, one.spaces, f"{one.seconds:.3f}", one.retries] for one in ingestions]
    tables = {
        "outcomes": counts(
            "Wrong, withheld and failed trials", _ENDINGS, f"Withheld is clarify or review. {words.withholding}"
        ),
        "drafts": counts("Drafts", _DRAFTS, "Cut off means at the token limit."),
        "calls": counts(
            "Calls",
            _CALLS,
            "A recall is a search during a trial, and is empty if it found nothing in a source. Attempts repeated "
            "failed or were postponed, and were made again later.",
        ),
        "seconds": _stage_table(summary, names, heading),
        "tokens": counts("Tokens in all", _TOKENS, "As the services reported them."),
        "ingestion": Table("Ingestion", [heading, "Spaces", "Seconds", "Retries"], filled),
    }
    return {name: table for name, table in tables.items() if table.rows and len(table.columns) > 1}


def _stage_table(summary: Summary, names: Mapping[str, str], heading: str) -> Table:
    """It has no rows if the trials called the model alone."""
    reached = {name: summary.medians(name)["median_seconds_where_reached"] for name in names}
    stages = [stage for stage in _STAGES if any(own[stage] is not None for own in reached.values())]
    rows: list[list[Cell]] = []
    for name, shown in names.items() if len(stages) > 1 else ():
        of_all = [summary.medians(name)["median_seconds"][stage] for stage in ("total", *stages)]
        seconds = [*of_all, *(reached[name][stage] for stage in stages)]
        rows.append([shown, *("none" if value is None else f"{value:.3f}" for value in seconds)])
    titles = [_STAGES[stage] for stage in stages]
    return Table(
        "Median seconds",
        [heading, "Total", *titles, *(f"{title}, if reached" for title in titles)],
        rows,
        "Each median is taken on its own. A skipped stage counts as 0, which makes withholding look fast. "
        "Waits for a rate limit or a retry are left out.",
    )
