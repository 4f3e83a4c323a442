"""The Read page, where any trial is answered."""

from typing import Any
from uuid import UUID

import msgspec
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from trials.core import jsontext
from trials.core.answer import ACTIONS, FormatError, check_size, parse_answer, placeholder
from trials.doors.requests import SignedInRequest, wants_fragment
from trials.models import TrialSession
from trials.queries import progress, sessions
from trials.services import answers, clock, keys
from trials.services.studies import taking_part
from trials.web.practice import picker
from trials.web.studies.reading import next_url


class DraftToSave(msgspec.Struct):
    text: str
    revision: int


@require_safe
def trial(request: SignedInRequest, session_id: UUID) -> HttpResponse:
    session = sessions.own_session(request.user, session_id)
    return _page(request, session, sessions.answer_in_hand(session))


def _page(request: SignedInRequest, session: TrialSession, answer: sessions.AnswerInHand, **more: Any) -> HttpResponse:
    public, packet = session.history.public.value, session.packet.value
    editor = {
        **answer._asdict(),
        "placeholder": placeholder(public.decisions).as_text(),
        "options": packet.options,
        "premises": packet.premises,
        "pingSeconds": clock.PING_SECONDS,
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
    draft = jsontext.convert(jsontext.loads(jsontext.decode_text(request.body)), DraftToSave)
    saved = answers.save_draft(session=session, text=draft.text, revision=draft.revision)
    reply = {"revision": saved.revision} if saved.accepted else {"revision": saved.revision, "text": saved.text}
    return HttpResponse(jsontext.encode(reply), status=200 if saved.accepted else 409, content_type="application/json")


@require_POST
def score(request: SignedInRequest, session_id: UUID) -> HttpResponse:
    session, text = sessions.own_session(request.user, session_id), request.POST.get("answer", "")
    if session.is_practice:
        receipt = answers.submit(reader=request.user, session_id=session_id, answer=text)
        return _show_result(request, receipt.submission.session)
    if session.state == "open" and "confirmed" not in request.POST and (doubt := _doubt_about(session, text)):
        if wants_fragment(request):
            return render(request, "studies/doubt.html", {"doubt": doubt})
        return _page(request, session, sessions.answer_in_hand(session)._replace(text=text), doubt=doubt)
    answers.submit(reader=request.user, session_id=session_id, answer=text)
    url = reverse("trial", args=[session.pk])
    if session.feedback_held and session.participant is not None:  # There is nothing to show, so go straight on.
        url = next_url(session.participant)
    return HttpResponse(headers={"HX-Redirect": url}) if wants_fragment(request) else redirect(url)


def _doubt_about(session: TrialSession, text: str) -> str | None:
    """Why a final answer may be a slip. This reads the question alone, and never the key."""
    check_size(text)
    decisions = session.history.public.value.decisions
    try:
        answer = parse_answer(text, frozenset(decision.id for decision in decisions))
    except FormatError as error:
        return f"This answer is not well formed, so it would score 0. {error}"
    for part in answer.decisions:
        if part.action != "DEFER" and (part.selected_option_id is None or not part.evidence_ids):
            lack = "cites no record" if part.selected_option_id else "names no option"
            return f"The answer for {part.decision_id} {lack}."
    return None


@require_POST
def reveal(request: SignedInRequest, session_id: UUID) -> HttpResponse:
    session = sessions.own_session(request.user, session_id)
    keys.reveal(reader=request.user, session=session)
    return _show_result(request, session)


@require_POST
def presence(request: SignedInRequest, session_id: UUID) -> HttpResponse:
    session = sessions.own_session(request.user, session_id)
    clock.report_presence(session=session, present=request.POST.get("present") == "true")
    if "pause" in request.POST and session.study is not None:
        messages.info(request, "Paused. Your draft is saved, and the clock is stopped.")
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
    revealed = keys.reveal(reader=request.user, session=session) if session.revealed_at else None
    submission = None if session.feedback_held else sessions.latest_submission(session)
    return {"session": session, "submission": submission, "revealed": revealed}


def _show_result(request: SignedInRequest, session: TrialSession) -> HttpResponse:
    if wants_fragment(request):
        return render(request, "parts/result.html", _result(request, session))
    return redirect("trial", session.pk)
