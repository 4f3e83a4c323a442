"""What a finished run's calls came to. Every planned trial is in every denominator."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import permutations
from statistics import median

import msgspec
from msgspec.structs import replace

from trials.core.memory.effort import MemoryStats
from trials.core.runs.calling import LIMITS
from trials.core.runs.protocol import RunProtocol
from trials.core.runs.results import Result
from trials.core.runs.settings import MODEL
from trials.core.runs.trace import SERVICE_OF, is_cut_off
from trials.core.tasks.task import Metric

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
    spaces_left: list[str] = msgspec.field(name="banks_left", default_factory=list)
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


def summarise(results: Iterable[Result], protocol: RunProtocol, metrics: Sequence[Metric]) -> Summary:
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


def _counts(result: Result, metrics: Sequence[Metric]) -> dict[str, int]:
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
    for metric in metrics:
        counts[f"{metric.name}_trials"] = metric.name in result.metrics
        counts[metric.count_key] = result.metrics.get(metric.name, 0)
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
