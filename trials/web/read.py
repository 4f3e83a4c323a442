"""The Read page, where any trial is answered."""

from typing import Any
from uuid import UUID

import msgspec
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.formats.text import decode_text
from trials.core.studies.integrity import Counts
from trials.core.tasks.revision.answer import ACTIONS, check_size, placeholder
from trials.core.tasks.revision.scoring.slips import likely_slips
from trials.models import TrialSession
from trials.presentation.requests import SignedInRequest, wants_fragment
from trials.queries import integrity, progress, sessions
from trials.services.answering import answers, clock, drafts
from trials.services.keys import showing
from trials.services.studies import taking_part
from trials.web.practice import picker
from trials.web.studies.reading import next_url

# Only the page knows whether all that was typed has reached the server, so it says so as it pauses.
_DRAFT_STATES = {
    "saved": (messages.INFO, "Your draft is saved."),
    "kept": (messages.WARNING, "Your latest changes are not saved. This browser keeps them, so go on in it."),
    "lost": (messages.ERROR, "Your latest changes are not saved, and this browser could not keep them."),
    "unknown": (messages.INFO, ""),
}


class DraftToSave(msgspec.Struct):
    text: str
    revision: int


@require_safe
def trial(request: SignedInRequest, session_id: UUID) -> HttpResponse:
    session = sessions.own_session(request.user, session_id)
    return _page(request, session, sessions.answer_in_hand(session))


def _page(request: SignedInRequest, session: TrialSession, answer: sessions.AnswerInHand, **more: Any) -> HttpResponse:
    public = session.history.public.outline
    packet = session.packet.value
    editor = {
        **answer._asdict(),
        "placeholder": placeholder(public.decisions).as_text(),
        "options": packet.options,
        "premises": packet.premises,
        "pingSeconds": clock.PING_SECONDS,
        "counts": msgspec.to_builtins(integrity.counts_so_far(session)),
    }
    context = {"public": public, "packet": packet, "answer": answer, "actions": ACTIONS, "editor": editor}
    context |= _result(request, session) | more
    if session.is_practice:
        chosen = {"chosen_history": session.history.name, "chosen_arm": session.packet.arm}
        return render(
            request, "pages/read.html", picker(request, session.history.version.corpus.name) | chosen | context
        )
    own = progress.of_reader(session.participant) if session.participant else None
    ended = taking_part.WHY_ENDED.get(session.ending)
    return render(request, "studies/trial.html", context | {"own": own, "ended": ended})


@require_POST
def save_draft(request: SignedInRequest, session_id: UUID) -> HttpResponse:
    session = sessions.own_session(request.user, session_id)
    draft = jsontext.convert(jsontext.loads(decode_text(request.body)), DraftToSave)
    saved = drafts.save_draft(session=session, text=draft.text, revision=draft.revision)
    reply = {"revision": saved.revision} if saved.accepted else {"revision": saved.revision, "text": saved.text}
    return HttpResponse(jsontext.encode(reply), status=200 if saved.accepted else 409, content_type="application/json")


@require_POST
def score(request: SignedInRequest, session_id: UUID) -> HttpResponse:
    session = sessions.own_session(request.user, session_id)
    text = request.POST.get("answer", "")
    if session.is_practice:
        answers.submit(reader=request.user, session_id=session_id, answer=text)
        return _show_result(request, sessions.own_session(request.user, session_id))
    if session.state == "open" and "confirmed" not in request.POST and (slips := _slips_in(session, text)):
        if wants_fragment(request):
            return render(request, "studies/doubt.html", {"slips": slips})
        return _page(request, session, sessions.answer_in_hand(session)._replace(text=text), slips=slips)
    answers.submit(reader=request.user, session_id=session_id, answer=text, counts=_counts(request))
    url = reverse("trial", args=[session.pk])
    if session.feedback_held and session.participant is not None:  # There is nothing to show, so go straight on.
        url = next_url(session.participant)
    return HttpResponse(headers={"HX-Redirect": url}) if wants_fragment(request) else redirect(url)


def _counts(request: SignedInRequest) -> Counts | None:
    """Counts that cannot be read are taken as none, because they must never cost a reader their answer."""
    try:
        return jsontext.decode(request.POST.get("counts", ""), Counts)
    except InputError:
        return None


def _slips_in(session: TrialSession, text: str) -> list[str]:
    check_size(text)
    return likely_slips(text, session.history.public.outline.decisions, session.packet.value)


@require_POST
def reveal(request: SignedInRequest, session_id: UUID) -> HttpResponse:
    session = sessions.own_session(request.user, session_id)
    showing.reveal(reader=request.user, session=session)
    return _show_result(request, session)


@require_POST
def presence(request: SignedInRequest, session_id: UUID) -> HttpResponse:
    session = sessions.own_session(request.user, session_id)
    clock.report_presence(session=session, present=request.POST.get("present") == "true", counts=_counts(request))
    if "pause" in request.POST and session.study is not None:
        level, draft_state = _DRAFT_STATES.get(request.POST["pause"], _DRAFT_STATES["unknown"])
        messages.add_message(request, level, f"Paused, and the clock is stopped. {draft_state}".strip())
        if request.user.recruited and (recruitment := session.study.protocol.recruitment):
            minutes = f"{recruitment.idle_minutes} minute{pluralize(recruitment.idle_minutes)}"
            messages.warning(request, f"Come back within {minutes}, or your place may go to someone else.")
        return redirect("place" if session.participant else "study", session.study.slug)
    return HttpResponse(status=204)


@require_POST
def report_problem(request: SignedInRequest, session_id: UUID) -> HttpResponse:
    taking_part.report_problem(
        session=sessions.own_session(request.user, session_id), text=request.POST.get("text", "")
    )
    if wants_fragment(request):
        return render(request, "studies/problem_sent.html")
    messages.success(request, "Your report has been sent.")
    return redirect("trial", session_id)


def _result(request: SignedInRequest, session: TrialSession) -> dict[str, Any]:
    revealed = showing.reveal(reader=request.user, session=session) if session.revealed_at else None
    submission = None if session.feedback_held else sessions.latest_submission(session)
    return {"session": session, "submission": submission, "revealed": revealed}


def _show_result(request: SignedInRequest, session: TrialSession) -> HttpResponse:
    if wants_fragment(request):
        return render(request, "parts/result.html", _result(request, session))
    return redirect("trial", session.pk)
