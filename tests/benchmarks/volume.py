"""The bench with ten times the histories, and with 100,000 and then 1,000,000 submissions in one study."""

import threading
import time
from functools import partial
from itertools import count

import requests

from tests.benchmarks.stage import bench, cycles_a_second, in_turns, megabytes, sql, store
from tests.support.crowd import locked_study
from tests.support.service import wait_for

# A million answers would take hours over HTTP, so each seat's trials are copied from one real answer, in SQL.
# Triggers and key checks are off meanwhile, for speed, so the last statements do what the triggers would have done.
FILL = """
INSERT INTO trials_trialsession (id, purpose, reader_id, history_id, packet_id, study_id, participant_id, seat_id,
    slot_id, opened_at, scored_at, ending, seconds, watched)
SELECT gen_random_uuid(), 'study', p.user_id, c.history_id, c.packet_id, p.study_id, p.id, p.seat_id, s.id,
    now(), now(), '', 60, false
FROM trials_participant p JOIN trials_slot s USING (seat_id) JOIN trials_cell c ON c.id = s.cell_id
WHERE p.study_id = {study};
INSERT INTO trials_submission (id, session_id, answer, result, scorer_version, after_reveal, final, exposed,
    absence, submitted_at)
SELECT gen_random_uuid(), t.id, one.answer, one.result, 1, false, true, false, '', clock_timestamp()
FROM trials_trialsession t, (SELECT * FROM trials_submission LIMIT 1) one WHERE t.study_id = {study};
INSERT INTO trials_mark (submission_id, study_id, cell_id, corpus_id, history_id, family, reader, arm, exposed,
    decision_id, is_target, expected, given, failure_bits, cause, stance)
SELECT b.id, t.study_id, s.cell_id, v.corpus_id, h.id, h.family, p.pseudonym, k.arm, false, 'D', target, 'RETAIN',
    (ARRAY['RETAIN', 'REVISE', 'DEFER'])[1 + s.id % 3], s.id % 32,
    CASE WHEN s.id % 32 = 0 THEN '' ELSE (ARRAY['retrieval', 'misapplied', 'miscited'])[1 + s.id % 7 % 3] END, ''
FROM trials_submission b JOIN trials_trialsession t ON t.id = b.session_id JOIN trials_slot s ON s.id = t.slot_id
    JOIN trials_history h ON h.id = t.history_id JOIN trials_corpusversion v ON v.id = h.version_id
    JOIN trials_participant p ON p.id = t.participant_id JOIN trials_packet k ON k.id = t.packet_id,
    unnest(ARRAY[true, false]) target
WHERE t.study_id = {study};
INSERT INTO trials_exposure (user_id, public_hash, road, session_id, first_at)
SELECT t.reader_id, h.public_id, 'served', t.id, t.opened_at
FROM trials_trialsession t JOIN trials_history h ON h.id = t.history_id WHERE t.study_id = {study};
UPDATE trials_cell SET answers = {overlap} WHERE study_id = {study};
UPDATE trials_participant SET answered = share, position = share WHERE study_id = {study}
"""
COUNT_QUERIES = """
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from trials.models import User
client = Client(HTTP_HOST="localhost")
client.force_login(User.objects.get(username="root"), "django.contrib.auth.backends.ModelBackend")
with CaptureQueriesContext(connection) as queries:
    assert client.get("{path}").status_code == 200
print(len(queries))
"""
WHILE_OPEN = {"progress": ""}
ONCE_CLOSED = {
    "audit": "audit/",
    "audit by arm and cause": "audit/?arm=recent&cause=miscited&decision=target",
    "audit by reader": "audit/?reader=R07",
    "audit by family": "audit/?family={family}",
    "adjudication": "queue/",
}
_rounds = count()


def started(service, *corpora):
    for name in corpora:
        store(service, name, {"narrow": 60, "wide": 600}[name], 80)
    service.start()
    service.admin = service.client("root", "admin")
    service.browser = requests.Session()
    service.browser.get(link := service.run("link", "root").stdout.strip())
    service.browser.post(link, {"csrfmiddlewaretoken": service.browser.cookies["csrftoken"]}, allow_redirects=False)


def rate(service, corpus):
    return cycles_a_second(service, service.admin, f"round{next(_rounds)}", corpus)


def page_seconds(service, path):
    reply = service.browser.get(service.url + path)
    assert reply.status_code == 200
    return reply.elapsed.total_seconds()


def page_costs(small, large, pages):
    ((family,),) = sql(small, "SELECT min(family) FROM trials_mark WHERE study_id = (SELECT max(id) FROM trials_study)")
    for name, page in pages.items():
        path = f"/studies/filled/{page.format(family=family)}"
        queries = [int(service.script(COUNT_QUERIES.format(path=path))) for service in (small, large)]
        less, more = in_turns(21, *(partial(page_seconds, service, path) for service in (small, large)))
        yield f"{name} at 100,800 submissions, ms", less * 1000, None, None
        yield f"{name} at 1,008,000, ratio", more / less, "<=", 2
        yield f"{name} at 1,008,000, queries", queries[1], "<=", queries[0]


def fill(service, slug, overlap):
    arms = ["decision_ledger", "summary_recent", "recent"]
    locked_study(service, service.admin, {"slug": slug, "corpus": "wide", "arms": arms, "overlap": overlap}, 3000)
    ((study,),) = sql(service, f"SELECT id FROM trials_study WHERE slug = '{slug}'")
    for statement in FILL.format(study=study, overlap=overlap).split(";"):
        sql(service, f"ANALYZE; SET session_replication_role = replica; {statement}")
    sql(service, "VACUUM ANALYZE")
    sql(service, "CHECKPOINT")


def seconds_to_report(service):
    service.admin.post("studies/filled/close/").raise_for_status()
    began = time.perf_counter()
    wait_for(lambda: sql(service, "SELECT 1 FROM trials_bundle") or time.sleep(2), 3000)
    return time.perf_counter() - began


def export_growth(service):
    """Rows, and the most that the service's memory grew while it sent them."""
    before = megabytes(service)
    peak = [0]
    done = threading.Event()

    def watch():
        while not done.wait(0.5):
            peak[0] = max(peak[0], megabytes(service))

    threading.Thread(target=watch).start()
    try:
        reply = service.admin.get("studies/filled/results.jsonl", stream=True)
        return sum(chunk.count(b"\n") for chunk in reply.iter_content(1 << 20)), max(0, peak[0] - before)
    finally:
        done.set()


def volume():
    with bench() as plain, bench() as small, bench() as large:
        started(plain, "narrow")
        started(small, "wide")
        base, wider = in_turns(5, partial(rate, plain, "narrow"), partial(rate, small, "wide"))
        yield "cycles a second with 480 histories", base, None, None
        yield "a cycle's cost with 4,800 histories, ratio", base / wider, "<=", 1.2
        started(large, "narrow", "wide")
        rate(large, "narrow")  # It leaves the real answer that is copied.
        fill(small, "filled", 7)
        fill(large, "earlier", 7)
        fill(large, "filled", 70)
        base, fuller = in_turns(5, partial(rate, plain, "narrow"), partial(rate, large, "narrow"))
        yield "a cycle's cost with 1,100,000 submissions stored, ratio", base / fuller, "<=", 1.2
        yield from page_costs(small, large, WHILE_OPEN)
        yield "seconds for the report and bundle of 100,800 trials", seconds_to_report(small), None, None
        yield "seconds for the report and bundle of 1,008,000 trials", seconds_to_report(large), None, None
        yield from page_costs(small, large, ONCE_CLOSED)
        rows, growth = export_growth(small)
        yield f"growth in MB while exporting {rows:,} rows", growth, None, None
        rows, more_growth = export_growth(large)
        yield f"growth in MB while exporting {rows:,} rows", more_growth, "<=", round(growth + 20)
