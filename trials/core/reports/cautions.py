"""What a run's report and console say about its calls: cautions, limits, and remarks on single conditions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from trials.core.formats.tables import Points, counted
from trials.core.reports.calls import Summary, reviewed_pair
from trials.core.reports.estimates import ArmEstimates, Estimates
from trials.core.reports.table import MOST_UNANSWERED
from trials.core.runs.code_version import Product
from trials.core.runs.frozen import Frozen
from trials.core.runs.settings import SERVICE_NAMES
from trials.core.runs.spending import Pricing
from trials.core.tasks.registry import task_of
from trials.core.tasks.task import Words, limit_counts

_LIMITS = (
    "Every score is of a reply that the model's server gave. No scripted or oracle figure enters it.",
    "Times are taken warm, and are not throughput. Money is counted only at the prices that were given.",
)


def run_limits(frozen: Frozen) -> list[str]:
    return [*task_of(frozen).caveats(frozen.protocol).limits, *_LIMITS]


def run_cautions(frozen: Frozen, product: Product, summary: Summary | None, pricing: Pricing) -> Iterator[str]:
    """What a reader of the report must know first."""
    protocol = frozen.protocol
    yield from flag_cautions(frozen, summary, pricing)
    yield from warnings(frozen, summary) if summary else ()
    if summary and pricing.prices and (count := summary.total("replies_without_usage")):
        yield f"{counted(count, 'reply')} came with no count of tokens, so the cost is unknown."
    if summary and summary.total("copied_trials"):
        copied = " and ".join(condition.name for condition in protocol.conditions() if condition.ignores_the_cap)
        yield f"No cap changes the prompts of {copied}, so those trials are copies of the ones at the smallest cap."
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
    """What each of the run's flags means."""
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
    """Failures of the calls themselves, which can lower a score through no fault of the model."""
    trials = summary.total("trials")
    raise_it = "A higher max_tokens or max_completion_tokens may change the scores."
    if count := summary.total("cut_off_drafts"):
        yield f"In {count} of {trials} trials the draft was cut off at the token limit. {raise_it}"
    if count := summary.total("cut_off_verdicts"):
        yield f"{count} of the reviewer's replies were cut off at the token limit. {raise_it}"
    if count := summary.total("errors"):
        failed = f"In {count} of {trials} trials a call failed, and those score 0."
        unranked = f"An arm takes no rank if more than {MOST_UNANSWERED:.0%} of its trials are errors or refusals."
        yield f"{failed} {unranked}" if frozen.protocol.model.retries else failed
    if count := summary.total("refusals"):
        yield f"In {count} of {trials} trials the model refused, or a filter stopped it. Those count as failures."
    if frozen.protocol.model.json_schema and (count := summary.total("fenced_or_malformed_drafts")):
        yield (
            f"In {count} of {trials} trials the draft was fenced or malformed in spite of the schema, so the server "
            "may ignore response_format."
            + " Setting unwrap = true removes a code fence."
            * (not frozen.protocol.unwrap)
        )
    if count := summary.total("empty_recalls"):
        yield f"In {counted(count, 'trial')} the recall was empty, although the memory had been given a source."


def on_malformed_drafts(frozen: Frozen, summaries: Sequence[Summary]) -> Iterator[str]:
    """For the console, which has no column of these as the report has."""
    count = sum(summary.total("malformed_drafts") for summary in summaries)
    if not count:
        return
    trials = sum(summary.total("trials") for summary in summaries)
    advice = "" if frozen.protocol.unwrap else " If they are in a code fence or after <think>, set unwrap = true."
    yield f"In {count} of {trials} trials the draft was not in the form that was asked for, and scored 0.{advice}"


def dataset_label(frozen: Frozen) -> str:
    """Its name, with the status that must go wherever it is named."""
    status = frozen.dataset_status
    return frozen.protocol.dataset_name + (f", status {status}" if status else "")


def remarks(frozen: Frozen, summary: Summary, names: Mapping[str, str], estimates: Estimates) -> Iterator[str]:
    """What goes above the ranked table. `names` has each condition's name as it is shown."""
    if summary.paired and (pair := reviewed_pair(frozen.protocol)):
        yield _on_the_reviewer(*pair, summary, estimates, task_of(frozen).words)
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


def _on_the_reviewer(plain: str, reviewed: str, summary: Summary, estimates: Estimates, words: Words) -> str:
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
    """Every score, each beside what may have lowered it. `standing` has the scores after any amendment."""
    amended = {arm.condition: {"successes": arm.successes, "trials": arm.trials} for arm in standing}
    return "; ".join(_score(shown, summary.counts(name) | amended.get(name, {})) for name, shown in names.items())


def _score(name: str, counts: Mapping[str, int]) -> str:
    cut_off = counts["cut_off_drafts"] + counts.get("cut_off_verdicts", 0)
    beside = [counted(counts["errors"], "error"), f"{cut_off} cut off"]
    if refusals := counts.get("refusals"):
        beside.append(f"{refusals} refused")
    if near_misses := counts.get("near_misses"):
        beside.append(f"{near_misses} near miss{'es' * (near_misses != 1)}")
    return f"{name} {counts['successes']}/{counts['trials']} ({', '.join(beside)})"
