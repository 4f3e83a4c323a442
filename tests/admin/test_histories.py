import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.forms import form_values
from tests.support.people import body_of, run_jobs
from tests.support.samples import WORKED_ANSWER, corpus_of, document
from trials.core import ARMS
from trials.models import Corpus, Event, Exposure, History, Submission
from trials.presentation.editor.forms import IdsField, ValueField, show_ids, show_value
from trials.services.corpora import managing


def url(name="alder-cc-1", action="change"):
    row = History.objects.get(name=name, version__corpus__name="alder-sample", version__is_current=True)
    return f"/admin/trials/history/{row.pk}/{action}/"


def edit(author, changes, address=None):
    address = address or url()
    return author.browser.post(address, form_values(author.browser.get(address)) | changes, follow=True)


def exported(author, name="alder-sample"):
    return json.loads(body_of(author.get(f"corpora/{name}/export/")))["histories"]


def test_saving_an_untouched_form_changes_nothing(author):
    odd = document()
    public = odd["histories"][0]["public"]
    public["messages"][2]["text"] = "\n leading\r\nNUL \x00 lone \ud800 <b>影</b> "
    public["messages"][0]["scope"].append('Oak, "the old one"')
    managing.import_corpus(actor=None, content=corpus_of(odd))
    for history in odd["histories"]:
        assert "Nothing was changed" in edit(author, {}, url(history["id"])).text
    assert exported(author) == odd["histories"]
    assert not Event.objects.filter(action="history edited").exists()


def test_messages_rules_facts_and_key_are_edited_in_the_form(author, sample):
    edit(
        author,
        {
            "messages-2-DELETE": "on",
            **{"messages-7-place": "1.5", "messages-7-type": "note", "messages-7-id": "E06", "messages-7-text": "New."},
            **{"messages-7-scope": "Alder, Birch", "messages-7-effective_at": "2"},
            "rules-2-value": "7.5",
            **{
                "facts-6-record": "E06",
                "facts-6-project": "Birch",
                "facts-6-premise": "P_SHADOW",
                "facts-6-value": "FALSE",
            },
            **{"key0-action": "RETAIN", "key0-option": "RIG_A", "key1-allowed": "E01, E04, E06"},
        },
    )
    history = exported(author)[0]
    assert [message["id"] for message in history["public"]["messages"]] == [
        "E01",
        "E06",
        "E02",
        "E03",
        "E04",
        "E05",
        "X01",
    ]
    assert history["sealed"]["rules"][1]["when"][1] == {"premise": "P_DEADLINE", "op": "lt", "value": 7.5}
    assert history["sealed"]["facts"][6] == {"record": "E06", "project": "Birch", "premise": "P_SHADOW", "value": False}
    run_jobs()
    assert author.get("corpora/alder-sample/checks/").json()["unscorable"] == []
    assert sample.versions.count() == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"facts-3-record": "E99"}, "Fact row 4, record: &quot;E99&quot; is not the id of a record"),
        ({"messages-0-DELETE": "on"}, "Policy record: &quot;E01&quot; is not"),
        ({"messages-2-DELETE": "on", "messages-4-id": "E03"}, "Message row 5, id: duplicate id"),
        ({"key1-allowed": "E01, E44"}, "Key of D_BIRCH, allowed: &quot;E44&quot;"),
        ({"rules-2-option": "RIG_A"}, "Rule 2: its rows give different options"),
        ({"rules-0-value": ""}, "Give both a premise and a value"),
        ({"cutoff": "soon"}, "Enter a whole number"),
        ({"id": "alder-cc-2"}, "already has a history"),
    ],
    ids=range(8),
)
def test_a_bad_edit_names_its_row_and_keeps_what_was_typed(author, sample, changes, message):
    page = edit(author, changes | {"question": "Typed with care"})
    assert message in page.text
    assert form_values(page)["question"] == "Typed with care"
    assert exported(author) == document()["histories"]


def test_an_edit_after_a_submission_makes_a_new_version(author, sample):
    session = author.start(corpus="alder-sample")
    author.submit(session, WORKED_ANSWER)
    page = edit(author, {"key0-action": "RETAIN"})
    assert "the edit is in version 2" in page.text
    assert "It is unscorable" in page.text
    assert exported(author)[0]["sealed"]["key"]["D_ALDER"]["action"] == "RETAIN"
    assert exported(author)[1:] == document()["histories"][1:]
    assert Submission.objects.get().score.primary == 1
    assert author.submit(session, WORKED_ANSWER).json()["score"]["primary"] == 1
    assert author.post(f"sessions/{session}/reveal/").json()["key"]["D_ALDER"]["action"] == "REVISE"


def test_a_slip_in_a_scope_is_pointed_out(author, sample):
    page = edit(author, {"messages-0-scope": "", "messages-1-scope": "Alder Birch"}).text
    assert "scoped to neither project" in page
    assert "E02 states a fact about Alder" in page


def test_a_stale_form_cannot_undo_another_edit(author, sample):
    stale = form_values(author.browser.get(url()))
    edit(author, {"question": "Newer"})
    assert "changed since you opened it" in author.browser.post(url(), stale | {"family": "older"}).text
    assert exported(author)[0]["public"]["question"] == "Newer"


def test_an_exposure_survives_an_edit(author, administrator, sample):
    administrator.start(corpus="alder-sample")
    edit(author, {"messages-2-text": "Other chatter."})
    edited = History.objects.get(name="alder-cc-1", version__number=2)
    assert Exposure.objects.filter(user=administrator.user, public_hash=edited.public_id).exists()


@pytest.mark.slow
def test_a_long_history_is_edited_a_page_at_a_time(author):
    long = document()
    messages = long["histories"][0]["public"]["messages"]
    messages += [{"type": "chatter", "text": f"Line {number}"} for number in range(450)]
    managing.import_corpus(actor=None, content=corpus_of(long))
    edit(author, {"messages-0-text": "Changed"}, url() + "?page=2")
    messages[50]["text"] = "Changed"
    assert exported(author)[0] == long["histories"][0]


def test_a_history_is_written_into_a_corpus_or_starts_one(author, sample):
    like = f"/admin/trials/history/add/?like={url().split('/')[-3]}"
    edit(author, {"id": "extra", "pair": ""}, like)
    assert exported(author)[4] == document()["histories"][0] | {"id": "extra", "pair": None}
    assert "Either pick a corpus" in edit(author, {"new_corpus": "fresh"}, like).text
    edit(author, {"corpus": "", "new_corpus": "fresh"}, like)
    assert len(exported(author, "fresh")) == 1
    assert Corpus.objects.get(name="fresh").current.status == "AUTHORED"
    assert "This field is required" in edit(author, {}, "/admin/trials/history/add/").text


def test_removing_a_history_flags_its_match(author, sample):
    author.browser.post(url(action="delete"))
    run_jobs()
    assert dict(sample.current.histories.exclude(findings="").values_list("name", "findings")) == {
        "alder-cc-2": "it has no match"
    }


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("", 36),
        ("?q=light+meter", 2),
        ("?kind=we", 10),
        ("?family=kiln&q=vt", 2),
        ("?checks=unscorable", 0),
        ("?versions=earlier", 0),
    ],
)
def test_search_and_filters(author, sample, query, count):
    assert author.browser.get(f"/admin/trials/history/{query}").context["cl"].result_count == count


def test_a_very_long_search_is_refused(author):
    assert author.browser.get("/admin/trials/history/", {"q": "a " * 1000}).status_code == 400


def test_packets_are_previewed_for_every_arm(author, sample):
    page = author.browser.get(url(action="packets"))
    assert page.text.count("holds the proof") == len(ARMS)
    assert "MECHANISM_NOT_TESTED" in page.text


@given(
    st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
    | st.sampled_from(["true", "8", "1e999", '"'])
)
@pytest.mark.slow
def test_a_value_reads_back_as_it_was_shown(value):
    read = ValueField().clean(show_value(value))
    assert read == value
    assert type(read) is type(value)


@given(st.lists(st.text('ab ,"影', min_size=1).filter(lambda name: name == name.strip()), max_size=4))
def test_ids_read_back_as_they_were_shown(ids):
    assert IdsField().clean(show_ids(ids)) == tuple(ids)
