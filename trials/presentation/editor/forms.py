"""The forms that make up the history editor."""

from typing import Any, get_args

from django import forms

from trials.core.memory.history import MessageType
from trials.core.tasks.revision.answer import ACTIONS
from trials.core.tasks.revision.corpus import Obstacle
from trials.core.tasks.revision.solver import OPERATOR_SIGNS
from trials.models import Corpus
from trials.presentation.editor.fields import (
    DayField,
    IdsField,
    NameField,
    NeedsField,
    ProseField,
    TimeField,
    ValueField,
)
from trials.presentation.editor.tables import RowForm
from trials.presentation.forms import NO_LONGER_ON_OFFER, EditForm, KeepingSelect


class DestinationForm(forms.Form):
    field_order = ("corpus", "new_corpus")
    new_corpus = forms.CharField(required=False, label="Or start a corpus named")

    def __init__(self, data: Any, thread: str | None, corpus_id: int | None) -> None:
        """`thread` is that of the history which the form starts from, if it is on one."""
        super().__init__(data, initial={"thread": thread})
        style = "thread" if thread else "labelled"
        if thread:
            self.fields["thread"] = NameField(
                help_text="Histories on one thread share its messages. To change any, as for a match, name a new one."
            )
        open_to_it = Corpus.objects.filter(
            retired_at=None, builtin=False, versions__is_current=True, versions__style=style
        )
        self.fields["corpus"] = forms.ModelChoiceField(
            open_to_it, required=False, label="Add it to", widget=KeepingSelect, error_messages=NO_LONGER_ON_OFFER
        )
        self.initial["corpus"] = open_to_it.filter(pk=corpus_id).first() if corpus_id else None
        self.order_fields(self.field_order)

    def clean(self) -> dict[str, Any]:
        if bool(self.cleaned_data.get("corpus")) == bool(self.cleaned_data.get("new_corpus")):
            raise forms.ValidationError("Either pick a corpus or name a new one.")
        return self.cleaned_data


class MainForm(EditForm):
    id = NameField()
    family = NameField()
    pair = NameField(required=False, help_text="The same on both matched histories.")
    kind = NameField(required=False, help_text="cc, we, se or vt.")
    cutoff = TimeField()
    policy = NameField(label="Policy record", help_text="Its id, such as E01.")
    target = forms.TypedChoiceField(choices=[(0, "First decision"), (1, "Second decision")], coerce=int)
    question = ProseField(help_text="Name the policy, both projects and both decision ids.")


class ThreadMainForm(MainForm):
    cutoff = DayField()  # type: ignore[assignment]
    policy = NameField(label="Policy record", help_text="Its id, such as M4821.")


class KeyForm(forms.Form):
    id = NameField(label="Decision id")
    project = NameField()
    action = forms.ChoiceField(choices=[(action, action) for action in ACTIONS])
    option = NameField(required=False, help_text="Empty for DEFER.")
    decisive = IdsField(label="Decisive premises")
    unresolved = IdsField(label="Unresolved premises")
    needs = NeedsField(label="Must cite", help_text="One group on each line. A citation takes an id from each.")
    allowed = IdsField(label="May cite", help_text="Every record that may be cited, the needed ones too.")


class MessageForm(RowForm):
    place = forms.FloatField(required=False)
    id = NameField(required=False)
    type = forms.ChoiceField(choices=[(name, name) for name in get_args(MessageType)], initial="chatter")
    scope = IdsField()
    effective_at = TimeField(required=False, label="Time")
    text = ProseField()
    option = NameField(required=False, label="Option chosen")
    options = IdsField(label="Policy's options")
    premises = IdsField(label="Policy's premises")


class PostForm(RowForm):
    place = forms.FloatField(required=False)
    id = NameField()
    date = DayField()
    speaker = NameField()
    text = ProseField()


class FormEntryForm(RowForm):
    id = NameField()
    name = ProseField(label="Its name in the thread")


class LabelForm(RowForm):
    id = NameField(label="Message")
    type = forms.ChoiceField(choices=[(name, name) for name in ("note", "draft", "decision", "policy")], initial="note")
    scope = IdsField()
    effective_at = DayField(label="Takes effect")
    option = NameField(required=False, label="Option chosen")
    context = IdsField()
    obstacles = IdsField()

    def clean_option(self) -> str | None:
        return self.cleaned_data["option"] or None

    def clean_obstacles(self) -> tuple[str, ...]:
        obstacles: tuple[str, ...] = self.cleaned_data["obstacles"]
        if not set(obstacles) <= set(get_args(Obstacle)):
            raise forms.ValidationError(f"The obstacles are {', '.join(get_args(Obstacle))}.")
        return obstacles


class ConditionForm(RowForm):
    rule = forms.IntegerField(min_value=1, max_value=10_000)
    option = NameField(label="Gives option")
    premise = NameField(required=False, label="If premise")
    op = forms.ChoiceField(choices=OPERATOR_SIGNS, initial="eq", label="Is")
    value = ValueField(required=False)

    def clean(self) -> dict[str, Any]:
        if not self.errors and bool(self.cleaned_data["premise"]) == (self.cleaned_data["value"] is None):
            raise forms.ValidationError("Give both a premise and a value, or neither for the otherwise rule.")
        return self.cleaned_data


class FactForm(RowForm):
    record = NameField()
    project = NameField()
    premise = NameField()
    value = ValueField()


class WithdrawalForm(RowForm):
    record = NameField()
    withdraws = NameField(label="Withdraws the note")
