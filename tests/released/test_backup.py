"""The backup that release 0.2 wrote restores whole, and all that was under way in it goes on."""

import csv

import pytest

from tests.released.record import send_form
from tests.released.record_backup import MODEL_PORT, join
from tests.support.backups import MAY_GROW, as_set, tables_in
from tests.support.samples import DATA, WORKED_ANSWER
from tests.support.scripted import Scripted
from tests.support.service import Service, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.database]

BACKUP = DATA / "backup-0.2.zip"


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("restored")) as service:
        restored = service.run("restore", BACKUP)
        assert restored.returncode == 0, restored.stderr
        assert service.run("backup", "again.zip").returncode == 0
        service.start()
        yield service


@pytest.fixture(scope="module")
def admin(bench):
    return bench.client_of("root")


def payments(admin, slug):
    rows = csv.DictReader(admin.get(f"studies/{slug}/payments.csv").content.decode("utf-8-sig").splitlines())
    return [(row["platform_id"], row["status"], row["trials_answered"]) for row in rows]


def test_every_row_is_there(bench):
    after = tables_in(bench.folder / "again.zip")
    for name, rows in tables_in(BACKUP).items():
        columns = list(rows[0]) if rows else []
        assert as_set(rows, columns) <= as_set(after[name], columns), name
        assert len(after[name]) == len(rows) or name in MAY_GROW, name


def test_the_closed_study_still_says_whom_to_pay(admin):
    assert payments(admin, "closed") == [("first", "finished", "4"), ("second", "finished", "4")]


def test_a_paid_reader_comes_back_by_the_same_link_and_goes_on(bench, admin):
    browser = join(admin, "open", "third")
    place = f"{bench.url}/take-part/open/"
    trial = send_form(browser, place, {}, action=f"{place}next/").url
    send_form(browser, trial, {"answer": WORKED_ANSWER, "confirmed": "yes"}, action=f"{trial}score/")
    assert payments(admin, "open") == [("third", "seated", "2")]


def test_the_paused_experiment_resumes_to_its_end(admin):
    (paused,) = {run["experiment"] for run in tables_in(BACKUP)["trials_run"]} - {None}
    route = f"experiments/{paused}/"
    assert admin.get(route).json()["status"] == "paused"
    with Scripted(MODEL_PORT):
        admin.post(f"{route}resume/").raise_for_status()
        wait_for(lambda: admin.get(route).json()["status"] != "running")
    assert admin.get(route).json()["status"] == "finished"


def test_the_closed_studys_ids_stay_until_the_button_is_pressed(bench, admin):
    bench.script(
        "from trials.models import Study; Study.objects.exclude(closed_at=None).update(closed_at='2001-01-01 00:00Z')"
    )
    bench.script("from trials.tasks import resend_jobs; resend_jobs()")
    assert [row[0] for row in payments(admin, "closed")] == ["first", "second"]
    admin.post("studies/closed/erase-ids/").raise_for_status()
    assert [row[0] for row in payments(admin, "closed")] == ["(erased)"] * 2
    assert join(admin, "closed", "first").get(f"{bench.url}/api/v1/studies/closed/me/").json()["answered"] == 4
