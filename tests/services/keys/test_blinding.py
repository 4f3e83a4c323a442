"""What a blind reader can reach, with markers planted in all that they must not learn."""

import json
import re

import pytest

from tests.support.full_bench import add_studies_and_runs, route_values
from tests.support.markers import IN_ANSWERS, IN_KEYS, IN_RULES, marked_document
from tests.support.people import Person, run_jobs
from tests.support.recruits import RECRUITMENT, Visitor
from tests.support.routes import walk
from tests.support.samples import WORKED_TRIAL, private_document
from tests.support.studies import Pilot, grant_private
from trials.core.memory.built_in import BUILT_IN
from trials.core.memory.methods.arms import DecisionLedger
from trials.models import AuditRow, History, Submission, TrialSession
from trials.services.corpora import managing

IN_IDS = "MARKEDID"
IN_ARMS = "marked_arm"
IN_QUESTION = "MARKEDQUESTION"
SEED = 987654321
OTHER = "marked-reader"
MARKERS = (IN_KEYS, IN_RULES, IN_ANSWERS, IN_IDS, IN_ARMS, IN_QUESTION, str(SEED), OTHER)

# Every title, and each name that is not a plain word too.
ANY_ARM = re.compile(
    "|".join({arm.title for arm in BUILT_IN.values()} | {name for name in BUILT_IN if not name.isalpha()})
)


class MarkedArm(DecisionLedger):
    name = title = IN_ARMS


@pytest.fixture
def marked(coordinator, monkeypatch, scripted):
    """A study in which another reader has answered every trial of a seat that shares the walker's cells."""
    monkeypatch.setitem(BUILT_IN, IN_ARMS, MarkedArm())
    content = json.loads(
        json.dumps(private_document(2, marked_document()))
        .replace('"fam', f'"{IN_IDS}')
        .replace(f"{IN_IDS}ily", "family")
    )
    for history in content["histories"]:
        history["kind"] = f"{IN_IDS}{history['kind']}"
    grant_private(coordinator, content)
    add_studies_and_runs(coordinator, scripted, "{}")
    pilot = Pilot(coordinator, arms=[IN_ARMS], readers=2, overlap=2, seed=SEED, question=IN_QUESTION)
    pilot.answer(pilot.seat(OTHER), text=lambda _: IN_ANSWERS)
    return pilot


def everything(person, pilot, **only):
    sessions = [TrialSession.objects.filter(reader__username=OTHER).first().pk]
    sessions += TrialSession.objects.filter(reader=person.user).values_list("pk", flat=True)
    answer = Submission.objects.filter(session=sessions[0]).get()
    row = AuditRow.objects.filter(submission=answer).first()
    in_pilot = {
        "pseudonym": ["R02"],
        "audit/row_id": [row.pk],
        "cell_id": [row.cell_id],
        "submission/object_id": [answer.pk],
    }
    values = route_values(pilot.coordinator, sessions) | in_pilot | only
    ends_it = [f"{root}/pilot/{act}/" for root in ("/api/v1/studies", "/studies") for act in ("withdraw", "close")]
    return walk(person.browser, values, ("", "?corpus=private&format=json&while=LOCKED"), never_post=ends_it)


@pytest.mark.parametrize(
    "roles",
    [["annotator"], pytest.param(["annotator", "coordinator"], marks=[pytest.mark.slow, pytest.mark.any_database])],
    ids="+".join,
)
def test_no_marker_reaches_a_blind_reader(marked, roles):
    reader = Person("walker", *roles)
    reader.start(arm="nn_full")
    marked.seat(reader)
    marked.answer(reader, 1)
    marked.next(reader)
    reader.submit(reader.browser.get("/read/").url.split("/")[2], "")
    reader.browser.post("/read/thread-example/")
    practice = [str(session.pk) for session in TrialSession.objects.filter(reader=reader.user, purpose="practice")]
    reached = set()
    for _, method, url, status, text in everything(reader, marked):
        assert status < 500 or url.startswith("/readyz"), (method, url)  # No worker runs here.
        # A form that offers every arm there is says nothing about this study's.
        offers_arms = url.startswith("/studies/-/") and status == 200
        found = [marker for marker in MARKERS if marker in text and not (marker == IN_ARMS and offers_arms)]
        found += [] if "coordinator" in roles else ANY_ARM.findall(text)
        assert found == [], (method, url)
        assert re.search(r"\bR01\b", text) is None, (method, url)
        if not any(session in url for session in practice):
            assert not any(tell in text for tell in ('data-outcome="', '"primary":0', '"primary":1', '"target":"D_')), (
                url
            )
        reached.add(status)
    assert {200, 404, 409} <= reached


@pytest.mark.slow
@pytest.mark.any_database
def test_the_coordinator_and_the_admin_site_see_no_answer_until_the_close(marked, administrator):
    def answers_seen(person):
        found = list(everything(person, marked, slug=["pilot"]))
        # A finished run's pages show its model's outcomes, which are no part of this study.
        outcomes = {reply.url for reply in found if "data-outcome" in reply.text and not reply.url.startswith("/runs/")}
        return outcomes | {reply.url for reply in found if IN_ANSWERS in reply.text}

    assert answers_seen(marked.coordinator) == answers_seen(administrator) == set()
    listed = administrator.browser.get("/admin/trials/submission/").context["cl"].queryset
    assert not listed.filter(session__study__slug="pilot").exists()
    marked.close()
    assert {"/studies/pilot/results.csv", "/api/v1/studies/pilot/results.jsonl"} <= answers_seen(marked.coordinator)
    listing = administrator.browser.get("/admin/trials/submission/?q=pilot")
    assert listing.context["cl"].result_count == 4
    assert OTHER not in listing.text


def test_unblinding_early_is_stated_and_logged(pilot):
    reader = pilot.seat("ann")
    (session,) = pilot.answer(reader, 1)
    assert pilot.post("amendments/", {"kind": "unblinding", "text": " "}).status_code == 400
    assert pilot.post("amendments/", {"kind": "unblinding", "text": "Checking the pilot."}).status_code == 201
    run_jobs()
    assert len(pilot.results()) == 1
    assert "unblinded early" in pilot.page("audit/").text
    assert "amendment: unblinding" in pilot.page("amendments/").text
    assert reader.post(f"sessions/{session}/reveal/").status_code == 409
    pilot.answer(reader, 1)
    assert pilot.get("agreement/").json()["stale"] is True
    pilot.form("report/recompute/")
    run_jobs()
    assert pilot.flow() == {"scored": 2, "unanswered": 22}


def exposed_pairs(pilot, reader):
    pilot.answer(reader)
    pilot.close()
    return {row["pair"] for row in pilot.results() if row["exposed"]}


def test_practice_on_the_studys_corpus_is_closed_and_earlier_practice_exposes(coordinator, annotator):
    pilot = Pilot(coordinator, corpus="illustrative")
    earlier = annotator.start(history="kiln-se-2")
    annotator.submit(earlier, "")
    pilot.seat(annotator)
    refused = [
        annotator.post("sessions/", WORKED_TRIAL),
        annotator.submit(earlier, ""),
        annotator.post(f"sessions/{earlier}/reveal/"),
        annotator.get("corpora/illustrative/histories/"),
    ]
    assert [reply.status_code for reply in refused] == [409] * 4
    assert annotator.browser.get(f"/read/{earlier}/").status_code == 200
    assert exposed_pairs(pilot, annotator) == {"kiln-se", "alder-cc"}
    assert pilot.flow() == {"scored": 14, "exposed": 2, "unanswered": 48}
    assert annotator.post("sessions/", WORKED_TRIAL).status_code == 201


@pytest.mark.parametrize("way_in", ["invite", "platform"])
def test_the_guides_exercises_work_for_a_reader_who_has_yet_to_qualify_on_the_same_corpus(coordinator, way_in):
    pilot = Pilot(coordinator, corpus="illustrative", qualification=True, recruitment=RECRUITMENT)
    browser = pilot.seat("ann").browser if way_in == "invite" else Visitor(pilot, "first").joined().browser
    exercises = {"/guide/": browser.get("/read/").url, "/guide/threads/": browser.post("/read/thread-example/").url}
    for guide, trial in exercises.items():
        answer = browser.get(guide).context["worked_answer"]
        page = browser.post(f"{trial}score/", {"answer": answer}, follow=True)
        assert page.context["submission"].score.primary == 1
        assert not ANY_ARM.search(page.text)


def test_a_seated_reader_cannot_choose_an_arm_in_practice(pilot):
    reply = pilot.seat("ann").post("sessions/", WORKED_TRIAL | {"arm": "unknown"})
    assert reply.status_code == 409
    assert not ANY_ARM.search(reply.text)


def test_a_second_study_on_a_copy_exposes(pilot, author, private):
    managing.copy_corpus(actor=author.user, corpus=private, name="copy").coordinators.add(pilot.coordinator.user)
    second = Pilot(pilot.coordinator, slug="second", corpus="copy", seed=8)
    reader = pilot.seat("ann")
    seen = second.next(second.seat(reader)).json()["id"]
    assert exposed_pairs(pilot, reader) == {TrialSession.objects.get(pk=seen).history.pair}


EVERY_PAIR = {f"fam{number}-{kind}" for number in range(3) for kind in ("cc", "we")}


@pytest.mark.parametrize(
    ("address", "exposed"),
    [
        ("/admin/trials/history/", set()),
        ("/bench/?corpus=private&history=fam1-we-2", {"fam1-we"}),
        ("/admin/trials/history/{row}/change/", {"fam1-we"}),
        ("/admin/trials/history/{row}/packets/", {"fam1-we"}),
        ("/admin/trials/history/add/?like={row}", {"fam1-we"}),
        ('/admin/trials/history/?q="Room 2"', {"fam2-cc", "fam2-we"}),
        ("/export/private/?public=true", EVERY_PAIR),
        ("/api/v1/corpora/private/export/", EVERY_PAIR),
    ],
)
def test_an_author_who_looks_is_marked_exposed(pilot, author, address, exposed):
    pilot.seat(author)
    assert author.post("sessions/", WORKED_TRIAL | {"corpus": "private", "history": "fam0-cc-1"}).status_code == 409
    assert author.browser.get(address.format(row=History.objects.get(name="fam1-we-2").pk)).status_code == 200
    assert exposed_pairs(pilot, author) == exposed


def test_practice_on_a_copy_exposes(pilot, author, private):
    managing.copy_corpus(actor=author.user, corpus=private, name="copy")
    pilot.seat(author).start(corpus="copy", history="fam2-cc-2")
    assert exposed_pairs(pilot, author) == {"fam2-cc"}


def test_auditing_one_study_exposes_its_coordinator_in_anothers(pilot, administrator):
    pilot.close()
    pilot.page("audit/")
    second = Pilot(administrator, slug="second")
    assert exposed_pairs(second, second.seat(pilot.coordinator)) == EVERY_PAIR


def test_a_studys_own_coordinator_is_no_blind_reader_and_a_seated_admin_cannot_look(pilot, administrator):
    assert pilot.seat(administrator).get(pilot.route).status_code == 404
    assert exposed_pairs(pilot, pilot.seat(pilot.coordinator)) == EVERY_PAIR


def test_a_seated_admin_cannot_trace_their_trial_and_is_no_blind_reader(pilot, administrator):
    pilot.next(pilot.seat("ann"))
    served = TrialSession.objects.get(pk=pilot.next(pilot.seat(administrator)).json()["id"]).history
    browser = administrator.browser
    start = served.public_id[:12]
    assert start not in browser.get("/admin/trials/exposure/").text
    assert "R01" not in browser.get("/admin/trials/event/").text
    assert browser.get(f"/admin/trials/history/?public__hash__startswith={start}").status_code == 400
    assert exposed_pairs(pilot, administrator) == EVERY_PAIR
