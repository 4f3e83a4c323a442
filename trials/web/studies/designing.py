"""Designing a study: the list of studies, the protocol form and its planner, the preview, the lock and deletion."""

from typing import Any

import msgspec
from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from trials import access
from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.memory.built_in import USUAL, describe
from trials.core.studies.protocol import ASSUMED_GAIN, StudyProtocol, study_protocol
from trials.core.studies.recruitment import PLATFORMS, Recruitment
from trials.core.tasks.revision.files.corpus import ILLUSTRATIVE
from trials.core.tasks.revision.metrics import GATE_METRICS, METRIC_NAMES, PAIR_CORRECT
from trials.errors import NotFoundError
from trials.models import Role, Study, User
from trials.presentation.downloads import attachment
from trials.presentation.editor.forms import RowForm, all_valid, kept_rows, table
from trials.presentation.forms import (
    EditForm,
    FoldedForm,
    SignedInRequest,
    arm_label,
    confirm_deletion,
    corpus_select,
    paginated,
    posted,
    search_field,
)
from trials.presentation.plain_words import refusals_shown_on
from trials.services.corpora import corpus_queries
from trials.services.memories import arm_queries
from trials.services.operations.deleting import StudyDeletion
from trials.services.studies import design, locking, study_queries
from trials.services.studies.study_queries import read_by_people

_OTHER = "other"
_NEW_PROTOCOL = StudyProtocol(slug="", corpus=ILLUSTRATIVE, arms=USUAL["labelled"].arms, overlap=3, qualification=True)
_CORPUS_IS_GONE = {"invalid_choice": "That corpus is retired, or is not granted to you. Choose another."}


def _url_field(label: str) -> forms.CharField:
    return forms.CharField(required=False, label=label, widget=forms.URLInput)


class _RecruitmentFields(forms.Form):
    DETAILS = Recruitment.__struct_fields__

    platform = forms.ChoiceField(
        label="Readers come from",
        choices={"": "Invite links"}
        | {key: platform.title for key, platform in PLATFORMS.items()}
        | {_OTHER: "Another platform"},
        required=False,
    )
    id_parameter = forms.CharField(
        required=False, label="Name of the id", help_text="As in the address: ?name=… It stays with the person."
    )
    visit_parameter = forms.CharField(
        required=False, label="Name of the visit's id", help_text="Lets them come back in another browser."
    )
    idle_minutes = forms.IntegerField(
        required=False, label="Minutes until idle", help_text="Then the next arrival may take their seat."
    )
    completed_url = _url_field("Send those who finish to")
    no_consent_url = _url_field("Send those who decline to")
    screened_out_url = _url_field("Send those who fail to qualify to")

    @staticmethod
    def entries_for(recruitment: Recruitment | None) -> dict[str, Any]:
        if recruitment is None:
            return msgspec.structs.asdict(Recruitment(id_parameter=""))
        names = (recruitment.id_parameter, recruitment.visit_parameter)
        presets = (key for key, preset in PLATFORMS.items() if (preset.id_parameter, preset.visit_parameter) == names)
        return msgspec.structs.asdict(recruitment) | {"platform": next(presets, _OTHER)}

    def recruitment(self) -> dict[str, Any] | None:
        """Return the protocol's `recruitment` table, or None if readers come by invite."""
        platform = self.cleaned_data["platform"]
        if not platform:
            return None
        entered = {name: self.cleaned_data[name] for name in self.DETAILS if self.cleaned_data[name] is not None}
        if preset := PLATFORMS.get(platform):
            entered |= {"id_parameter": preset.id_parameter, "visit_parameter": preset.visit_parameter}
        return entered


_NOT_IN_PROTOCOL = ("opened_hash", *_RecruitmentFields.base_fields)


def _arm_labels() -> list[tuple[str, str]]:
    return [(arm.name, arm_label(arm.name, describe(arm))) for arm in arm_queries.offered()]


def _arm_choices() -> list[tuple[str, str]]:
    return [(arm.name, describe(arm).plain) for arm in arm_queries.offered()]


def _count_field(label: str, help_text: str = "", *, required: bool = False) -> forms.IntegerField:
    return forms.IntegerField(min_value=1, label=label, help_text=help_text, required=required)


class _ProtocolForm(_RecruitmentFields, FoldedForm, EditForm):
    _ESSENTIALS = ("slug", "corpus", "arms", "readers", "overlap", "trials_per_reader")
    _TAKING_PART = ("platform", *_RecruitmentFields.DETAILS, "consent", "qualification", "integrity")
    first = (*_ESSENTIALS, *_TAKING_PART)

    slug = forms.SlugField(
        max_length=60, label="Short name", help_text="Readers see it in their links, so let it tell nothing."
    )
    corpus = forms.ChoiceField()
    arms = forms.MultipleChoiceField(
        choices=_arm_labels, widget=forms.CheckboxSelectMultiple, label="Arms: the memories to compare"
    )
    readers = _count_field("Readers", "Empty: the fewest who cover it all.")
    overlap = _count_field("Overlap", "How many people read each packet.", required=True)
    trials_per_reader = _count_field("Trials per reader", "Empty: as many as the corpus allows.")
    consent = forms.CharField(
        required=False, widget=forms.Textarea({"rows": 3}), label="Consent text", help_text="Empty: no consent step."
    )
    qualification = forms.BooleanField(
        required=False, label="Qualification round", help_text="Three trials with feedback, two to pass, two attempts."
    )
    integrity = forms.BooleanField(
        required=False,
        label="Look for signs of a chat model",
        help_text="Counts copying and pasting, and tells readers so when it asks for consent.",
    )
    question = forms.CharField(required=False, label="Research question", help_text="Readers never see it.")
    word_cap = _count_field("Word cap", "The most that a memory may show.", required=True)
    search = search_field()
    exclude = forms.ChoiceField(choices={"pair": "pair", "family": "family"}, label="A reader gets one history of each")
    feedback = forms.ChoiceField(
        choices={"after_close": "after the close", "immediate": "at once"}, label="Readers see scores"
    )
    seed = forms.IntegerField(required=False, help_text="Decides the schedule, so keep it from readers.")
    assumed_gain = forms.FloatField(
        required=False,
        min_value=0,
        max_value=1,
        widget=forms.NumberInput({"step": "any"}),
        help_text="The true difference that the planner assumes. Ten points is 0.1.",
    )
    invite_days = _count_field("Invites last (days)", required=True)
    consent_version = forms.CharField()
    completion_code = forms.CharField(required=False, help_text="Shown after the last trial.")

    def essentials(self) -> list[forms.BoundField]:
        return self.fields_named(self._ESSENTIALS)

    def taking_part(self) -> list[forms.BoundField]:
        return self.fields_named(self._TAKING_PART)


class _GateForm(RowForm):
    name = forms.CharField()
    metric = forms.ChoiceField(
        choices={name: METRIC_NAMES[name] for name in GATE_METRICS if name != PAIR_CORRECT}, initial="primary"
    )
    arm = forms.ChoiceField(choices=lambda: [("", ""), *_arm_choices()])
    versus = forms.ChoiceField(choices=lambda: [("", "its own rate"), *_arm_choices()], required=False)
    side = forms.ChoiceField(choices={"above": "above", "below": "below"}, initial="above", label="Must be")
    margin = forms.FloatField(widget=forms.NumberInput({"step": "any"}))


class _ProtocolEditor:
    """The protocol's form together with its table of gates."""

    def __init__(self, person: User, data: Any, study: Study | None) -> None:
        # A new study gets its seed now, so that the plan beside the form is the one that will be saved.
        self._original = study.protocol if study else msgspec.structs.replace(_NEW_PROTOCOL, seed=design.new_seed())
        opened = {"opened_hash": study.frozen_protocol.hash} if study else {}
        stored = msgspec.structs.asdict(self._original) | _RecruitmentFields.entries_for(self._original.recruitment)
        self.form = _ProtocolForm(data, initial=stored | opened)
        styles = corpus_queries.usable_styles(person)
        self.form.fields["corpus"] = forms.ChoiceField(
            choices={name: name for name in styles},
            widget=corpus_select(styles),
            error_messages=_CORPUS_IS_GONE,
            help_text="The histories that people will read.",
        )
        self.form.fields["slug"].disabled = study is not None
        gates = [
            msgspec.structs.asdict(gate) | {"side": "above" if gate.below is None else "below", "margin": gate.margin}
            for gate in self._original.gates
        ]
        self.gates = table(_GateForm, data, "gates", gates)

    def is_valid(self) -> bool:
        return all_valid(self.form, self.gates)

    def protocol(self) -> StudyProtocol:
        """Return the protocol from the valid forms, or the initial one if nothing was posted."""
        if not self.form.is_bound:
            return self._original
        gates = [
            {name: row[name] or None for name in ("name", "metric", "arm", "versus")} | {row["side"]: row["margin"]}
            for _, row in kept_rows(self.gates)
        ]
        consent = self.form.cleaned_data["consent"].replace("\r\n", "\n")
        entered = {name: value for name, value in self.form.cleaned_data.items() if name not in _NOT_IN_PROTOCOL}
        entered |= {"gates": gates, "consent": consent, "recruitment": self.form.recruitment()}
        if entered["assumed_gain"] is None:
            entered["assumed_gain"] = ASSUMED_GAIN
        return study_protocol(entered | {"simulated": self._original.simulated})

    def problems(self) -> list[str]:
        found = [f"{field.label}: {error}" for field in self.form for error in field.errors]
        for number, form in enumerate(self.gates, 1):
            found += [f"Gate {number}, {field.label.lower()}: {error}" for field in form for error in field.errors]
        return found


@require_safe
def study_list(request: SignedInRequest) -> HttpResponse:
    page = paginated(request, read_by_people(study_queries.run_by(request.user)))
    return render(request, "studies/list.html", {"page": page, "corpora": corpus_queries.visible(request.user)})


def study_form(request: SignedInRequest, slug: str | None = None) -> HttpResponse:
    access.require_role(request.user, Role.COORDINATOR)
    study = study_queries.run(request.user, slug) if slug else None
    if study and request.method != "POST":
        design.require_in_design(study)
    editor = _ProtocolEditor(request.user, posted(request), study)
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
    data["slug"] = "planned"  # The plan is shown before the study has a name.
    editor = _ProtocolEditor(request.user, data, None)
    editor.is_valid()
    return render(request, "studies/plan.html", _plan(request, editor))


def _plan(request: SignedInRequest, editor: _ProtocolEditor) -> dict[str, Any]:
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
        return {"problems": [error]}


@require_safe
def preview(request: SignedInRequest, slug: str) -> HttpResponse:
    return render(request, "studies/preview.html", {"study": study_queries.run(request.user, slug)})


@require_POST
def preview_trial(request: SignedInRequest, slug: str) -> HttpResponse:
    return redirect("trial", design.preview(actor=request.user, study=study_queries.run(request.user, slug)).pk)


def lock(request: SignedInRequest, slug: str) -> HttpResponse:
    """Show the protocol for confirmation, and lock it only if it has not changed since it was shown."""
    study = study_queries.run(request.user, slug)
    if study.status != Study.Status.DESIGN and request.method != "POST":
        return redirect("study", slug)
    form = EditForm(posted(request), initial={"opened_hash": study.frozen_protocol.hash})
    if form.is_valid():
        with refusals_shown_on(form):
            locking.request(actor=request.user, study=study, **form.cleaned_data)
            return redirect("study", slug)
        # The page will show the current protocol, so a second send may lock that one.
        form.data = {"opened_hash": study.frozen_protocol.hash}
    return render(request, "studies/lock.html", {"study": study, "form": form} | protocol_context(request, study))


def protocol_context(request: SignedInRequest, study: Study) -> dict[str, Any]:
    """Return the context for the cards that show a stored protocol and its plan."""
    plan = locking.plan_or_reason(request.user, study, study.protocol)
    return {
        "protocol": study.protocol,
        "arms": [study.tag(name) for name in study.protocol.arms],
        **({"problems": [plan]} if isinstance(plan, Exception) else {"plan": plan}),
    }


def delete(request: SignedInRequest, slug: str) -> HttpResponse:
    study = study_queries.run(request.user, slug)
    return confirm_deletion(
        request,
        StudyDeletion(request.user, study),
        title=slug,
        back=reverse("study", args=[slug]),
        onward="studies",
        show=lambda context: render(request, "studies/delete.html", context | {"study": study}),
    )


@require_safe
def protocol_file(request: SignedInRequest, slug: str) -> StreamingHttpResponse:
    text = jsontext.pretty(study_queries.run(request.user, slug).protocol)
    return attachment([f"{text}\n".encode()], f"{slug}.study.json", "application/json")
