"""The coordinator's side of recruitment: the join link, and payments."""

from typing import get_args

from django import forms
from django.contrib import messages
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from trials.core.studies.recruitment import ERASE_AFTER_DAYS
from trials.presentation.downloads import BonusForm, bonuses_download, payments_download
from trials.presentation.requests import SignedInRequest, valid_or_refused
from trials.services.studies import closing, recruit_queries, recruiting, study_queries

_DONE = {
    "pause": "The link is paused. People who have a seat can still come back by it.",
    "resume": "The link seats new people again.",
    "replace": "The old link is dead. Paste the new address into the platform.",
}


class _LinkForm(forms.Form):
    do = forms.ChoiceField(choices={action: action for action in get_args(recruiting.LinkAction)})


@require_POST
def change_link(request: SignedInRequest, slug: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    action = valid_or_refused(_LinkForm(request.POST))["do"]
    recruiting.change_link(actor=request.user, study=study, action=action)
    messages.success(request, _DONE[action])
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
def payments_file(request: SignedInRequest, slug: str) -> StreamingHttpResponse:
    return payments_download(request.user, study_queries.run(request.user, slug), request.GET)


@require_safe
def bonuses_file(request: SignedInRequest, slug: str) -> StreamingHttpResponse:
    return bonuses_download(request.user, study_queries.run(request.user, slug), request.GET)
