"""Small histories, written by hand or drawn by Hypothesis."""

from hypothesis import strategies as st

from trials.core.memory.history import Decision, Message, PublicHistory
from trials.core.tasks.revision.corpus import Condition, Fact, Logic, Rule, Withdrawal

CUTOFF = 50
RULES = (
    Rule((Condition("HOT", "eq", True),), "A"),
    Rule((Condition("HOT", "eq", False), Condition("SIZE", "lt", 10)), "B"),
    Rule((), "C"),
)


def note(record_id, time, kind="note", project="Oak", withdraws=None, **values):
    message = Message(id=record_id, type=kind, scope=(project,), effective_at=time, text=f"About {project}.")
    facts = [Fact(record_id, project, premise, value) for premise, value in values.items()]
    return message, facts, [Withdrawal(record_id, withdraws)] if withdraws else []


def build(*notes, rules=RULES):
    """Oak and Elm both chose A. Returns the public part and what its records mean."""
    opening = (
        Message(
            id="POL",
            type="policy",
            scope=("Oak", "Elm"),
            effective_at=0,
            options=("A", "B", "C"),
            premises=("HOT", "SIZE"),
            text="The policy.",
        ),
        Message(id="OAK", type="decision", scope=("Oak",), effective_at=1, option="A", text="Oak takes A."),
        Message(id="ELM", type="decision", scope=("Elm",), effective_at=1, option="A", text="Elm takes A."),
    )
    decisions = (Decision("D_OAK", "Oak"), Decision("D_ELM", "Elm"))
    public = PublicHistory("Does each decision stand?", CUTOFF, decisions, (*opening, *(n[0] for n in notes)))
    facts, withdrawals = (tuple(item for n in notes for item in n[part]) for part in (1, 2))
    return public, Logic("POL", rules, facts, withdrawals)


@st.composite
def note_lists(draw, prefix="N", kind="note"):
    notes = []
    standing = []
    for number in range(draw(st.integers(0, 8))):
        record_id = f"{prefix}{number}"
        time = draw(st.integers(2, CUTOFF + 10))
        project = draw(st.sampled_from(["Oak", "Elm", "Ash"]))
        if standing and draw(st.integers(0, 3)) == 0:
            notes.append(note(record_id, time, kind, project, withdraws=standing.pop()))
        else:
            values = draw(st.fixed_dictionaries({}, optional={"HOT": st.booleans(), "SIZE": st.integers(8, 12)}))
            notes.append(note(record_id, time, kind, project, **values))
            standing.append(record_id)
    return notes


any_text = st.text(st.characters(exclude_categories=[]), max_size=60)
