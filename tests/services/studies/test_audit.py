import csv
import io
import json

import pytest
from django.db import OperationalError

from tests.support.forms import form_values
from tests.support.people import Person, body_of, run_jobs
from tests.support.samples import WORKED_ANSWER
from tests.support.studies import NARROWER_KEY, Pilot, cell_path, correct, right_answer
from trials.core.reports.study.bundle import COLUMNS
from trials.models import AuditRow, AuditTotal, Cell, CellTotal, Event, Exposure, Job, Submission, TrialSession

ODD_ANSWERS = ["决定：保留 🎬 \"quoted\", 'too'\r\nnext line\u2028", "=1+1", " @SUM(A1)", "'tis", "-2;=3", "\x00\ud800"]  # noqa: RUF001


def history_of(session_id):
    return TrialSession.objects.get(pk=session_id).history.name


def miscites_fam0(session_id):
    answer = right_answer(session_id)
    return answer.replace('"E03"', '"X01"') if history_of(session_id).startswith("fam0-cc") else answer


def misses_the_revision(session_id):
    answer = json.loads(right_answer(session_id))
    if history_of(session_id) == "fam1-cc-1":
        kept = {"action": "RETAIN", "selected_option_id": "RIG_A", "decisive_premise_ids": ["P_SHADOW"]}
        answer["decisions"][0] |= kept | {"evidence_ids": ["E01", "E02", "E03"]}
    return json.dumps(answer)


@pytest.fixture
def finished(coordinator, private):
    """Twelve cells, each read twice. Everyone misses fam1-cc-1's revision, and one round miscites fam0-cc."""
    pilot = Pilot(coordinator, arms=["decision_ledger"], overlap=2)
    for number in range(4):

        def answer(session_id, careless=number < 2):
            fam0 = careless and history_of(session_id).startswith("fam0")
            return (miscites_fam0 if fam0 else misses_the_revision)(session_id)

        pilot.answer(pilot.seat(f"person{number}"), text=answer)
    pilot.close()
    return pilot


def test_exports_keep_any_text_and_no_cell_runs(pilot):
    answers = iter(ODD_ANSWERS)
    pilot.answer(pilot.seat("secret-name"), text=lambda _: next(answers))
    pilot.close()
    rows = pilot.results()
    assert [row["answer"] for row in rows] == ODD_ANSWERS
    assert list(rows[0]) == list(COLUMNS)
    assert rows[0]["reader"] == "R01"
    assert rows[0]["status"] == "AUTHORED"

    text = body_of(pilot.coordinator.script.get("/api/v1/studies/pilot/results.csv", headers={"Accept": "text/csv"}))
    assert text[0] == "\ufeff"
    assert "secret-name" not in text
    table = list(csv.DictReader(io.StringIO(text[1:], newline="")))
    assert [row["answer"] for row in table] == [ODD_ANSWERS[0], *(f"'{odd}" for odd in ODD_ANSWERS[1:5]), "\x00\\ud800"]
    assert [(row["primary"], row["exposed"], row["decisions"]) for row in table] == [("0", "false", "[]")] * 6
    assert [row[0] for row in csv.reader(io.StringIO(body_of(pilot.get("codebook.csv"))))][
        1 : len(COLUMNS) + 1
    ] == list(COLUMNS)
    assert Event.objects.filter(action="results exported").count() == 2
    assert pilot.flow() == {"format_failure": 6, "unanswered": 18}
    for mark in AuditRow.objects.all():
        assert pilot.page(f"audit/{mark.pk}/").status_code == 200


def test_agreement_is_undefined_with_the_reason_when_no_cell_is_shared(pilot):
    pilot.answer(pilot.seat("ann"))
    pilot.close()
    action = pilot.get("agreement/").json()["agreement"]["action"]
    assert action["n"] == 0
    assert action["alpha"] is None
    assert action["kappa"] is None
    assert action["reason"] == "No cell was answered by two or more readers."
    assert "Krippendorff" not in pilot.page("report/").text


def test_agreement_is_per_field(finished):
    agreement = finished.get("agreement/").json()["agreement"]
    assert [agreement[field]["n"] for field in agreement] == [12] * 5
    assert [agreement["action"][name] for name in ("raw", "alpha", "kappa", "ac1")] == [1, 1, 1, 1]
    assert agreement["evidence"]["raw"] == pytest.approx(10 / 12)
    assert "kappa" not in agreement["evidence"]


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("", 48),
        ("reader=R01&decision=control", 6),
        ("arm=decision_ledger&kind=we&family=fam2", 8),
        ("expected=REVISE&given=RETAIN", 2),
        ("failure=any", 4),
        ("failure=none", 44),
        ("failure=not_in_packet", 2),
        ("cause=misapplied", 2),
        ("trials=exposed", 0),
    ],
)
def test_filters(finished, query, count):
    assert finished.page(f"audit/?{query}").context["page"].paginator.count == count


def test_the_chart_keeps_its_denominator_under_a_filter_on_failures(finished):
    def bars(query):
        return [tuple(bar) for bar in finished.page(f"audit/?{query}").context["chart"].groups[0].bars]

    assert bars("") == [(0, 48), (2, 48), (2, 48), (0, 48)]
    assert bars("cause=miscited&decision=target") == [(0, 24), (0, 24), (2, 24), (0, 24)]
    assert "status AUTHORED" in body_of(finished.page("audit/failures.svg"))
    assert finished.page("audit/?arm=nonsense").status_code == 400


def test_a_row_marks_cited_missing_surplus_and_lost_records(coordinator, private):
    pilot = Pilot(coordinator, arms=["decision_ledger"], word_cap=80)
    answer = WORKED_ANSWER.replace('"E01", "E02", "E03", "E05"', '"E01", "E04", "E77"')
    for name in ("ann", "bo"):
        pilot.answer(pilot.seat(name), text=lambda _: answer)
    pilot.close()
    mark = AuditRow.objects.get(history__name="fam0-cc-1", is_target=True)
    view = pilot.page(f"audit/{mark.pk}/").context["view"]
    assert [(message.id, marked) for message, marked in view.packet] == [
        ("E01", "cited"),
        ("E03", "missing"),
        ("E04", "surplus"),
    ]
    assert [message.id for message in view.lost] == ["E05"]
    assert view.cited_but_not_shown == ["E77"]
    assert mark.cause == "retrieval"


def test_tags_and_comments(finished):
    path = f"audit/{AuditRow.objects.first().pk}/"
    assert "Give a tag" in finished.form(path, {"tag": "", "text": ""}).text
    assert "&lt;b&gt;Odd" in finished.form(path, {"tag": " Off  By One", "text": "<b>Odd"}).text
    assert finished.page("audit/?tag=off by one").context["page"].paginator.count == 1
    assert "Odd" not in finished.form(path, {"remove": AuditRow.objects.first().notes.get().pk}).text


def test_the_queue_holds_disagreement_and_agreement_against_the_key_without_names(finished):
    queue = finished.page("queue/").context["page"]
    assert {row["name"]: row["stances"] for row in queue} == {"fam0-cc-1": 2, "fam0-cc-2": 2, "fam1-cc-1": 1}
    page = finished.page(cell_path("fam0-cc-1"))
    assert len(page.context["answers"]) == 2
    assert "person" not in page.text
    assert " R0" not in page.text.partition("<form class")[0].partition("<main")[2]
    finished.form(cell_path("fam0-cc-1"), {"verdict": "reader_error"})
    assert finished.page("queue/").context["page"][2]["verdict"] == "reader_error"
    assert finished.get("amendments/").json()["count"] == 0


def test_stored_totals_give_what_counting_afresh_gives(finished):
    def shown():
        pages = [finished.page(f"audit/?{query}").context for query in ("", "trials=all&failure=any", "kind=cc")]
        audits = [(page["page"].paginator.count, list(page["page"]), page["chart"].groups) for page in pages]
        return audits, list(finished.page("queue/").context["page"])

    finished.form(cell_path("fam0-cc-2"), {"verdict": "ambiguous", "reason": "Two readings."})
    finished.form(cell_path("fam2-we-1"), {"verdict": "reader_error"})
    afresh = shown()
    run_jobs()
    assert shown() == afresh
    assert len(afresh[1]) == 4
    CellTotal.objects.all().delete()
    AuditTotal.objects.all().delete()
    assert shown() == ([(0, [], [])] * 3, [])


def test_an_ambiguous_history_is_excluded_under_every_arm(pilot):
    for number in range(4):
        pilot.answer(pilot.seat(f"r{number}"))
    pilot.close()
    path = f"queue/{Cell.objects.filter(history__name='fam0-we-1').first().pk}/"
    assert "Give the reason" in pilot.form(path, {"verdict": "ambiguous"}).text
    assert not Event.objects.filter(action="ruling").exists()
    pilot.form(path, {"verdict": "ambiguous", "reason": "Two readings."})
    run_jobs()
    assert [row["history"] for row in pilot.results() if row["excluded"]] == ["fam0-we-1"] * 2
    assert pilot.flow() == {"scored": 22, "excluded": 2}
    assert pilot.page("audit/?trials=excluded").context["page"].paginator.count == 4
    again = pilot.post("amendments/", {"kind": "exclusion", "history": "fam0-we-1", "text": "Again."})
    assert again.status_code == 409
    assert "no ruling brings it back" in pilot.page(path).text


def test_exposed_answers_put_no_cell_in_the_queue(pilot):
    pilot.answer(pilot.seat(pilot.coordinator), text=lambda _: WORKED_ANSWER)
    pilot.close()
    assert AuditRow.objects.filter(cause="misapplied").exists()
    assert list(pilot.page("queue/").context["page"]) == []


def test_a_correction_rescores_in_a_worker_and_keeps_the_old_scores(finished):
    def primaries(query=""):
        return [
            (row["primary"], row["score_version"]) for row in finished.results(query) if row["history"] == "fam2-cc-1"
        ]

    stale_tab = form_values(finished.page(f"{cell_path('fam2-cc-1')}correct/"))
    assert "is corrected" in correct(finished, "fam2-cc-1", NARROWER_KEY).text
    assert "since you opened it" in correct(finished, "fam2-cc-1", stale_tab | {"reason": "Undoes the first."}).text
    assert primaries() == [(1, 1)] * 2
    run_jobs()
    assert primaries() == [(0, 2)] * 2
    assert primaries("?score_version=1") == [(1, 1)] * 2
    assert {s.score.primary for s in Submission.objects.filter(session__history__name="fam2-cc-1")} == {1}
    mark = AuditRow.objects.filter(history__name="fam2-cc-1", is_target=True).first()
    assert mark.cause == "miscited"
    assert finished.page(f"audit/{mark.pk}/").context["view"].key.allowed == ("E01", "E03", "E05")
    assert finished.page("report/").context["state"].results.parts[0].estimates.conditions[0].successes == 18
    assert finished.get("results.csv?score_version=3").status_code == 400
    assert finished.get("amendments/").json()["results"][0]["score_version"] == 2


def test_a_rescoring_that_failed_is_told_in_place_of_the_bundle(finished):
    correct(finished, "fam2-cc-1", NARROWER_KEY)
    Job.objects.filter(subject__startswith="rescore").update(status="failed", lease_until=None, error="No room.")
    run_jobs()
    refused = finished.get("bundle.zip")
    assert refused.status_code == 409
    assert "No room." in refused.text
    finished.form("report/recompute/")
    run_jobs()
    assert finished.get("bundle.zip").status_code == 200


def test_a_download_over_http_1_0_states_its_length_or_fails_as_a_whole(finished, monkeypatch):
    def download():
        return finished.coordinator.script.get("/api/v1/studies/pilot/results.jsonl", SERVER_PROTOCOL="HTTP/1.0")

    def cut_off(rows):
        yield bytes(100_000)
        raise OperationalError

    reply = download()
    whole = body_of(finished.get("results.jsonl"))
    assert body_of(reply) == whole
    assert reply["Content-Length"] == str(len(whole.encode()))
    monkeypatch.setattr("trials.presentation.downloads.as_json_lines", cut_off)
    finished.coordinator.script.raise_request_exception = False
    assert download().status_code == 503


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "Nothing was changed"),
        ({"key0-action": "DEFER"}, "key and solver differ on action"),
        ({"facts-0-record": "E99"}, "Fact row 1, record"),
        (
            {"facts-3-value": "true", "key0-action": "RETAIN", "key0-option": "RIG_A", "key0-decisive": "P_SHADOW"}
            | {"key0-needs": "E01\nE03\nE02, E05"},
            "The target cannot become RETAIN, since",
        ),
    ],
    ids=range(4),
)
def test_a_correction_must_pass_preflight(finished, changes, message):
    assert message in correct(finished, "fam1-cc-1", changes).text
    assert finished.get("amendments/").json()["count"] == 0
    assert Cell.objects.filter(rulings__isnull=False).count() == 0


def test_practice_is_audited_apart_under_pseudonyms(finished, annotator):
    session = annotator.start(history="kiln-cc-1")
    annotator.submit(session, "nonsense")
    annotator.post(f"sessions/{session}/reveal/")
    annotator.submit(session, right_answer(session))
    auditor = Person("auditor", "coordinator")
    address = "/studies/-/practice/illustrative/"
    page = auditor.browser.get(address)
    assert [mark.cause for mark in page.context["page"]] == ["format", "format"]
    assert ">ann<" not in page.text
    assert auditor.browser.get(f"{address}?trials=exposed").context["page"][0].cause == ""
    assert Exposure.objects.filter(user=auditor.user, source="audit").count() == 1
    study_row = AuditRow.objects.exclude(study=None).first().pk
    for hidden in (f"{address}{study_row}/", "/studies/-/practice/private/"):
        assert auditor.browser.get(hidden).status_code == 404
    assert finished.coordinator.browser.get(f"/studies/-/practice/private/{study_row}/").status_code == 404
    assert annotator.browser.get(address).status_code == 404
