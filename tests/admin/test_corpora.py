import json

from django.core.files.uploadedfile import SimpleUploadedFile

from tests.support.people import body_of, run_jobs
from tests.support.samples import WORKED_ANSWER, WORKED_TRIAL, document
from trials.models import Corpus, Job, Submission


def upload(content):
    return {"file": SimpleUploadedFile("corpus.json", json.dumps(content).encode())}


def act(author, corpus, action, data=None):
    return author.browser.post(f"/admin/trials/corpus/{corpus.pk}/{action}/", data, follow=True)


def test_an_upload_is_stored_and_a_bad_one_lists_its_faults(author):
    broken = document()
    broken["histories"][1]["sealed"]["target"] = "<b>"
    broken["histories"][2]["sealed"]["policy"] = "E09"
    page = author.browser.post("/admin/trials/corpus/add/", upload(broken)).text
    assert "$.histories[1].sealed.target: &quot;&lt;b&gt;&quot;" in page
    assert "$.histories[2].sealed.policy" in page
    assert Corpus.objects.count() == 1
    assert "with 4 histories" in author.browser.post("/admin/trials/corpus/add/", upload(document()), follow=True).text
    assert "already a corpus" in author.browser.post("/admin/trials/corpus/add/", upload(document())).text


def test_a_copy_has_the_same_content_under_its_own_name(author, sample):
    assert "cannot be a name" in act(author, sample, "copy", {"name": "a/b"}).text
    act(author, sample, "copy", {"name": "twin"})
    twin = Corpus.objects.get(name="twin")
    exported = author.browser.get(f"/admin/trials/corpus/{twin.pk}/export/?version=1")
    assert json.loads(body_of(exported)) == document() | {"name": "twin"}


def test_a_grant_is_given_and_taken_back(author, coordinator, sample):
    act(author, sample, "grant", {"coordinators": [coordinator.user.pk]})
    assert coordinator.browser.get("/checks/?corpus=alder-sample").status_code == 200
    act(author, sample, "grant")
    assert coordinator.browser.get("/checks/?corpus=alder-sample").status_code == 404


def test_a_retired_corpus_takes_no_new_trial_but_keeps_the_old(author, sample):
    session = author.start(corpus="alder-sample")
    choice = WORKED_TRIAL | {"corpus": "alder-sample"}
    act(author, sample, "retire")
    assert author.post("sessions/", choice).status_code == 409
    assert author.submit(session, WORKED_ANSWER).json()["score"]["primary"] == 1
    assert author.browser.get(f"/read/{session}/").status_code == 200
    act(author, sample, "retire", {"restore": ""})
    assert author.post("sessions/", choice).status_code == 201
    assert act(author, Corpus.objects.get(builtin=True), "retire").status_code == 409


def test_checks_run_again_on_request(author, sample):
    run_jobs()
    assert "Waiting for a worker" in act(author, sample, "rerun").text
    assert Job.objects.filter(status="queued").count() == 1


def test_replacing_keeps_the_old_version_and_spares_the_built_in_corpus(author, sample):
    assert "cannot be replaced" in act(author, Corpus.objects.get(builtin=True), "replace", upload(document())).text
    act(author, sample, "replace", upload(document() | {"histories": document()["histories"][:2]}))
    assert list(sample.versions.order_by("number").values_list("history_count", "is_current")) == [
        (4, False),
        (2, True),
    ]


def test_submissions_are_read_only(administrator, annotator):
    address = f"/admin/trials/submission/{annotator.submit(annotator.start(), '<i>as given').json()['id']}"
    assert "&lt;i&gt;as given" in administrator.browser.post(f"{address}/change/", {"answer": "other"}).text
    assert administrator.browser.post(f"{address}/delete/", {"post": "yes"}).status_code == 403
    assert administrator.browser.get("/admin/trials/submission/?result__primary=1").status_code == 400
    assert Submission.objects.get().answer == "<i>as given"
