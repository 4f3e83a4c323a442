"""Reading LoCoMo's shape, LongMemEval's shape, and the bench's own suite of version 2."""

import json
import re

import pytest

from tests.support.conversations import errata, loaded, locomo, longmemeval, own_suite
from tests.support.manual import blocks
from trials.core.errors import InputError
from trials.core.tasks.recall.conversations import files
from trials.core.tasks.recall.conversations.suite import notices_of, with_errata


def cases(document):
    return {case.id: case for case in loaded(document).suite.cases}


def lines(document):
    suite, spool = loaded(document)
    return [turn.line for turn in spool.turns(suite.conversations[0].hash)]


def changed(document, path, value):
    *parents, last = (int(step) if step.isdigit() else step for step in path.split("."))
    place = document
    for step in parents:
        place = place[step]
    if value is ...:
        del place[last]
    else:
        place[last] = value
    return document


def test_sessions_are_in_the_order_of_their_numbers_with_dates_and_speakers():
    assert lines(locomo())[3:6] == [
        "2031-04-11 13:15 Ines: It rained all week here.",
        "2031-04-11 13:15 Tomas: Yesterday I moved to Varna, by the water.",
        "2031-06-02 00:05 Ines: Fencing is my newest hobby.",
    ]


def test_a_caption_is_appended():
    assert lines(locomo())[1].endswith("What a fine choice! [image: a photo of a wicker basket]")


def test_a_question_that_repeats_is_a_case_of_its_own():
    assert list(cases(locomo()))[:8] == [*(f"talk-0:{number}" for number in range(7)), "talk-1:0"]


def test_each_category_has_its_name_and_its_answer():
    assert [(case.category, case.expected) for case in cases(locomo()).values()][:6] == [
        ("multi-hop", "rowing, fencing"),
        ("temporal", "10 April 2031"),
        ("open-domain", "Likely yes"),
        ("single-hop", "Biscuit"),
        ("single-hop", "3"),
        ("adversarial", None),
    ]


def test_an_adversarial_question_with_an_answer_still_expects_null():
    assert cases(changed(locomo(), "0.qa.5.answer", "No"))["talk-0:5"].expected is None


@pytest.mark.parametrize(
    ("evidence", "positions", "repair"),
    [
        (["D1:3; D10:1"], (2, 5), "evidence entries split into several ids"),
        (["D1:1 D2:2 D10:1"], (0, 4, 5), "evidence entries split into several ids"),
        (["D", "D1:1"], (0,), "evidence ids that name no turn, dropped"),
        (["D7:7"], (), "evidence ids that name no turn, dropped"),
        (["D:10:2"], (6,), "evidence ids respelled"),
        (["D10:02"], (6,), "evidence ids respelled"),
        (["D2:1", "D2:1"], (3,), "evidence ids that were repeated, counted once"),
    ],
)
def test_a_slip_in_the_evidence_is_mended_and_counted(evidence, positions, repair):
    suite = loaded(changed(locomo(), "0.qa.0.evidence", evidence)).suite
    assert suite.cases[0].evidence == positions
    assert f"{repair}: 1" in " ".join(notices_of(suite))


def test_a_question_with_no_evidence_is_counted():
    suite = loaded(changed(locomo(), "0.qa.0.evidence", [])).suite
    assert "since they name no evidence: 1." in " ".join(notices_of(suite))


def test_sessions_are_sorted_by_date_and_all_kept():
    assert lines(longmemeval()) == [
        "2031-03-02 21:45 user: Suggest a soup.",
        "2031-03-02 21:45 assistant:",
        "2031-03-04 09:30 user: That makes 4 kettles.",
        "2031-03-04 09:30 assistant: Noted.",
        "2031-03-10 07:00 user: Any news?",
    ]


def test_the_evidence_follows_its_session_through_the_sort():
    assert cases(longmemeval())["kettles"].evidence == (2,)


def test_an_abstention_question_expects_null():
    assert cases(longmemeval())["kettles_abs"].expected is None


def test_an_abstention_question_and_its_twin_are_one_cluster():
    assert [case.cluster for case in cases(longmemeval()).values()] == ["kettles", "kettles", "film", "bike"]


def test_every_oddity_is_counted():
    assert loaded(longmemeval()).suite.origin.repairs == {
        "unanswerable questions whose evidence is not counted": 1,
        "answers that were numbers, read as text": 1,
        "conversations whose sessions were put in order of date": 4,
        "empty turns, kept": 4,
        "sessions dated after their question, kept": 4,
        "sessions that repeat an id, kept": 4,
    }


def test_a_very_long_turn_is_kept_whole():
    document = changed(longmemeval(), "0.haystack_sessions.0.0.content", "word " * 50_000)
    assert len(lines(document)[-1].split()) == 50_003


def test_a_character_that_services_refuse_becomes_a_question_mark():
    document = changed(longmemeval(), "0.haystack_sessions.0.0.content", "a\x00b\ud83d")
    assert lines(document)[-1].endswith("a?b?")


@pytest.mark.parametrize("make", [locomo, longmemeval, own_suite])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_a_file_as_an_editor_saves_it_gives_the_same_suite(make, encoding):
    saved = loaded(json.dumps(make(), indent="\t").replace("\n", "\r\n").encode(encoding)).suite
    clean = loaded(make()).suite
    assert saved.cases == clean.cases
    assert saved.conversations == clean.conversations


def test_an_expected_number_keeps_its_digits():
    data = json.dumps(own_suite()).replace('"12.50"', "12.50").encode()
    assert cases(data)["fare"].expected == "12.50"


def test_cases_may_come_before_their_conversations():
    assert cases(dict(reversed(own_suite().items()))) == cases(own_suite())


@pytest.mark.parametrize("make", [locomo, longmemeval, own_suite])
def test_an_export_reads_back_as_the_same_cases_and_turns(make):
    suite, spool = loaded(make())
    again = loaded(b"".join(files.as_file(suite, spool.turns))).suite
    assert again.cases == suite.cases
    assert again.conversations == suite.conversations


@pytest.mark.parametrize(
    ("make", "path", "value", "said"),
    [
        (locomo, "1.qa.2.category", 6, "$[1].qa[2].category: expected one of the numbers 1 to 5"),
        (locomo, "1.qa.2.category", "3", "$[1].qa[2].category"),
        (locomo, "1.qa.2.answer", ..., "$[1].qa[2].answer: it is missing"),
        (locomo, "1.qa.2.answer", ["a"], "$[1].qa[2].answer: expected text or a number"),
        (locomo, "1.qa.2.question", " ", "$[1].qa[2]: the question is empty"),
        (locomo, "2.conversation.session_2_date_time", ..., '"session_2_date_time" is missing'),
        (locomo, "2.conversation.session_2_date_time", "soon", '$[2].conversation.session_2_date_time: "soon" is not'),
        (locomo, "2.conversation.session_2.1.speaker", ..., "$[2].conversation.session_2[1]: the field"),
        (locomo, "2.conversation.session_2.1.dia_id", "D1:1", 'session_2[1].dia_id: "D1:1" is used twice'),
        (locomo, "2.sample_id", "talk-0", '$[2]: the id "talk-0" is used twice'),
        (locomo, "2", longmemeval()[0], '$[2]: the field "sample_id" is missing'),
        (locomo, "0", errata()[0], "This looks like a list of errata"),
        (locomo, "0", 7, "$[0]: a suite that is a list must have the keys of LoCoMo"),
        (longmemeval, "3.question_type", "trivia", '$[3].question_type: "trivia" is not allowed'),
        (longmemeval, "3.haystack_dates.2", ..., "$[3].haystack_dates: it has 2 entries, and haystack_sessions has 3"),
        (longmemeval, "3.haystack_dates.2", "2031/02/30 (Sun) 10:00", "$[3].haystack_dates[2]"),
        (longmemeval, "3.haystack_sessions.1.0.has_answer", "yes", "$[3].haystack_sessions[1][0].has_answer"),
        (own_suite, "cases.0.evidence", ["t2"], '$.cases[0].evidence: the conversation "trip" has no turn "t2"'),
        (own_suite, "cases.0.conversation", "trap", 'Did you mean "trip"'),
        (own_suite, "cases", [], "the file has no question"),
        (own_suite, "conversations.0.turns.1.date", "2031-13-01", "$.conversations[0].turns[1].date: there is no such"),
        (own_suite, "sources", [{}], 'unknown field "sources"'),
        (own_suite, "format", "other", "$.format"),
    ],
    ids=range(23),
)
def test_a_mislabelled_file_is_refused_with_its_place(make, path, value, said):
    with pytest.raises(InputError, match=re.escape(said)):
        loaded(changed(make(), path, value))


def test_errata_dispute_an_answer_but_not_for_a_wrong_citation():
    assert with_errata(loaded(locomo()).suite, json.dumps(errata()).encode()).errata.disputed == ("talk-0:1",)


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (locomo()[::-1], r"\$\[0\].question: the suite's question talk-2:1 is"),
        (locomo()[:1], r"\$\[1\].question_id: the suite has no question"),
        (longmemeval(), "Errata are for LoCoMo"),
    ],
    ids=["reordered", "cut down", "another benchmark"],
)
def test_errata_for_another_file_are_refused(document, said):
    with pytest.raises(InputError, match=said):
        with_errata(loaded(document).suite, json.dumps(errata()).encode())


def test_the_manuals_suite_is_read():
    _, example = blocks("recall.md", "json")
    assert cases(example.encode())["fare"].evidence == (0,)
