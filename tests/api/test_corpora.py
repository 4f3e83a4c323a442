import json

import pytest

from tests.support.people import body_of, run_jobs
from tests.support.samples import CORPUS_PATH, corpus_of, document, sample_corpus
from trials.core import check_corpus
from trials.models import Corpus, Exposure, History, Job
from trials.services.corpora import managing


def test_a_corpus_imports_and_exports_unchanged(author):
    reply = author.post("corpora/", CORPUS_PATH.read_bytes())
    assert reply.status_code == 201
    assert reply.json()["name"] == "alder-sample"
    assert reply.json()["histories"] == 4
    assert json.loads(body_of(author.get("corpora/alder-sample/export/"))) == document()
    assert Exposure.objects.filter(user=author.user, source="export").count() == 4
    assert author.post("corpora/", CORPUS_PATH.read_bytes()).status_code == 409


def test_a_corpus_may_come_as_a_form_or_as_utf16(author):
    with CORPUS_PATH.open("rb") as file:
        assert author.script.post("/api/v1/corpora/", {"file": file}).status_code == 201
    assert author.post("corpora/", json.dumps(document() | {"name": "wide"}).encode("utf-16")).status_code == 201


def test_odd_text_survives_the_database_and_the_pages(author):
    odd = document()
    odd["histories"][0]["public"]["messages"][1]["text"] = "<script>影\x00\ud800"
    assert author.post("corpora/", odd).status_code == 201
    run_jobs()
    assert json.loads(body_of(author.get("corpora/alder-sample/export/"))) == odd
    page = author.browser.get(f"/read/{author.start(corpus='alder-sample')}/")
    assert "&lt;script&gt;影\x00\\ud800" in page.text


def test_a_public_export_has_nothing_sealed_and_says_so_if_imported(author, sample):
    public = json.loads(body_of(author.get("corpora/alder-sample/export/?public=true")))
    assert public["histories"] == [{"id": h["id"], "public": h["public"]} for h in document()["histories"]]
    assert "public export has no keys" in author.post("corpora/", public).json()["detail"]
    assert author.get("corpora/alder-sample/export/?public=yes please").status_code == 400


def test_a_broken_file_stores_nothing(author):
    broken = document()
    broken["histories"][3]["sealed"]["facts"][0]["record"] = "E99"
    reply = author.post("corpora/", broken)
    assert reply.status_code == 400
    assert "$.histories[3].sealed.facts[0].record" in reply.json()["detail"]
    assert Corpus.objects.count() == 1
    assert History.objects.count() == 32


def test_an_import_that_fails_half_way_stores_nothing(db, monkeypatch):
    monkeypatch.setattr("trials.services.corpora.checks.request", lambda version: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        managing.import_corpus(actor=None, content=sample_corpus())
    assert Corpus.objects.count() == 1
    assert History.objects.count() == 32


def test_a_file_past_the_limit_is_refused_by_its_length(author):
    reply = author.script.post("/api/v1/corpora/", b"{}", "application/json", CONTENT_LENGTH=str(1024**3 + 1))
    assert reply.status_code == 413
    assert "1 GiB" in reply.json()["detail"]


def test_checks_wait_for_a_worker_and_then_equal_the_librarys(author, sample):
    jobs = Job.objects.count()
    assert [author.get("corpora/alder-sample/checks/").status_code for _ in range(2)] == [202, 202]
    assert Job.objects.count() == jobs
    run_jobs()
    assert author.get("corpora/alder-sample/checks/").json() == check_corpus(sample_corpus())


def test_after_a_change_the_last_checks_are_marked_stale(author, sample):
    run_jobs()
    shorter = document()
    del shorter["histories"][2:]
    managing.replace_content(actor=None, corpus=sample, content=corpus_of(shorter))
    checks = author.get("corpora/alder-sample/checks/").json()
    assert checks["stale"] is True
    assert checks["histories"] == 4
    run_jobs()
    checks = author.get("corpora/alder-sample/checks/").json()
    assert checks["stale"] is False
    assert checks["histories"] == 2


def test_who_sees_which_corpus(annotator, coordinator, author, sample):
    def view(person):
        names = [row["name"] for row in person.get("corpora/").json()["results"]]
        return names, [person.get(f"corpora/alder-sample/{route}/").status_code for route in ("checks", "export")]

    assert view(annotator) == view(coordinator) == (["illustrative"], [404, 404])
    managing.grant(actor=author.user, corpus=sample, coordinators=[coordinator.user])
    assert view(coordinator) == (["illustrative", "alder-sample"], [202, 404])
    assert view(author) == (["illustrative", "alder-sample"], [202, 200])
    assert annotator.get("corpora/illustrative/export/").status_code == 404
    assert coordinator.post("corpora/", document() | {"name": "mine"}).status_code == 403


def test_a_failure_that_tells_a_key_names_its_history_only_to_authors(author, coordinator):
    telling = document()
    telling["histories"][0]["public"]["messages"][5]["text"] = "Use Rig B."
    corpus = managing.import_corpus(actor=None, content=corpus_of(telling))
    managing.grant(actor=author.user, corpus=corpus, coordinators=[coordinator.user])
    run_jobs()
    replies = [person.get("corpora/alder-sample/checks/") for person in (author, coordinator)]
    assert [reply.json()["preflight"][-2]["passed"] for reply in replies] == [False, False]
    assert ["alder-cc-1" in reply.text for reply in replies] == [True, False]
