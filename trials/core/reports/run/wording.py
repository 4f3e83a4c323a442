"""A run's sentences."""

from collections.abc import Iterator, Mapping

from trials.core.memory.built_in import Tag, describe
from trials.core.reports.run.summary import Summary, reviewed_pair
from trials.core.runs.code_version import Product
from trials.core.runs.frozen import Frozen
from trials.core.tasks.registry import task_of

_LIMITS = (
    "Every figure comes from this run's own calls. No scripted or oracle figure enters it.",
    "Times are taken warm, and are not throughput. Money is not estimated.",
)


def run_limits(frozen: Frozen) -> list[str]:
    return [*task_of(frozen).limits(frozen.protocol), *_LIMITS]


def run_cautions(frozen: Frozen, product: Product) -> Iterator[str]:
    """What a reader of the report must know first."""
    protocol = frozen.protocol
    yield from frozen.notices
    if product.unclean:
        yield "This run was made from a git checkout with uncommitted changes, so no revision identifies its code."
    if protocol.concurrency > 1:
        yield f"Up to {protocol.concurrency} trials ran at once, so their timings overlap."
    if protocol.unwrap:
        yield "One closed <think> block and one enclosing code fence were removed from each draft before grading."
    if protocol.model.json_schema:
        yield "The server was asked to enforce the answer's form, so the model's own formatting was not measured."
    if protocol.reviewer and protocol.reviewer.kind == "llm":
        name = protocol.reviewer.model_name
        yield f"The reviewer is the chat model {name}, stating its own probabilities. It is not Jev."


def material_of(frozen: Frozen) -> str:
    """Its name, with the status that must go wherever it is named."""
    status = task_of(frozen).status(frozen.material)
    return frozen.protocol.material_name + (f", status {status}" if status else "")


def findings(frozen: Frozen, summary: Summary, tags: Mapping[str, Tag]) -> Iterator[str]:
    for condition, shown in tags.items():
        name = describe(shown)
        counts = summary.counts(condition)
        trials = counts["trials"]
        if counts["successes"] == trials:
            yield f"{name} is at the ceiling, {trials} of {trials}, so nothing can show an improvement on it here."
        if counts["errors"]:
            yield f"{name}: {counts['errors']} of {trials} trials ended in an error, and count as failures."
        if counts["unusable_verdicts"]:
            yield f"{name}: {counts['unusable_verdicts']} reviewer replies held no probabilities, and count as review."
    if (paired := summary.paired) and (pair := reviewed_pair(frozen.protocol)):
        plain, reviewed = pair
        gain = paired.improved - paired.regressed
        verdict = "made things worse" if gain < 0 else "helped" if gain > 0 else "made no net difference"
        yield (
            f"In this run the reviewer {verdict}. Against {plain} alone, paired by {task_of(frozen).words.sample} and "
            f"repeat, {reviewed} improved {paired.improved}, regressed {paired.regressed} and tied {paired.tied}."
        )
