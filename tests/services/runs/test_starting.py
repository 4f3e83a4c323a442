"""Who may start and see a run, and what they may ask for."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import DatabaseError, transaction

from tests.support.people import Person, body_of
from tests.support.runs import SERVICES, Running, column
from trials.models import Endpoint, FrozenRun, Run


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"worker": {"endpoint": "chat", "base_url": "http://127.0.0.1:1"}}, "only an admin sets this"),
        ({"memory": {"kind": "hindsight", "base_url": "http://127.0.0.1:1"}}, "only an admin sets this"),
        ({"reviewer": {"endpoint": "jev", "api_key_env": "HOME"}}, "only an admin sets this"),
        ({"reviewer": {"kind": "jev"}}, "these modes need one"),
        ({"worker": {}}, "endpoint"),
        ({"worker": {"endpoint": "jev"}}, "Those that can are: chat"),
        ({"source": "notes.txt"}, "store the suite first"),
        ({"suite": "fixtures/project-facts.suite.json"}, "no stored suite"),
        ({"repeat": 2}, "repeats"),
        ({"corpus": "illustrative"}, 'belongs to task = "revision"'),
    ],
)
def test_a_person_picks_endpoints_and_never_an_address(runner, scripted, changes, message):
    reply = runner.post("runs/", SERVICES | changes)
    assert reply.status_code in (400, 404), reply.text
    assert message in reply.json()["detail"], reply.text
    assert Run.objects.count() == 0
    assert scripted.requests == []


def test_a_run_is_its_owners_and_the_admins(runner, annotator, administrator):
    run = Running(runner, modes=["baseline"], repeats=1)
    run.go()
    pages = [f"/runs/{run.id}/{path}" for path in ("", "trials/1/", "results.json", "REPORT.md", "figures/rates.svg")]
    pages += [f"/api/v1/runs/{run.id}/{path}" for path in ("", "results.json")]
    for person, status in (
        (runner, 200),
        (administrator, 200),
        (Person("rival", "coordinator"), 404),
        (annotator, 404),
    ):
        assert {person.browser.get(page).status_code for page in pages} == {status}
        assert person.post(f"runs/{run.id}/cancel/").status_code == (409 if status == 200 else 404)
    assert annotator.post("runs/", SERVICES).status_code == 403


def test_the_database_refuses_to_change_a_frozen_run(runner):
    Running(runner)
    with pytest.raises(DatabaseError), transaction.atomic():
        FrozenRun.objects.update(json="{}")


def test_only_an_admin_registers_an_endpoint_and_never_with_a_secret(author, administrator):
    address = "/admin/trials/endpoint/add/"
    fields = {"name": "local", "kind": "chat", "model": "m", "in_use": "on"}
    assert author.browser.post(address, fields | {"base_url": "http://127.0.0.1:1/v1"}).status_code == 404
    for slip in ({"base_url": "http://me:pw@127.0.0.1/v1"}, {"base_url": "http://127.0.0.1", "api_key_env": "sk-1"}):
        assert "was not saved" in administrator.browser.post(address, fields | slip).text
    administrator.browser.post(address, fields | {"base_url": "http://127.0.0.1:1/v1"})
    assert [endpoint.name for endpoint in Endpoint.objects.all()] == ["local"]


def test_a_suite_from_a_spreadsheet_is_uploaded_run_and_shown_as_text(runner, author, scripted):
    table = "ID;Question;Expected\r\n<b>|;Who is <script>?;Zoë\r\nnone;And then?;\r\n".encode("cp1252")
    files = {"file": SimpleUploadedFile("My facts.csv", table), "source": SimpleUploadedFile("s.txt", b"It is her.")}
    page = author.browser.post("/admin/trials/recallsuite/add/", files, follow=True)
    assert "Who is &lt;script&gt;?" in page.text
    assert "Zoë" in body_of(author.browser.get(page.request["PATH_INFO"].replace("change", "export")))
    scripted.draft = lambda asked: '{"answer": "ZOË"}' if "Who" in asked["question"] else "\ud800\x00<i>"
    run = Running(runner, suite="My-facts", modes=["memory"], repeats=1)
    assert column(run.go(), "successes") == [1]
    shown = run.page() + run.page("trials/1/") + run.page("trials/2/") + run.page("REPORT.md")
    assert not [tag for tag in ("<b>|", "is <script>", "<i>") if tag in shown]
