import pytest
from playwright.sync_api import expect

from tests.support.looks import faults_in_every_look

pytestmark = pytest.mark.any_database

PAGES = {
    "home": "/",
    "studies": "/studies/",
    "runs": "/runs/",
    "trials": "/trials/",
    "bench": "/bench/",
    "checks": "/checks/",
    "export": "/export/",
    "guide": "/guide/",
    "protocol": "/protocol/",
    "account": "/account/",
    "sign-in": "/sign-in/",
    "not-found": "/nowhere/",
    "admin": "/admin/",
    "admin-corpora": "/admin/trials/corpus/",
    "admin-corpus": "/admin/trials/corpus/{corpus}/change/",
    "admin-upload": "/admin/trials/corpus/add/",
    "admin-generate": "/admin/trials/corpus/generate/",
    "admin-histories": "/admin/trials/history/",
    "admin-history": "/admin/trials/history/1/change/",
    "admin-packets": "/admin/trials/history/1/packets/",
    "admin-submissions": "/admin/trials/submission/",
    "admin-person": "/admin/trials/user/1/change/",
}


@pytest.mark.slow
def test_every_page_is_accessible_and_fits(service, sign_in):
    page = sign_in("admin")
    page.get_by_role("button", name="Score this response").click()
    page.get_by_role("button", name="Reveal evaluator key").click()
    expect(page.locator("#key")).to_be_visible()
    faults = faults_in_every_look(page, "read")
    corpus = service.script("from trials.models import Corpus; print(Corpus.objects.get().pk)").strip()
    for name, path in PAGES.items():
        assert page.goto(service.url + path.format(corpus=corpus)).ok == (name != "not-found"), name
        faults += faults_in_every_look(page, name)
    assert not faults, "\n".join(faults)


@pytest.mark.slow
def test_the_api_viewer_loads_from_the_package(service, sign_in):
    page = sign_in("annotator")
    page.goto(f"{service.url}/api/v1/docs/")
    expect(page.get_by_text("/api/v1/sessions/{id}/reveal/")).to_be_visible()
