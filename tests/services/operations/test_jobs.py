from datetime import timedelta

import pytest
from django.utils import timezone

from tests.support.people import run_jobs
from tests.support.samples import corpus_of, document
from trials.core import check_corpus, illustrative_corpus
from trials.core.memory.built_in import ARMS
from trials.models import CheckBatch, CheckReport, Corpus, Job, Packet
from trials.services.corpora import checks, managing
from trials.services.operations import health, jobs
from trials.tasks import HANDLERS, run_job


@pytest.fixture
def job(unchecked):
    return Job.objects.get()


def expire():
    Job.objects.exclude(lease_until=None).update(lease_until=timezone.now() - timedelta(seconds=1))


def test_a_second_message_for_a_job_does_nothing(job):
    calls = []

    def handler(target, step):
        calls.append(target)
        jobs.run(job_id=job.pk, handlers={job.kind: handler})

    for _ in range(2):
        jobs.run(job_id=job.pk, handlers={job.kind: handler})
    assert calls == [job.target]
    assert Job.objects.get().status == "done"


def test_a_job_that_always_fails_ends_with_its_reason(annotator, job):
    for _ in range(jobs.MAX_ATTEMPTS + 1):
        jobs.run(job_id=job.pk, handlers={job.kind: lambda target, step: 1 / 0})
    job.refresh_from_db()
    assert job.status == "failed"
    assert job.attempts == jobs.MAX_ATTEMPTS
    assert "ZeroDivisionError" in annotator.browser.get("/checks/").text
    assert annotator.get("corpora/illustrative/checks/").status_code == 409


@pytest.mark.parametrize(("attempts", "status"), [(1, "queued"), (jobs.MAX_ATTEMPTS, "failed")])
def test_a_job_whose_worker_was_lost_is_sent_again_but_not_for_ever(job, attempts, status):
    Job.objects.update(status="running", attempts=attempts, lease_until=timezone.now() + jobs.LEASE)
    jobs.resend_expired()
    assert Job.objects.get().status == "running"
    expire()
    jobs.resend_expired()
    assert Job.objects.get().status == status


def test_a_backlog_is_not_sent_twice_but_a_job_that_was_passed_over_is(db, monkeypatch):
    jobs.enqueue(kind="any", subject="any", steps_by_target=[(target, 1) for target in range(5)])
    for target in range(5):
        Job.objects.filter(target=target).update(created_at=timezone.now() + timedelta(seconds=target))
    ids = list(Job.objects.order_by("target").values_list("pk", flat=True))
    sent = []
    monkeypatch.setattr("trials.services.operations.jobs.send_on_commit", sent.extend)
    jobs.run(job_id=ids[1], handlers={"any": lambda target, step: None})
    jobs.run(job_id=ids[4], handlers={"any": lambda target, step: 1 / 0})
    expire()
    jobs.resend_expired(just_run=ids[1])
    assert sent == [ids[0], ids[4]]


def test_a_broker_that_is_down_fails_no_request(author, monkeypatch, django_capture_on_commit_callbacks):
    def refuse(*args, **options):
        raise ConnectionError

    monkeypatch.setattr("benchsite.celery.app.send_task", refuse)
    with django_capture_on_commit_callbacks(execute=True) as sends:
        assert author.post("corpora/", document()).status_code == 201
    assert len(sends) == 1
    assert Job.objects.filter(status="queued").count() == 1


@pytest.mark.slow
def test_batches_keep_pairs_whole_and_add_up(unchecked, monkeypatch):
    monkeypatch.setattr(checks, "BATCH_SIZE", 5)
    checks.rerun(actor=None, corpus=Corpus.objects.get())
    assert [len(batch.history_ids) for batch in CheckBatch.objects.order_by("pk")] == [6, 6, 6, 6, 6, 2]
    run_jobs()
    assert CheckReport.objects.get().result == check_corpus(illustrative_corpus())
    assert Packet.objects.count() == 32 * len(ARMS)


@pytest.mark.slow
def test_findings_from_before_an_edit_are_dropped(unchecked, sample):
    broken = document()
    broken["histories"][0]["sealed"]["key"]["D_ALDER"]["action"] = "RETAIN"
    edits = [corpus_of(broken)]

    def edit_once():
        while edits:
            managing.replace_content(actor=None, corpus=sample, content=edits.pop())

    checks.check_batch(CheckBatch.objects.get(report__version__corpus=sample).pk, edit_once)
    assert not CheckReport.objects.filter(result__isnull=False).exists()
    run_jobs()
    assert CheckReport.objects.get(version__corpus=sample).result["unscorable"] == ["alder-cc-1"]


@pytest.mark.slow
def test_a_new_arm_version_makes_the_tables_stale_until_rebuilt(annotator, monkeypatch):
    monkeypatch.setattr(ARMS["nn_full"], "version", 2)
    assert annotator.get("corpora/illustrative/checks/").json()["stale"] is True
    checks.rerun_outdated()
    run_jobs()
    assert annotator.get("corpora/illustrative/checks/").json()["stale"] is False
    assert Packet.objects.filter(arm_version=2).count() == 32


def test_a_lone_job_overtakes_a_backlog_but_a_backlog_overtakes_nothing(db):
    jobs.enqueue(kind="any", subject="backlog", steps_by_target=[(target, 1) for target in range(3)])
    jobs.enqueue(kind="any", subject="long", steps_by_target=[(8, 1)], long=True)
    jobs.enqueue(kind="any", subject="lone", steps_by_target=[(9, 1)])
    lone = Job.objects.get(target=9).pk
    assert jobs.more_urgent_than(Job.objects.get(target=0).pk) == lone
    assert jobs.more_urgent_than(lone) is None


@pytest.mark.parametrize("handler", [lambda target, step: None, lambda target, step: 1 / 0], ids=["done", "failed"])
def test_a_worker_that_has_just_ended_its_first_job_is_alive(job, monkeypatch, handler):
    monkeypatch.setitem(HANDLERS, job.kind, handler)
    run_job.run(str(job.pk))
    assert health.worker_is_alive()
