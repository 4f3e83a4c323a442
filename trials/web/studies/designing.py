"""The list of studies, and the form with its planner."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from trials import access
from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.errors import NotFoundError
from trials.models import Role, Study
from trials.presentation.downloads import attachment
from trials.presentation.forms import EditForm
from trials.presentation.refusals import refusals_shown_on
from trials.presentation.requests import SignedInRequest, posted
from trials.services.corpora import corpus_queries
from trials.services.studies import design, locking, study_queries
from trials.services.studies.study_queries import read_by_people
from trials.web.studies.protocol_form import ProtocolEditor


@require_safe
def study_list(request: SignedInRequest) -> HttpResponse:
    page = Paginator(read_by_people(study_queries.run_by(request.user)), 50).get_page(request.GET.get("page"))
    return render(request, "studies/list.html", {"page": page, "corpora": corpus_queries.visible(request.user)})


def study_form(request: SignedInRequest, slug: str | None = None) -> HttpResponse:
    access.require_role(request.user, Role.COORDINATOR)
    study = study_queries.run(request.user, slug) if slug else None
    if study and request.method != "POST":
        design.require_in_design(study)
    editor = ProtocolEditor(request.user, posted(request), study)
    if editor.is_valid():
        with refusals_shown_on(editor.form):
            if study is None:
                study = design.create(actor=request.user, protocol=editor.protocol())
            else:
                opened_hash = editor.form.cleaned_data["opened_hash"]
                design.change(actor=request.user, study=study, protocol=editor.protocol(), opened_hash=opened_hash)
            messages.success(request, "The protocol is saved. Preview it, and lock it when it is final.")
            return redirect("study", study.slug)
    return render(request, "studies/form.html", {"study": study, "editor": editor} | _plan(request, editor))


@require_POST
def planner(request: SignedInRequest) -> HttpResponse:
    access.require_role(request.user, Role.COORDINATOR)
    data = request.POST.copy()
    data["slug"] = "planned"  # The plan does not wait for a name.
    editor = ProtocolEditor(request.user, data, None)
    editor.is_valid()
    return render(request, "studies/plan.html", _plan(request, editor))


def _plan(request: SignedInRequest, editor: ProtocolEditor) -> dict[str, Any]:
    if problems := editor.problems():
        return {"problems": problems}
    try:
        protocol = editor.protocol()
        address = protocol.recruitment and protocol.recruitment.address_to_paste(f"{settings.REVBENCH_URL}/join/…/")
        _, plan = locking.plan(request.user, protocol)
        return {"plan": plan, "protocol": protocol, "address_to_come": address}
    except InputError as error:
        return {"problems": error.faults or [error.summary]}
    except NotFoundError as error:
        return {"problems": [str(error)]}


@require_safe
def preview(request: SignedInRequest, slug: str) -> HttpResponse:
    return render(request, "studies/preview.html", {"study": study_queries.run(request.user, slug)})


@require_POST
def preview_trial(request: SignedInRequest, slug: str) -> HttpResponse:
    return redirect("trial", design.preview(actor=request.user, study=study_queries.run(request.user, slug)).pk)


def lock(request: SignedInRequest, slug: str) -> HttpResponse:
    """Shows what is about to be fixed for good, and locks exactly that."""
    study = study_queries.run(request.user, slug)
    if study.status != Study.Status.DESIGN and request.method != "POST":
        return redirect("study", slug)
    form = EditForm(posted(request), initial={"opened_hash": study.frozen_protocol.hash})
    if form.is_valid():
        with refusals_shown_on(form):
            locking.request(actor=request.user, study=study, **form.cleaned_data)
            return redirect("study", slug)
        # The page now shows the protocol as it stands, so its button may lock that.
        form.data = {"opened_hash": study.frozen_protocol.hash}
    return render(request, "studies/lock.html", {"study": study, "form": form} | protocol_context(request, study))


def protocol_context(request: SignedInRequest, study: Study) -> dict[str, Any]:
    """For the cards that show a stored protocol and its plan."""
    plan = locking.plan_or_reason(request.user, study, study.protocol)
    return {
        "protocol": study.protocol,
        "arms": [study.tag(name) for name in study.protocol.arms],
        **({"problems": [plan]} if isinstance(plan, str) else {"plan": plan}),
    }


def delete(request: SignedInRequest, slug: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    if request.method != "POST":
        design.require_in_design(study)
        return render(request, "studies/delete.html", {"study": study})
    design.delete(actor=request.user, study=study)
    messages.success(request, f"The draft {slug} is deleted.")
    return redirect("studies")


@require_safe
def protocol_file(request: SignedInRequest, slug: str) -> StreamingHttpResponse:
    text = jsontext.pretty(study_queries.run(request.user, slug).protocol)
    return attachment([f"{text}\n".encode()], f"{slug}.study.json", "application/json")
