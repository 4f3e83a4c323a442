"""A study's own page, its readers, and its amendments."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from trials.models import Participant, Study
from trials.presentation.refusals import refusals_shown_on
from trials.presentation.requests import SignedInRequest, posted, wants_fragment
from trials.services.studies import amending, closing, recruit_queries, seating, study_queries
from trials.services.studies.study_queries import readers_of
from trials.web.studies.designing import protocol_context

_MOST_INVITES_AT_ONCE = 200
_PROBLEMS_ON_OVERVIEW = 50


class InviteForm(forms.Form):
    count = forms.IntegerField(min_value=1, max_value=_MOST_INVITES_AT_ONCE, initial=1, label="How many")
    label = forms.CharField(required=False, max_length=70, label="Your note on who")
    readers_so_far = forms.IntegerField(required=False, widget=forms.HiddenInput)


class UsernameForm(forms.Form):
    username = forms.CharField()


class AmendmentForm(forms.Form):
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
        "invite_form": InviteForm(initial={"readers_so_far": study.participants.count()}),
        "username_form": UsernameForm(),
        "refused": bool(refused_forms),
        "join_link": recruit_queries.link_of(study),
        "why_stopped": study.protocol.recruitment and recruit_queries.why_stopped(study),
        **refused_forms,
    }
    context |= protocol_context(request, study) | _progress(request, study)
    return render(request, "studies/overview.html", context, status=status)


def _progress(request: SignedInRequest, study: Study) -> dict[str, Any]:
    page = Paginator(study_queries.readers(study), 100).get_page(request.GET.get("page"))
    return {
        "totals": study_queries.of_study(study),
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
    page = Paginator(study_queries.problems(study), 200).get_page(request.GET.get("page"))
    return render(request, "studies/problems.html", {"study": study, "page": page})


@require_POST
def invite(request: SignedInRequest, slug: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    form = InviteForm(request.POST)
    if form.is_valid():
        with refusals_shown_on(form):
            invites = seating.invite_several(actor=request.user, study=study, **form.cleaned_data)
            return show_links(request, study, invites)
    # The page now shows the readers as they stand, so its button may add to those.
    form.data = request.POST.dict() | {"readers_so_far": study.participants.count()}
    return _overview_page(request, study, 409, invite_form=form)


@require_POST
def seat_user(request: SignedInRequest, slug: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    form = UsernameForm(request.POST)
    if form.is_valid():
        with refusals_shown_on(form):
            user = study_queries.user_to_seat(form.cleaned_data["username"])
            seated = seating.seat_reader(actor=request.user, study=study, user=user)
            messages.success(
                request, f"{user} is {seated}, in {seated.seat}. They will find the study when they sign in."
            )
            return redirect("study", slug)
    return _overview_page(request, study, 400, username_form=form)


def show_links(request: SignedInRequest, study: Study, invites: list[tuple[Participant, str]]) -> HttpResponse:
    return render(request, "studies/invites.html", {"study": study, "invites": invites})


def amendments(request: SignedInRequest, slug: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    form = AmendmentForm(posted(request))
    if form.is_valid():
        with refusals_shown_on(form):
            amending.add_amendment(actor=request.user, study=study, **form.cleaned_data)
            return redirect("amendments", slug)
    page = Paginator(study_queries.log_of(study), 100).get_page(request.GET.get("page"))
    return render(request, "studies/amendments.html", {"study": study, "form": form, "page": page})


def close(request: SignedInRequest, slug: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    if request.method != "POST":
        return render(request, "studies/close.html", {"study": study, "totals": study_queries.of_study(study)})
    closing.close(actor=request.user, study=study)
    return redirect("report", slug)
