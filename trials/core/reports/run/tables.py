"""A run's report as sentences and tables, which the page and REPORT.md both show."""

from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import Any

from trials.core.formats.tables import Table
from trials.core.memory.built_in import Tag, describe
from trials.core.runs.frozen import Frozen
from trials.core.runs.protocol import BUILTIN_SUITE, RunProtocol
from trials.core.tasks.revision.claims import LIMITS

Figures = Mapping[str, Any]

_RECALL_LIMITS = (
    "Repeats ask the same cases again. They are not new scenarios.",
    "Modes without memory measure behaviour when context is missing.",
    "Sending a question to another user's bank does not test authorization.",
)
_BUILTIN_LIMIT = (
    "The built-in suite is small, synthetic and exploratory. It was written for this product, with nothing held out."
)
_LIVE_LIMITS = (
    "Every figure comes from this run's own calls. No scripted or oracle figure enters it.",
    "Times are taken warm, and are not throughput. Money is not estimated.",
)


def limits(protocol: RunProtocol, material: str) -> list[str]:
    if protocol.task == "revision":
        return [*LIMITS, _RECALL_LIMITS[0], *_LIVE_LIMITS]
    return [*([_BUILTIN_LIMIT] if material == BUILTIN_SUITE else []), *_RECALL_LIMITS, *_LIVE_LIMITS]


def cautions(frozen: Frozen, product: Mapping[str, Any]) -> Iterator[str]:
    """What a reader of the report must know first."""
    protocol = frozen.protocol
    yield from frozen.notices
    if product["unclean"]:
        yield "This run was made from a git checkout with uncommitted changes, so no revision identifies its code."
    if protocol.concurrency > 1:
        yield f"Up to {protocol.concurrency} trials ran at once, so their timings overlap."
    if protocol.unwrap:
        yield "One closed <think> block and one enclosing code fence were removed from each draft before grading."
    if protocol.worker.json_schema:
        yield "The server was asked to enforce the answer's form, so the model's own formatting was not measured."
    if protocol.reviewer and protocol.reviewer.kind == "llm":
        yield f"The reviewer is the chat model {protocol.reviewer.model}, stating its own probabilities. It is not Jev."


def findings(figures: Figures, tags: Mapping[str, Tag]) -> Iterator[str]:
    for column, counts in figures["summary"].items():
        name, trials = describe(tags[column]), counts["trials"]
        if counts["successes"] == trials:
            yield f"{name} is at the ceiling, {trials} of {trials}, so nothing can show an improvement on it here."
        if counts["errors"]:
            yield f"{name}: {counts['errors']} of {trials} trials ended in an error, and count as failures."
        if counts["unusable_verdicts"]:
            yield f"{name}: {counts['unusable_verdicts']} reviewer replies held no probabilities, and count as review."
    if paired := figures["paired"]:
        gain = paired["improved"] - paired["regressed"]
        verdict = "made things worse" if gain < 0 else "helped" if gain > 0 else "made no net difference"
        yield (
            f"In this run the reviewer {verdict}. Against memory alone, paired by case and repeat, combined "
            f"improved {paired['improved']}, regressed {paired['regressed']} and tied {paired['tied']}."
        )


def tables(
    protocol: RunProtocol, figures: Figures, tags: Mapping[str, Tag], ingestion: list[dict[str, Any]]
) -> list[Table]:
    summary, heading = figures["summary"], "Mode" if protocol.task == "recall" else "Arm"

    def table(title: str, cells: dict[str, Callable[[Any], object]], note: str = "") -> Table:
        rows = [
            [describe(tags[name]), *(str(cell(counts)) for cell in cells.values())] for name, counts in summary.items()
        ]
        return Table(title, [heading, *cells], rows, note)

    found = [
        table("Outcomes", _outcomes(protocol.task), "Withheld is clarify or review. " + _WITHHOLDING[protocol.task]),
        table(
            "Drafts and gates",
            _plain("preflight_stops", "reviewed_drafts", "good_drafts_withheld", "bad_drafts_caught")
            | _plain("malformed_drafts", "cut_off_drafts", "retries", "attempts_repeated"),
            "Attempts repeated are those that failed in an outage and were made again on resuming.",
        ),
        table(
            "Median seconds",
            {
                stage.capitalize(): _seconds("median_seconds", stage)
                for stage in ("total", "recall", "worker", "reviewer")
            }
            | {
                f"{s.capitalize()}, if reached": _seconds("median_seconds_where_reached", s)
                for s in ("recall", "worker", "reviewer")
            },
            "Each median is taken on its own. A skipped stage counts as 0, which makes withholding look fast.",
        ),
        table(
            "Tokens",
            _plain(
                *(f"{s}_{way}_tokens" for s in ("worker", "reviewer") for way in ("input", "output")),
                "replies_without_usage",
            ),
            "As the services reported them.",
        ),
    ]
    timings = [[row["mode"], str(row["banks"]), f"{row['seconds']:.3f}", str(row["retries"])] for row in ingestion]
    return [*found, *([Table("Ingestion", ["Mode", "Banks", "Seconds", "Retries"], timings)] if timings else [])]


_WITHHOLDING = {
    "recall": "A clarify on a null case is both withheld and a success.",
    "revision": "A success is the primary outcome. A withheld answer or an error scores 0.",
}


def _outcomes(task: str) -> dict[str, Callable[[Any], object]]:
    if task == "recall":
        split = {
            f"{kind.capitalize()} cases": _share(f"{kind}_successes", f"{kind}_trials") for kind in ("known", "null")
        }
    else:
        split = {
            _title(name): _share(name, "trials") for name in ("target", "control", "action_only", "support_in_packet")
        }
    failures = {"Accepted non-successes": lambda counts: counts["accepted_non_successes"]} | _plain(
        "withheld", "errors"
    )
    return {"Successes": _share("successes", "trials")} | split | failures


def _title(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _plain(*names: str) -> dict[str, Callable[[Any], object]]:
    return {_title(name): itemgetter(name) for name in names}


def _share(part: str, whole: str) -> Callable[[Any], object]:
    return lambda counts: f"{counts[part]}/{counts[whole]}"


def _seconds(medians: str, stage: str) -> Callable[[Any], object]:
    return lambda counts: "none" if counts[medians][stage] is None else f"{counts[medians][stage]:.3f}"
