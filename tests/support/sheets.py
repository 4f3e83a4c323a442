"""Score sheets made from numbers."""

from trials.core.reports.table import ArmNote, Heading, Row, SampleNote, trial_table
from trials.core.tasks.revision.task import history_columns

HEADING = Heading(task="revision", dataset="simulated", scorer_version=2, flags=[], source="Simulated.")


def sheet(outcomes):
    """`outcomes` is by model, arm and cap: for each family, the outcome of each history. Neighbours make a pair."""
    rows = []
    samples = {}
    for (model, arm, cap), families in outcomes.items():
        for family, histories in enumerate(families):
            for number, outcome in enumerate(histories):
                name = f"f{family}-{number}"
                samples[name] = SampleNote(
                    f"f{family}", name, history_columns(f"f{family}", f"p{number // 2}", name, "")
                )
                scores = {"primary": int(outcome), "action_only": int(outcome)}
                rows.append(Row(model=model, arm=arm, word_cap=cap, sample=name, scores=scores))
    arms = {arm: ArmNote(ignores_the_cap=arm == "no_memory") for _, arm, _ in outcomes}
    return trial_table(HEADING, arms, samples, rows)
