"""Script tags in every text field, and every page and download that could show one."""

import json
import logging
import socket

import pytest
from django.db import IntegrityError

from benchsite.logs import Redacting
from tests.support import conversations
from tests.support.people import Person, run_jobs
from tests.support.routes import walk
from tests.support.runs import REVISION, Running, register, store_conversations
from tests.support.samples import WORKED_ANSWER, private_document
from tests.support.studies import Pilot, cell_path, grant_private
from trials.models import AuditRow, Cell, Endpoint, Submission

TAG = '"><script>x</script>'


def tagged(text, *words):
    for word in words:
        text = text.replace(word, word + json.dumps(TAG)[1:-1])
    return text


@pytest.mark.slow
def test_no_text_becomes_markup(scripted, db):
    root = Person("walker", "admin")
    content = json.dumps(private_document(2))
    words = ("Alder", "ALDER", "RIG_B", "P_SHADOW", "E05", "fam1", "Room")
    corpus = grant_private(
        root, json.loads(tagged(content, *words).replace('"kind": "cc', tagged('"kind": "cc', "cc")))
    )
    gate = {"name": TAG, "metric": "primary", "arm": "decision_ledger", "above": 0}
    texts = dict.fromkeys(("question", "consent", "consent_version", "completion_code"), TAG)
    pilot = Pilot(root, arms=["decision_ledger"], gates=[gate], **texts)
    answer = tagged(WORKED_ANSWER, *words)
    pilot.form("invite/", {"count": 1, "label": TAG, "readers_so_far": 0})
    pilot.seat(root).post(pilot.route + "consent/", {"version": TAG})
    sessions = pilot.answer(root, 3, lambda _: answer) + pilot.answer(root, text=lambda _: TAG)
    root.post(f"sessions/{sessions[0]}/problems/", {"text": TAG})
    pilot.post("amendments/", {"text": TAG})
    pilot.close()
    row = AuditRow.objects.first()
    cell = Cell.objects.filter(history__family__contains="script").first()
    pilot.form(f"audit/{row.pk}/", {"tag": TAG, "text": TAG})
    pilot.form(cell_path(cell.history.name), {"verdict": "ambiguous", "reason": TAG})
    root.browser.post("/account/tokens/", {"label": TAG})
    register(scripted)
    Endpoint.objects.update(model=TAG)
    scripted.draft = lambda asked: answer
    run = Running(root, **REVISION, gates=[gate])
    sweep = {"worker": {"endpoint": "chat", "name": TAG}, "word_cap": [60, 512], "limit": 1, "gates": [gate]}
    experiment = root.post("experiments/", REVISION | sweep).json()["id"]
    talks = conversations.own_suite() | {"licence": "prices"}
    stored = store_conversations(json.loads(tagged(json.dumps(talks), "Ines", "ferry", "fare", "prices", "12.50")))
    recall = root.post("runs/", {"worker": {"endpoint": "chat"}, "suite": "trips", "arms": ["bm25"]}).json()["id"]
    slugs = ["pilot", run.go()["study"]]
    run_jobs()

    rows = (corpus, cell.history, Submission.objects.first(), Endpoint.objects.first(), stored)
    values = {
        **{"id": sessions[:1], "session_id": sessions[-2:], "slug": slugs, "pseudonym": ["R01"]},
        "run_id": [run.id, recall],
        "condition": ["bm25"],
        **{"name": ["private", "report", "gated-rates"], "extension": ["html", "svg", "md"], "figure": ["oracle"]},
        **{"row_id": [row.pk], "cell_id": [cell.pk], "app_label": ["trials"], "position": [1]},
        **{unused: ["0"] for unused in ("secret", "join_secret", "content_type_id", "url", "token_id")},
        "experiment_id": [experiment],
        "filename": ["primary-by-cap.svg"],
        "object_id": sorted({str(one.pk) for one in rows}),
    }
    query = f"?corpus=private&history=fam0-cc-1&trials=all&study={slugs[0]}&study={slugs[1]}"
    escaped = 0
    for _, method, url, _, text in walk(root.browser, values, ("", query)):
        if method != "GET":
            break
        markup = any(kind in text.partition("} ")[0] for kind in ("text/html", "image/svg"))
        assert "<script>x" not in text or not markup, url
        assert "<script>x" not in text or not url.lower().endswith("report.md"), url
        escaped += markup and "&lt;script&gt;x" in text
    assert escaped > 50


def test_the_log_holds_no_errors_message_and_no_link():
    secret = "THE" + "ANSWER"
    try:
        raise IntegrityError(f"Failing row contains ({secret})")
    except IntegrityError as error:
        record = logging.makeLogRecord(
            {"msg": "Failed: /link/abc-123/", "exc_info": (type(error), error, error.__traceback__)}
        )
    line = Redacting().format(record)
    assert secret not in line
    assert "abc-123" not in line
    assert line.endswith("IntegrityError")


@pytest.mark.slow
@pytest.mark.any_database
def test_the_web_server_logs_nothing_of_a_malformed_request(service):
    for request in (
        "GET /link/SECRET/ HTTP/one\r\n\r\n",
        "GET / HTTP/1.1\r\nAuthorization Bearer rb_SECRET\r\n\r\n",
        '{"answer": "SECRET"}\r\n\r\n',
    ):
        with socket.create_connection(("127.0.0.1", service.port), timeout=30) as connection:
            connection.sendall(request.encode())
            assert b"400 Bad Request" in connection.recv(1000)
    assert "SECRET" not in service.log.read_text()
