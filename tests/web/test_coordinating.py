"""What a coordinator is told while planning a study, ruling on it and reading its report."""

import json
import re
from itertools import product

import pytest
from django.core.management import call_command

from tests.support.forms import form_values
from tests.support.people import body_of, run_jobs
from tests.support.samples import private_document
from tests.support.studies import ARMS, PROTOCOL, Pilot, cell_path, correct, grant_private, right_answer
from trials.core.stats.estimates import contrast
from trials.core.stats.values import Observation
from trials.core.studies.planner import plan_study
from trials.core.studies.protocol import study_protocol
from trials.core.studies.schedule import Entry
from trials.models import AuditRow, Study, TrialSession

BEATS_RECENT = {"name": "g", "metric": "primary", "arm": "decision_ledger", "versus": "recent", "above": 0}


def finished(coordinator, text=right_answer, **protocol):
    pilot = Pilot(coordinator, **protocol)
    for number in range(pilot.get("plan/").json()["seats"]):
        pilot.answer(pilot.seat(f"{pilot.protocol['slug']}{number}"), text=text)
    pilot.close()
    return pilot


def in_history(prefix, change):
    def answer(session_id):
        is_there = TrialSession.objects.get(pk=session_id).history.name.startswith(prefix)
        return change(right_answer(session_id)) if is_there else right_answer(session_id)

    return answer


def test_an_excluded_readers_answer_is_marked_and_comes_last(coordinator, private):
    pilot = Pilot(coordinator, arms=["decision_ledger"], overlap=3)
    sessions = [pilot.answer(pilot.seat(f"r{number}")) for number in range(6)]
    pilot.close()
    pilot.form("readers/R01/exclude/", {"reason": "Pasted every answer."})
    page = pilot.page(cell_path(TrialSession.objects.get(pk=sessions[0][0]).history.name))
    cards = page.text.split('class="card answer"')[1:]
    assert ["excluded reader" in card for card in cards] == [False, False, True]


def test_the_assumed_gain_is_saved_and_the_plan_keeps_to_it(coordinator, private):
    coordinator.post("studies/", PROTOCOL | {"arms": ["decision_ledger", "recent"], "gates": [BEATS_RECENT]})
    address = "/studies/pilot/edit/"
    changes = {"assumed_gain": "0.4", "arms": ["decision_ledger", "recent"]}
    assert coordinator.browser.post(address, form_values(coordinator.browser.get(address)) | changes).status_code == 302
    assert form_values(coordinator.browser.get(address))["assumed_gain"] == "0.4"
    assert coordinator.browser.get("/studies/pilot/").context["plan"].power[0].assumed == 0.4


def test_the_planner_counts_the_families_that_an_error_gates_verdict_will_rest_on(coordinator):
    content = private_document(6)
    # In two families only the pair whose targets are REVISE and DEFER is left.
    has_a_kept_target = [one for one in content["histories"] if one["sealed"]["key"]["D_ALDER"]["action"] == "RETAIN"]
    dropped = {one["id"] for one in has_a_kept_target if one["family"] in ("fam0", "fam1")}
    content["histories"] = [one for one in content["histories"] if one["id"] not in dropped]
    grant_private(coordinator, content)
    gate = {"name": "g", "metric": "false_revision", "arm": "decision_ledger", "below": 0.5}
    pilot = finished(coordinator, arms=["decision_ledger"], gates=[gate])
    assert pilot.get("plan/").json()["families_by_gate"] == {"g": 4}
    assert pilot.page("report/").context["state"].results.parts[0].estimates.gates[0].clusters == 4


def test_a_plain_name_is_not_made_plain_twice(coordinator, private):
    pilot = finished(coordinator, arms=["decision_ledger", "recent"], gates=[BEATS_RECENT])
    for page in (pilot.page("report/").text, body_of(pilot.page("report/report.html"))):
        assert "recent messages " in page
        assert "messages messages" not in page


def test_an_empty_study_does_not_push_the_others_out_of_a_comparison(coordinator, private):
    for slug in ("one", "two"):
        finished(coordinator, slug=slug)
    Pilot(coordinator, slug="empty").close()
    found = coordinator.browser.get("/studies/-/compare/?study=empty&study=two&study=one").context["found"]
    assert list(found.results) == ["two", "one"]
    assert found.left_out == ["empty is left out: it has no scored trial."]


def test_comparing_one_study_asks_for_a_second(coordinator, pilot):
    pilot.close()
    assert "Tick at least two" in coordinator.browser.get("/studies/-/compare/?study=pilot").text


def test_a_correction_names_the_twins_action_before_anything_is_typed(coordinator, private):
    pilot = finished(coordinator, arms=["decision_ledger"])
    assert "cannot become RETAIN" in pilot.page(f"{cell_path('fam0-cc-1')}correct/").text


def test_a_correction_to_the_twins_action_is_refused_for_that_first(coordinator, private):
    pilot = finished(coordinator, arms=["decision_ledger"])
    (refusal,) = correct(pilot, "fam0-cc-1", {"key0-action": "RETAIN"}).context["form"].non_field_errors()
    assert "fam0-cc-2" in refusal


@pytest.mark.parametrize(("trials", "is_a_mean"), [(None, False), (5, True)])
def test_a_rate_that_is_not_count_over_total_is_called_a_mean(coordinator, private, trials, is_a_mean):
    pilot = Pilot(coordinator, arms=["decision_ledger"])
    for name, count in (("ann", None), ("bob", trials)):
        pilot.answer(pilot.seat(name), count, text=in_history("fam0", lambda _: "nonsense"))
    pilot.close()
    assert ("Mean rate by family" in pilot.page("report/").text) == is_a_mean


def test_a_missing_interval_says_which_one_it_is():
    cells = [(family, reader) for family in "ab" for reader in "xy"]
    one = [Observation(family, family, reader, family == "a") for family, reader in cells]
    found = contrast(one, [observed._replace(value=0) for observed in one], people=True)
    assert found.interval
    assert found.reader_reason.endswith("there is no interval by reader.")


def test_a_study_with_no_answer_is_not_called_fully_right(pilot):
    pilot.close()
    assert "is fully right" not in pilot.page("queue/").text


def test_an_incomplete_citation_names_what_is_missing_and_blames_nothing_cited(coordinator, private):
    def without_the_policy(answer):
        document = json.loads(answer)
        document["decisions"][0]["evidence_ids"].remove("E01")
        return json.dumps(document)

    pilot = finished(coordinator, in_history("fam0-cc-1", without_the_policy), arms=["decision_ledger"])
    page = pilot.page(f"audit/{AuditRow.objects.exclude(cause='').get().pk}/").text
    assert re.search(r"Missing</dt><dd>E01 <span", page)
    assert "not accepted</span>" not in page.partition("<dt>Cited")[2].partition("</dl>")[0]


def test_a_report_gives_times_as_people_read_them(pilot):
    pilot.post("amendments/", {"kind": "note", "text": "Started late."})
    pilot.close()
    for text in (pilot.page("report/").text, body_of(pilot.page("report/report.md"))):
        assert "Started late" in text
        assert not re.search(r"\d{4}-\d\d-\d\dT", text)


def test_verify_gives_each_verdict_once(coordinator, private, tmp_path, capfd):
    pilot = finished(coordinator, gates=[BEATS_RECENT | {"versus": ARMS[1]}])
    run_jobs()
    (tmp_path / "bundle.zip").write_bytes(b"".join(pilot.get("bundle.zip").streaming_content))
    call_command("verify", tmp_path / "bundle.zip")
    verdict = pilot.get("report/").json()["gates"][0]["verdict"]
    assert capfd.readouterr().out.upper().replace("_", " ").count(verdict.replace("_", " ")) == 1


def test_a_study_from_before_the_assumed_gain_was_kept_has_the_usual_one(coordinator, private):
    coordinator.post("studies/", PROTOCOL)
    stored = json.loads(Study.objects.get().protocol_json)
    del stored["assumed_gain"]
    assert Study(protocol_json=json.dumps(stored)).protocol.assumed_gain == 0.1


def test_trials_that_were_planned_again_and_never_answered_are_warned_of(pilot):
    for name in ("ann", "bob", "cy", "di"):
        pilot.answer(pilot.seat(name))
    pilot.form("readers/R01/exclude/", {"reason": "Pasted every answer."})
    pilot.close()
    assert pilot.flow() == {"scored": 18, "excluded": 6, "unanswered": 6}
    assert "6 of 30 planned trials have no answer" in pilot.page("report/").text


def test_the_families_and_readers_that_the_planner_asks_for_give_its_power():
    def power(families, readers):
        entries = [
            Entry(f"f{family}-{pair}-{side}", f"f{family}", f"f{family}-{pair}", str(pair), bool(side))
            for family, pair, side in product(range(families), range(4), range(2))
        ]
        design = {"arms": ["decision_ledger", "recent"], "readers": readers, "overlap": 3, "trials_per_reader": 16}
        protocol = study_protocol(PROTOCOL | design | {"gates": [BEATS_RECENT], "assumed_gain": 0.15})
        return plan_study(protocol, entries, "GENERATED").power[0]

    small = power(4, 12)
    assert small.chance < 0.5
    assert power(small.families_needed, small.readers_needed).chance >= 0.8


def test_a_new_studys_plan_rests_on_the_seed_that_is_saved(coordinator, private):
    form = form_values(coordinator.browser.get("/studies/-/new/")) | {"slug": "pilot", "arms": ARMS}
    coordinator.browser.post("/studies/-/new/", form)
    assert str(Study.objects.get().protocol.seed) == form["seed"]


def test_the_audit_says_when_a_citation_only_repeats_an_id(coordinator, private):
    twice = in_history("fam0-cc-1", lambda answer: answer.replace('"E01"', '"E01", "E01"', 1))
    pilot = finished(coordinator, twice, arms=["decision_ledger"])
    assert "Repeated</dt><dd>E01 " in pilot.page(f"audit/{AuditRow.objects.exclude(cause='').get().pk}/").text
