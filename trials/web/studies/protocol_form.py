"""The study form, which reads and writes a protocol."""

from typing import Any

import msgspec
from django import forms

from trials.core.memory.built_in import USUAL, describe
from trials.core.studies.protocol import ASSUMED_GAIN, StudyProtocol, study_protocol
from trials.core.tasks.revision.files.corpus import ILLUSTRATIVE
from trials.core.tasks.revision.metrics import GATE_METRICS, METRIC_NAMES, PAIR_CORRECT
from trials.models import Study, User
from trials.presentation.arm_choices import arm_label, corpus_select
from trials.presentation.editor.tables import RowForm, all_valid, kept_rows, table
from trials.presentation.forms import EditForm, FoldedForm
from trials.services.corpora import corpus_queries
from trials.services.memories import arm_queries
from trials.services.studies import design
from trials.web.studies.recruitment_form import RecruitmentFields

_NEW = StudyProtocol(slug="", corpus=ILLUSTRATIVE, arms=USUAL["labelled"].arms, overlap=3, qualification=True)
_NOT_IN_PROTOCOL = ("opened_hash", *RecruitmentFields.base_fields)
_CORPUS_IS_GONE = {"invalid_choice": "That corpus is retired, or is not granted to you. Choose another."}


def _arm_labels() -> list[tuple[str, str]]:
    return [(arm.name, arm_label(arm.name, describe(arm))) for arm in arm_queries.offered()]


def _arm_choices() -> list[tuple[str, str]]:
    return [(arm.name, describe(arm).plain) for arm in arm_queries.offered()]


def _count(label: str, help_text: str = "", *, required: bool = False) -> forms.IntegerField:
    return forms.IntegerField(min_value=1, label=label, help_text=help_text, required=required)


class ProtocolForm(RecruitmentFields, FoldedForm, EditForm):
    _ESSENTIALS = ("slug", "corpus", "arms", "readers", "overlap", "trials_per_reader")
    _TAKING_PART = ("platform", *RecruitmentFields.DETAILS, "consent", "qualification", "integrity")
    first = (*_ESSENTIALS, *_TAKING_PART)

    slug = forms.SlugField(
        max_length=60, label="Short name", help_text="Readers see it in their links, so let it tell nothing."
    )
    corpus = forms.ChoiceField()
    arms = forms.MultipleChoiceField(
        choices=_arm_labels, widget=forms.CheckboxSelectMultiple, label="Arms: the memories to compare"
    )
    readers = _count("Readers", "Empty: the fewest who cover it all.")
    overlap = _count("Overlap", "How many people read each packet.", required=True)
    trials_per_reader = _count("Trials per reader", "Empty: as many as the corpus allows.")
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
    word_cap = _count("Word cap", "The most that a memory may show.", required=True)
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
    invite_days = _count("Invites last (days)", required=True)
    consent_version = forms.CharField()
    completion_code = forms.CharField(required=False, help_text="Shown after the last trial.")

    def essentials(self) -> list[forms.BoundField]:
        return self.fields_named(self._ESSENTIALS)

    def taking_part(self) -> list[forms.BoundField]:
        return self.fields_named(self._TAKING_PART)


class GateForm(RowForm):
    name = forms.CharField()
    metric = forms.ChoiceField(
        choices={name: METRIC_NAMES[name] for name in GATE_METRICS if name != PAIR_CORRECT}, initial="primary"
    )
    arm = forms.ChoiceField(choices=lambda: [("", ""), *_arm_choices()])
    versus = forms.ChoiceField(choices=lambda: [("", "its own rate"), *_arm_choices()], required=False)
    side = forms.ChoiceField(choices={"above": "above", "below": "below"}, initial="above", label="Must be")
    margin = forms.FloatField(widget=forms.NumberInput({"step": "any"}))


class ProtocolEditor:
    """A new study's form opens with its random seed, so that the plan beside it is the one that will be saved."""

    def __init__(self, person: User, data: Any, study: Study | None) -> None:
        self._original = study.protocol if study else msgspec.structs.replace(_NEW, seed=design.new_seed())
        opened = {"opened_hash": study.frozen_protocol.hash} if study else {}
        stored = msgspec.structs.asdict(self._original) | RecruitmentFields.entries_for(self._original.recruitment)
        self.form = ProtocolForm(data, initial=stored | opened)
        styles = corpus_queries.usable_styles(person)
        choices = {name: name for name in styles}
        # Without this the browser would pick the first corpus, and a save would switch to it unasked.
        choices.setdefault(self._original.corpus, f"{self._original.corpus} (no longer available)")
        self.form.fields["corpus"] = forms.ChoiceField(
            choices=choices,
            widget=corpus_select(styles),
            error_messages=_CORPUS_IS_GONE,
            help_text="The histories that people will read.",
        )
        self.form.fields["slug"].disabled = study is not None
        gates = [
            msgspec.structs.asdict(gate) | {"side": "above" if gate.below is None else "below", "margin": gate.margin}
            for gate in self._original.gates
        ]
        self.gates = table(GateForm, data, "gates", gates)

    def is_valid(self) -> bool:
        return all_valid(self.form, self.gates)

    def protocol(self) -> StudyProtocol:
        """From valid forms, or the one that the form opens with."""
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
