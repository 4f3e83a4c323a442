"""Every route, as every role, with a marker planted in every sealed part."""

import re
from urllib.parse import urlsplit

import pytest
from django.test import Client

from tests.support.full_bench import RECRUITS_ID, add_studies_and_runs, route_values
from tests.support.markers import IN_ANSWERS, IN_KEYS, IN_RULES, marked_document
from tests.support.people import Person, run_jobs
from tests.support.recruits import RECRUITMENT, Visitor
from tests.support.routes import unreached, walk
from tests.support.samples import corpus_of, private_document
from tests.support.studies import Pilot
from trials.models import Corpus, Exposure, JoinLink, Participant, Study, User
from trials.services.corpora import managing

pytestmark = pytest.mark.slow

# Where an author or an admin is meant to see keys and answers.
AUTHORS_ROADS = ("/bench/", "/export/", "/admin/trials/history/", "/admin/trials/corpus/", "/admin/trials/submission/")
# Where they, and coordinators, audit other people's practice.
PRACTICE_AUDIT = "/studies/-/practice/"
# Where an admin sees the results of other people's closed studies and runs.
RESULTS = (
    "/studies/closed/",
    "/api/v1/studies/closed/",
    "/studies/run-",
    "/api/v1/studies/run-",
    "/runs/",
    "/api/v1/runs/",
    "/api/v1/experiments/",
)
# These have nothing to show: they redirect, wait for a worker, or are parts of Django's admin site that are closed.
SHOW_NOTHING = re.compile(
    r"/|/read/|/readyz|/admin/(login/|password_change/|autocomplete/|r/.*|\(\?P<url>.*)"
    r"|/admin/trials/\w+/<path:object_id>/(delete/)?|/admin/trials/(apitoken|event|exposure|job|submission)/add/"
)


@pytest.fixture
def stage(db, scripted):
    """Both corpora carry the markers. Someone else has scored and revealed a trial, and has studies and runs."""
    Corpus.objects.update(name="shipped", builtin=False)
    managing.import_corpus(actor=None, content=corpus_of(marked_document()), name="illustrative", builtin=True)
    private = managing.import_corpus(actor=None, content=corpus_of(private_document(2, marked_document())))
    run_jobs()
    other = Person("other", "admin")
    theirs = other.start()
    other.submit(theirs, IN_ANSWERS)
    assert IN_KEYS in other.post(f"sessions/{theirs}/reveal/").text
    add_studies_and_runs(other, scripted, IN_ANSWERS)
    Pilot(other).seat(other)
    return other, private, theirs


def replies(client, owner, sessions, never_post=()):
    compared = "&".join(f"study={study.slug}" for study in Study.objects.exclude(closed_at=None))
    details = f"version=1&format=json&PROLIFIC_PID={RECRUITS_ID}&SESSION_ID=visit-of-{RECRUITS_ID}&bonus_per_trial=1"
    queries = ("", f"?corpus=private&history=fam0-cc-1&{details}", f"?corpus=illustrative&{compared}")
    return walk(client, route_values(owner, sessions), queries, never_post)


def leaks(found):
    leaked = set()
    for reply in found:
        assert reply.status < 500 or reply.route == "/readyz", reply.url  # No worker runs here.
        if any(marker in reply.text for marker in (IN_KEYS, IN_RULES, IN_ANSWERS)):
            leaked.add(reply.url)
    return leaked


def records_an_exposure(role, method, url):
    fresh = Person(f"fresh{User.objects.count()}", role)
    fresh.browser.generic(method, url)
    return Exposure.objects.filter(user=fresh.user).exists()


@pytest.mark.any_database
def test_a_stranger_gets_nothing(stage):
    other, _, theirs = stage
    found = list(replies(Client(), other, [theirs]))
    assert leaks(found) == set()
    open_to_all = {"/healthz", "/sign-in/", "/read/ended/", "/link/<secret>/", "/join/<join_secret>/"}
    assert {reply.route for reply in found if reply.status == 200} == open_to_all


@pytest.mark.any_database
def test_a_recruit_reaches_their_own_study_and_nothing_else(stage):
    other, _, theirs = stage
    recruit = Visitor(Pilot(other, slug="paid", arms=["decision_ledger"], recruitment=RECRUITMENT), "walker").joined()
    own = recruit.answer(1, lambda _: "{}")
    never_post = ["/api/v1/studies/paid/withdraw/", *(urlsplit(link.url).path for link in JoinLink.objects.all())]
    found = list(replies(recruit.browser, other, [theirs, *own], never_post))
    assert leaks(found) == set()
    answered = {reply.url.partition("?")[0] for reply in found if reply.status in (200, 201, 204)}
    theirs_to_see = rf"/(api/v1/)?((take-part|studies)/paid|(read|sessions)/{own[0]}|guide|instructions)/.*"
    assert {url for url in answered if not re.fullmatch(theirs_to_see, url)} == {
        "/healthz",
        "/sign-in/",
        "/read/ended/",
        *(url for url in answered if url.startswith(("/link/", "/join/"))),
    }
    assert not any(url.startswith("/studies/") or url == "/api/v1/studies/paid/" for url in answered)


@pytest.mark.any_database
def test_a_platforms_id_is_shown_only_with_the_payments(stage):
    other, _, theirs = stage
    found = walk(other.browser, route_values(other, [theirs]), ("", "?trials=all"))
    showing = {reply.route for reply in found if RECRUITS_ID in reply.text}
    payments = ("/studies/{}/payments/", "/studies/{}/payments.csv", "/api/v1/studies/{}/payments.csv")
    assert showing == {route.format("<slug:slug>") for route in payments}


def test_the_walk_reaches_every_route(stage):
    """A wrong id gives everyone 404, and its page would never be searched."""
    other, _, theirs = stage
    found = list(replies(other.browser, other, [theirs]))
    Participant.objects.filter(user=other.user).update(status="finished")  # Some pages are closed to a seated reader.
    missed = unreached([*found, *replies(other.browser, other, [theirs])])
    assert [route for route in missed if not SHOW_NOTHING.fullmatch(route)] == []


@pytest.mark.parametrize("role", ["annotator", "coordinator"])
@pytest.mark.any_database
def test_no_key_reaches_a_reader_who_has_not_scored(stage, role):
    other, private, theirs = stage
    person = Person("walker", role)
    managing.grant(actor=other.user, corpus=private, coordinators=[person.user])
    own = person.start()
    found = list(replies(person.browser, other, [theirs, own], never_post=[f"/read/{own}/score/"]))
    audited = {url for url in leaks(found) if role == "coordinator" and url.startswith(PRACTICE_AUDIT)}
    assert leaks(found) == audited
    assert all(records_an_exposure(role, "GET", url) for url in audited)
    closed = {reply.status for reply in found if reply.url.startswith(AUTHORS_ROADS) or theirs in reply.url}
    assert closed == {404, 405}


@pytest.mark.parametrize(("role", "more_roads"), [("author", ()), ("admin", RESULTS)], ids=["author", "admin"])
@pytest.mark.any_database
def test_an_author_sees_keys_only_on_roads_that_record_it(stage, role, more_roads):
    other, _, theirs = stage
    leaked = set()
    for reply in replies(Person("walker", role).browser, other, [theirs]):
        if leaks([reply]):
            leaked.add(reply.url)
            roads = (*AUTHORS_ROADS, PRACTICE_AUDIT, *more_roads)
            assert reply.url.startswith(roads) or reply.route.endswith("/export/"), reply.url
            assert records_an_exposure(role, reply.method, reply.url), reply.url
    assert {"/bench/", "/export/private/", "/api/v1/corpora/private/export/"} <= leaked
    assert any(url.startswith("/runs/") for url in leaked) == (role == "admin")
