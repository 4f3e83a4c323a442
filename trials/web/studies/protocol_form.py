"""The study form, which reads and writes a protocol."""

from typing import Any

import msgspec
from django import forms

from trials.core.memory.built_in import describe
from trials.core.studies.planner import ASSUMED_GAIN
from trials.core.studies.protocol import StudyProtocol, study_protocol
from trials.core.tasks.revision.files.illustrative import ILLUSTRATIVE
from trials.core.tasks.revision.scoring.score import METRICS, PAIR_CORRECT
from trials.models import Study, User
from trials.presentation.editor.tables import RowForm, all_valid, kept_rows, table
from trials.presentation.forms import EditForm
from trials.queries import arms, corpora

_NEW = StudyProtocol(slug="", corpus=ILLUSTRATIVE, arms=("decision_ledger", "nn_full"), overlap=3, qualification=True)
_NOT_IN_PROTOCOL = ("assumed_gain", "opened_hash")
_CORPUS_IS_GONE = {"invalid_choice": "That corpus is retired, or is not granted to you. Choose another."}


def _arm_choices() -> list[tuple[str, str]]:
    return [(arm.name, describe(arm)) for arm in arms.offered()]


def _count(label: str, help_text: str = "", *, required: bool = False) -> forms.IntegerField:
    return forms.IntegerField(min_value=1, label=label, help_text=help_text, required=required)


class ProtocolForm(EditForm):
    slug = forms.SlugField(
        max_length=60, label="Short name", help_text="Readers see it in their links, so let it tell nothing."
    )
    corpus = forms.ChoiceField()
    question = forms.CharField(required=False, label="Research question", help_text="Readers never see it.")
    arms = forms.MultipleChoiceField(choices=_arm_choices, widget=forms.CheckboxSelectMultiple)
    readers = _count("Readers", "Empty: the fewest who cover every cell.")
    overlap = _count("Overlap", "Readers for each cell.", required=True)
    trials_per_reader = _count("Trials per reader", "Empty: as many as the corpus allows.")
    word_cap = _count("Word cap", required=True)
    exclude = forms.ChoiceField(choices={"pair": "pair", "family": "family"}, label="One history of each")
    feedback = forms.ChoiceField(
        choices={"after_close": "after the close", "immediate": "at once"}, label="Readers see scores"
    )
    seed = forms.IntegerField(required=False, help_text="Empty: secret and random.")
    assumed_gain = forms.FloatField(
        required=False,
        min_value=0,
        max_value=1,
        initial=ASSUMED_GAIN,
        widget=forms.NumberInput({"step": "any"}),
        help_text="For the gates' power. It is not part of the protocol.",
    )
    invite_days = _count("Invites last (days)", required=True)
    consent = forms.CharField(
        required=False, widget=forms.Textarea({"rows": 4}), label="Consent text", help_text="Empty: no consent step."
    )
    consent_version = forms.CharField()
    completion_code = forms.CharField(required=False, help_text="Shown after the last trial.")
    qualification = forms.BooleanField(
        required=False, label="Qualification round", help_text="Three trials with feedback, two to pass, two attempts."
    )


class GateForm(RowForm):
    name = forms.CharField()
    metric = forms.ChoiceField(choices=[(name, name) for name in METRICS if name != PAIR_CORRECT], initial="primary")
    arm = forms.ChoiceField(choices=lambda: [("", ""), *_arm_choices()])
    versus = forms.ChoiceField(choices=lambda: [("", "its own rate"), *_arm_choices()], required=False)
    side = forms.ChoiceField(choices={"above": "above", "below": "below"}, initial="above", label="Must be")
    margin = forms.FloatField(widget=forms.NumberInput({"step": "any"}))


class ProtocolEditor:
    def __init__(self, person: User, data: Any, study: Study | None) -> None:
        self._original = study.protocol if study else _NEW
        opened = {"opened_hash": study.frozen_protocol.hash} if study else {}
        self.form = ProtocolForm(data, initial=msgspec.structs.asdict(self._original) | opened)
        names = corpora.visible(person).filter(retired_at=None).values_list("name", flat=True)
        choices = {name: name for name in names}
        # Without this the browser would pick the first corpus, and a save would switch to it unasked.
        choices.setdefault(self._original.corpus, f"{self._original.corpus} (no longer available)")
        self.form.fields["corpus"] = forms.ChoiceField(choices=choices, error_messages=_CORPUS_IS_GONE)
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
        return study_protocol(entered | {"gates": gates, "consent": consent, "simulated": self._original.simulated})

    @property
    def gain(self) -> float:
        gain = self.form.cleaned_data["assumed_gain"] if self.form.is_bound else None
        return ASSUMED_GAIN if gain is None else float(gain)

    def problems(self) -> list[str]:
        found = [f"{field.label}: {error}" for field in self.form for error in field.errors]
        for number, form in enumerate(self.gates, 1):
            found += [f"Gate {number}, {field.label.lower()}: {error}" for field in form for error in field.errors]
        return found
