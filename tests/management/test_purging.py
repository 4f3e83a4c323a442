"""Erased text is in no file of a bench that is serving."""

import os
import sqlite3
from contextlib import closing, suppress

import pytest

from tests.released.record import send_form, signed_in
from tests.released.record_backup import STUDY, answer, join
from tests.support.samples import private_document
from tests.support.service import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.any_database]


@pytest.fixture(scope="module")
def admin(service):
    if "DATABASE_URL" in os.environ:
        pytest.skip("PostgreSQL's files are not the bench's.")
    client = service.client("root", "admin")
    client.post("corpora/", json=private_document(2)).raise_for_status()
    return client


def files_holding(service, text):
    found = []
    for path in service.folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):  # The broker's messages come and go.
            found += [path.name] * (text.encode() in path.read_bytes().lower())
    return found


def take_part(service, admin, slug, platform_id):
    """Among enough others that the tables' pages split."""
    admin.post("studies/", json=STUDY | {"slug": slug, "readers": 40, "overlap": 20}).raise_for_status()
    wait_for(lambda: admin.post(f"studies/{slug}/lock/").status_code == 200)
    browser = join(admin, slug, platform_id)
    answer(browser, service.url, slug, 1)
    place = f"{service.url}/take-part/{slug}/"
    trial = send_form(browser, place, {}, action=f"{place}next/").url
    send_form(browser, trial, {"problem": f"words of {platform_id}"}, action=f"{trial}problem/")
    for number in range(20):
        join(admin, slug, f"{slug}-{number:0100}")
    assert files_holding(service, f"words of {platform_id}")
    return browser


def test_a_studys_ids_are_in_no_file_once_the_reply_has_come(service, admin):
    take_part(service, admin, "ids", "5fa7c0de01")
    admin.post("studies/ids/close/")
    wait_for(lambda: admin.get("studies/ids/bundle.zip").status_code == 200)
    admin.post("studies/ids/erase-ids/").raise_for_status()
    assert files_holding(service, "5fa7c0de01") == []


def test_an_erased_person_is_in_no_file(service, admin):
    take_part(service, admin, "person", "5fa7c0de02")
    browser = signed_in(service.run("link", "root").stdout.strip())
    send_form(browser, f"{service.url}/admin/trials/user/erase/", {"who": "5fa7c0de02", "confirmed": "yes"})
    assert files_holding(service, "5fa7c0de02") == []


def test_what_a_withdrawal_erased_leaves_the_files_once_a_long_read_has_ended(service, admin):
    browser = take_part(service, admin, "withdrawal", "5fa7c0de03")
    with closing(sqlite3.connect(service.folder / "home/revbench.sqlite3")) as long_read:
        long_read.executescript("BEGIN; SELECT count(*) FROM trials_problem;")
        send_form(browser, f"{service.url}/take-part/withdrawal/withdraw/", {"confirmed": "yes"})
        vacuumed = "from trials.models import Erasure; print(Erasure.objects.filter(is_vacuumed=True).count())"
        wait_for(lambda: service.script(vacuumed) == "1\n")
    wait_for(lambda: not files_holding(service, "words of 5fa7c0de03"))
