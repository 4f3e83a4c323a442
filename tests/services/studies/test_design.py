import json

import jsonschema
import pytest

from tests.support.forms import form_values
from tests.support.people import Person, run_jobs
from tests.support.samples import corpus_of, private_document
from tests.support.studies import PROTOCOL, Pilot, grant_private, right_answer
from trials.core.formats import jsontext
from trials.core.studies import manifest
from trials.management.schemas import json_schema
from trials.models import AuditRow, Cell, Corpus, Exposure, History, Slot, Study
from trials.services.corpora import managing

TOML = """
slug = "pilot"  # A comment.
corpus = "private"
arms = ["decision_ledger", "nn_full"]
readers = 12
overlap = 3

[[gates]]
name = "ledger-wins"
metric = "primary"
arm = "decision_ledger"
versus = "nn_full"
above = 0.05
"""
GATE = {"name": "g", "metric": "primary", "arm": "decision_ledger", "versus": "nn_projected", "above": 0.05}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_protocol_may_be_toml_however_it_was_saved(coordinator, private, encoding):
    study = coordinator.post("studies/", TOML.replace("\n", "\r\n").encode(encoding)).json()
    assert study["slug"] == "pilot"
    assert study["status"] == "DESIGN"
    assert study["seats"] == 12
    assert study["protocol"]["gates"][0]["above"] == 0.05
    assert type(study["protocol"]["seed"]) is int
    jsonschema.validate(study["protocol"], json_schema("study"))


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        ({"overlapp": 2}, 400, 'Did you mean "overlap"'),
        ({"gates": [GATE | {"abov": 1}]}, 400, '$.gates[0]: unknown field "abov". Did you mean "above"'),
        ({"slug": "a b"}, 400, "slug:"),
        ({"arms": ["nn_full", "nn_full"]}, 400, "listed twice"),
        ({"arms": []}, 400, "$.arms"),
        ({"consent": "a\x00"}, 400, "consent:"),
        ({"readers": 7, "overlap": 3}, 400, "multiple of 3"),
        ({"corpus": "illustrative", "trials_per_reader": 40}, 400, "allows 16 trials a person"),
        ({"gates": [GATE | {"above": 5}]}, 400, "five points is 0.05"),
        ({"gates": [GATE | {"below": 0.1}]}, 400, "exactly one"),
        ({"gates": [GATE | {"metric": "false_revision"}]}, 400, 'takes no "versus"'),
        ({"gates": [GATE | {"versus": "nn_full"}]}, 400, "not one of the protocol's arms"),
        ({"corpus": "alder-sample"}, 404, "no corpus"),
    ],
    ids=range(13),
)
def test_a_bad_protocol_is_explained_and_not_stored(coordinator, private, sample, change, status, message):
    reply = coordinator.post("studies/", PROTOCOL | change)
    assert reply.status_code == status
    assert Study.objects.count() == 0
    assert message in reply.json()["detail"]


def test_a_study_is_its_coordinators_alone(pilot, annotator, author, administrator):
    for outsider in (Person("rival", "coordinator"), author, pilot.seat(annotator)):
        for route in ("", "plan/", "readers/", "results.csv", "amendments/"):
            assert outsider.get(pilot.route + route).status_code == 404
        assert outsider.post(pilot.route + "close/").status_code == 404
        assert outsider.get("studies/").json()["count"] == 0
    assert administrator.get(pilot.route).status_code == 200
    assert annotator.post("studies/", PROTOCOL | {"slug": "mine"}).status_code == 403
    assert pilot.coordinator.post("studies/", PROTOCOL).status_code == 409


def test_the_lock_waits_for_a_worker_and_then_nothing_changes(coordinator, author, private):
    def put(protocol):
        return coordinator.script.put("/api/v1/studies/pilot/", protocol, content_type="application/json")

    coordinator.post("studies/", PROTOCOL)
    assert put(PROTOCOL | {"overlap": 2}).json()["seats"] == 8
    assert coordinator.post("studies/pilot/readers/", {"username": "ava"}).status_code == 409
    assert [coordinator.post("studies/pilot/lock/").status_code for _ in range(2)] == [202, 202]
    assert put(PROTOCOL).status_code == 409
    managing.remove_history(actor=author.user, row=private.current.histories.first())
    run_jobs()
    reply = coordinator.post("studies/pilot/lock/")
    study = reply.json()
    assert reply.status_code == 200
    assert put(PROTOCOL).status_code == 409
    assert Cell.objects.filter(history__version__number=1).count() == 24
    assert Slot.objects.count() == 48
    assert study["lock_hash"] == manifest.lock_hash(study["manifest"])
    assert study["manifest"]["protocol"] == jsontext.digest(Study.objects.get().protocol)


def test_the_hash_commits_to_each_part(coordinator, private):
    def manifest(slug, **protocol):
        return Pilot(coordinator, slug=slug, **protocol).get("").json()["manifest"]

    def differences(other):
        return {part for part in first if first[part] != other[part]} - {"protocol"}

    first = manifest("first")
    assert differences(manifest("again")) == {"key_commitment"}  # Each lock has its own salt.
    assert differences(manifest("seed", seed=8)) == {"key_commitment", "schedule"}
    assert differences(manifest("cap", word_cap=60)) == {"key_commitment", "packets"}
    study = Study.objects.get(slug="first")
    keys = [jsontext.digest(history.sealed) for history in corpus_of(private_document()).histories]
    assert first["key_commitment"] == jsontext.digest([study.salt, keys])


def test_a_lock_that_fails_leaves_the_design_with_the_reason(coordinator, private):
    History.objects.get(name="kiln-we-2").delete()
    coordinator.post("studies/", PROTOCOL | {"qualification": True})
    coordinator.post("studies/pilot/lock/")
    run_jobs()
    study = coordinator.get("studies/pilot/").json()
    assert study["status"] == "DESIGN"
    assert Cell.objects.count() == 0
    assert "kiln-we-2" in study["lock_error"]
    assert "The lock failed" in coordinator.browser.get("/studies/pilot/").text


def test_an_unscorable_history_is_in_no_seat_even_before_a_worker_flags_it(coordinator):
    content = json.loads(json.dumps(private_document()))
    content["histories"][0]["sealed"]["key"]["D_ALDER"]["action"] = "RETAIN"
    grant_private(coordinator, content)
    coordinator.post("studies/", PROTOCOL)
    coordinator.post("studies/pilot/lock/")
    run_jobs(kind="lock_study")
    assert set(
        History.objects.filter(version__corpus__name="private").exclude(pk__in=Cell.objects.values("history"))
    ) == {History.objects.get(name="fam0-cc-1")}


def test_a_lock_needs_the_grant_and_a_corpus_in_use(coordinator, author, private):
    coordinator.post("studies/", PROTOCOL)
    managing.set_retired(actor=author.user, corpus=private, retired=True)
    assert "retired" in coordinator.post("studies/pilot/lock/").json()["detail"]
    Corpus.objects.update(retired_at=None)
    private.coordinators.clear()
    assert coordinator.post("studies/pilot/lock/").status_code == 404


def test_the_form_saves_a_protocol_and_the_planner_follows_it(coordinator, private):
    values = form_values(coordinator.browser.get("/studies/-/new/")) | {"arms": ["decision_ledger", "nn_full"]}
    pilot = coordinator.browser.post("/studies/-/plan/", values).text
    assert all(phrase in pilot for phrase in ("16 trials a person", "repeat the same rules", "keys are public"))
    assert "Try 6 or 9" in coordinator.browser.post("/studies/-/plan/", values | {"readers": 7}).text

    gate = {"gates-0-name": "low", "gates-0-metric": "control_damage", "gates-0-arm": "nn_full"}
    values |= gate | {"gates-0-side": "below", "gates-0-margin": "0", "slug": "pilot", "corpus": "private"}
    coordinator.browser.post("/studies/-/new/", values)
    saved = Study.objects.get().protocol
    assert saved.gates[0].below == 0
    assert saved.overlap == 3
    assert saved.qualification is True
    untouched = form_values(coordinator.browser.get("/studies/pilot/edit/")) | {"arms": list(saved.arms)}
    assert coordinator.browser.post("/studies/pilot/edit/", untouched).status_code == 302
    assert Study.objects.get().protocol == saved


def test_a_preview_exposes_and_stays_out_of_the_results(coordinator, private):
    coordinator.post("studies/", PROTOCOL)
    session = coordinator.browser.post("/studies/pilot/preview/trial/", follow=True).context["session"]
    assert coordinator.submit(session.pk, right_answer(session.pk)).json()["score"]["scorable"] is True
    assert Exposure.objects.filter(user=coordinator.user, public_hash=session.history.public_id).exists()
    coordinator.post("studies/pilot/lock/")
    run_jobs()
    assert coordinator.browser.post("/studies/pilot/preview/trial/").status_code == 409
    coordinator.post("studies/pilot/close/")
    assert b"".join(coordinator.get("studies/pilot/results.jsonl").streaming_content) == b""
    assert AuditRow.objects.count() == 0
