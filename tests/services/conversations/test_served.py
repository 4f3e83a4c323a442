"""Suites of conversations in the admin site and the API."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import IntegrityError

from tests.support.conversations import errata, gold_reader, loaded, locomo, longmemeval
from tests.support.people import body_of, run_jobs
from tests.support.runs import Running, register, store_conversations
from trials.models import RecallSuite, Transcript

pytestmark = pytest.mark.slow


@pytest.fixture
def upload(author):
    def post(data, listed=None, **fields):
        files = {
            "file": SimpleUploadedFile("talks.json", data if isinstance(data, bytes) else json.dumps(data).encode())
        }
        files |= {"errata": SimpleUploadedFile("errata.json", json.dumps(listed).encode())} if listed else {}
        return author.browser.post("/admin/trials/recallsuite/add/", files | fields, follow=True)

    return post


@pytest.fixture
def start(coordinator, scripted):
    register(scripted)
    scripted.draft = gold_reader(locomo())
    protocol = {"worker": {"endpoint": "chat"}, "suite": "talks", "arms": ["bm25"], "repeats": 1}
    return lambda **changes: coordinator.post("runs/", protocol | changes)


def test_the_suites_page_has_the_counts_by_category(upload):
    assert "<td>single-hop</td><td>7</td>" in upload(locomo()).text


def test_errata_that_were_uploaded_reach_every_run(upload, start, coordinator):
    upload(locomo(), errata())
    run = start().json()["id"]
    run_jobs()
    assert '"all","true","f1","18"' in body_of(coordinator.get(f"runs/{run}/categories.csv"))


@pytest.mark.parametrize(
    ("data", "more", "said"),
    [
        (json.dumps(locomo()).encode()[:-50], {}, "$[2]: not valid JSON at line 1"),
        (locomo()[::-1], {"listed": errata()}, "$[0].question: the suite"),
        (locomo(), {"name": "no spaces"}, "cannot be a name"),
        (locomo(), {"name": "project-facts"}, "There is already a suite"),
    ],
    ids=["cut off", "other errata", "bad name", "name in use"],
)
def test_a_refused_upload_stores_nothing(upload, data, more, said):
    assert said in upload(data, **more).text
    assert not any(model.objects.exists() for model in (Transcript, RecallSuite))


def test_a_run_keeps_its_conversations_when_the_suite_is_replaced(upload, start, coordinator):
    upload(locomo())
    run = start().json()["id"]
    upload(longmemeval(), replace="on")
    run_jobs()
    assert json.loads(body_of(coordinator.get(f"runs/{run}/results.json")))["rates"]["bm25"]["f1"]["trials"] == 19


def test_the_download_reads_back_as_the_same_cases(author):
    row = store_conversations(locomo())
    exported = body_of(author.browser.get(f"/admin/trials/recallsuite/{row.pk}/export/"))
    assert loaded(exported.encode()).suite.cases == loaded(locomo()).suite.cases


def test_a_person_may_name_no_file_of_errata(start):
    store_conversations(locomo())
    assert "only `revbench run` takes it" in start(errata="/etc/hostname").text


def test_a_cancelled_run_resumes(start, coordinator):
    store_conversations(locomo())
    run = start(arms=["bm25", "no_memory"]).json()["id"]
    coordinator.post(f"runs/{run}/cancel/")
    assert coordinator.post(f"runs/{run}/resume/").status_code == 202
    run_jobs()
    assert coordinator.get(f"runs/{run}/").json()["status"] == "finished"


def test_the_hypotheses_wait_for_the_end(start, coordinator):
    store_conversations(locomo())
    route = f"runs/{start().json()['id']}/conditions/bm25/hypotheses.jsonl"
    assert coordinator.get(route).status_code == 409
    run_jobs()
    assert len(body_of(coordinator.get(route)).splitlines()) == 19


@pytest.mark.parametrize("name", ["categories.csv", "conditions/baseline/hypotheses.jsonl"])
def test_a_run_on_plain_sources_has_neither_file(start, coordinator, name):
    run = Running(coordinator, modes=["baseline"], repeats=1)
    run.go()
    assert coordinator.get(f"runs/{run.id}/{name}").status_code == 404


def test_the_database_refuses_to_change_a_transcript(db):
    store_conversations(locomo())
    with pytest.raises(IntegrityError):
        Transcript.objects.update(packed=b"")
