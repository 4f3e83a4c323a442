"""The Read page, where every trial is answered, and the choice of a practice trial."""

from typing import Any
from uuid import UUID

import msgspec
from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from trials import access
from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.formats.text import decode_text
from trials.core.memory.built_in import public_arms
from trials.core.studies.recruitment import Counts
from trials.core.tasks.revision.answer import ACTIONS, blank_text, check_size, likely_slips, missing_actions
from trials.core.tasks.revision.examples import WORKED_ARM
from trials.core.tasks.revision.files.corpus import ILLUSTRATIVE
from trials.errors import ConflictError, NotFoundError
from trials.models import TrialSession
from trials.presentation.forms import SignedInRequest, paginated, valid_or_refused, wants_fragment
from trials.presentation.messages import with_messages
from trials.services.answering import answers, practice, trial_sessions
from trials.services.corpora import corpus_queries
from trials.services.keys import showing
from trials.services.studies import recruit_queries, study_queries, taking_part
from trials.web.studies.reading import next_url

_MAX_TRIALS_ASKED_ABOUT = 50
# Only the browser knows whether the whole draft has reached the server, so it sends one of these states on a pause.
_DRAFT_STATES = {
    "saved": (messages.INFO, "Your draft is saved."),
    "kept": (messages.WARNING, "Your latest changes are not saved. This browser keeps them, so go on in it."),
    "lost": (messages.ERROR, "Your latest changes are not saved, and this browser could not keep them."),
    "unknown": (messages.INFO, ""),
}


class _TrialChoice(forms.Form):
    corpus = forms.CharField()
    history = forms.CharField()
    arm = forms.CharField(required=False)


@require_safe
def read(request: SignedInRequest) -> HttpResponse:
    try:
        return redirect("trial", practice.open_worked_example(reader=request.user).pk)
    except (ConflictError, NotFoundError):
        # An author has broken or removed the worked example. The other histories can still be read.
        return render(request, "pages/read_empty.html", _picker(request, ILLUSTRATIVE))


@require_POST
def start(request: SignedInRequest) -> HttpResponse:
    choice = valid_or_refused(_TrialChoice(request.POST))
    session = practice.start(
        reader=request.user, corpus_name=choice["corpus"], history_name=choice["history"], arm_name=choice["arm"]
    )
    return redirect("trial", session.pk)


@require_safe
def history_options(request: SignedInRequest) -> HttpResponse:
    corpus = corpus_queries.open_for_practice(request.user, request.GET.get("corpus", ""))
    context = {"histories": corpus_queries.servable_names(corpus), "arms": public_arms(corpus.current.style).values()}
    return render(request, "parts/practice_options.html", context)


@require_POST
def thread_example(request: SignedInRequest) -> HttpResponse:
    return redirect("trial", practice.open_thread_example(reader=request.user).pk)


@require_POST
def back_to_worked_example(request: SignedInRequest, session_id: UUID) -> HttpResponse:
    coming_from = trial_sessions.own_session(request.user, session_id)
    return redirect("trial", practice.open_worked_example(reader=request.user, coming_from=coming_from).pk)


@require_safe
def my_trials(request: SignedInRequest) -> HttpResponse:
    page = paginated(request, trial_sessions.own_with_scores(request.user))
    return render(request, "pages/my_trials.html", {"page": page, "places": study_queries.places_of(request.user)})


def _picker(request: SignedInRequest, preferred: str) -> dict[str, Any]:
    offered = (
        corpus_queries.for_practice(request.user)
        .filter(retired_at=None)
        .exclude(access.corpora_closed_to(request.user))
    )
    if request.user.recruited:
        offered = offered.none()
    corpus = offered.filter(name=preferred).first() or offered.first()
    return {
        "corpora": offered,
        "chosen_corpus": corpus,
        "histories": corpus_queries.servable_names(corpus) if corpus else (),
        "arms": public_arms(corpus.current.style if corpus else "labelled").values(),
        "chosen_arm": WORKED_ARM,
    }


@require_safe
def trial(request: SignedInRequest, session_id: UUID) -> HttpResponse:
    session = trial_sessions.own_session(request.user, session_id)
    return _trial_page(request, session, trial_sessions.opening_answer(session))


def _trial_page(
    request: SignedInRequest, session: TrialSession, answer: trial_sessions.Versioned, **more: Any
) -> HttpResponse:
    public = session.history.public.outline
    packet = session.packet.value
    editor = {
        "draft": msgspec.to_builtins(answer),
        "blank": blank_text(public.decisions),
        "options": packet.options,
        "premises": packet.premises,
        "pingSeconds": trial_sessions.PING_SECONDS,
        "counts": msgspec.to_builtins(recruit_queries.integrity_so_far(session)),
    }
    context = {"public": public, "packet": packet, "answer": answer, "actions": ACTIONS, "editor": editor}
    context |= _result_context(request, session) | more
    if session.is_practice:
        picker = _picker(request, session.history.version.corpus.name)
        chosen = {"chosen_history": session.history.name, "chosen_arm": session.packet.arm}
        return with_messages(render(request, "pages/read.html", picker | chosen | context), packet.messages)
    context |= {
        "own": study_queries.progress_of_reader(session.participant) if session.participant else None,
        "ended": taking_part.WHY_ENDED.get(session.ending),
        "problems_sent": trial_sessions.problems_sent(session),
    }
    return with_messages(render(request, "studies/trial.html", context), packet.messages)


@require_POST
def save_draft(request: SignedInRequest, session_id: UUID) -> HttpResponse:
    session = trial_sessions.own_session(request.user, session_id)
    draft = jsontext.convert(jsontext.loads(decode_text(request.body)), trial_sessions.Versioned)
    stored = trial_sessions.save_draft(session=session, draft=draft)
    return _as_json(stored, status=200 if stored == draft else 409)


@login_not_required
@require_safe
def ended(request: HttpRequest) -> HttpResponse:
    """Tell a browser which trials have ended, so that it deletes their drafts. Only a trial's reader knows its id."""
    asked = request.GET.getlist("trial")[:_MAX_TRIALS_ASKED_ABOUT]
    return _as_json(trial_sessions.no_longer_open(jsontext.convert(asked, list[UUID])))


def _as_json(content: object, status: int = 200) -> HttpResponse:
    return HttpResponse(jsontext.encode(content), status=status, content_type="application/json")


@require_POST
def score(request: SignedInRequest, session_id: UUID) -> HttpResponse:
    session = trial_sessions.own_session(request.user, session_id)
    text = request.POST.get("answer", "")
    check_size(text)
    version = jsontext.decode(request.POST["version"], trial_sessions.Version) if "version" in request.POST else None
    try:
        if not session.is_practice and session.state == "open":
            if version is not None:
                trial_sessions.require_latest_draft(session_id, trial_sessions.Versioned(text, version))
            if objections := _objections(session, text, confirmed="confirmed" in request.POST):
                return _show_objections(request, session, text, objections)
        answers.submit(
            reader=request.user, session_id=session_id, answer=text, counts=_counts(request), version=version
        )
    except trial_sessions.OvertakenError as error:
        if wants_fragment(request):
            return _as_json(error.stored, status=409)
        messages.warning(request, str(error))
        return _show_objections(request, session, text, {})
    if session.is_practice:
        return _show_result(request, trial_sessions.own_session(request.user, session_id))
    _send_unsent_problem(request, session)
    url = reverse("trial", args=[session.pk])
    if session.feedback_held and session.participant is not None:  # There is nothing to show, so go straight on.
        url = next_url(session.participant)
    return HttpResponse(headers={"HX-Redirect": url}) if wants_fragment(request) else redirect(url)


def _objections(session: TrialSession, text: str, *, confirmed: bool) -> dict[str, Any]:
    """Return what holds up a final answer: a refusal, or likely slips that the reader may confirm."""
    decisions = session.history.public.outline.decisions
    if refusal := missing_actions(text, decisions):
        return {"refusal": refusal}
    slips = [] if confirmed else likely_slips(text, decisions, session.packet.value)
    return {"slips": slips} if slips else {}


def _show_objections(
    request: SignedInRequest, session: TrialSession, text: str, objections: dict[str, Any]
) -> HttpResponse:
    if wants_fragment(request):
        return render(request, "studies/doubt.html", objections)
    answer = trial_sessions.Versioned(text, trial_sessions.opening_answer(session).version)
    return _trial_page(request, session, answer, **objections)


def _send_unsent_problem(request: SignedInRequest, session: TrialSession) -> None:
    """Send a problem report that was typed but not sent, since the reader is about to leave the page."""
    text = request.POST.get("problem", "")
    if not text.strip():
        return
    try:
        taking_part.report_problem(session=session, text=text)
        messages.success(request, "Your problem report was sent with your answer.")
    except (InputError, ConflictError) as error:
        messages.warning(request, f"Your answer is recorded, but your report was not sent. {error}\n{text}")


def _counts(request: SignedInRequest) -> Counts | None:
    """Parse the integrity counts. Malformed ones are ignored, because they must never cost a reader their answer."""
    try:
        return jsontext.decode(request.POST.get("counts", ""), Counts)
    except InputError:
        return None


@require_POST
def reveal(request: SignedInRequest, session_id: UUID) -> HttpResponse:
    session = trial_sessions.own_session(request.user, session_id)
    showing.reveal(reader=request.user, session=session)
    return _show_result(request, session)


@require_POST
def presence(request: SignedInRequest, session_id: UUID) -> HttpResponse:
    session = trial_sessions.own_session(request.user, session_id)
    trial_sessions.report_presence(
        session=session, present=request.POST.get("present") == "true", counts=_counts(request)
    )
    if "pause" in request.POST and session.study is not None:
        level, draft_state = _DRAFT_STATES.get(request.POST["pause"], _DRAFT_STATES["unknown"])
        messages.add_message(request, level, f"Paused, and the clock is stopped. {draft_state}".strip())
        if request.user.recruited and (recruitment := session.study.protocol.recruitment):
            minutes = f"{recruitment.idle_minutes} minute{pluralize(recruitment.idle_minutes)}"
            also = "" if session.participant and session.participant.answered else "and keep this page open, "
            messages.warning(request, f"Come back within {minutes}, {also}or your place may go to someone else.")
        return redirect("place" if session.participant else "study", session.study.slug)
    return HttpResponse(status=204)


@require_POST
def report_problem(request: SignedInRequest, session_id: UUID) -> HttpResponse:
    session = trial_sessions.own_session(request.user, session_id)
    taking_part.report_problem(session=session, text=request.POST.get("problem", ""))
    if wants_fragment(request):
        context = {"session": session, "problems_sent": trial_sessions.problems_sent(session)}
        return render(request, "studies/problems_sent.html", context)
    messages.success(request, "Your report has been sent.")
    return redirect("trial", session_id)


def _result_context(request: SignedInRequest, session: TrialSession) -> dict[str, Any]:
    revealed = showing.reveal(reader=request.user, session=session) if session.revealed_at else None
    submission = None if session.feedback_held else trial_sessions.latest_submission(session)
    no_action = submission and missing_actions(submission.answer, session.history.public.outline.decisions)
    return {"session": session, "submission": submission, "revealed": revealed, "no_action": no_action}


def _show_result(request: SignedInRequest, session: TrialSession) -> HttpResponse:
    if wants_fragment(request):
        return render(request, "parts/result.html", _result_context(request, session))
    return redirect("trial", session.pk)
