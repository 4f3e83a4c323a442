"""What a reader earns on a memory's own words, and who is blamed for the rest."""

import json
from collections import Counter
from zipfile import ZipFile

import pytest
from django.core.management import call_command

from tests.support import retelling
from tests.support.people import body_of
from tests.support.runs import REVISION, Running
from tests.support.samples import WORKED_ANSWER
from trials.models import AuditRow

pytestmark = [pytest.mark.slow, pytest.mark.any_database]

BOTH = REVISION | {"arms": ["mine", "mine_sources"]}


def earned(results, metric, arm="mine"):
    rate = results["rates"][arm][metric]
    return f"{rate['successes']}/{rate['trials']}"


def causes(results):
    scores = (trial["score"] for trial in results["trials"] if trial["arm"] == "mine")
    return Counter(decision["cause"] for score in scores for decision in score["decisions"] if decision["cause"])


def tables_of(report):
    return {exhibit.name: exhibit.table for exhibit in report.exhibits}


def report_of(runner, results):
    return runner.browser.get(f"/studies/{results['study']}/report/").context["report"]


def test_a_faithful_rewrite_scores_in_full(runner):
    results = Running(runner, **BOTH).go()
    assert earned(results, "pair_correct") == "4/4"
    assert earned(results, "primary") == "8/8"


def test_nonsense_with_the_right_sources_earns_no_pair_and_is_put_down_to_rewriting(runner, memory):
    memory.retell = retelling.as_nonsense
    results = Running(runner, **BOTH).go()
    assert earned(results, "pair_correct") == "0/4"
    assert earned(results, "pair_correct", "mine_sources") == "4/4"
    assert causes(results) == {"rewriting": 16}


def test_a_dropped_record_is_put_down_to_retrieval(runner, memory):
    memory.retell = retelling.without_the_policy
    assert causes(Running(runner, **BOTH).go()) == {"retrieval": 16}


def test_a_memory_that_names_no_sources_earns_pairs_and_is_never_grounded(runner, memory):
    memory.retell = retelling.without_sources
    results = Running(runner, **BOTH).go()
    assert earned(results, "pair_correct") == "4/4"
    assert earned(results, "primary") == "0/8"
    assert causes(results) == {"unattributed": 16}


def test_a_model_that_fails_on_the_sources_too_is_blamed_itself(runner, scripted):
    scripted.draft = lambda asked: WORKED_ANSWER
    assert causes(Running(runner, **BOTH).go()).keys() == {"reader"}


def test_no_fixed_answer_earns_a_pair(runner, scripted):
    scripted.draft = lambda asked: WORKED_ANSWER
    results = Running(runner, **BOTH).go()
    assert earned(results, "action_only") == "2/8"
    assert earned(results, "pair_correct") == "0/4"


def test_without_the_companion_a_cause_is_unattributed(runner, memory):
    memory.retell = retelling.as_nonsense
    assert causes(Running(runner, **REVISION | {"arms": ["mine"]}).go()) == {"unattributed": 16}


def test_the_reverse_of_rewriting_is_counted(runner, scripted):
    reader = scripted.draft
    scripted.draft = lambda asked: reader(asked) if "own words" in asked["question"] else "?"
    report = report_of(runner, Running(runner, **BOTH).go())
    assert tables_of(report)["causes"].rows == [["mine", 16, 0, 0, 0, 0, 16]]


def test_the_audit_and_the_export_give_the_reports_causes(runner, memory):
    memory.retell = retelling.as_nonsense
    results = Running(runner, **BOTH).go()
    rows = map(json.loads, body_of(runner.get(f"studies/{results['study']}/results.jsonl")).splitlines())
    assert {one["cause"] for row in rows if row["arm"] == "mine" for one in row["decisions"]} == {"rewriting"}
    assert (
        runner.browser.get(f"/studies/{results['study']}/audit/?cause=rewriting").context["page"].paginator.count == 16
    )


def test_the_audits_chart_draws_only_the_causes_that_occur(runner, memory):
    memory.retell = retelling.as_nonsense
    results = Running(runner, **BOTH).go()
    chart = runner.browser.get(f"/studies/{results['study']}/audit/").context["chart"]
    assert [entry["name"] for entry in chart.legend()] == ["Lost in rewording"]


def test_the_audit_shows_each_item_beside_its_messages(runner, memory):
    memory.retell = retelling.as_nonsense
    results = Running(runner, **BOTH).go()
    row = AuditRow.objects.filter(arm="mine").first()
    item, ((message, _),) = runner.browser.get(f"/studies/{results['study']}/audit/{row.pk}/").context["view"].items[0]
    assert item.line == f"[{message.id}] The user likes bananas."


def test_support_is_unknown_and_the_evidence_share_is_taken_on_the_shown_ids(runner, memory):
    memory.retell = retelling.as_nonsense
    scores = [trial["score"] for trial in Running(runner, **REVISION | {"arms": ["mine"]}).go()["trials"]]
    assert {(score["support_in_packet"], score["evidence_share"]) for score in scores} == {(None, 1.0)}


def test_repeats_make_a_pair_rate_no_surer(runner):
    once, thrice = (Running(runner, **BOTH | {"repeats": n}).go()["rates"]["mine"]["pair_correct"] for n in (1, 3))
    assert thrice["trials"] == 12
    assert thrice["interval"] == once["interval"]


@pytest.mark.parametrize(("retell", "verdict"), [(retelling.faithfully, "MET"), (retelling.as_nonsense, "NOT_MET")])
def test_a_gate_may_use_pair_correct(runner, memory, retell, verdict):
    memory.retell = retell
    margin = 0.001 if verdict == "MET" else 0.999
    gate = {"name": "carries", "metric": "pair_correct", "arm": "mine", "above": margin}
    assert Running(runner, **BOTH | {"gates": [gate]}).go()["gates"][0]["verdict"] == verdict


def test_the_report_leads_with_pairs_and_shows_what_a_coin_earns(runner):
    tables = tables_of(report_of(runner, Running(runner, **BOTH).go()))
    assert list(tables)[:2] == ["rates", "rates-pair-correct"]
    assert "a coin earns 25" in tables["rates-pair-correct"].note


def test_the_bundle_holds_the_items_and_verifies(runner, memory, tmp_path, capsys):
    memory.retell = retelling.as_nonsense
    run = Running(runner, **BOTH)
    run.go()
    reply = runner.get(f"runs/{run.id}/bundle.zip")
    (tmp_path / "bundle.zip").write_bytes(b"".join(reply.streaming_content) if reply.streaming else reply.content)
    call_command("verify", tmp_path / "bundle.zip")
    assert b"likes bananas" in ZipFile(tmp_path / "bundle.zip").read("packets.jsonl")


def test_a_gate_on_support_says_why_it_has_no_figure(runner):
    gate = {"name": "support", "metric": "support_in_packet", "arm": "mine", "above": 0.5}
    (judged,) = Running(runner, **BOTH | {"gates": [gate]}).go()["gates"]
    assert judged["reason"] == "mine gives its own words, which the oracle cannot read."
