"""Every route, as every role, with a marker planted in every sealed part."""

import pytest
from django.test import Client

from tests.support.markers import IN_ANSWERS, IN_KEYS, IN_RULES, marked_document
from tests.support.people import Person, run_jobs
from tests.support.routes import walk
from tests.support.samples import corpus_of
from trials.models import AuditRow, Corpus, Exposure, Submission, User
from trials.services.corpora import managing

# Where an author or an admin is meant to see keys and answers.
AUTHORS_ROADS = ("/bench/", "/export/", "/admin/trials/history/", "/admin/trials/corpus/", "/admin/trials/submission/")
# Where they, and coordinators, audit other people's practice.
PRACTICE_AUDIT = "/studies/-/practice/"


@pytest.fixture
def stage(db):
    """Both corpora carry the markers, and someone else has scored and revealed a trial."""
    Corpus.objects.update(name="shipped", builtin=False)
    managing.import_corpus(actor=None, content=corpus_of(marked_document()), name="illustrative", builtin=True)
    private = managing.import_corpus(actor=None, content=corpus_of(marked_document()), name="private")
    run_jobs()
    other = Person("other", "author")
    theirs = other.start()
    other.submit(theirs, IN_ANSWERS)
    assert IN_KEYS in other.post(f"sessions/{theirs}/reveal/").text
    rows = [
        Corpus.objects.get(builtin=True),
        private,
        private.current.histories.first(),
        Submission.objects.get(),
        other.user,
    ]
    values = {
        "name": ["illustrative", "private"],
        "object_id": sorted({str(row.pk) for row in rows}),
        "token_id": [other.user.tokens.get().pk],
        **{
            unused: ["1"] for unused in ("secret", "content_type_id", "url", "slug", "pseudonym", "cell_id", "position")
        },
        "row_id": [AuditRow.objects.first().pk],
        "figure": ["oracle"],
        "extension": ["html"],
        "run_id": [theirs],
        "app_label": ["trials"],
    }
    return other, private, theirs, values


def replies(client, values, sessions, never_post=()):
    queries = ("", "?corpus=private&history=alder-cc-1&version=1&format=json")
    return walk(client, values | {"id": sessions, "session_id": sessions}, queries, never_post)


def leaks(found):
    markers, leaked = (IN_KEYS, IN_RULES, IN_ANSWERS), set()
    for method, url, status, text in found:
        assert status < 500 or url.startswith("/readyz"), (method, url)  # No worker runs here.
        if any(marker in text for marker in markers):
            leaked.add(url)
    return leaked


def records_an_exposure(role, method, url):
    fresh = Person(f"fresh{User.objects.count()}", role)
    fresh.browser.generic(method, url)
    return Exposure.objects.filter(user=fresh.user).exists()


def test_a_stranger_gets_nothing(stage):
    *_, theirs, values = stage
    found = list(replies(Client(), values, [theirs]))
    assert leaks(found) == set()
    assert {url.partition("?")[0] for _, url, status, _ in found if status == 200} == {"/healthz", "/sign-in/"}


@pytest.mark.parametrize("role", ["annotator", "coordinator"])
@pytest.mark.slow
def test_no_key_reaches_a_reader_who_has_not_scored(stage, role):
    other, private, theirs, values = stage
    person = Person("walker", role)
    managing.grant(actor=other.user, corpus=private, coordinators=[person.user])
    own = person.start()
    found = list(replies(person.browser, values, [theirs, own], never_post=[f"/read/{own}/score/"]))
    audited = {url for url in leaks(found) if role == "coordinator" and url.startswith(PRACTICE_AUDIT)}
    assert leaks(found) == audited
    assert all(records_an_exposure(role, "GET", url) for url in audited)
    closed = {status for _, url, status, _ in found if url.startswith(AUTHORS_ROADS) or theirs in url}
    assert closed == {404, 405}


@pytest.mark.parametrize("role", ["author", "admin"])
@pytest.mark.slow
def test_an_author_sees_keys_only_on_roads_that_record_it(stage, role):
    *_, theirs, values = stage
    person, leaked = Person("walker", role), set()
    for method, url, status, text in replies(person.browser, values, [theirs]):
        if leaks([(method, url, status, text)]):
            leaked.add(url)
            assert url.startswith((*AUTHORS_ROADS, PRACTICE_AUDIT)) or url.partition("?")[0].endswith("/export/"), url
            assert records_an_exposure(role, method, url), url
    assert {"/bench/", "/export/private/", "/api/v1/corpora/private/export/"} <= leaked
