"""Real processes, on whichever database the environment names."""

import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.support.samples import WORKED_TRIAL, private_document
from tests.support.service import ApiClient, wait_for
from tests.support.studies import PROTOCOL

pytestmark = pytest.mark.slow

MAKE_READERS = """
from trials.services import people
for number in range(32):
    user = people.create_user(actor=None, username=f"r{number}", roles=["annotator"])
    print(people.issue_token(actor=None, user=user))
"""
# Between the export's first query and the one for its rows, another connection erases every answer.
WITHDRAW_DURING_AN_EXPORT = """
from concurrent.futures import ThreadPoolExecutor
from trials.models import Study
from trials.services.studies import reports, study_queries, taking_part
study, submissions = Study.objects.get(slug="snapshot"), study_queries.submissions
def after_a_withdrawal(study):
    study_queries.submissions = submissions
    ThreadPoolExecutor().submit(taking_part.withdraw, participant=study.participants.get()).result(30)
    return submissions(study)
study_queries.submissions = after_a_withdrawal
print(*(len(list(reports.result_rows(actor=study.owner, study=study))) for _ in range(2)))
"""


@pytest.fixture(scope="module")
def admin(service):
    client = service.client("root", "admin")
    assert client.post("corpora/", json=private_document(4)).status_code == 201
    return client


@pytest.fixture(scope="module")
def tokens(service):
    return service.run("shell", "--no-imports", "-c", MAKE_READERS).stdout.split()


def together(function, items):
    """Call the function on every item at the same moment."""
    barrier = threading.Barrier(len(items))

    def call(item):
        barrier.wait()
        return function(item)

    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(call, items))


def locked(admin, slug, **protocol):
    assert admin.post("studies/", json=PROTOCOL | {"slug": slug} | protocol).status_code == 201
    together(lambda _: admin.post(f"studies/{slug}/lock/").raise_for_status(), range(4))
    wait_for(lambda: admin.get(f"studies/{slug}/").json()["status"] == "LOCKED")
    return f"studies/{slug}/"


def seat(admin, route, readers):
    return together(lambda number: admin.post(f"{route}readers/", json={"username": f"r{number}"}).status_code, readers)


def results(admin, route):
    assert admin.post(f"{route}close/").status_code == 200
    return [json.loads(line) for line in admin.get(f"{route}results.jsonl").iter_lines()]


def test_32_readers_with_two_tabs_each_drain_a_study(service, admin, tokens):
    route = locked(admin, "drain", readers=32, overlap=8)
    assert seat(admin, route, range(32)) == [201] * 32

    def tab(token):
        client = ApiClient(service.url, token)
        statuses = []
        while (trial := client.post(f"{route}next/")).status_code == 200 and len(statuses) < 20:
            session = trial.json()["id"]
            statuses.append(client.post(f"sessions/{session}/submissions/", json={"answer": session}).status_code)
        assert trial.status_code == 204
        return statuses

    statuses = Counter(status for statuses in together(tab, tokens * 2) for status in statuses)
    assert statuses[201] == 256
    assert statuses.keys() <= {200, 201}
    rows = results(admin, route)
    assert list(Counter((row["history"], row["arm"]) for row in rows).values()) == [8] * 32
    assert list(Counter((row["reader"], row["pair"]) for row in rows).values()) == [1] * 256
    assert all(row["answer"] == row["session"] for row in rows)


def test_20_parallel_retries_leave_one_row_and_a_race_for_seats_fills_each_once(service, admin, tokens):
    route = locked(admin, "retries")
    outcomes = seat(admin, route, range(10))
    assert sorted(outcomes) == [201] * 4 + [409] * 6
    token = tokens[outcomes.index(201)]
    (session,) = set(together(lambda _: ApiClient(service.url, token).post(f"{route}next/").json()["id"], range(20)))

    def retry(_):
        reply = ApiClient(service.url, token).post(f"sessions/{session}/submissions/", json={"answer": "same"})
        return reply.status_code, reply.json()["id"]

    replies = together(retry, range(20))
    assert sorted(status for status, _ in replies) == [200] * 19 + [201]
    assert len({receipt for _, receipt in replies}) == 1
    assert len(results(admin, route)) == 1


def test_a_close_in_mid_flight_keeps_exactly_the_acknowledged_answers(service, admin, tokens):
    route = locked(admin, "closing", readers=16, overlap=4)
    seat(admin, route, range(16))
    acknowledged = []

    def act(token):
        if token is None:
            wait_for(lambda: len(acknowledged) > 10)
            return results(admin, route)
        client = ApiClient(service.url, token)
        while (trial := client.post(f"{route}next/")).status_code == 200:
            reply = client.post(f"sessions/{trial.json()['id']}/submissions/", json={"answer": ""})
            assert reply.status_code in (201, 409)
            acknowledged.extend([trial.json()["id"]] if reply.status_code == 201 else [])
        assert trial.status_code in (204, 409)
        return None

    at_the_close, *_ = together(act, [None, *tokens[:16]])
    assert sorted(row["session"] for row in at_the_close) == sorted(acknowledged)
    assert "Traceback" not in service.log.read_text()


def test_an_export_is_of_one_moment_and_holds_up_no_writer(service, admin, tokens):
    route = locked(admin, "snapshot")
    seat(admin, route, [0])
    reader = ApiClient(service.url, tokens[0])
    for _ in range(3):
        reader.post(f"sessions/{reader.post(f'{route}next/').json()['id']}/submissions/", json={"answer": ""})
    admin.post(f"{route}close/")
    assert service.script(WITHDRAW_DURING_AN_EXPORT).split() == ["3", "0"]


def test_a_request_sent_many_times_at_once_acts_once(admin):
    def start(_):
        client = ApiClient(admin.url, admin.token)
        return client.post("sessions/", json=WORKED_TRIAL, headers={"Idempotency-Key": "once"}).json()["id"]

    assert len(set(together(start, range(8)))) == 1


def test_racing_tabs_and_strangers_fill_each_seat_once(service, admin):
    recruitment = {"id_parameter": "id", "visit_parameter": "visit", "completed_url": "https://platform.example/"}
    admin.post("studies/", json=PROTOCOL | {"slug": "crowd", "recruitment": recruitment}).raise_for_status()
    wait_for(lambda: admin.post("studies/crowd/lock/").status_code == 200)
    join_url = admin.get("studies/crowd/").json()["join_url"]

    def open_tab(name):
        tab = requests.Session()
        tab.trust_env = False
        tab.get(f"{join_url}?id={name}&visit=v{name}", timeout=60)
        return name, tab

    def press_start(opened):
        name, tab = opened
        token = {"csrfmiddlewaretoken": tab.cookies["csrftoken"]}
        return name, tab.post(f"{join_url}?id={name}&visit=v{name}", token, timeout=60).status_code

    tabs = [open_tab(f"person{number}") for number in range(6) for _ in range(4)]
    outcomes = set(together(press_start, tabs))
    assert Counter(status for _, status in outcomes) == {200: 4, 409: 2}
    assert sorted(row["seat"] for row in admin.get("studies/crowd/readers/").json()["results"]) == [1, 2, 3, 4]
