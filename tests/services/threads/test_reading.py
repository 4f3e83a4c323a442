"""Practice and studies."""

import json

import pytest
from django.core.management import CommandError, call_command

from tests.support.bundles import unzipped, zipped
from tests.support.forms import form_values
from tests.support.people import Person, run_jobs
from tests.support.samples import corpus_of
from tests.support.studies import Pilot, right_answer
from tests.support.threads import oven_document, short_document, short_threads
from trials.core import instructions_text
from trials.core.studies import protocol
from trials.core.tasks.revision.examples import THREAD_HISTORY
from trials.core.tasks.revision.files.corpus import illustrative_thread
from trials.models import Amendment, AuditRow, Cell, Packet, Study, TrialSession
from trials.services.corpora import managing

ARMS = ["needed_only", "full_history"]


@pytest.fixture
def pilot(coordinator, private):
    return Pilot(coordinator, arms=ARMS)


@pytest.fixture
def closed(pilot):
    for name in ("one", "two"):
        pilot.answer(pilot.seat(name))
    pilot.close()
    return pilot


def practise(person, history, arm="bm25", corpus="private"):
    return person.post("sessions/", {"corpus": corpus, "history": history.id, "arm": arm})


def test_the_guides_answer_scores_1_on_the_trial_that_it_opens(annotator):
    worked_answer = annotator.browser.get("/guide/threads/").context["worked_answer"]
    page = annotator.browser.post("/read/thread-example/", follow=True)
    assert annotator.submit(page.context["session"].pk, worked_answer).json()["score"]["primary"] == 1


def test_the_built_in_thread_takes_another_name_if_its_own_is_taken(annotator):
    managing.import_corpus(actor=None, content=corpus_of(oven_document()), name="illustrative-thread")
    page = annotator.browser.post("/read/thread-example/", follow=True)
    assert page.context["session"].history.name == THREAD_HISTORY


def test_a_trial_has_the_answer_form_and_no_label(author, private):
    history = short_threads().histories[0]
    session = practise(author, history).json()
    assert session["options"] == history.public.options
    assert {message["type"] for message in session["packet"]["messages"]} == {None}


def test_threads_have_their_own_instructions(annotator):
    assert annotator.get("instructions/?style=thread").json()["text"] == instructions_text("thread")
    assert annotator.get("instructions/?style=other").status_code == 400


@pytest.mark.parametrize(
    ("arm", "cause"), [("needed_only", "made from the key"), ("decision_ledger", "no such labels")]
)
def test_an_arm_is_refused_in_practice(author, private, arm, cause):
    assert cause in practise(author, short_threads().histories[0], arm).json()["detail"]


def test_a_study_refuses_an_arm_that_needs_labels(coordinator, private):
    reply = coordinator.post("studies/", {"slug": "s", "corpus": "private", "arms": ["bm25", "summary_recent"]})
    assert "no such labels" in reply.text


def test_nobody_reads_two_histories_of_a_family(coordinator, private):
    pilot = Pilot(coordinator, arms=ARMS, exclude="pair")
    sessions = TrialSession.objects.filter(pk__in=pilot.answer(pilot.seat("one")))
    assert sorted(sessions.values_list("history__family", flat=True)) == sorted(
        {history.family for history in short_threads().histories}
    )


def test_the_study_locks_the_instructions_for_threads(pilot):
    assert Study.objects.get().instructions == instructions_text("thread")


def test_one_history_exposes_its_family_under_any_name(coordinator, private):
    reader = Person("one", "annotator", "author")
    renamed = json.loads(json.dumps(short_document()).replace('"t-', '"other-').replace('"f-', '"other-'))
    managing.import_corpus(actor=None, content=corpus_of(renamed), name="renamed")
    seen = short_threads().histories[0]
    practise(reader, seen, corpus="renamed")
    pilot = Pilot(coordinator, arms=ARMS)
    pilot.answer(pilot.seat(reader, allow_exposed=True))
    pilot.close()
    assert {row["family"] for row in pilot.results() if row["exposed"]} == {seen.family}


def test_a_whole_thread_is_not_stored_again_as_a_packet(pilot):
    stored = Packet.objects.filter(arm="full_history", public__thread__isnull=False)
    assert max(len(packet.body.packed) for packet in stored) < 300


def test_each_attempt_at_qualifying_has_every_action():
    _, names = protocol.ROUNDS["thread"]
    actions = [illustrative_thread().history(name).sealed.target_key.action for name in names]
    assert sorted(actions[:3]) == sorted(actions[3:]) == ["DEFER", "RETAIN", "REVISE"]


def test_readers_qualify_on_the_built_in_thread(coordinator, private):
    pilot = Pilot(coordinator, arms=ARMS, qualification=True)
    answered = pilot.answer(pilot.seat("one"))
    corpora = [TrialSession.objects.get(pk=pk).history.version.corpus.name for pk in answered]
    assert corpora == ["illustrative-thread"] * 3 + ["private"] * 2


def test_a_study_trial_names_no_arm_and_no_label(pilot):
    reader = pilot.seat("one")
    session = pilot.next(reader).json()
    page = reader.browser.get(f"/read/{session['id']}/").text
    assert not any(word in page + json.dumps(session) for word in (*ARMS, "CEILING", "obstacles", "paraphrase"))
    assert reader.submit(session["id"], right_answer(session["id"])).status_code == 201


def test_the_report_labels_the_ceiling_and_says_that_the_phrasings_are_public(closed):
    page = closed.page("report/").text
    assert "CEILING" in page
    assert "phrasings of generated threads are public" in page


def test_every_decision_opens_in_the_audit(closed):
    pages = [closed.page(f"audit/{row.pk}/") for row in AuditRow.objects.all()]
    assert [page.status_code for page in pages] == [200] * 8


def test_the_audit_shows_only_what_matters_of_a_whole_thread(closed):
    row = AuditRow.objects.filter(submission__session__packet__arm="full_history").first()
    context = closed.page(f"audit/{row.pk}/").context
    assert {message.id for message, _ in context["view"].packet} == context["history"].sealed.labelled_with_context()


def test_a_label_is_corrected_and_the_study_still_verifies(closed, tmp_path):
    cell = Cell.objects.filter(packet__arm="full_history").first()
    path = f"queue/{cell.pk}/correct/"
    changes = {"reason": "It is in other words.", "labels-0-obstacles": "paraphrase"}
    closed.form(path, form_values(closed.page(path)) | changes)
    run_jobs()
    assert Amendment.objects.count() == 1
    call_command("verify", zipped(tmp_path, unzipped(closed.get("bundle.zip"))))


def test_the_bundle_verifies(closed, tmp_path, capsys):
    call_command("verify", zipped(tmp_path, unzipped(closed.get("bundle.zip"))))
    assert Study.objects.get().lock_hash in capsys.readouterr().out


def test_a_bundle_with_an_altered_thread_fails(closed, tmp_path):
    files = unzipped(closed.get("bundle.zip"))
    text = short_threads().histories[0].public.messages[5].text
    files["corpus.json"] = files["corpus.json"].replace(json.dumps(text, ensure_ascii=False), '"Altered."')
    with pytest.raises(CommandError, match="was altered"):
        call_command("verify", zipped(tmp_path, files))


def test_the_ceiling_is_made_again_when_the_key_changes(author):
    managing.import_corpus(actor=None, content=corpus_of(oven_document()))
    run_jobs()
    changed = oven_document() | {"name": "changed"}
    changed["histories"][0]["sealed"]["records"][7]["obstacles"] = ["paraphrase"]
    managing.import_corpus(actor=None, content=corpus_of(changed))
    run_jobs()
    on_the_thread = Packet.objects.filter(public__thread__isnull=False)
    assert on_the_thread.filter(arm="needed_only").count() == 2
    assert on_the_thread.filter(arm="bm25").count() == 1
