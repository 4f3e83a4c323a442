import hashlib
import math
import re
from collections import Counter

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import samples
from tests.support.histories import CUTOFF, any_text, build, note, note_lists
from trials.core import ARMS, build_packet, illustrative_corpus
from trials.core.formats import jsontext
from trials.core.memory.history import Message
from trials.core.memory.packet import render
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.core.tasks.revision.scorer import Scorer


def ids(packet):
    return [message.id for message in packet.messages]


def chatter(text):
    return Message(type="chatter", text=text), [], []


def test_words_are_counted_with_the_header():
    public, _ = build(note("N1", 30))
    assert render(public.messages[3]) == "[N1] note Oak t=30 About Oak."
    assert build_packet("decision_ledger", public).words == 7 + 7 + 7 + 6


def test_the_ledger_keeps_counting_records_of_the_queried_projects_newest_first():
    notes = (
        note("NEW", 9),
        note("OLD", 5),
        note("ASH", 9, project="Ash"),
        note("X", 9, "draft"),
        note("SOON", CUTOFF + 1),
    )
    public, _ = build(*notes)
    assert ids(build_packet("decision_ledger", public)) == ["POL", "OAK", "ELM", "NEW", "OLD"]
    assert ids(build_packet("decision_ledger", public, 27)) == ["POL", "OAK", "ELM", "NEW"]


def test_a_message_that_does_not_fit_is_skipped_for_the_next():
    long = Message(id="LONG", type="note", scope=("Oak",), effective_at=9, text="word " * 50), [], []
    assert ids(build_packet("decision_ledger", build(note("N1", 5), long)[0], 30))[3:] == ["N1"]


def test_the_summary_takes_scheduled_notes_and_leaves_a_quarter_for_the_latest_messages():
    public, _ = build(note("OLD", 5), note("SOON", CUTOFF + 1), chatter("first of two"), chatter("a b c d e f g h i"))
    packet = build_packet("summary_recent", public, 36)
    assert ids(packet) == ["POL", "OAK", "ELM", "SOON", None]
    assert packet.messages[-1].text == "a b c d e f g h i"


def plain_vectors(public):
    """The documented embedding, written densely and without tricks."""

    def field(documents):
        words = [re.findall(r"[^\W_]+", text.lower()) for text in [*documents, public.question]]
        frequency = Counter(word for row in words[:-1] for word in set(row))
        matrix = np.zeros((len(words), 2048))
        for row, row_words in enumerate(words):
            for word in filter(frequency.get, row_words):
                hashed = int.from_bytes(hashlib.blake2b(word.encode(), digest_size=8).digest(), signed=True)
                weight = math.log((1 + len(documents)) / (1 + frequency[word])) + 1
                matrix[row, hashed % 2048] += math.copysign(weight, hashed)
        return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)

    return field([" ".join((m.type, *m.scope)) for m in public.messages]) + field([m.text for m in public.messages])


@pytest.mark.parametrize("projected", [False, True])
def test_neighbours_are_ranked_by_the_documented_cosine(projected):
    public = illustrative_corpus().history("harbor-vt-1").public
    matrix = plain_vectors(public)
    if projected:
        matrix = matrix @ np.random.RandomState(1).standard_normal((64, 2048)).T
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
    ranked = (matrix[:-1] @ matrix[-1])[ARMS["nn_projected" if projected else "nn_full"].ranking(public)]
    assert len(ranked) == 80
    assert (np.diff(ranked) <= 1e-8).all()


def test_the_hybrid_is_labelled_and_equals_the_projected_arm():
    assert ARMS["hme_hybrid"].label == "MECHANISM_NOT_TESTED"
    for history in illustrative_corpus().histories:
        assert build_packet("hme_hybrid", history.public, 200) == build_packet("nn_projected", history.public, 200)


@given(
    note_lists(),
    st.lists(any_text, max_size=6),
    st.integers(0, 80),
    st.sampled_from([name for name in ARMS if ARMS[name].capped]),
)
def test_a_packet_is_whole_messages_in_order_within_the_cap(notes, remarks, cap, arm):
    public, _ = build(*notes, *map(chatter, remarks))
    packet = build_packet(arm, public, cap)
    remaining = iter(public.messages)
    assert all(message in remaining for message in packet.messages)
    assert packet.words == len(packet.as_text().split()) <= cap


@given(st.data(), st.integers(20, 200), st.sampled_from(list(ARMS)))
def test_the_sealed_part_never_changes_a_packet(data, cap, arm):
    document = samples.document()
    before = samples.corpus_of(document)
    for history in document["histories"]:
        sealed = history["sealed"]
        sealed["target"] = data.draw(st.sampled_from(["D_ALDER", "D_BIRCH"]))
        sealed["facts"] = [fact for fact in sealed["facts"] if data.draw(st.booleans())]
        sealed["rules"] = data.draw(st.permutations(sealed["rules"]))
        sealed["withdrawals"] = []
        for key in sealed["key"].values():
            key["action"] = data.draw(st.sampled_from(["RETAIN", "REVISE", "DEFER"]))
            key["needs"] = key["allowed"] = []
    for old, new in zip(before.histories, samples.corpus_of(document).histories, strict=True):
        assert old.sealed != new.sealed
        assert jsontext.encode(build_packet(arm, old.public, cap)) == jsontext.encode(
            build_packet(arm, new.public, cap)
        )


@pytest.mark.parametrize("arm", ARMS)
def test_a_history_without_words_gives_a_packet(arm):
    public = msgspec.structs.replace(build()[0], question="", messages=(Message(type="chatter", text=""),))
    assert build_packet(arm, public).words == 0


def test_the_latest_note_on_each_premise_reaches_the_ceiling_of_a_labelled_corpus():
    for history in generate_corpus("labelled", 3, 120, "latest").histories:
        scorer = Scorer(history, build_packet("latest_per_premise", history.public))
        assert scorer.score(scorer.oracle_answer).primary == 1
