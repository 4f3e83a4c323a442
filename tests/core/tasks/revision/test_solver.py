import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.histories import CUTOFF, RULES, any_text, build, note, note_lists
from trials.core.memory.history import Message
from trials.core.tasks.revision.corpus import Condition, Rule, minimal_needs
from trials.core.tasks.revision.solver import NoSolutionError, explain, solve


def oak(*notes, **options):
    return solve(*build(*notes, **options))["D_OAK"].key


def needs(key):
    return {tuple(sorted(group)) for group in minimal_needs(key)} - {("POL",), ("OAK",)}


def test_a_rule_that_holds_gives_its_option_and_only_its_premises():
    key = oak(note("N1", 5, HOT=True), note("N2", 6, SIZE=3))
    assert key.action == "RETAIN"
    assert key.selected_option_id == "A"
    assert key.decisive_premise_ids == ("HOT",)
    assert key.allowed == ("N1", "OAK", "POL")


def test_an_undecided_rule_defers_and_names_the_unknown_premise():
    key = oak(note("N1", 5, HOT=False))
    assert key.action == "DEFER"
    assert key.selected_option_id is None
    assert key.decisive_premise_ids == ("HOT", "SIZE")
    assert key.unresolved_premise_ids == ("SIZE",)
    assert needs(key) == {("N1",)}


def test_a_rule_with_a_false_condition_is_not_undecided():
    key = oak(note("N1", 5, SIZE=12))
    assert key.action == "DEFER"
    assert key.decisive_premise_ids == ("HOT",)


def test_the_otherwise_rule_rests_on_every_known_premise():
    key = oak(note("N1", 5, HOT=False), note("N2", 6, SIZE=10))
    assert key.action == "REVISE"
    assert key.selected_option_id == "C"
    assert key.decisive_premise_ids == ("HOT", "SIZE")
    assert oak(note("N1", 5, SIZE=10), rules=RULES[1:]).decisive_premise_ids == ("SIZE",)


@pytest.mark.parametrize(
    ("op", "holds_for"),
    [("eq", [10]), ("ne", [9.5, 11]), ("lt", [9.5]), ("le", [9.5, 10]), ("gt", [11]), ("ge", [10, 11])],
)
def test_operators(op, holds_for):
    rules = (Rule((Condition("SIZE", op, 10.0),), "B"), Rule((), "A"))
    assert [
        size for size in (9.5, 10, 11) if oak(note("N1", 5, SIZE=size), rules=rules).action == "REVISE"
    ] == holds_for


def test_facts_are_ordered_by_time_and_then_by_position():
    assert oak(note("N1", 9, HOT=True), note("N2", 5, HOT=False)).action == "RETAIN"
    assert oak(note("N1", 5, HOT=True), note("N2", 5, HOT=False)).action == "DEFER"


def test_a_record_counts_at_the_cutoff_and_not_after():
    assert oak(note("N1", CUTOFF, HOT=True)).action == "RETAIN"
    assert oak(note("N1", CUTOFF + 1, HOT=True)).action == "DEFER"


def test_sources_are_the_unbroken_final_run():
    key = oak(*(note(f"N{i}", 5 + i, HOT=value) for i, value in enumerate([True, False, True, True])))
    assert needs(key) == {("N2", "N3")}
    assert key.allowed == ("N0", "N1", "N2", "N3", "OAK", "POL")


def test_a_withdrawal_restores_the_earlier_value_and_must_be_cited():
    key = oak(note("N1", 5, HOT=True), note("N2", 6, HOT=False), note("W", 7, withdraws="N2"))
    assert key.action == "RETAIN"
    assert needs(key) == {("N1",), ("W",)}


def test_a_withdrawal_that_changes_nothing_is_only_allowed():
    key = oak(note("N1", 5, HOT=False), note("N2", 6, HOT=True), note("W", 7, withdraws="N1"))
    assert needs(key) == {("N2",)}
    assert "W" in key.allowed


def test_a_scheduled_withdrawal_does_nothing_yet():
    key = oak(note("N1", 5, HOT=True), note("W", CUTOFF + 1, withdraws="N1"))
    assert key.action == "RETAIN"
    assert key.allowed == ("N1", "OAK", "POL")


def test_the_latest_counting_decision_is_the_one_compared():
    def decision(record_id, time, option):
        return (
            Message(id=record_id, type="decision", scope=("Oak",), effective_at=time, option=option, text=""),
            [],
            [],
        )

    key = oak(note("N1", 5, HOT=True), decision("LATER", 9, "B"), decision("FUTURE", CUTOFF + 1, "A"))
    assert key.action == "REVISE"
    assert key.allowed == ("LATER", "N1", "POL")


@pytest.mark.parametrize(
    ("rules", "cutoff", "reason"),
    [
        ((*RULES, Rule((Condition("SIZE", "gt", 0),), "B")), CUTOFF, "more than one rule holds"),
        (RULES[1:2], CUTOFF, "no otherwise rule"),
        (RULES, 0, "no decision record of Oak"),
        (RULES, -1, "policy record does not count"),
    ],
)
def test_histories_without_a_solution(rules, cutoff, reason):
    public, logic = build(note("N1", 5, HOT=True, SIZE=3), rules=rules)
    with pytest.raises(NoSolutionError, match=reason):
        solve(msgspec.structs.replace(public, cutoff=cutoff), logic)


def test_the_reasoning_walks_from_the_decision_to_the_action():
    public, logic = build(note("N1", 5, HOT=False, SIZE=3), note("N2", 6, HOT=True), note("W", 7, withdraws="N2"))
    assert explain(solve(public, logic)["D_OAK"], logic) == [
        "The decision record OAK chose A.",
        "HOT is false, from N1. That follows from the withdrawal in W.",
        "SIZE is 3, from N1.",
        "Rule 1 (HOT = true gives A) does not hold.",
        "Rule 2 (HOT = false and SIZE < 10 gives B) holds.",
        "The policy now gives B: REVISE.",
    ]


@given(note_lists(), note_lists("X", "draft"), st.lists(any_text, max_size=5), st.data())
def test_chatter_and_drafts_never_change_a_solution(notes, drafts, remarks, data):
    noise = [*drafts, *((Message(type="chatter", text=text), [], []) for text in remarks)]
    noise += [note(f"XW{i}", 9, "draft", withdraws=real[0].id) for i, real in enumerate(notes)]
    noisy = list(notes)
    for item in noise:
        noisy.insert(data.draw(st.integers(0, len(noisy))), item)
    assert solve(*build(*noisy)) == solve(*build(*notes))
