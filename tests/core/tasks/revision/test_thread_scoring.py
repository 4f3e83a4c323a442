import json

import pytest

from tests.support.samples import corpus_of
from tests.support.threads import MESSAGES, oven_document
from trials.core import ARMS, InputError, build_packet, check_corpus, score_answer
from trials.core.memory.built_in import BUILT_IN
from trials.core.memory.packet import packet_of
from trials.core.tasks.revision.examples import EXCERPT, THREAD_ANSWER, THREAD_HISTORY
from trials.core.tasks.revision.files.corpus import illustrative_thread
from trials.core.tasks.revision.scorer import Scorer
from trials.core.tasks.revision.sealed_packets import packet_under, sources_of

CORPUS = corpus_of(oven_document())
(HISTORY,) = CORPUS.histories


def without(*names):
    return packet_of(HISTORY.public, [name for name, *_ in MESSAGES if name not in names])


def answer(alder, birch=("P1", "D2", "N2")):
    rows = (("D_ALDER", "REVISE", "O_RACK", alder), ("D_BIRCH", "RETAIN", "O_DECK", birch))
    common = {"decisive_premise_ids": ["P_BATCH"], "unresolved_premise_ids": []}
    fields = ("decision_id", "action", "selected_option_id", "evidence_ids")
    return json.dumps({"decisions": [dict(zip(fields, row, strict=True)) | common for row in rows]})


def test_a_reader_gets_the_id_the_date_and_the_speaker():
    packet = packet_of(HISTORY.public, ["A1"])
    assert packet.as_text() == "[A1] 2031-03-03 Kofi: The Leeds job is Alder."
    assert packet.words == 8


@pytest.mark.parametrize(
    ("cited", "primary"),
    [
        (["P1", "D1", "R1"], 1),
        (["P1", "D1", "R1", "Q1", "A1", "N1"], 1),
        (["P1", "D1", "Q1", "A1", "N1"], 0),
        (["P1", "D1", "R1", "C1"], 0),
        (["P1", "D1", "R1", "H1"], 0),
    ],
)
def test_context_may_be_cited_but_never_replaces_its_record(cited, primary):
    assert score_answer(HISTORY, without(), answer(cited)).primary == primary


@pytest.mark.parametrize("lost", ["Q1", "A1", "N1"])
def test_a_record_without_its_context_does_not_support_the_oracle(lost):
    scorer = Scorer(HISTORY, without(lost))
    assert scorer.support_in_packet == 0
    assert scorer.score(scorer.oracle_answer).primary == 0


def test_a_reader_who_is_right_without_the_context_is_grounded():
    assert score_answer(HISTORY, without("A1"), answer(["P1", "D1", "R1"])).primary == 1


def test_context_that_was_not_shown_may_not_be_cited():
    assert score_answer(HISTORY, without("A1"), answer(["P1", "D1", "R1", "A1"])).primary == 0


@pytest.mark.parametrize(("lost", "share"), [((), 1), (("Q1",), 0.8), (("P1", "D2", "H1"), 0.6)])
def test_the_evidence_share_is_reported_even_for_a_format_failure(lost, share):
    assert score_answer(HISTORY, without(*lost), "no JSON").evidence_share == pytest.approx(share)


@pytest.mark.parametrize("arm", ["decision_ledger", "summary_recent", "latest_per_premise"])
def test_an_arm_that_needs_labels_is_refused_with_that_reason(arm):
    with pytest.raises(InputError, match="a thread has no such labels"):
        build_packet(arm, HISTORY.public)


def test_the_public_arms_all_work_on_a_labelled_public_part():
    assert set(BUILT_IN) - set(ARMS) == {"grep", "keyword_tracker", "needed_only"}


def test_the_ceiling_cannot_be_built_from_the_public_part():
    with pytest.raises(InputError, match="key"):
        build_packet("needed_only", HISTORY.public)


def test_the_ceiling_spends_a_tight_cap_on_what_is_needed():
    needed = without("C1", "H1")
    assert packet_under(BUILT_IN["needed_only"], HISTORY, needed.words) == needed


def test_a_memorys_sources_come_with_their_context():
    assert sources_of(packet_of(HISTORY.public, ["R1"]), HISTORY).record_ids == {"R1", "Q1", "A1", "N1"}


def test_the_checks_count_what_each_arm_kept_under_each_obstacle():
    kept = {row["arm"]: row["kept_by_obstacle"] for row in check_corpus(CORPUS)["oracle"]}
    assert kept["full_history"]["reply"] == {"count": 1, "of": 1}
    assert kept["no_memory"]["none"] == {"count": 0, "of": 3}
    assert "decision_ledger" not in kept


def test_a_key_that_does_not_allow_the_context_is_unscorable():
    changed = oven_document()
    changed["histories"][0]["sealed"]["key"]["D_ALDER"]["allowed"].remove("A1")
    assert check_corpus(corpus_of(changed))["unscorable"] == ["oven"]


def test_the_guides_answer_is_grounded_on_its_excerpt():
    history = illustrative_thread().history(THREAD_HISTORY)
    scorer = Scorer(history, packet_of(history.public, EXCERPT))
    assert scorer.score(THREAD_ANSWER).primary == 1
    assert scorer.support_in_packet == 1
