"""Runs inside the released data folder, and adds what it takes for every form to be on some page.

It prints the visitors: for each, a session cookie and the pages to start from.
"""

import json

from django.test import Client
from msgspec import convert

from trials.core.studies.protocol import StudyProtocol
from trials.core.studies.recruitment import Recruitment
from trials.core.tasks.revision.examples import WORKED_ANSWER
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.core.tasks.revision.rewording.requests import Models
from trials.models import Analysis, AuditRow, Corpus, Endpoint, Job, JoinLink, RunTrial, Study, TrialSession, User
from trials.services import people
from trials.services.answering import answers, practice, study_trials, trial_sessions
from trials.services.corpora import managing, rewording
from trials.services.studies import amending, closing, design, locking, recruiting, seating

admin = User.objects.get(username="root")
visitors = {}


def visit(name, user, *pages):
    browser = Client()
    browser.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
    visitors[name] = {"session": browser.cookies["sessionid"].value, "pages": ["/", *pages]}


def study(slug, **protocol):
    arms = ("decision_ledger",)
    draft = design.create(actor=admin, protocol=StudyProtocol(slug, "private", arms, overlap=3, seed=1, **protocol))
    locking.lock_now(locking.request(actor=admin, study=draft).pk, lambda: None)
    return Study.objects.get(pk=draft.pk)


def answered(session):
    answers.submit(reader=session.reader, session_id=session.pk, answer=WORKED_ANSWER.as_text())
    return f"/read/{session.pk}/"


consenting, link = seating.invite(actor=admin, study=study("asks", consent="May we?"))
visit("a reader who has yet to consent", consenting.user)
invite = link[link.index("/link/") :]

prompt = study("prompt", feedback="immediate")
between = seating.invite(actor=admin, study=prompt)[0].user
visit(
    "a reader between trials",
    between,
    answered(TrialSession.objects.get(pk=study_trials.next_trial(reader=between, slug="prompt").id)),
)
busy = seating.invite(actor=admin, study=prompt)[0].user
visit("a reader in a trial", busy, f"/read/{study_trials.next_trial(reader=busy, slug='prompt').id}/")

paid = study("paid", completion_code="DONE", recruitment=Recruitment("id"))
join = f"/join/{JoinLink.objects.get(study=paid).secret}/?id=someone"
paused = study("paused", completion_code="DONE", recruitment=Recruitment("id"))
recruiting.change_link(actor=admin, study=paused, action="pause")
closing.close(actor=admin, study=study("over", completion_code="DONE", recruitment=Recruitment("id")))

practising = practice.start(reader=admin, corpus_name="illustrative", history_name="alder-vt-2", arm_name="recent")
trial_sessions.save_draft(session=practising, draft=trial_sessions.Versioned("half an answer", {"page": 1}))
preview = answered(design.preview(actor=admin, study=Study.objects.get(slug="design")))
row = AuditRow.objects.filter(study__slug="closed").first()
amending.add_note(actor=admin, row=row, tag="odd", text="")
Analysis.objects.filter(study__read_by_model=True).update(basis="stale")
people.issue_token(actor=admin, user=admin)
failed = RunTrial.objects.filter(run__by_command=False, run__status="finished", run__task="recall").first()
RunTrial.objects.filter(pk=failed.pk).update(disposition="error")
retired = managing.copy_corpus(actor=admin, corpus=Corpus.objects.get(name="private"), name="retired")
managing.set_retired(actor=admin, corpus=retired, retired=True)
threads = managing.import_corpus(actor=admin, content=generate_corpus("threads", 1, 300, "a seed", style="thread"))
stopped = managing.copy_corpus(actor=admin, corpus=threads, name="stopped")
chat = {"endpoint": Endpoint.objects.filter(kind="chat", in_use=True).first().name}
rewording.request(actor=admin, corpus=stopped, name="new", models=convert({"writer": chat, "checker": chat}, Models))
Job.objects.filter(kind=rewording.REWORD).delete()
stale_report = f"/studies/{Analysis.objects.filter(basis='stale').first().study.slug}/report/"
editable = f"/admin/trials/history/{Corpus.objects.get(name='private').current.histories.first().pk}/change/"
visit(
    "the admin",
    admin,
    editable,
    "/studies/over/erase-ids/",
    f"/read/{practising.pk}/",
    preview,
    f"/studies/closed/audit/{row.pk}/",
    stale_report,
    *(f"/admin/trials/corpus/{corpus.pk}/reword/" for corpus in (threads, stopped)),
)

link = people.issue_link(actor=None, user=people.create_user(actor=None, username="new", roles=["annotator"]))
visitors["a stranger"] = {"session": "", "pages": ["/sign-in/", join, invite, link[link.index("/link/") :]]}
print(json.dumps(visitors))  # noqa: T201
