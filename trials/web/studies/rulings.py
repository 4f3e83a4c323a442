"""The adjudication queue, and key corrections."""

from itertools import groupby

import msgspec
from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from trials.core.formats import jsontext
from trials.core.memory.packet import packet_of
from trials.core.tasks.revision.scorer import lost_ids
from trials.models import Ruling
from trials.presentation.editor.sealed import SealedEditor
from trials.presentation.editor.tables import all_valid
from trials.presentation.forms import EditForm
from trials.presentation.refusals import refusals_shown_on
from trials.presentation.requests import SignedInRequest, posted
from trials.services.keys import showing
from trials.services.studies import amending, audit_queries, study_queries
from trials.web.studies.audit import opened, scope_context
from trials.web.studies.side_by_side import compare, traced_items, worth_showing


class ReasonForm(forms.Form):
    reason = forms.CharField(widget=forms.Textarea({"rows": 2}), max_length=amending.MAX_REASON_CHARS)


class CorrectionForm(ReasonForm, EditForm):
    pass


class RulingForm(ReasonForm):
    field_order = ("verdict", "reason")
    verdict = forms.ChoiceField(
        label="Ruling",
        widget=forms.RadioSelect,
        choices={
            Ruling.Verdict.READER_ERROR.value: "Reader error: the key stands",
            Ruling.Verdict.AMBIGUOUS.value: "Ambiguous: exclude the history under every arm",
            Ruling.Verdict.KEY_WRONG.value: "Key wrong, and beyond mending: exclude the history under every arm",
        },
    )
    reason = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 2}),
        help_text="An exclusion needs one, and it goes with the results.",
    )


@require_safe
def queue(request: SignedInRequest, slug: str) -> HttpResponse:
    scope = opened(request, slug)
    page = Paginator(audit_queries.queue(scope), 50).get_page(request.GET.get("page"))
    has_answers = bool(page.object_list) or audit_queries.present_cell_totals(scope).exists()
    return render(request, "studies/queue.html", scope_context(scope) | {"page": page, "has_answers": has_answers})


def cell(request: SignedInRequest, slug: str, cell_id: int) -> HttpResponse:
    scope = opened(request, slug)
    found = audit_queries.cell(scope, cell_id)
    form = RulingForm(posted(request))
    if form.is_valid():
        with refusals_shown_on(form):
            amending.rule(actor=request.user, cell=found, **form.cleaned_data)
            messages.success(request, f"The ruling on {found.history} is recorded.")
            return redirect("queue", slug)
    history = showing.history_within(scope, found.history)
    packet = found.packet.value
    by_submission = groupby(audit_queries.rows_of(scope, found), key=lambda row: row.submission_id)
    lost = lost_ids(history.sealed.key.values(), history.sealed.logic, packet)
    context = {
        "cell": found,
        "history": history,
        "packet": worth_showing(history, packet),
        "is_whole_thread": bool(packet.whole_thread),
        "items": traced_items(history, packet, {}),
        "lost": [message for message in history.public.messages if message.id in lost],
        "answers": [[compare(history, packet, row) for row in rows] for _, rows in by_submission],
        "form": form,
        "excluded": found.history_id in study_queries.excluded_ids(found.study),
    }
    return render(request, "studies/cell.html", scope_context(scope) | context)


def correction(request: SignedInRequest, slug: str, cell_id: int) -> HttpResponse:
    scope = opened(request, slug)
    found = audit_queries.cell(scope, cell_id)
    history = showing.history_within(scope, found.history)
    form = CorrectionForm(posted(request), initial={"opened_hash": jsontext.digest(history.sealed)})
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
    return render(request, "studies/correction.html", scope_context(scope) | context)
