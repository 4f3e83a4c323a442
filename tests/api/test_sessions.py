import json

import pytest

from tests.support.people import Person
from tests.support.samples import WORKED_ANSWER, WORKED_TRIAL, corpus_of, document
from trials.models import Exposure, Packet, Submission, TrialSession
from trials.services.corpora import managing


def test_a_session_is_served_before_any_worker_has_run(unchecked, annotator):
    assert not Packet.objects.exists()
    reply = annotator.post("sessions/", WORKED_TRIAL | {"arm": "hme_hybrid"})
    session = reply.json()
    assert reply.status_code == 201
    assert session["state"] == "open"
    assert session["cutoff"] == 80
    assert session["decisions"] == [{"id": "D_ALDER", "project": "Alder"}, {"id": "D_BIRCH", "project": "Birch"}]
    assert session["practice"]["status"] == "ILLUSTRATIVE_FIXTURE"
    assert session["practice"]["label"] == "MECHANISM_NOT_TESTED"
    messages = session["packet"]["messages"]
    assert {tuple(message) for message in messages} == {("id", "type", "scope", "effective_at", "text")}
    assert {message["id"] for message in messages if message["type"] == "chatter"} == {None}
    assert annotator.get(f"sessions/{session['id']}/").json() == session


def test_the_key_is_revealed_only_after_a_score_and_only_to_that_session(annotator):
    first = annotator.start()
    second = annotator.start()
    assert annotator.post(f"sessions/{first}/reveal/").status_code == 409
    before = annotator.submit(first, json.loads(WORKED_ANSWER))
    assert before.status_code == 201
    assert before.json()["score"]["primary"] == 1
    assert before.json()["after_reveal"] is False
    assert annotator.get(f"sessions/{first}/").json()["state"] == "scored"

    revealed = annotator.post(f"sessions/{first}/reveal/").json()
    assert revealed["history"] == "alder-cc-1"
    assert revealed["matched_history"] == "alder-cc-2"
    assert revealed["key"] == document()["histories"][0]["sealed"]["key"]
    assert annotator.get(f"sessions/{first}/").json()["state"] == "revealed"
    assert annotator.submit(first, WORKED_ANSWER).json()["after_reveal"] is True
    assert annotator.post(f"sessions/{second}/reveal/").status_code == 409
    assert sorted(Exposure.objects.values_list("source", flat=True)) == ["reveal", "served", "served"]


@pytest.mark.parametrize("role", ["annotator", "author", "admin"])
def test_another_persons_session_is_not_found(annotator, role):
    session = annotator.start()
    other = Person("other", role)
    annotator.submit(session, WORKED_ANSWER)
    unknown = other.get("sessions/00000000-0000-0000-0000-000000000000/")
    for reply in (
        other.get(f"sessions/{session}/"),
        other.submit(session, ""),
        other.post(f"sessions/{session}/reveal/"),
    ):
        assert reply.status_code == 404
        assert reply.json() == unknown.json()
    assert other.get("sessions/").json()["count"] == 0


@pytest.mark.parametrize(
    "text", ["", " \r\n", "a\x00b", "\ud800", '影 🎬 "q"', "[" * 60_000, "\x00" * 65_536], ids=range(7)
)
def test_any_text_is_stored_as_given_and_scored(annotator, text):
    session = annotator.start()
    reply = annotator.submit(session, text)
    assert reply.status_code == 201
    assert reply.json()["score"]["primary"] == 0
    assert annotator.get(f"sessions/{session}/submissions/").json()["results"][0]["answer"] == text
    assert annotator.browser.get(f"/read/{session}/").status_code == 200


def test_an_object_is_stored_as_its_source_however_deeply_it_nests(annotator):
    source = '{"a":' * 9000 + "1e999" + "}" * 9000
    reply = annotator.post(f"sessions/{annotator.start()}/submissions/", b'{"answer": %s}' % source.encode())
    assert "levels deep" in reply.json()["score"]["format_error"]
    assert Submission.objects.get().answer == source


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"answer": "x" * 65_537}, 413, "64 KiB"),
        ({"answer": "影" * 21_846}, 413, "64 KiB"),
        ({"answer": "x" * 600_000}, 413, "64 KiB"),
        ({}, 400, '"answer" must be text or a JSON object'),
        ({"answer": 5}, 400, '"answer" must be text or a JSON object'),
        ([], 400, "must be a JSON object"),
        (b'{"answer": ', 400, "line 1, column 12"),
    ],
    ids=range(7),
)
def test_a_refused_answer_leaves_the_trial_open(annotator, body, status, message):
    session = annotator.start()
    reply = annotator.post(f"sessions/{session}/submissions/", body)
    assert reply.status_code == status
    assert annotator.get(f"sessions/{session}/").json()["state"] == "open"
    assert message in reply.json()["detail"]
    assert not Submission.objects.exists()


@pytest.mark.parametrize(
    ("choice", "status", "message"),
    [
        ({"arm": "ledger"}, 400, "built-in ones: decision_ledger"),
        ({"arm": None}, 400, '"arm"'),
        ({"history": "alder-cc-3"}, 404, "Did you mean"),
        ({"history": "a\x00"}, 400, '"history"'),
        ({"corpus": "\ud800"}, 400, '"corpus"'),
        ({"corpus": "alder-sample"}, 404, "no corpus"),
    ],
    ids=range(6),
)
def test_a_bad_choice_names_its_cause(annotator, sample, choice, status, message):
    reply = annotator.post("sessions/", WORKED_TRIAL | choice)
    assert reply.status_code == status
    assert message in reply.json()["detail"]
    assert not TrialSession.objects.exists()


def test_an_unscorable_history_is_not_served_even_before_a_worker_flags_it(author):
    broken = document()
    broken["histories"][0]["sealed"]["key"]["D_ALDER"]["action"] = "RETAIN"
    managing.import_corpus(actor=None, content=corpus_of(broken))
    reply = author.post("sessions/", WORKED_TRIAL | {"corpus": "alder-sample"})
    assert reply.status_code == 409
    assert "unscorable" in reply.json()["detail"]


def test_errors_are_json_that_says_what_to_do(annotator, client):
    replies = {
        401: client.get("/api/v1/sessions/"),
        404: annotator.get("sessions/not-an-id/"),
        405: annotator.script.delete("/api/v1/sessions/"),
        415: annotator.script.post("/api/v1/sessions/", WORKED_TRIAL),
        411: annotator.script.generic("POST", "/api/v1/sessions/", headers={"Transfer-Encoding": "chunked"}),
        400: annotator.get("corpora/a%00b/checks/"),
    }
    for status, reply in replies.items():
        assert reply.status_code == status
        assert type(reply.json()["detail"]) is str


def test_a_missing_slash_is_explained(annotator):
    assert "slash" in annotator.post("sessions", WORKED_TRIAL).json()["detail"]


def test_a_browser_needs_its_csrf_token(annotator):
    annotator.browser.handler.enforce_csrf_checks = True
    assert annotator.browser.get("/api/v1/sessions/").status_code == 200
    assert annotator.browser.post("/api/v1/sessions/", WORKED_TRIAL, content_type="application/json").status_code == 403
