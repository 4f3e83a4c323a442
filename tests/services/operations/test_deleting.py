"""Runs, experiments, studies and corpora can be deleted, and what remains is whole."""

from unittest.mock import Mock

import pytest
from django.apps import apps
from django.db import IntegrityError, OperationalError, transaction

from tests.support import conversations
from tests.support.bundles import bundle_faults
from tests.support.people import body_of, run_jobs
from tests.support.recruits import AN_ID, TWO_SEATS, Visitor
from tests.support.runs import REVISION, Running, register, store_conversations
from tests.support.samples import corpus_of, private_document
from tests.support.studies import NARROWER_KEY, PROTOCOL, Pilot, correct, grant_private
from trials.models import Amendment, Corpus, Event, Exposure, FrozenRun, Job, RecallSuite, Study
from trials.services.corpora import managing
from trials.services.operations import sweeping

SWEEP = REVISION | {"worker": {"endpoint": "chat"}, "word_cap": [60, 512], "limit": 1}
# What a deleted run leaves: the log, its own row, exposures, and packets for `prune`.
OUTLASTS_A_RUN = {"Event", "Run", "Exposure", "Packet", "SourcePacket", "PacketBody", "Job", "StoredReply"}


def counts(without=OUTLASTS_A_RUN):
    models = apps.get_app_config("trials").get_models()
    return {model.__name__: model._base_manager.count() for model in models if model.__name__ not in without}


def exposures():
    return set(Exposure.objects.filter(user__is_active=True).values_list("user", "public_hash", "source"))


@pytest.fixture
def owner(coordinator, private, scripted):
    register(scripted)
    return coordinator


@pytest.fixture
def closed(pilot):
    pilot.answer(pilot.seat("ann"))
    pilot.close()
    return pilot


@pytest.mark.parametrize("protocol", [REVISION, {"modes": ["memory"], "repeats": 1}], ids=["revision", "recall"])
def test_a_deleted_run_leaves_no_rows(owner, protocol):
    before = counts()
    run = Running(owner, **protocol)
    run.go()
    assert owner.delete(f"runs/{run.id}/").status_code == 204
    run_jobs()
    assert (owner.get(f"runs/{run.id}/").status_code, counts()) == (404, before)


def test_an_experiment_goes_whole_and_never_run_by_run(owner):
    before = counts()
    experiment = owner.post("experiments/", SWEEP).json()
    run_jobs()
    refused = owner.delete(f"runs/{experiment['runs'][1]['id']}/")
    assert (refused.status_code, experiment["id"] in refused.text) == (409, True)
    assert owner.delete(f"experiments/{experiment['id']}/").status_code == 204
    run_jobs()
    assert counts() == before


def test_a_run_is_deleted_only_once_it_has_stopped(owner):
    run = Running(owner, **REVISION)
    assert "Cancel it first" in owner.delete(f"runs/{run.id}/").text
    run.post("cancel")
    run_jobs()
    assert owner.delete(f"runs/{run.id}/").status_code == 204


def test_only_those_who_see_a_run_can_delete_it(owner, author):
    run = Running(owner, **REVISION)
    run.go()
    assert author.delete(f"runs/{run.id}/").status_code == 404


def test_a_run_that_reused_a_deleted_runs_replies_is_unchanged(owner):
    first = Running(owner, **REVISION)
    first.go()
    cached = owner.post("runs/?cache=true", REVISION | {"worker": {"endpoint": "chat"}}).json()["id"]
    run_jobs()
    before = body_of(owner.get(f"runs/{cached}/results.json"))
    owner.delete(f"runs/{first.id}/")
    run_jobs()
    assert body_of(owner.get(f"runs/{cached}/results.json")) == before


def test_deleting_does_not_hide_that_a_run_was_made(owner):
    first = Running(owner, **REVISION)
    first.go()
    owner.delete(f"runs/{first.id}/")
    (earlier,) = Running(owner, **REVISION).go()["earlier_runs"]
    assert (earlier["id"], earlier["status"]) == (first.id, "deleted")


def test_the_page_lists_what_goes_and_the_log_keeps_that(owner):
    run = Running(owner, **REVISION)
    run.go()
    assert "12 trials, with every trace" in run.page("delete/")
    assert owner.browser.post(f"/runs/{run.id}/delete/").url == "/runs/"
    entry = Event.objects.get(action="run deleted")
    assert (entry.actor, entry.subject, "12 trials" in entry.detail) == (owner.user, f"run:{run.id}", True)


def test_a_sweep_that_is_cut_off_anywhere_is_finished_by_a_worker(owner, monkeypatch):
    before = counts()
    run = Running(owner, **REVISION)
    run.go()
    with monkeypatch.context() as patched:
        patched.setattr(sweeping, "sweep_soon", lambda: None)
        owner.delete(f"runs/{run.id}/")
    for _ in range(8):
        with pytest.raises(OperationalError):
            sweeping.sweep(step=Mock(side_effect=[None, OperationalError]))
        assert [owner.browser.get(page).status_code for page in ("/", "/runs/", "/studies/")] == [200] * 3
        assert (owner.get("runs/").json()["count"], owner.get("studies/").json()["count"]) == (0, 0)
    sweeping.request()
    run_jobs()
    assert (counts(), Job.objects.filter(status="failed").count()) == (before, 0)


@pytest.mark.parametrize("table", [Amendment, FrozenRun])
def test_the_database_still_guards_what_belongs_to_a_run_that_is_not_deleted(owner, table):
    study = Running(owner, **REVISION).go()["study"]
    owner.post(f"studies/{study}/amendments/", {"text": "A note."})
    with pytest.raises(IntegrityError), transaction.atomic():
        table.objects.all().delete()


def test_a_runs_study_is_not_deleted_by_itself(owner):
    run = Running(owner, **REVISION)
    refused = owner.delete(f"studies/{run.go()['study']}/")
    assert (refused.status_code, run.id in refused.text) == (409, True)


def test_an_open_study_cannot_be_deleted(pilot, administrator):
    assert administrator.delete(pilot.route).status_code == 409


def test_only_an_admin_deletes_a_closed_study(closed, administrator):
    assert "Only an admin" in closed.coordinator.delete(closed.route).text
    assert administrator.delete(closed.route).status_code == 204


def test_a_closed_study_goes_with_its_corrections_and_its_exposures_stay(coordinator, private, administrator):
    closed = Pilot(coordinator, arms=["decision_ledger"])
    closed.answer(closed.seat("ann"))
    closed.close()
    correct(closed, Study.objects.get().cells.filter(history__name__endswith="cc-1")[0].history.name, NARROWER_KEY)
    run_jobs()
    seen = exposures()
    assert counts()["CorrectedPart"] == 1
    administrator.delete(closed.route)
    run_jobs()
    left = counts()
    assert [left[name] for name in ("Study", "Submission", "Amendment", "CorrectedPart")] == [0] * 4
    assert exposures() == seen


def test_another_studys_bundle_still_verifies(closed, administrator, tmp_path):
    other = Pilot(closed.coordinator, slug="other")
    other.answer(other.seat("bob"))
    other.close()
    administrator.delete(closed.route)
    run_jobs()
    assert bundle_faults(other, tmp_path) == []


def test_a_recruit_of_a_deleted_study_is_still_not_blind_to_what_they_read(coordinator, private, administrator):
    first, second = (Pilot(coordinator, slug=slug, **TWO_SEATS) for slug in ("first", "second"))
    Visitor(first, AN_ID).joined().answer()
    first.close()
    administrator.delete(first.route)
    run_jobs()
    Visitor(second, AN_ID).joined().answer()
    second.close()
    assert {row["exposed"] for row in second.results()} == {True}


def test_a_corpus_that_something_rests_on_is_refused_by_name(owner, author):
    owner.post("studies/", PROTOCOL)
    run = Running(owner, **REVISION)
    refused = author.delete("corpora/private/")
    assert (refused.status_code, f"the study pilot, the run {run.id}" in refused.text) == (409, True)


def test_the_built_in_corpus_is_refused(author):
    assert author.delete("corpora/illustrative/").status_code == 409


def test_a_coordinator_cannot_delete_a_corpus(coordinator, private):
    assert coordinator.delete("corpora/private/").status_code == 404


def test_a_deleted_corpus_leaves_only_exposures_and_the_log(author):
    before = counts({"Event", "Exposure", "Job"})
    corpus = managing.import_corpus(actor=author.user, content=corpus_of(private_document()))
    run_jobs()
    author.submit(author.start(corpus="private", history=corpus.current.histories.first().name), "")
    seen = exposures()
    assert "1 practice answer" in author.browser.get(f"/admin/trials/corpus/{corpus.pk}/delete/").text
    author.browser.post(f"/admin/trials/corpus/{corpus.pk}/delete/")
    run_jobs()
    assert (counts({"Event", "Exposure", "Job", "StoredReply"}) | {"StoredReply": 0}, exposures()) == (before, seen)


def test_a_copy_of_a_deleted_corpus_is_whole(coordinator, author, tmp_path):
    original = managing.import_corpus(actor=None, content=corpus_of(private_document()), name="original")
    grant_private(coordinator)
    pilot = Pilot(coordinator)
    pilot.answer(pilot.seat("ann"))
    author.delete(f"corpora/{original.name}/")
    pilot.close()
    assert (Corpus.with_staged.filter(pk=original.pk).exists(), bundle_faults(pilot, tmp_path)) == (False, [])


def test_a_run_outlives_its_suite(owner, author):
    suite = store_conversations(conversations.locomo())
    run_id = owner.post("runs/", {"worker": {"endpoint": "chat"}, "suite": "talks", "arms": ["bm25"]}).json()["id"]
    author.browser.post(f"/admin/trials/recallsuite/{suite.pk}/delete/")
    run_jobs()
    assert (RecallSuite.objects.exists(), owner.get(f"runs/{run_id}/").json()["status"]) == (False, "finished")
