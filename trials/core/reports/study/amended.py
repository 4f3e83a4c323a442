"""A run's outcomes after its study's exclusions and corrections."""

from msgspec.structs import replace

from trials.core.reports.run.summary import Summary
from trials.core.reports.study.figures import StudyEstimates
from trials.core.tasks.revision.scoring.score import OUTCOMES


def amended_summary(summary: Summary, figures: StudyEstimates) -> Summary:
    """Only the outcomes change. The counts of drafts, calls and tokens stay as they were run."""
    conditions = {}
    for arm in figures.conditions:
        ended = {row.outcome: row.by_arm[arm.condition] for row in figures.flow}
        counts = {
            "trials": arm.trials,
            "successes": arm.successes,
            "accepted_non_successes": ended["scored"] + ended["format_failure"] - arm.successes,
            "withheld": ended["withheld"],
            "refusals": ended.get("refused", 0),
            "errors": ended["error"],
        }
        for metric in OUTCOMES[1:]:
            rate = arm.outcomes[metric]
            counts |= {metric: rate.successes, f"{metric}_trials": rate.trials}
        conditions[arm.condition] = {**summary.conditions[arm.condition], **counts}
    return replace(summary, conditions=conditions)
