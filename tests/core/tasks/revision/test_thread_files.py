import json

import pytest

from tests.support.samples import corpus_of, document
from tests.support.threads import as_bytes, oven_document, short_threads
from trials.core import InputError
from trials.core.tasks.revision.files.corpus import parse_corpus, write_corpus


def test_a_file_is_written_as_it_was_read():
    document = oven_document()
    document["histories"][0]["level"] = "alias"
    assert json.loads(as_bytes(corpus_of(document))) == document


def test_a_file_with_no_levels_reads_as_full_and_keeps_its_hash_when_written_with_them():
    older = corpus_of(oven_document())
    (written,) = json.loads(as_bytes(older))["histories"]
    assert written["level"] == "full"
    assert parse_corpus(as_bytes(older)).content_hash() == older.content_hash()


def test_a_labelled_history_has_no_level():
    labelled = document()
    labelled["histories"][0]["level"] = "plain"
    with pytest.raises(InputError, match="only a history on a thread has one"):
        corpus_of(labelled)


def test_a_generated_corpus_survives_its_file():
    assert parse_corpus(as_bytes(short_threads())).content_hash() == short_threads().content_hash()


def test_the_histories_of_a_thread_share_it_in_memory():
    histories = parse_corpus(as_bytes(short_threads())).histories
    assert len({id(history.public.messages) for history in histories}) == 4


def test_the_order_of_labels_and_of_the_answer_form_means_nothing():
    changed = oven_document()
    (history,) = changed["histories"]
    history["sealed"]["records"].reverse()
    history["public"]["options"] = dict(reversed(history["public"]["options"].items()))
    assert corpus_of(changed).content_hash() == corpus_of(oven_document()).content_hash()


def test_a_public_file_has_no_label():
    corpus = corpus_of(oven_document())
    text = b"".join(write_corpus(corpus.name, corpus.status, corpus.histories, public_only=True)).decode()
    assert "cake in the kitchen" in text
    assert not any(word in text for word in ("sealed", "obstacles", "draft", "REVISE"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda thread, *_: thread[1].update(id="P1"), 'duplicate id "P1"'),
        (lambda thread, *_: thread[2].update(date="2031-01-01"), "in order of date"),
        (lambda thread, *_: thread[9].update(date="2031-04-31"), "no date of the calendar"),
        (lambda thread, *_: thread[9].update(date="9/4/2031"), "expected a date such as 2031-03-04"),
        (lambda _, public, __: public.update(cutoff="1 May"), "cutoff: expected a date such as 2031-03-04"),
        (lambda thread, *_: thread[0].update(type="policy"), "type"),
        (lambda thread, *_: thread[0].pop("speaker"), "speaker"),
        (lambda thread, *_: thread.clear(), "threads"),
        (lambda _, public, __: public.update(thread="bakry"), 'no thread "bakry". Did you mean "bakery"'),
        (lambda _, public, __: public.update(cutoff="2031-04-02"), "no message may be dated after a cutoff"),
        (lambda _, public, __: public["options"].pop("O_RACK"), "O_RACK"),
        (lambda _, public, __: public["premises"].clear(), "P_BATCH"),
        (lambda *parts: parts[2]["records"][6].update(context=["Q1", "N1"]), 'it lacks "A1"'),
        (lambda *parts: parts[2]["records"][6].update(context=["Z9"]), "Z9"),
        (lambda *parts: parts[2]["records"][6].update(obstacles=["riddle"]), "riddle"),
        (lambda *parts: parts[2]["records"][7].update(id="Z9"), "a message of the thread"),
        (lambda *parts: parts[2]["records"][7].update(id="N1"), "N1"),
        (lambda *parts: parts[2]["facts"][0].update(record="C1"), "C1"),
    ],
)
def test_a_fault_is_named(change, cause):
    changed = oven_document()
    (history,) = changed["histories"]
    change(changed["threads"]["bakery"], history["public"], history["sealed"])
    with pytest.raises(InputError) as error:
        corpus_of(changed)
    assert cause in str(error.value)


def test_two_families_share_no_thread():
    changed = oven_document()
    changed["histories"].append(changed["histories"][0] | {"id": "other", "family": "g"})
    with pytest.raises(InputError, match="Families are independent"):
        corpus_of(changed)


def test_a_thread_that_no_history_is_on_is_refused():
    changed = oven_document()
    changed["threads"]["spare"] = changed["threads"]["bakery"]
    with pytest.raises(InputError, match="no history is on it"):
        corpus_of(changed)


def test_a_labelled_message_has_no_speaker():
    changed = document()
    changed["histories"][0]["public"]["messages"][0]["speaker"] = "Ines"
    with pytest.raises(InputError, match="speaker"):
        corpus_of(changed)
