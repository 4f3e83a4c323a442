"""The audit of a study or of practice: the table of decisions, each decision, the ruling queue and key corrections."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from trials.core.formats import jsontext
from trials.core.formats.text import MAX_NAME_CHARS
from trials.core.memory.built_in import describe
from trials.core.memory.history import Message
from trials.core.memory.packet import Packet, ShownItem, packet_of, positions_of
from trials.core.reports.explanation import USE_NAMES, Casebook, verdict_on, whereabouts
from trials.core.reports.shortfalls import advice, shortfall_tables
from trials.core.tasks.revision.answer import ACTIONS, DecisionAnswer
from trials.core.tasks.revision.corpus import DecisionKey, History, surplus, unmet_needs
from trials.core.tasks.revision.metrics import CAUSE_NAMES, FAILURE_NAMES, KIND_NAMES
from trials.core.tasks.revision.scorer import (
    CAUSE_MEANINGS,
    CAUSES_ON_ITEMS,
    CitationRole,
    citation_roles,
    lost_ids,
    part_for,
    well_formed,
)
from trials.models import AuditRow, Exposure, Ruling
from trials.models.audit import FORMAT
from trials.presentation.charts import Bar, BarChart, BarGroup, chart_download
from trials.presentation.editor.forms import all_valid
from trials.presentation.editor.history import SealedEditor
from trials.presentation.forms import EditForm, FoldedForm, SignedInRequest, paginated, posted, valid_or_refused
from trials.presentation.plain_words import refusals_shown_on
from trials.presentation.reports import Exhibit
from trials.services.keys import showing
from trials.services.studies import amending, audit_queries, study_queries
from trials.services.studies.audit_queries import Scope
from trials.services.studies.study_queries import readers_of

_Marked = list[tuple[Message, CitationRole | None]]


class _Comparison(NamedTuple):
    """One decision's answer beside its key and its packet."""

    row: AuditRow
    answer: DecisionAnswer | None
    key: DecisionKey
    packet: _Marked
    is_whole_thread: bool
    items: list[tuple[ShownItem, _Marked]]
    # Needed records that never reached the packet.
    lost: list[Message]
    cited_but_not_shown: list[str]
    # Why the key rejects the citation: ids that it does not allow, groups with no id cited, and repeated ids.
    surplus: list[str]
    unmet: list[tuple[str, ...]]
    cited_twice: list[str]


def _compare(history: History, packet: Packet, row: AuditRow) -> _Comparison:
    key = history.sealed.key[row.decision_id]
    shown = packet.record_ids
    answer = part_for(well_formed(row.submission.answer, history.sealed.key), row.decision_id)
    cited = answer.evidence_ids if answer else ()
    roles = citation_roles(key, cited, history.sealed.logic, packet)
    return _Comparison(
        row=row,
        answer=answer,
        key=key,
        packet=[(message, roles.get(message.id or "")) for message in _relevant_part(history, packet, cited).messages],
        is_whole_thread=bool(packet.whole_thread),
        items=_traced_items(history, packet, roles),
        lost=[message for message in history.public.messages if roles.get(message.id or "") == "lost"],
        cited_but_not_shown=[record_id for record_id in cited if record_id not in shown],
        surplus=surplus(key, cited),
        unmet=unmet_needs(key, set(cited)),
        cited_twice=[record_id for record_id, times in Counter(cited).items() if times > 1],
    )


def _relevant_part(history: History, packet: Packet, cited: Iterable[str] = ()) -> Packet:
    """Cut a whole thread down to the few messages that concern the history or were cited."""
    if not packet.whole_thread:
        return packet
    return packet_of(history.public, history.sealed.labelled_with_context() | packet.record_ids.intersection(cited))


def _traced_items(
    history: History, packet: Packet, roles: Mapping[str, CitationRole]
) -> list[tuple[ShownItem, _Marked]]:
    """Pair each of the packet's items with the messages that it came from."""

    def sources(item: ShownItem) -> _Marked:
        positions = sorted({*item.origins, *positions_of(history.public, item.ids_in_text)})
        messages = (history.public.messages[position] for position in positions)
        return [(message, roles.get(message.id or "")) for message in messages]

    return [(item, sources(item)) for item in packet.items]


def _causes(scope: Scope) -> tuple[str, ...]:
    has_items = bool(scope.study and (scope.study.rewritten_arms or scope.study.agents))
    scored = [cause for cause in CAUSE_MEANINGS if has_items or cause not in CAUSES_ON_ITEMS]
    return (*scored, *(readers_of(scope.study).causes_of_no_answer if scope.study else [FORMAT]))


class _FilterForm(FoldedForm):
    first = ("trials", "arm", "cause")

    def __init__(self, data: Any, scope: Scope) -> None:
        super().__init__(data)
        found = audit_queries.filter_choices(scope)
        counts = audit_queries.trial_counts(scope)
        blind, exposed = ("blind", "exposed") if scope.study else ("before a reveal", "after a reveal")
        trials = {"": blind, "exposed": exposed, "excluded": "excluded", "all": "all"}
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
        """Describe the filters that are set, in the page's words."""
        chosen = {name: value for name, value in self.cleaned_data.items() if value and name != "trials"}
        said = [f"{name}: {self._offered[name][value]}" for name, value in chosen.items()]
        return ", ".join([f"trials: {self.cleaned_data['trials'] or 'blind'}", *said])


class _Filter(forms.ChoiceField):
    default_error_messages = {
        "invalid_choice": "No row has “%(value)s” any more. Choose another, or clear the filters."
    }


def _any_of(values: Iterable[str], names: Mapping[str, str] = {}) -> dict[str, str]:
    return {"": "any"} | {value: names.get(value, value) for value in values}


class _NoteForm(forms.Form):
    tag = forms.CharField(required=False, max_length=40, widget=forms.TextInput({"list": "known-tags"}))
    text = forms.CharField(required=False, max_length=4000, widget=forms.Textarea({"rows": 2}), label="Comment")


def _open_scope(request: SignedInRequest, slug: str | None = None, name: str | None = None) -> Scope:
    if slug is None:
        return showing.open_practice(actor=request.user, corpus_name=name or "")
    study = study_queries.run(request.user, slug)
    return showing.open_study(actor=request.user, study=study, source=Exposure.Source.AUDIT)


def _render(
    request: SignedInRequest, name: str, scope: Scope, context: dict[str, Any], status: int = 200
) -> HttpResponse:
    route, argument = ("audit", scope.study.slug) if scope.study else ("practice-audit", scope.corpus.name)
    shared = {"study": scope.study, "corpus": scope.corpus, "base": reverse(route, args=[argument])}
    return render(request, name, shared | context, status=status)


@require_safe
def table(request: SignedInRequest, **which: str) -> HttpResponse:
    scope = _open_scope(request, **which)
    form = _FilterForm(request.GET, scope)
    if not form.is_valid():  # Show no rows: applying only the valid filters would look like the requested result.
        return _render(request, "studies/audit.html", scope, {"form": form}, status=400)
    filters = form.cleaned_data
    pages = Paginator(audit_queries.rows(scope, filters), 50)
    pages.count = audit_queries.row_count(scope, filters)
    context = {
        "form": form,
        "page": pages.get_page(request.GET.get("page")),
        "chart": _chart(scope, form),
        "causes": _causes(scope),
    }
    return _render(request, "studies/audit.html", scope, context)


@require_safe
def chart(request: SignedInRequest, **which: str) -> StreamingHttpResponse:
    scope = _open_scope(request, **which)
    name = scope.study.slug if scope.study else f"{scope.corpus.name}-practice"
    form = _FilterForm(request.GET, scope)
    valid_or_refused(form)
    return chart_download(_chart(scope, form), f"{name}-failures.svg")


def _chart(scope: Scope, form: _FilterForm) -> BarChart:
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
    scope = _open_scope(request, **which)
    row = audit_queries.one_row(scope, row_id)
    form = _NoteForm(posted(request))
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
        "view": _compare(history, packet.value, row),
        "searches": packet.value.readers_searches,
        "form": form,
        "notes": row.notes.select_related("author"),
        "tags": audit_queries.filter_choices(scope)["tag"],
    }
    return _render(request, "studies/decision.html", scope, context)


class _ReasonForm(forms.Form):
    reason = forms.CharField(widget=forms.Textarea({"rows": 2}), max_length=amending.MAX_REASON_CHARS)


class _CorrectionForm(_ReasonForm, EditForm):
    pass


class _RulingForm(_ReasonForm):
    field_order = ("verdict", "reason")
    verdict = forms.ChoiceField(
        label="Ruling",
        widget=forms.RadioSelect,
        choices={
            Ruling.Verdict.READER_ERROR.value: "Reader error: the key stands",
            Ruling.Verdict.AMBIGUOUS.value: "Ambiguous: exclude the history under every arm",
            Ruling.Verdict.KEY_WRONG.value: "Key wrong, and not correctable: exclude the history under every arm",
        },
    )
    reason = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 2}),
        help_text="An exclusion needs one, and it goes with the results.",
    )


class _ExplainForm(forms.Form):
    def __init__(self, data: Any, scope: Scope, arms: Sequence[str]) -> None:
        super().__init__(data)
        titles = {name: describe(scope.tag(name)).plain for name in arms}
        self.fields["arm"] = forms.ChoiceField(choices={"": "Every arm", **titles}, required=False)
        self.fields["history"] = forms.CharField(required=False, label="History's id", max_length=MAX_NAME_CHARS)


@require_safe
def explain(request: SignedInRequest, slug: str) -> HttpResponse:
    """Show what each arm should fix or, for one history, what became of each message that it needs."""
    scope = _open_scope(request, slug)
    assert scope.study is not None
    form = _ExplainForm(request.GET, scope, scope.study.protocol.arms)
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        arm = form.cleaned_data["arm"]
        if name := form.cleaned_data["history"]:
            with refusals_shown_on(form):
                context["explained"] = _explained(showing.casebook_within(scope, name, arm), name)
        elif results := study_queries.analysis_of(scope.study).results:
            shortfalls = [one for one in results.shortfalls if not arm or one.arm == arm]
            context["exhibits"] = [Exhibit(*named) for named in shortfall_tables(shortfalls).items() if named[1].rows]
            context["advised"] = [(one, advice(one)) for one in shortfalls if one.shortfall.blame]
            context["has_results"] = bool(results.shortfalls)
    return _render(request, "studies/explain.html", scope, context, status=400 if form.errors else 200)


def _explained(casebook: Casebook, history: str) -> dict[str, Any]:
    asked = casebook.histories[history]
    cases = [
        {
            "verdict": verdict_on(case),
            "needs": [
                (
                    need,
                    asked.lines[need.id],
                    whereabouts(need),
                    [(USE_NAMES[one.use], asked.lines[one.id]) for one in need.instead],
                )
                for need in case.needs
            ],
        }
        for case in casebook.cases
    ]
    return {"history": history, "question": asked.question, "cases": cases}


@require_safe
def queue(request: SignedInRequest, slug: str) -> HttpResponse:
    scope = _open_scope(request, slug)
    page = paginated(request, audit_queries.queue(scope))
    has_answers = bool(page.object_list) or audit_queries.present_cell_totals(scope).exists()
    return _render(request, "studies/queue.html", scope, {"page": page, "has_answers": has_answers})


def cell(request: SignedInRequest, slug: str, cell_id: int) -> HttpResponse:
    scope = _open_scope(request, slug)
    found = audit_queries.cell(scope, cell_id)
    form = _RulingForm(posted(request))
    if form.is_valid():
        with refusals_shown_on(form):
            amending.rule(actor=request.user, cell=found, **form.cleaned_data)
            messages.success(request, f"The ruling on {found.history} is recorded.")
            return redirect("queue", slug)
    history = showing.history_within(scope, found.history)
    packet = found.packet.value
    has_searched = found.packet.arm in found.study.agents

    def packet_read(row: AuditRow) -> Packet:
        return row.submission.session.packet.value if has_searched else packet

    by_submission = groupby(audit_queries.rows_of(scope, found), key=lambda row: row.submission_id)
    lost = lost_ids(history.sealed.key.values(), history.sealed.logic, packet)
    context = {
        "cell": found,
        "history": history,
        "packet": _relevant_part(history, packet),
        "is_whole_thread": bool(packet.whole_thread),
        "items": _traced_items(history, packet, {}),
        "lost": [message for message in history.public.messages if message.id in lost],
        "answers": [[_compare(history, packet_read(row), row) for row in rows] for _, rows in by_submission],
        "has_searched": has_searched,
        "form": form,
        "excluded": found.history_id in study_queries.excluded_ids(found.study),
    }
    return _render(request, "studies/cell.html", scope, context)


def correction(request: SignedInRequest, slug: str, cell_id: int) -> HttpResponse:
    scope = _open_scope(request, slug)
    found = audit_queries.cell(scope, cell_id)
    history = showing.history_within(scope, found.history)
    form = _CorrectionForm(posted(request), initial={"opened_hash": jsontext.digest(history.sealed)})
    editor = SealedEditor(posted(request), history, public_is_fixed=True)
    match = found.history.matched()
    twin = showing.history_within(scope, match) if match else None
    if all_valid(form, editor):
        with refusals_shown_on(form):
            part = editor.sealed(history.sealed.target, history.sealed.policy)
            amending.require_pair_to_differ(history.sealed, part, twin)
            part = editor.check(msgspec.structs.replace(history, sealed=part)).sealed
            amending.rule_with_a_correction(actor=request.user, cell=found, part=part, **form.cleaned_data)
            messages.success(request, f"The key of {found.history} is corrected. The scores as locked are kept.")
            return redirect("report", slug)
    context = {"cell": found, "history": history, "twin": twin, "editor": editor, "form": form}
    if concerned := history.sealed.labelled_with_context():
        context["concerned"] = packet_of(history.public, concerned)
    return _render(request, "studies/correction.html", scope, context)
