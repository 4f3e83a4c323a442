"""The audit of a study, or of the practice on a corpus: a table of decisions, and each one in full."""

from collections.abc import Iterable, Mapping
from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from trials.core.memory.built_in import describe
from trials.core.tasks.revision.answer import ACTIONS
from trials.core.tasks.revision.metrics import CAUSE_NAMES, FAILURE_NAMES, KIND_NAMES
from trials.core.tasks.revision.scorer import CAUSE_MEANINGS, CAUSES_ON_ITEMS
from trials.models import Exposure
from trials.models.audit import FORMAT
from trials.presentation.charts import Bar, BarChart, BarGroup, chart_download
from trials.presentation.forms import FoldedForm
from trials.presentation.refusals import refusals_shown_on
from trials.presentation.requests import SignedInRequest, posted, valid_or_refused
from trials.services.keys import showing
from trials.services.studies import amending, audit_queries, study_queries
from trials.services.studies.audit_queries import Scope
from trials.services.studies.study_queries import readers_of
from trials.web.studies.side_by_side import compare


def _causes(scope: Scope) -> tuple[str, ...]:
    has_items = bool(scope.study and scope.study.rewritten_arms)
    scored = [cause for cause in CAUSE_MEANINGS if has_items or cause not in CAUSES_ON_ITEMS]
    return (*scored, *(readers_of(scope.study).causes_of_no_answer if scope.study else [FORMAT]))


class FilterForm(FoldedForm):
    first = ("trials", "arm", "cause")

    def __init__(self, data: Any, scope: Scope) -> None:
        super().__init__(data)
        found = audit_queries.filter_choices(scope)
        counts = audit_queries.trial_counts(scope)
        exposed = "exposed" if scope.study else "after a reveal"
        trials = {
            "": "blind" if scope.study else "before a reveal",
            "exposed": exposed,
            "excluded": "excluded",
            "all": "all",
        }
        self._offered: dict[str, dict[str, str]] = {
            "trials": {name: f"{label} ({counts[name or 'blind']})" for name, label in trials.items()},
            "decision": _any_of(["target", "control"]),
            "reader": _any_of(found["reader"]),
            "arm": {"": "any"} | {name: describe(scope.tag(name)).plain for name in found["arm"]},
            "kind": _any_of(found["kind"], KIND_NAMES),
            "family": _any_of(found["family"]),
            "expected": _any_of(ACTIONS),
            "given": _any_of(ACTIONS),
            "failure": {"": "any or none", "any": "any failure", "none": "none"} | FAILURE_NAMES,
            "cause": _any_of(_causes(scope), CAUSE_NAMES),
            "tag": _any_of(found["tag"]),
        }
        self.fields = {name: _Filter(choices=choices, required=False) for name, choices in self._offered.items()}

    def applied(self) -> str:
        """The filters that are set, in the page's words."""
        chosen = {name: value for name, value in self.cleaned_data.items() if value and name != "trials"}
        said = [f"{name}: {self._offered[name][value]}" for name, value in chosen.items()]
        return ", ".join([f"trials: {self.cleaned_data['trials'] or 'blind'}", *said])


class _Filter(forms.ChoiceField):
    default_error_messages = {
        "invalid_choice": "No row has “%(value)s” any more. Choose another, or clear the filters."
    }


def _any_of(values: Iterable[str], names: Mapping[str, str] = {}) -> dict[str, str]:
    return {"": "any"} | {value: names.get(value, value) for value in values}


class NoteForm(forms.Form):
    tag = forms.CharField(required=False, max_length=40, widget=forms.TextInput({"list": "known-tags"}))
    text = forms.CharField(required=False, max_length=4000, widget=forms.Textarea({"rows": 2}), label="Comment")


def opened(request: SignedInRequest, slug: str | None = None, name: str | None = None) -> Scope:
    if slug is None:
        return showing.open_practice(actor=request.user, corpus_name=name or "")
    return showing.open_study(
        actor=request.user, study=study_queries.run(request.user, slug), source=Exposure.Source.AUDIT
    )


def scope_context(scope: Scope) -> dict[str, Any]:
    base = (
        reverse("audit", args=[scope.study.slug])
        if scope.study
        else reverse("practice-audit", args=[scope.corpus.name])
    )
    return {"study": scope.study, "corpus": scope.corpus, "base": base}


@require_safe
def table(request: SignedInRequest, **which: str) -> HttpResponse:
    scope = opened(request, **which)
    form = FilterForm(request.GET, scope)
    if not form.is_valid():  # Rows under the other filters alone would pass for what was asked.
        return render(request, "studies/audit.html", scope_context(scope) | {"form": form}, status=400)
    filters = form.cleaned_data
    pages = Paginator(audit_queries.rows(scope, filters), 50)
    pages.count = audit_queries.row_count(scope, filters)
    context = {
        "form": form,
        "page": pages.get_page(request.GET.get("page")),
        "chart": _chart(scope, form),
        "causes": _causes(scope),
    }
    return render(request, "studies/audit.html", scope_context(scope) | context)


@require_safe
def chart(request: SignedInRequest, **which: str) -> StreamingHttpResponse:
    scope = opened(request, **which)
    name = scope.study.slug if scope.study else f"{scope.corpus.name}-practice"
    form = FilterForm(request.GET, scope)
    valid_or_refused(form)
    return chart_download(_chart(scope, form), f"{name}-failures.svg")


def _chart(scope: Scope, form: FilterForm) -> BarChart:
    study = scope.study
    source = f"Study {study.slug}, scores version {study.score_version}" if study else "Practice"
    status = study.corpus_status if study else scope.corpus.current.status
    simulated = "SIMULATED readers. " if study and study.protocol.simulated else ""
    return BarChart(
        title="Decisions that failed, by arm and cause",
        series=[CAUSE_NAMES[cause] for cause in _causes(scope)],
        groups=[
            BarGroup(arm, scope.tag(arm).label, [Bar(failed[cause], total) for cause in _causes(scope)])
            for arm, (total, failed) in audit_queries.failures_by_arm(scope, form.cleaned_data).items()
        ],
        captions=[
            f"{source}. Corpus {scope.corpus.name}, status {status}.",
            f"{simulated}Exploratory counts. Filtered to {form.applied()}.",
        ],
    )


def decision(request: SignedInRequest, row_id: int, **which: str) -> HttpResponse:
    scope = opened(request, **which)
    row = audit_queries.one_row(scope, row_id)
    form = NoteForm(posted(request))
    if request.POST.get("remove", "").isdecimal():
        amending.remove_note(actor=request.user, row=row, note_id=int(request.POST["remove"][:18]))
        return redirect(request.get_full_path())
    if form.is_valid():
        with refusals_shown_on(form):
            amending.add_note(actor=request.user, row=row, **form.cleaned_data)
            return redirect(request.get_full_path())
    history = showing.history_within(scope, row.history)
    packet = row.submission.session.packet
    context = {
        "row": row,
        "arm": scope.tag(packet.arm),
        "history": history,
        "view": compare(history, packet.value, row),
        "form": form,
        "notes": row.notes.select_related("author"),
        "tags": audit_queries.filter_choices(scope)["tag"],
    }
    return render(request, "studies/decision.html", scope_context(scope) | context)
