"""Pages speak to people, and files keep the identifiers."""

import re

import pytest
from django.utils.html import strip_tags

from tests.support.forms import form_values
from tests.support.people import Person, body_of
from tests.support.recruits import RECRUITMENT
from tests.support.sheets import HEADING
from tests.support.studies import PROTOCOL, Pilot
from trials.core.memory.built_in import BUILT_IN
from trials.core.reports.estimates import GateResult
from trials.core.reports.findings import sentence
from trials.core.tasks.revision.metrics import GATE_METRICS
from trials.core.tasks.revision.scorer import FAILURE_MEANINGS
from trials.models import AuditRow
from trials.presentation.plain_words import with_plain_names

GATE = {"name": "wins", "metric": "primary", "arm": "decision_ledger", "versus": "nn_projected", "above": 0.05}
IDENTIFIERS = [
    name for name in (*BUILT_IN, *GATE_METRICS, *FAILURE_MEANINGS, "NOT_MET", "always_retain") if "_" in name
]


@pytest.fixture
def closed(coordinator, private):
    pilot = Pilot(coordinator, gates=[GATE, GATE | {"name": "few", "metric": "false_revision", "versus": None}])
    pilot.answer(pilot.seat("ann"))
    pilot.answer(pilot.seat("bob"), text=lambda _: "no idea")
    pilot.close()
    return pilot


def test_no_page_of_a_study_shows_an_identifier_and_its_files_keep_them(closed):
    row = AuditRow.objects.exclude(cause="").first()
    parts = ("", "report/", "audit/", f"audit/{row.pk}/", "queue/", f"queue/{row.cell_id}/")
    for path in (*(f"/studies/pilot/{part}" for part in parts), "/studies/-/new/", "/checks/", "/guide/", "/protocol/"):
        text = strip_tags(re.sub(r"<pre.*?</pre>", "", closed.coordinator.browser.get(path).text, flags=re.DOTALL))
        assert [name for name in IDENTIFIERS if name in text] == [], path
    assert '"decision_ledger minus nn_projected' not in closed.page("report/").text
    assert "primary, decision_ledger minus nn_projected, above" in body_of(closed.page("report/gates.csv"))


@pytest.mark.parametrize(
    ("figures", "opening"),
    [
        ({"estimate": 0.36, "verdict": "MET"}, "Met: Decision ledger beat projected retrieval by 36 points on fully"),
        ({"estimate": 0.36}, "Inconclusive: Decision ledger scored 36 points above projected retrieval"),
        ({"estimate": -0.125, "verdict": "NOT_MET"}, "Not met: Decision ledger scored 12.5 points below projected"),
        ({"estimate": 0.01, "verdict": "MET", "above": -0.05}, "Met: Decision ledger scored 1 point above projected"),
        ({"estimate": 0.0, "versus": "MyMemory"}, "Inconclusive: Decision ledger was level with MyMemory"),
        ({"estimate": None}, "Inconclusive: Decision ledger minus projected retrieval has no figure"),
    ],
)
def test_a_verdict_says_beat_only_where_that_was_shown(figures, opening):
    rest = dict.fromkeys(("below", "interval", "reason", "reader_interval", "reader_reason"))
    rest |= {"verdict": "INCONCLUSIVE", "clusters": 10}
    gate = GateResult(**GATE | rest | figures)
    assert sentence(gate, HEADING, was_retried=False).startswith(opening)


@pytest.mark.parametrize("text", ['The case "nn_full" is odd.', "The gate bm25-wins rests on few.", "See bm25.toml."])
def test_a_users_own_words_are_not_renamed(text):
    assert with_plain_names(text) == text


@pytest.mark.parametrize(
    ("role", "groups"),
    [
        ("annotator", ["Practice", "Corpora", "Guide"]),
        ("coordinator", ["Practice", "Research", "Corpora", "Guide"]),
        ("author", ["Practice", "Corpora", "Guide", "Admin"]),
    ],
)
def test_the_menu_follows_the_role_and_every_link_of_the_home_page_opens(db, role, groups):
    browser = Person("someone", role).browser
    home = browser.get("/").context
    assert [group.title for group in home["navigation"]] == groups
    links = [*home["steps"], *(link for group in home["navigation"] for link in group.links)]
    assert {browser.get(link.url, follow=True).status_code for link in links} == {200}


def test_the_home_page_follows_a_study_to_its_report(coordinator, private):
    def first_step():
        return coordinator.browser.get("/").context["steps"][0].action

    coordinator.post("studies/", PROTOCOL | {"slug": "draft"})
    assert first_step() == "Preview and lock it"
    pilot = Pilot(coordinator, readers=1, trials_per_reader=2)
    assert first_step() == "Bring in readers"
    reader = pilot.seat("ann")
    assert first_step() == "Watch it"
    pilot.answer(reader)
    assert first_step() == "Close it"
    pilot.close()
    assert first_step() == "See its report"


@pytest.mark.parametrize("recruitment", [RECRUITMENT, {"id_parameter": "PROLIFIC_PID"}, {"id_parameter": "worker"}])
def test_saving_the_form_unchanged_keeps_the_recruitment(coordinator, private, recruitment):
    protocol = PROTOCOL | {"arms": ["bm25"], "recruitment": recruitment, "integrity": True}
    before = coordinator.post("studies/", protocol).json()["protocol"]
    address = "/studies/pilot/edit/"
    assert coordinator.browser.post(address, form_values(coordinator.browser.get(address))).status_code == 302
    assert coordinator.get("studies/pilot/").json()["protocol"] == before


def test_a_refusal_of_a_folded_field_unfolds_it(coordinator):
    address = "/studies/-/new/"
    entries = form_values(coordinator.browser.get(address)) | {"slug": "s", "platform": "connect"}
    page = coordinator.browser.post(address, entries | {"feedback": "immediate"})
    assert "cannot be immediate" in page.context["editor"].form.errors["feedback"][0]
    assert '<details class="card" open><summary>More settings' in page.text
