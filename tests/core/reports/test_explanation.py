"""`explain`, on one history whose oven note R1 rests on the question Q1, the alias A1 and the value N1."""

import pytest

from tests.support.samples import corpus_of
from tests.support.threads import oven_document, short_threads
from trials.core import InputError, Item, evaluate, explain

EVERYTHING = "P1 A1 N1 N2 D1 D2 Q1 R1"


class Keeping:
    def __init__(self, ids, text=""):
        self.ids = ids.split()
        self.text = text

    def add(self, space, turns):
        self.keys = {turn.id: turn.key for turn in turns}

    def search(self, space, question, word_cap):
        return [Item(self.text, [self.keys[name]]) for name in self.ids]

    def delete(self, space):
        pass


def evaluated(ids, text="", cap=200):
    return evaluate(corpus_of(oven_document()), "oracle", memories={"mine": Keeping(ids, text)}, word_cap=cap)


def of_the_arm(ids, **options):
    (arm,) = explain(evaluated(ids, **options)).as_dict()["arms"]
    return arm


def needs(ids):
    (arm,) = explain(evaluated(ids), history="oven").as_dict()["arms"]
    return {need["id"]: need for need in arm["needs"]}


@pytest.mark.parametrize(
    ("lost", "lack"), [("P1", "policy"), ("D2", "decision"), ("N2", "note"), ("R1", "note"), ("A1", "context")]
)
def test_a_lost_message_is_counted_by_its_role(lost, lack):
    none = dict.fromkeys(("policy", "decision", "note", "withdrawal", "context"), 0)
    assert explain(evaluated(EVERYTHING.replace(lost, ""))).missing == none | {lack: 1}


def test_a_lost_withdrawal_is_counted_as_one():
    assert explain(evaluate(short_threads(), "oracle", arms=["no_memory"])).missing["withdrawal"] > 0


def test_the_commonest_lack_comes_first():
    assert next(iter(explain(evaluated(EVERYTHING.replace("A1", ""))).missing)) == "context"


@pytest.mark.parametrize(("ids", "outdated"), [("P1 D1 D2 N1 N2", 1), ("P1 D1 D2 N2", 0), (EVERYTHING, 0), ("H1", 0)])
def test_an_older_value_is_outdated_only_without_the_current_one(ids, outdated):
    assert of_the_arm(ids)["outdated"] == outdated


def test_the_cap_is_split_by_what_its_words_went_to():
    shares = of_the_arm("N2 H1 C1")["cap_shares"]
    words = {use: round(200 * share) for use, share in shares.items() if share}
    assert words == {"needed": 9, "rumours": 17, "other_projects": 9, "unused": 165}


def test_losses_are_counted_by_obstacle():
    by_obstacle = of_the_arm("P1 D1 D2 N1 N2")["by_obstacle"]
    assert by_obstacle["reply"] == {"lost": 1, "needed": 1}
    assert by_obstacle["none"] == {"lost": 0, "needed": 3}


def test_a_lost_note_names_what_was_kept_in_its_stead():
    lost = needs("P1 D1 D2 N1 N2 C1")["R1"]
    assert not lost["kept"]
    assert (lost["query"], lost["place"]) == ("Alder: batch size", None)
    assert lost["instead"][0]["text"].endswith("Alder's batch size is 18 trays.")


def test_a_message_that_did_not_fit_has_its_place():
    (arm,) = explain(evaluated(EVERYTHING, cap=40), history="oven").as_dict()["arms"]
    assert [(need["kept"], need["place"]) for need in arm["needs"] if need["id"] == "R1"] == [(False, 8)]


def test_a_memory_that_resolved_a_note_in_its_own_words_lacks_no_context():
    assert of_the_arm("P1 D1 D2 N2 R1", text="Put in other words.")["failed"] == 0


def test_a_perfect_packet_leaves_nothing_to_fix():
    assert str(explain(evaluated(EVERYTHING))).startswith("Nothing to fix")


@pytest.mark.parametrize("choice", [{"arm": "mien"}, {"history": "ovem"}])
def test_a_misspelt_arm_or_history_gets_a_suggestion(choice):
    with pytest.raises(InputError, match="Did you mean"):
        explain(evaluated(EVERYTHING), **choice)
