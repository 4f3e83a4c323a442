"""The Guide's two worked examples, whose answers are public: a labelled history, and one on a thread."""

from trials.core.tasks.revision.answer import Answer, DecisionAnswer

WORKED_HISTORY = "alder-cc-1"
WORKED_MATCHED_HISTORY = "alder-cc-2"
WORKED_ARM = "decision_ledger"
WORKED_ANSWER = Answer(
    (
        DecisionAnswer("D_ALDER", "REVISE", "RIG_B", ("P_SHADOW", "P_DEADLINE"), (), ("E01", "E02", "E03", "E05")),
        DecisionAnswer("D_BIRCH", "RETAIN", "RIG_A", ("P_SHADOW",), (), ("E01", "E04")),
    )
)


THREAD_FAMILY = "first"
THREAD_HISTORY = "first-cc-1"
THREAD_ARM = "full_history"
# The messages that the Guide discusses.
_OF_WALRUS = ("M2260", "M4836", "M7064", "M4286", "M3121", "M6054", "M3414", "M6254")
_OF_VELVET = ("M5266", "M5186", "M9247", "M1994", "M7522", "M7476", "M9030")
EXCERPT = ("M2140", *_OF_WALRUS, *_OF_VELVET)

_DECISIVE = ("P_APPROVED_DRAWING", "P_LEAD_TIME")
THREAD_ANSWER = Answer(
    (
        DecisionAnswer(
            "D_VELVET", "RETAIN", "O_SUBCONTRACTOR", _DECISIVE, (), ("M2140", "M7522", "M5186", "M9247", "M9030")
        ),
        DecisionAnswer("D_WALRUS", "REVISE", "O_SUBCONTRACTOR", _DECISIVE, (), ("M2140", "M7064", "M3121", "M3414")),
    )
)
