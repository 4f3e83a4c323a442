"""The one trial whose answer is taught to everyone."""

from trials.core.tasks.revision.answer import Answer, DecisionAnswer

HISTORY = "alder-cc-1"
MATCHED_HISTORY = "alder-cc-2"
ARM = "decision_ledger"
ANSWER = Answer(
    (
        DecisionAnswer("D_ALDER", "REVISE", "RIG_B", ("P_SHADOW", "P_DEADLINE"), (), ("E01", "E02", "E03", "E05")),
        DecisionAnswer("D_BIRCH", "RETAIN", "RIG_A", ("P_SHADOW",), (), ("E01", "E04")),
    )
)
