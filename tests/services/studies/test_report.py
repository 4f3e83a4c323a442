import json
import re
from xml.etree import ElementTree

import pytest

from tests.support.people import Person, body_of, run_jobs
from tests.support.programs import typesetting_faults
from tests.support.runs import REVISION, Running, register
from tests.support.samples import WORKED_ANSWER, private_document
from tests.support.studies import PROTOCOL, Pilot, grant_private, right_answer
from trials.models import TrialSession

ARMS = ["decision_ledger", "no_memory"]
GATES = [
    {"name": "wins", "metric": "primary", "arm": ARMS[0], "versus": ARMS[1], "above": 0.05},
    {"name": "no worse", "metric": "primary", "arm": ARMS[0], "versus": ARMS[1], "above": -0.05},
    {"name": "mostly right", "metric": "primary", "arm": ARMS[0], "above": 0.3},
    {"name": "supported", "metric": "support_in_packet", "arm": ARMS[0], "above": 0.3},
    {"name": "<b>calm</b>", "metric": "false_revision", "arm": ARMS[0], "below": 0.5},
    {"name": "careful", "metric": "control_damage", "arm": ARMS[0], "below": 0.5},
]


def study(coordinator, families=3, **protocol):
    grant_private(coordinator, private_document(families))
    return Pilot(coordinator, **{"arms": ARMS, "gates": GATES} | protocol)


def finish(pilot, text=right_answer, readers=4, trials=None):
    for number in range(readers):
        pilot.answer(pilot.seat(f"r{number}"), trials, text)
    pilot.close()
    return pilot.get("report/").json()


def verdicts(report):
    return [gate["verdict"] for gate in report["gates"]]


def slips_in_some_families(session_id):
    history = TrialSession.objects.get(pk=session_id).history.name
    return "?" if re.fullmatch(r"fam[0-2]-cc-1", history) else right_answer(session_id)


def test_a_report_from_the_lock_to_its_downloads(coordinator):
    pilot = study(coordinator, families=10, question="<script>Why?")
    assert [pilot.get(route).status_code for route in ("report/", "bundle.zip")] == [409, 409]
    report = finish(pilot, slips_in_some_families)
    ledger = report["arms"][0]
    wins = report["gates"][0]
    assert ledger["successes"] == 37
    assert ledger["trials"] == 40
    assert ledger["oracle"]["estimate"] == 1
    assert wins["estimate"] == pytest.approx(0.925)
    assert wins["families"] == 10
    assert verdicts(report)[:3] == ["MET"] * 3
    assert wins["sentence"].startswith("Met: Decision ledger beat no memory by 92.5 points on fully right answers.")
    assert ledger["confusion"]["REVISE"] == {"RETAIN": 0, "REVISE": 7, "DEFER": 0, "none": 3}
    assert ledger["both_of_a_pair"] == {"successes": 17, "trials": 20}
    assert ledger["errors"]["missed_revision"]["successes"] == 3
    assert report["arms"][1]["failures"] == {"retrieval": 74, "misapplied": 0, "miscited": 0, "no_answer": 6}
    assert pilot.flow() == {"scored": 74, "format_failure": 6}
    assert report["baselines"][0]["action_only"] == 20

    page = pilot.page("report/").text
    files = set(re.findall(r'href="/studies/pilot/(report/[^"]+)"', page))
    assert {f"report/{name}" for name in ("report.html", "report.md", "rates.svg", "gates.tex", "flow.csv")} <= files
    for path in files:
        text = body_of(pilot.page(path))
        assert "status AUTHORED" in text, path
        assert "<script>" not in text, path
        assert path.endswith(".csv") or "<b>calm" not in text
        assert not path.endswith(".svg") or ElementTree.fromstring(text).tag.endswith("svg")
    assert not re.search(r'\b(src|href)=(?!"#)|url\(', body_of(pilot.page("report/report.html")))
    reader = Person("outsider", "coordinator")
    assert [reader.get(pilot.route + route).status_code for route in ("report/", "bundle.zip")] == [404, 404]

    for name in ("fam0-cc-1", "fam1-cc-1", "fam2-cc-1"):
        pilot.post("amendments/", {"kind": "exclusion", "history": name, "text": "Unclear."})
    assert [pilot.get(route).status_code for route in ("report/", "bundle.zip")] == [202, 202]
    run_jobs()
    wins = pilot.get("report/").json()["gates"][0]
    assert wins["verdict"] == "INCONCLUSIVE"
    assert wins["as_locked"]["verdict"] == "MET"
    assert "As locked, with no correction or exclusion, it is met" in pilot.page("report/").text


@pytest.mark.slow
def test_every_latex_table_compiles_and_stays_on_the_page(coordinator, tmp_path):
    pilot = study(coordinator, gates=[*GATES, GATES[0] | {"name": "[gain] ≥ 5% & *more* \\ {née} #1 ~^$"}])
    finish(pilot, slips_in_some_families)
    paths = re.findall(r'href="/studies/pilot/(report/[^"]+\.tex)"', pilot.page("report/").text)
    assert {"report/gates.tex", "report/flow.tex"} <= set(paths)
    assert typesetting_faults("".join(body_of(pilot.page(path)) for path in paths), tmp_path) == []


def test_garbage_meets_no_gate(coordinator):
    assert "MET" not in verdicts(finish(study(coordinator, families=10), lambda _: "garbage"))


def test_a_gate_on_an_untested_arm_is_not_tested(coordinator):
    gate = GATES[0] | {"versus": "hme_hybrid"}
    report = finish(study(coordinator, arms=[ARMS[0], "hme_hybrid"], gates=[gate]))
    assert verdicts(report) == ["NOT_TESTED"]
    assert "MECHANISM_NOT_TESTED" in report["gates"][0]["sentence"]


@pytest.mark.parametrize(
    ("families", "answering", "said"),
    [
        (3, {"readers": 0}, "There is no blind trial"),
        (1, {}, "One family gives no interval"),
        (3, {}, "Every family shows the same difference"),
        (3, {"text": lambda _: WORKED_ANSWER.replace("RIG", "BIG")}, "Every family shows the same difference"),
        (3, {"readers": 1, "trials": 1}, "has no blind trial"),
        (3, {"readers": 2}, "12 of 24 planned trials have no answer"),
    ],
    ids=["no data", "one family", "all right", "all wrong", "a missing arm", "half finished"],
)
def test_an_awkward_study_gets_a_truthful_report(coordinator, families, answering, said):
    pilot = study(coordinator, families)
    report = finish(pilot, **answering)
    assert sum(row["trials"] for row in report["flow"]) == report["planned"] == 8 * families
    assert all(figure["reason"] for figure in (*report["arms"], *report["gates"]) if figure["interval"] is None)
    page = pilot.page("report/")
    shown = [
        page.text,
        *(chart.as_svg() for one in page.context["report"].exhibits for chart in one.charts.values()),
        json.dumps(report),
    ]
    assert said in shown[0]
    assert [found for text in shown for found in re.findall(r"\b(nan|NaN|None|inf)\b", text)] == []
    assert pilot.get("bundle.zip").status_code == 200


def test_people_and_a_model_are_compared_on_the_cells_that_they_share(coordinator, scripted):
    pilot = study(coordinator)
    finish(pilot)
    register(scripted)
    scripted.draft = lambda asked: WORKED_ANSWER if "Room 0" in asked["question"] else "?"
    runs = [Running(coordinator, **REVISION | changes).go()["study"] for changes in ({}, {"word_cap": 60})]

    def compared(slug, more=""):
        return coordinator.browser.get(f"/studies/-/compare/?study=pilot&study={slug}{more}")

    page = compared(runs[0])
    found = page.context["found"]
    assert found.shared_samples == 12
    assert [one.arms[0].rates["primary"].successes for one in found.results.values()] == [12, 1]
    assert found.differences[0].tested.contrast.estimate == pytest.approx(11 / 12)
    assert "No memory at 512 words, read by people in pilot, has a rate and no difference" in page.text
    assert "exploratory" in page.text
    assert all("status AUTHORED" in body_of(compared(runs[0], f"&file=rates.{kind}")) for kind in ("svg", "csv", "tex"))
    assert "512 minus 60" in compared(runs[1]).text
    Pilot(coordinator, slug="open")
    assert "open has no report yet" in compared("open").text
    assert (
        Person("rival", "coordinator").browser.get(f"/studies/-/compare/?study=pilot&study={runs[0]}").status_code
        == 404
    )


def test_the_planner_shows_each_gates_power(coordinator, private):
    coordinator.post("studies/", PROTOCOL | {"arms": ARMS, "gates": GATES})
    slight, large = (coordinator.get(f"studies/pilot/plan/?gain={gain}").json()["power"][0] for gain in (0.1, 1))
    assert slight["chance"] < 0.1
    assert large["chance"] > slight["chance"]
    assert slight["assumed"] == 0.1
    assert coordinator.get("studies/pilot/plan/?gain=nan").status_code == 400
    assert "+10.0 points" in coordinator.browser.get("/studies/pilot/edit/").text
