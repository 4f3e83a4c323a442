"""A long write goes in short transactions, and shows either whole or not at all."""

import pytest
from django.db import OperationalError
from django.utils import timezone

from tests.support.people import run_jobs
from tests.support.runs import Running, register
from tests.support.samples import corpus_of, private_document
from tests.support.studies import PROTOCOL, grant_private
from trials.errors import ConflictError
from trials.models import Corpus, CorpusVersion, Event, Exposure, History, Job, PublicPart, RunTrial, Slot
from trials.services.corpora import managing, staging
from trials.services.keys import sealed
from trials.services.operations import sweeping
from trials.services.runs.stores import base
from trials.services.studies import locking

# Enough for three batches.
CONTENT = corpus_of(private_document(11))


def counts():
    tables = (Corpus.with_staged, *(m.objects for m in (CorpusVersion, History, PublicPart, Exposure, Event, Job)))
    return [table.count() for table in tables]


def on_call(monkeypatch, module, name, number, act):
    """Does `act` just before the function's call of that number."""
    real = getattr(module, name)
    calls = []

    def counted(*arguments, **options):
        calls.append(name)
        if len(calls) == number:
            act()
        return real(*arguments, **options)

    monkeypatch.setattr(module, name, counted)


def disk_is_full():
    raise OperationalError("database or disk is full")


@pytest.mark.parametrize("step", [(sealed, "insert", 3), (managing.log, "record", 1)], ids=["midway", "at the end"])
def test_a_failed_import_leaves_nothing(author, monkeypatch, step):
    before = counts()
    on_call(monkeypatch, *step, disk_is_full)
    with pytest.raises(OperationalError):
        managing.import_corpus(actor=author.user, content=CONTENT)
    assert counts() == before


def test_a_failed_replacement_keeps_the_corpus_and_the_parts_that_it_shares(author, monkeypatch):
    corpus = managing.import_corpus(actor=None, content=corpus_of(private_document(2)))
    before = counts()
    on_call(monkeypatch, sealed, "insert", 3, disk_is_full)
    with pytest.raises(OperationalError):
        managing.replace_content(actor=author.user, corpus=corpus, content=CONTENT)
    assert counts() == before


def test_an_import_under_way_is_out_of_sight(author):
    with staging.staged(CONTENT):
        assert author.get("corpora/").json()["count"] == 1
        assert author.browser.get("/admin/trials/history/?versions=earlier").context["cl"].result_count == 0


def test_what_a_killed_import_left_is_cleared_up(db):
    before = counts()
    with staging.staged(CONTENT) as version:
        sweeping.sweep()
        assert version.histories.count() == 44
        Corpus.with_staged.exclude(staged_until=None).update(staged_until=timezone.now())
        sweeping.sweep()
        assert counts() == before
        with pytest.raises(ConflictError, match="nothing of it was kept"):
            managing.publish_new(actor=None, version=version, name="late")


def test_starting_a_run_leaves_its_plan_to_a_worker_that_goes_on_after_a_fault(coordinator, scripted, monkeypatch):
    register(scripted)
    scripted.fault = lambda service, number: 500  # So that the run pauses once it is planned.
    Running(coordinator, repeats=100)
    assert not RunTrial.objects.exists()
    on_call(monkeypatch, base, "insert_rows", 2, disk_is_full)
    run_jobs(kind="advance_run")
    assert list(RunTrial.objects.values_list("position", flat=True)) == list(range(1, 3201))


def test_a_lock_that_was_cut_off_is_done_again_from_the_start(coordinator, monkeypatch):
    grant_private(coordinator)
    coordinator.post("studies/", PROTOCOL)
    coordinator.post("studies/pilot/lock/")
    on_call(monkeypatch, locking, "insert_rows", 1, disk_is_full)
    run_jobs()
    assert coordinator.get("studies/pilot/").json()["status"] == "LOCKED"
    assert Slot.objects.count() == 24


def test_a_failed_copy_leaves_nothing(author, monkeypatch):
    corpus = managing.import_corpus(actor=None, content=CONTENT)
    before = counts()
    on_call(monkeypatch, managing.log, "record", 1, disk_is_full)
    with pytest.raises(OperationalError):
        managing.copy_corpus(actor=author.user, corpus=corpus, name="copy")
    assert counts() == before


def test_a_corpus_that_is_edited_while_it_is_copied_gives_no_mixed_copy(author, monkeypatch):
    corpus = managing.import_corpus(actor=None, content=CONTENT)
    row = corpus.current.histories.first()
    on_call(monkeypatch, sealed, "copy", 1, lambda: managing.remove_history(actor=author.user, row=row))
    with pytest.raises(ConflictError, match="edited while it was being copied"):
        managing.copy_corpus(actor=author.user, corpus=corpus, name="copy")


def test_a_copy_in_several_batches_has_every_history_in_order(author):
    corpus = managing.import_corpus(actor=None, content=corpus_of(private_document(51)))
    copy = managing.copy_corpus(actor=author.user, corpus=corpus, name="copy")
    original, copied = ([history for _, history in sealed.load_version(one.current)] for one in (corpus, copy))
    assert (len(copied), copied) == (204, original)
