"""The coordinator's page about one reader."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from trials.core.errors import InputError
from trials.models import Participant
from trials.presentation.downloads import integrity_download
from trials.presentation.refusals import refusals_shown_on
from trials.presentation.requests import SignedInRequest
from trials.services.studies import amending, recruit_queries, seating, study_queries
from trials.web.studies.running import show_links


class ExclusionForm(forms.Form):
    reason = forms.CharField(widget=forms.Textarea({"rows": 2}), label="Why", max_length=amending.MAX_REASON_CHARS)


def page(request: SignedInRequest, slug: str, pseudonym: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    participant = study_queries.participant(study, pseudonym)
    if request.method != "POST":
        return _page(request, participant, ExclusionForm())
    match request.POST.get("do"):
        case "reissue":
            link = seating.reissue_invite(actor=request.user, participant=participant)
            return show_links(request, study, [(participant, link)])
        case "replace":
            return show_links(request, study, [seating.invite(actor=request.user, study=study, replaces=participant)])
        case "release":
            seat = seating.release(actor=request.user, participant=participant)
            messages.success(request, f"{seat} is free.".capitalize())
            return redirect("study", slug)
    raise InputError("Use one of the buttons on the reader's page.")


@require_POST
def exclude(request: SignedInRequest, slug: str, pseudonym: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    participant = study_queries.participant(study, pseudonym)
    form = ExclusionForm(request.POST)
    if form.is_valid():
        with refusals_shown_on(form):
            amending.exclude_reader(actor=request.user, study=study, pseudonym=str(participant), **form.cleaned_data)
            messages.success(
                request, f"{participant} is excluded. The report gives each verdict with and without them."
            )
            return redirect("study", slug)
    return _page(request, participant, form)


@require_safe
def integrity_file(request: SignedInRequest, slug: str) -> StreamingHttpResponse:
    return integrity_download(study_queries.run(request.user, slug))


def _page(request: SignedInRequest, participant: Participant, form: ExclusionForm) -> HttpResponse:
    study = participant.study
    context = {
        "study": study,
        "participant": participant,
        "own": study_queries.of_reader(participant),
        "flags": recruit_queries.flags_by_reader(study, [participant]).get(participant.pk),
        "counted": recruit_queries.of_readers([participant]),
        "is_excluded": participant.pseudonym in study_queries.excluded_readers(study),
        "form": form,
    }
    return render(request, "studies/reader.html", context)
