"""A study, a run and an experiment have one report, which answers first."""

import re

import pytest

from tests.support.people import body_of, run_jobs
from tests.support.runs import REVISION, Running
from tests.support.samples import WORKED_ANSWER
from tests.support.studies import Pilot

ANSWERS_FIRST = ["What was found", "How the arms rank", "Why answers failed", "What it cost", "What limits the claim"]
TWO_ARMS = REVISION | {"arms": ["decision_ledger", "no_memory"]}


def sections_of(html):
    return re.findall(r"<h2>(.*?)</h2>", html.partition('id="appendix"')[0])


def of_a_study(runner):
    pilot = Pilot(runner)
    pilot.answer(pilot.seat("ann"), text=lambda session: WORKED_ANSWER)
    pilot.close()
    return [body_of(pilot.page(f"report/{name}")) for name in ("", "report.html", "report.md")]


def of_a_run(runner):
    run = Running(runner, **TWO_ARMS)
    run.go()
    return [run.page(name) for name in ("", "report.html", "REPORT.md")]


def of_an_experiment(runner):
    started = runner.post("experiments/", TWO_ARMS | {"worker": {"endpoint": "chat"}, "word_cap": [100, 512]}).json()
    run_jobs()
    address = f"/runs/experiments/{started['id']}/"
    return [body_of(runner.browser.get(address + name)) for name in ("", "report.html", "REPORT.md")]


@pytest.mark.parametrize("documents_of", [of_a_study, of_a_run, of_an_experiment])
def test_the_page_the_html_and_the_markdown_have_the_same_sections(runner, private, documents_of):
    page, html, markdown = documents_of(runner)
    in_markdown = re.findall(r"(?m)^## (.*)", markdown.partition("## Appendix")[0])
    assert sections_of(page) == sections_of(html) == in_markdown
    assert [title for title in in_markdown if title != "Verdicts"] == ANSWERS_FIRST


def test_a_run_has_no_table_on_people_or_a_reviewer_that_it_did_not_have(runner, private):
    *_, markdown = of_a_run(runner)
    assert re.findall(r"Time on task|By reader|Agreement|Reviewe|Verdicts", markdown) == []


def test_a_run_in_which_nothing_failed_has_no_causes(runner):
    run = Running(runner, modes=["memory"])
    run.go()
    assert "Why answers failed" not in run.page("REPORT.md")


def test_a_recall_run_gives_its_causes(runner):
    run = Running(runner, modes=["baseline"], repeats=1)
    run.go()
    assert 'In all, 6 of 8 answers failed, and the commonest cause was "Wrong answer" (6).' in run.page("REPORT.md")


def test_a_resume_with_a_body_that_is_not_understood_is_refused(runner):
    run = Running(runner)
    run.post("cancel")
    assert runner.post(f"runs/{run.id}/resume/", {"max_costs": 5}).status_code == 400
