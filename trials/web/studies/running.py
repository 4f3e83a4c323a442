"""A coordinator's pages for a locked study: its readers, its join link, payments and amendments."""

from typing import Any, get_args

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from trials.core.errors import InputError
from trials.core.studies.recruitment import ERASE_AFTER_DAYS
from trials.models import Participant, Study
from trials.presentation.downloads import BonusForm, bonuses_download, integrity_download, payments_download
from trials.presentation.forms import SignedInRequest, paginated, posted, valid_or_refused, wants_fragment
from trials.presentation.plain_words import refusals_shown_on
from trials.services.studies import amending, closing, recruit_queries, recruiting, seating, study_queries
from trials.services.studies.study_queries import readers_of
from trials.web.studies.designing import protocol_context

_MAX_INVITES_AT_ONCE = 200
_PROBLEMS_ON_OVERVIEW = 50
_LINK_MESSAGES = {
    "pause": "The link is paused. People who have a seat can still come back by it.",
    "resume": "The link seats new people again.",
    "replace": "The old link is dead. Paste the new address into the platform.",
}


class _InviteForm(forms.Form):
    count = forms.IntegerField(min_value=1, max_value=_MAX_INVITES_AT_ONCE, initial=1, label="How many")
    label = forms.CharField(required=False, max_length=70, label="Your note on who")
    readers_so_far = forms.IntegerField(required=False, widget=forms.HiddenInput)


class _UsernameForm(forms.Form):
    username = forms.CharField()


class _AmendmentForm(forms.Form):
    kind = forms.ChoiceField(
        choices={"note": "A note", "exclusion": "Exclude a history", "unblinding": "Unblind before the close"},
        widget=forms.RadioSelect,
        initial="note",
    )
    history = forms.CharField(
        required=False,
        label="History to exclude",
        help_text="Its id. It is left out under every arm. A reader is excluded on their own page.",
    )
    text = forms.CharField(
        widget=forms.Textarea({"rows": 3}), label="What and why", max_length=amending.MAX_REASON_CHARS
    )


class _ExclusionForm(forms.Form):
    reason = forms.CharField(widget=forms.Textarea({"rows": 2}), label="Why", max_length=amending.MAX_REASON_CHARS)


class _LinkForm(forms.Form):
    do = forms.ChoiceField(choices={action: action for action in get_args(recruiting.LinkAction)})


@require_safe
def overview(request: SignedInRequest, slug: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    if run := readers_of(study).run:
        return redirect("run", run.uuid)
    if wants_fragment(request):
        locking = study_queries.lock_progress(study)
        if request.GET.get("while") != study.status or (study.status == Study.Status.DESIGN and not locking):
            return HttpResponse(headers={"HX-Refresh": "true"})
        template = "studies/locking.html" if locking else "studies/progress.html"
        return render(request, template, {"study": study, "locking": locking} | _progress(request, study))
    return _overview_page(request, study)


def _overview_page(
    request: SignedInRequest, study: Study, status: int = 200, **refused_forms: forms.Form
) -> HttpResponse:
    context = {
        "study": study,
        "locking": study_queries.lock_progress(study),
        "invite_form": _InviteForm(initial={"readers_so_far": study.participants.count()}),
        "username_form": _UsernameForm(),
        "refused": bool(refused_forms),
        "join_link": recruit_queries.link_of(study),
        "why_stopped": study.protocol.recruitment and recruit_queries.why_stopped(study),
        **refused_forms,
    }
    context |= protocol_context(request, study) | _progress(request, study)
    return render(request, "studies/overview.html", context, status=status)


def _progress(request: SignedInRequest, study: Study) -> dict[str, Any]:
    page = paginated(request, study_queries.progress_of_readers(study), 100)
    return {
        "totals": study_queries.progress_of_study(study),
        "idle": set(recruit_queries.idle(study).values_list("pk", flat=True)),
        "turned_away": recruit_queries.turned_away(study),
        "page": page,
        "flags": recruit_queries.flags_by_reader(study, page),
        "excluded": study_queries.excluded_readers(study),
        "reported": Paginator(study_queries.problems(study), _PROBLEMS_ON_OVERVIEW).page(1),
    }


@require_safe
def problems(request: SignedInRequest, slug: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    page = paginated(request, study_queries.problems(study), 200)
    return render(request, "studies/problems.html", {"study": study, "page": page})


@require_POST
def invite(request: SignedInRequest, slug: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    form = _InviteForm(request.POST)
    if form.is_valid():
        with refusals_shown_on(form):
            invites = seating.invite_several(actor=request.user, study=study, **form.cleaned_data)
            return _show_links(request, study, invites)
    # The page will show the current readers, so a second send is checked against their count.
    form.data = request.POST.dict() | {"readers_so_far": study.participants.count()}
    return _overview_page(request, study, 409, invite_form=form)


@require_POST
def seat_user(request: SignedInRequest, slug: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    form = _UsernameForm(request.POST)
    if form.is_valid():
        with refusals_shown_on(form):
            user = study_queries.user_to_seat(form.cleaned_data["username"])
            seated = seating.seat_reader(actor=request.user, study=study, user=user)
            messages.success(
                request, f"{user} is {seated}, in {seated.seat}. They will find the study when they sign in."
            )
            return redirect("study", slug)
    return _overview_page(request, study, 400, username_form=form)


def _show_links(request: SignedInRequest, study: Study, invites: list[tuple[Participant, str]]) -> HttpResponse:
    return render(request, "studies/invites.html", {"study": study, "invites": invites})


def amendments(request: SignedInRequest, slug: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    form = _AmendmentForm(posted(request))
    if form.is_valid():
        with refusals_shown_on(form):
            amending.add_amendment(actor=request.user, study=study, **form.cleaned_data)
            return redirect("amendments", slug)
    page = paginated(request, study_queries.log_of(study), 100)
    return render(request, "studies/amendments.html", {"study": study, "form": form, "page": page})


def close(request: SignedInRequest, slug: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    if request.method != "POST":
        return render(request, "studies/close.html", {"study": study, "totals": study_queries.progress_of_study(study)})
    closing.close(actor=request.user, study=study)
    return redirect("report", slug)


def reader(request: SignedInRequest, slug: str, pseudonym: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    participant = study_queries.participant(study, pseudonym)
    if request.method != "POST":
        return _reader_page(request, participant, _ExclusionForm())
    match request.POST.get("do"):
        case "reissue":
            link = seating.reissue_invite(actor=request.user, participant=participant)
            return _show_links(request, study, [(participant, link)])
        case "replace":
            return _show_links(request, study, [seating.invite(actor=request.user, study=study, replaces=participant)])
        case "release":
            seat = seating.release(actor=request.user, participant=participant)
            messages.success(request, f"{seat} is free.".capitalize())
            return redirect("study", slug)
    raise InputError("Use one of the buttons on the reader's page.")


@require_POST
def exclude(request: SignedInRequest, slug: str, pseudonym: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    participant = study_queries.participant(study, pseudonym)
    form = _ExclusionForm(request.POST)
    if form.is_valid():
        with refusals_shown_on(form):
            amending.exclude_reader(actor=request.user, study=study, pseudonym=str(participant), **form.cleaned_data)
            messages.success(
                request, f"{participant} is excluded. The report gives each verdict with and without them."
            )
            return redirect("study", slug)
    return _reader_page(request, participant, form)


def _reader_page(request: SignedInRequest, participant: Participant, form: _ExclusionForm) -> HttpResponse:
    study = participant.study
    context = {
        "study": study,
        "participant": participant,
        "own": study_queries.progress_of_reader(participant),
        "flags": recruit_queries.flags_by_reader(study, [participant]).get(participant.pk),
        "counted": recruit_queries.integrity_of_readers([participant]),
        "is_excluded": participant.pseudonym in study_queries.excluded_readers(study),
        "form": form,
    }
    return render(request, "studies/reader.html", context)


@require_POST
def change_link(request: SignedInRequest, slug: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    action = valid_or_refused(_LinkForm(request.POST))["do"]
    recruiting.change_link(actor=request.user, study=study, action=action)
    messages.success(request, _LINK_MESSAGES[action])
    return redirect("study", slug)


@require_safe
def payments_page(request: SignedInRequest, slug: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    form = BonusForm(request.GET)
    bonus = form.cleaned_data["bonus_per_trial"] if form.is_valid() else None
    rows = recruiting.payments(actor=request.user, study=study, bonus_per_trial=bonus)
    context = {"study": study, "form": form, "rows": rows, "bonus": bonus, "bonuses": recruiting.bonuses(study, rows)}
    if link := recruit_queries.link_of(study):
        context |= {
            "link": link,
            "ids_erased_on": recruit_queries.ids_erased_on(link),
            "erase_after_days": ERASE_AFTER_DAYS,
        }
    return render(request, "studies/payments.html", context)


def erase_ids(request: SignedInRequest, slug: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    if request.POST.get("confirmed") != "yes":
        return render(request, "studies/erase_ids.html", {"study": study})
    closing.erase_ids(actor=request.user, study=study)
    messages.success(request, "The platform ids are erased.")
    return redirect("payments", slug)


@require_safe
def integrity_file(request: SignedInRequest, slug: str) -> StreamingHttpResponse:
    return integrity_download(study_queries.run(request.user, slug))


@require_safe
def payments_file(request: SignedInRequest, slug: str) -> StreamingHttpResponse:
    return payments_download(request.user, study_queries.run(request.user, slug), request.GET)


@require_safe
def bonuses_file(request: SignedInRequest, slug: str) -> StreamingHttpResponse:
    return bonuses_download(request.user, study_queries.run(request.user, slug), request.GET)
