"""Counts of a finished run's drafts, calls and tokens, with the tables, cautions and remarks made from them.

The counts are of the trials as they were run. Scores are in the table of trials.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import permutations
from statistics import median

import msgspec
from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.formats.tables import Cell, Points, Table, Term, counted
from trials.core.memory.effort import MemoryStats
from trials.core.reports.estimates import ArmEstimates, Estimates
from trials.core.reports.table import MAX_UNANSWERED
from trials.core.runs import release_0_2
from trials.core.runs.calling import LIMITS
from trials.core.runs.frozen import Frozen, Product
from trials.core.runs.pipeline import Ingestion
from trials.core.runs.protocol import RunProtocol
from trials.core.runs.settings import MODEL, SERVICE_NAMES
from trials.core.runs.spending import TOKEN_KEYS, Pricing
from trials.core.runs.trace import SERVICE_OF, Result, is_cut_off
from trials.core.tasks.registry import task_of
from trials.core.tasks.task import Metrics, Words, limit_counts

# Each timed stage's key in a summary, and the service that it calls.
_TIMED = {"recall": "memory", MODEL: MODEL, "reviewer": "reviewer"}
Seconds = dict[str, float | None]

# The columns of `call_tables`, by their keys in a summary.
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

_LIMITS = (
    "Every score is of a reply that the model's server gave. No scripted or oracle figure enters it.",
    "Times are taken warm, and are not throughput. Money is counted only at the prices that were given.",
)


class Paired(msgspec.Struct, frozen=True):
    """What a reviewer changed, trial by trial."""

    improved: int
    regressed: int
    tied: int


class Summary(msgspec.Struct):
    # For each condition: its counts, and its two sets of medians.
    conditions: dict[str, dict[str, int | Seconds]] = msgspec.field(name="summary")
    paired: Paired | None
    # The model names that each service gave in its replies.
    models: dict[str, list[str]]
    spaces_left: list[str] = []
    # For each service, the proxies that the environment sent its calls through.
    proxies: dict[str, list[str]] = {}
    # Empty for a run that is stored as a study, since the study's estimates hold them.
    memories: list[MemoryStats] = []
    has_cached_packets: bool = False

    def total(self, key: str) -> int:
        """Sum a count over all conditions. A count that an earlier release did not keep is 0."""
        return sum(count for own in self.conditions.values() if isinstance(count := own.get(key), int))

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
        stages = {stage: trace.seconds_in(service) for stage, service in _TIMED.items()}
        times[result.condition].append({"total": None if trace.cached else trace.seconds} | stages)
        successes.setdefault((result.sample, result.repeat), {})[result.condition] = result.success
        for service, answered_as in models.items():
            answered_as.update(reply["model"] for reply in trace.replies_from(service) if reply["model"])
    pair = _reviewed_pair(protocol)
    return Summary(
        conditions={name: {**counts[name], **_medians(times[name])} for name in names},
        paired=_paired(successes.values(), *pair) if pair else None,
        models={service: sorted(answered_as) for service, answered_as in models.items()},
        proxies={service: sorted(hosts) for service, hosts in proxies.items()},
    )


def _reviewed_pair(protocol: RunProtocol) -> tuple[str, str] | None:
    """Find two conditions with a memory that differ only in that the second has a reviewer."""
    for plain, reviewed in permutations(protocol.conditions(), 2):
        if plain.memory and reviewed.reviewer and replace(reviewed, name=plain.name, reviewer=None) == plain:
            return plain.name, reviewed.name
    return None


def _counts(result: Result, metrics: Metrics) -> dict[str, int]:
    trace = result.trace
    grade = result.draft_grade
    verdicts = trace.replies_from("reviewer")
    failures = [failure for call in trace.calls for failure in call.failures]
    is_not_bare_json = grade == "malformed" or (grade is not None and not (trace.draft or "").lstrip().startswith("{"))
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
        "fenced_or_malformed_drafts": is_not_bare_json and not trace.cut_off,
        "unwrapped_drafts": is_not_bare_json and grade != "malformed",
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
        counts |= {f"{service}_{key}": sum(usage.get(key, 0) for usage in usages) for key in TOKEN_KEYS}
    counts["replies_without_usage"] = sum(not reply["usage"] for reply in (*verdicts, *trace.replies_from(MODEL)))
    return {name: int(count) for name, count in counts.items()}


def _medians(times: list[Seconds]) -> dict[str, Seconds]:
    """Return medians over all trials, where a skipped stage is 0 and flatters withholding, and over stages reached."""
    reached = {stage: [time for trial in times if (time := trial[stage]) is not None] for stage in _TIMED}
    timed = [trial for trial in times if trial["total"] is not None]
    of_all = {stage: [trial[stage] or 0 for trial in timed] for stage in ("total", *_TIMED)}
    return {
        "median_seconds": {stage: median(found) if found else None for stage, found in of_all.items()},
        "median_seconds_where_reached": {stage: median(found) if found else None for stage, found in reached.items()},
    }


def _paired(trials: Iterable[dict[str, bool]], plain: str, reviewed: str) -> Paired:
    changes = Counter(success[reviewed] - success[plain] for success in trials)
    return Paired(improved=changes[1], regressed=changes[-1], tied=changes[0])


def call_tables(
    summary: Summary, names: Mapping[str, str], words: Words, ingestions: Sequence[Ingestion]
) -> dict[str, Table]:
    """Return the tables about a run's calls, by file name. Columns of zeros and empty tables are left out.

    `names` has each condition's display name. `ingestions` are for the memories that trials searched themselves.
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
    """Tabulate each stage's median seconds. The table has no rows if the trials called only the model."""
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


def run_limits(frozen: Frozen) -> list[str]:
    return [*task_of(frozen).caveats(frozen.protocol).limits, *_LIMITS]


def run_cautions(frozen: Frozen, product: Product, summary: Summary | None, pricing: Pricing) -> Iterator[str]:
    """Yield what a reader of the report must know first."""
    protocol = frozen.protocol
    yield from flag_cautions(frozen, summary, pricing)
    yield from warnings(frozen, summary) if summary else ()
    if summary and pricing.prices and (count := summary.total("replies_without_usage")):
        yield f"{counted(count, 'reply')} came with no count of tokens, so the cost is unknown."
    if summary and summary.total("copied_trials"):
        copied = counted(summary.total("copied_trials"), "trial")
        yield f"Where the cap or the search changes no prompt, an earlier run's trial was copied: {copied} in all."
    yield from frozen.notices
    yield from task_of(frozen).caveats(protocol).cautions
    if product.unclean:
        yield "This run was made from a git checkout with uncommitted changes, so no revision identifies its code."
    if protocol.concurrency > 1:
        yield f"Up to {protocol.concurrency} trials ran at once, so their timings overlap."
    if protocol.unwrap and summary and (count := summary.total("unwrapped_drafts")):
        yield f"A <think> block or an enclosing code fence was removed from {counted(count, 'draft')} before grading."
    if protocol.model.json_schema and not (summary and summary.total("fenced_or_malformed_drafts")):
        yield "The server was asked to enforce the answer's form, so the model's own formatting was not measured."
    if protocol.reviewer and protocol.reviewer.kind == "llm":
        name = protocol.reviewer.model_name
        yield f"The reviewer is the chat model {name}, stating its own probabilities. It is not Jev."
    for service, hosts in summary.proxies.items() if summary else ():
        yield f"Calls to the {SERVICE_NAMES[service]} went through the environment's proxy, {', '.join(hosts)}."


def flag_cautions(frozen: Frozen, summary: Summary | None, pricing: Pricing) -> Iterator[str]:
    """Yield a sentence that explains each of the run's flags."""
    protocol = frozen.protocol
    if protocol.limit is not None:
        units = limit_counts(task_of(frozen))
        yield f"This run is partial: it is limited to {protocol.limit} of the {units}, and no gate gets a verdict."
    if summary and (count := summary.total("cached_trials")):
        yield (
            f"This run is cached: {count} of {summary.total('trials')} trials used an earlier run's replies. "
            "They keep their tokens and cost, and are left out of the timings."
        )
    if summary and summary.has_cached_packets:
        yield "This run is cached: it used packets that a memory gave an earlier run, and did not ask it again."
    if pricing.changes:
        yield f"This run is repriced: after the freeze, {'; '.join(pricing.changes)}. Costs are at the latest prices."
    if protocol.instructions is not None:
        yield (
            f"This run is re-prompted: the file {protocol.instructions} replaced the model's instructions, "
            "so its scores may differ from those under the usual ones."
        )


def warnings(frozen: Frozen, summary: Summary) -> Iterator[str]:
    """Yield warnings about failed calls, which can lower a score through no fault of the model."""
    trials = summary.total("trials")
    advice = "A higher max_tokens or max_completion_tokens may change the scores."
    if count := summary.total("cut_off_drafts"):
        yield f"In {count} of {trials} trials the draft was cut off at the token limit. {advice}"
    if count := summary.total("cut_off_verdicts"):
        yield f"{count} of the reviewer's replies were cut off at the token limit. {advice}"
    if count := summary.total("errors"):
        failed = f"In {count} of {trials} trials a call failed, and those score 0."
        unranked = f"An arm takes no rank if more than {MAX_UNANSWERED:.0%} of its trials are errors or refusals."
        yield f"{failed} {unranked}" if frozen.protocol.model.retries else failed
    if count := summary.total("refusals"):
        yield f"In {count} of {trials} trials the model refused, or a filter stopped it. Those count as failures."
    if frozen.protocol.model.json_schema and (count := summary.total("fenced_or_malformed_drafts")):
        hint = "" if frozen.protocol.unwrap else " Setting unwrap = true removes a code fence."
        yield (
            f"In {count} of {trials} trials the draft was fenced or malformed in spite of the schema, so the server "
            f"may ignore response_format.{hint}"
        )
    if count := summary.total("empty_recalls"):
        yield f"In {counted(count, 'trial')} the recall was empty, although the memory had been given a source."


def on_malformed_drafts(frozen: Frozen, summaries: Sequence[Summary]) -> Iterator[str]:
    """Yield a warning about malformed drafts for the console, which lacks the report's column for them."""
    count = sum(summary.total("malformed_drafts") for summary in summaries)
    if not count:
        return
    trials = sum(summary.total("trials") for summary in summaries)
    advice = "" if frozen.protocol.unwrap else " If they are in a code fence or after <think>, set unwrap = true."
    yield f"In {count} of {trials} trials the draft was not in the form that was asked for, and scored 0.{advice}"


def dataset_label(frozen: Frozen) -> str:
    """Return the dataset's name with its status, which must be shown wherever the name is."""
    status = frozen.dataset_status
    return frozen.protocol.dataset_name + (f", status {status}" if status else "")


def remarks(frozen: Frozen, summary: Summary, names: Mapping[str, str], estimates: Estimates) -> Iterator[str]:
    """Yield the remarks that go above the ranked table. `names` has each condition's display name."""
    if summary.paired and (pair := _reviewed_pair(frozen.protocol)):
        yield _reviewer_remark(*pair, summary, estimates, task_of(frozen).words)
    for arm in estimates.conditions:
        name = names[arm.condition]
        counts = summary.counts(arm.condition)
        trials = counts["trials"]
        if arm.successes == arm.trials > 0:
            score = f"{arm.successes} of {arm.trials}"
            yield f"{name} is at the ceiling, {score}, so nothing can show an improvement on it here."
        if counts["errors"]:
            yield f"{name}: {counts['errors']} of {trials} trials ended in an error, and count as failures."
        if count := counts.get("near_misses"):
            yield f"{name}: {count} of {trials} drafts were near misses, off only in typography or a number's form."
        if counts["unusable_verdicts"]:
            yield f"{name}: {counts['unusable_verdicts']} reviewer replies held no probabilities, and count as review."


def _reviewer_remark(plain: str, reviewed: str, summary: Summary, estimates: Estimates, words: Words) -> str:
    paired = summary.paired
    assert paired is not None
    contrast = next(row for row in estimates.contrasts if {row.condition, row.versus} == {plain, reviewed})
    sign = 1 if contrast.condition == reviewed else -1
    gain = sign * (contrast.estimate or 0.0) + 0.0  # Adding zero turns -0.0 into 0.0.
    ends = sorted(sign * end for end in contrast.interval or ())
    is_clear = bool(ends) and (ends[0] > 0 or ends[1] < 0)
    if cut_off := summary.counts(reviewed).get("cut_off_verdicts"):
        verdict = f"The reviewer cannot be judged, because {cut_off} of its replies were cut off."
    elif is_clear:
        verdict = f"The reviewer {'helped' if gain > 0 else 'made things worse'}."
    else:
        verdict = "This run does not show whether the reviewer helps or harms."
    spread = f"95%: {Points(ends[0])} to {Points(ends[1])}" if ends else "with no interval"
    return (
        f"{verdict} Against {plain} alone, {reviewed} changed success by {Points(gain)} points ({spread}, over "
        f"{contrast.clusters} {words.clusters}). Paired by {words.sample} and repeat, it improved {paired.improved}, "
        f"regressed {paired.regressed} and tied {paired.tied}."
    )


def scores_line(summary: Summary, names: Mapping[str, str], standing: Iterable[ArmEstimates] = ()) -> str:
    """Format each condition's score beside what may have lowered it. `standing` has the scores after amendments."""
    amended = {arm.condition: {"successes": arm.successes, "trials": arm.trials} for arm in standing}
    return "; ".join(
        _format_score(shown, summary.counts(name) | amended.get(name, {})) for name, shown in names.items()
    )


def _format_score(name: str, counts: Mapping[str, int]) -> str:
    cut_off = counts["cut_off_drafts"] + counts.get("cut_off_verdicts", 0)
    beside = [counted(counts["errors"], "error"), f"{cut_off} cut off"]
    if refusals := counts.get("refusals"):
        beside.append(f"{refusals} refused")
    if near_misses := counts.get("near_misses"):
        beside.append(f"{near_misses} near miss{'es' * (near_misses != 1)}")
    return f"{name} {counts['successes']}/{counts['trials']} ({', '.join(beside)})"
