import pytest
from msgspec import to_builtins

from tests.support import samples
from trials.core import ARMS, check_corpus
from trials.core.memory.packet import packet_at, packet_of
from trials.core.tasks.revision.checks.tally import summarise, tally_histories

EVERY_ARM = list(ARMS.values())


def failures(checks):
    return {row["check"]: row["histories"] for row in checks["preflight"] if not row["passed"]}


def failures_after(change):
    document = samples.document()
    change(*document["histories"])
    return failures(check_corpus(samples.corpus_of(document)))


def test_the_sample_passes_and_the_baselines_score_by_the_ordinary_rules():
    checks = check_corpus(samples.sample_corpus())
    assert failures(checks) == {}
    retain, revise, defer = checks["baselines"]
    assert [(row["grounded"], row["action_only"]) for row in checks["baselines"]] == [(0, 2), (0, 0), (0, 0)]
    assert retain["errors"]["missed_revision"] == {"count": 1, "of": 1}
    assert revise["errors"]["false_revision"] == {"count": 2, "of": 2}
    assert defer["errors"]["needless_deferral"] == {"count": 3, "of": 3}
    assert defer["errors"]["control_damage"] == {"count": 4, "of": 4}


@pytest.mark.parametrize(
    ("field", "value", "named"),
    [
        ("selected_option_id", "RIG_A", "option"),
        ("decisive_premise_ids", ["P_SHADOW"], "decisive premises"),
        ("unresolved_premise_ids", ["P_SHADOW"], "unresolved premises"),
        ("needs", [["E01"], ["E03"], ["E02", "E05"]], "needs"),
        ("allowed", ["E01", "E03", "E05"], "allowed"),
    ],
)
def test_a_key_that_disagrees_makes_its_history_unscorable(field, value, named):
    document = samples.document()
    document["histories"][0]["sealed"]["key"]["D_ALDER"][field] = value
    checks = check_corpus(samples.corpus_of(document))
    assert checks["unscorable"] == ["alder-cc-1"]
    assert checks["preflight"][0]["detail"] == f"alder-cc-1: key and solver differ on {named} for D_ALDER"
    assert {row["histories"] for row in checks["oracle"] + checks["baselines"]} == {3}


def test_needs_that_accept_the_same_citations_agree():
    assert failures_after(lambda h, *_: h["sealed"]["key"]["D_ALDER"].update(needs=[["E05"], ["E03"], ["E01"]])) == {}


@pytest.mark.parametrize(
    "change",
    [
        lambda one, *_: one["public"]["messages"][2].update(text="Something else."),
        lambda one, *_: one["public"].update(question="Another question?"),
        lambda one, other, *_: other.update(public=one["public"], sealed=one["sealed"]),
    ],
)
def test_a_pair_must_differ_in_exactly_one_message(change):
    assert failures_after(change) == {"pair_differs_once": ["alder-cc-1", "alder-cc-2"]}


def test_a_pair_must_differ_in_its_target_action():
    def change(one, other, *_):
        other["sealed"] = one["sealed"]
        other["public"]["messages"][5]["scope"] = ["Alder"]

    assert failures_after(change) == {"pair_differs_once": ["alder-cc-1", "alder-cc-2"]}


def test_a_history_needs_its_match_unless_it_has_no_pair():
    assert failures_after(lambda one, *_: one.update(pair=None)) == {"pair_differs_once": ["alder-cc-2"]}


def test_the_control_must_retain():
    assert failures_after(lambda one, *_: one["sealed"].update(target="D_BIRCH"))["control_retains"] == ["alder-cc-1"]


@pytest.mark.parametrize(
    ("text", "flagged"),
    [("Use rig b.", True), ("(RIG_B)", True), ("Rig\nB now", True), ("Rig Blue", False), ("a brig b", False)],
)
def test_no_note_may_name_the_new_option(text, flagged):
    found = failures_after(lambda one, *_: one["public"]["messages"][5].update(text=text))
    assert found == ({"no_answer_in_notes": ["alder-cc-1"]} if flagged else {})


def failures_with(packet_for, cap):
    def packets_of(arms, histories, _):
        return [{arm: packet_for(history, arm) for arm in arms} for history in histories]

    tally = tally_histories(samples.sample_corpus().histories, EVERY_ARM, cap, packets_of)
    return failures(to_builtins(summarise([tally], list(ARMS), "X", cap)))


def test_an_oversized_packet_is_caught():
    assert len(failures_with(lambda history, arm: packet_at(history.public, range(6)), 20)["packets_within_cap"]) == 4


def test_a_packet_built_from_the_key_is_caught():
    found = failures_with(lambda history, arm: packet_of(history.public, history.sealed.target_key.allowed), 512)
    assert list(found) == ["packets_ignore_sealed"]


def test_batches_add_up_to_the_whole():
    corpus = samples.sample_corpus()
    halves = corpus.histories[:2], corpus.histories[2:]
    tallies = [tally_histories(half, EVERY_ARM, 100) for half in halves]
    checks = to_builtins(summarise(tallies, list(ARMS), corpus.status, 100))
    assert checks == check_corpus(corpus, 100)
    assert [row["arm"] for row in checks["oracle"]] == list(ARMS)
