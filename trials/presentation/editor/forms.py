"""The history editor's fields and forms. Each field formats its value so that parsing it gives the same value back."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator
from html import escape
from typing import Any, get_args

from django import forms
from django.forms.renderers import DjangoTemplates

from trials.core.errors import spelled_out
from trials.core.formats.text import MAX_MESSAGE_CHARS, MAX_NAME_CHARS
from trials.core.memory.history import MessageType
from trials.core.tasks.revision.answer import ACTIONS
from trials.core.tasks.revision.corpus import LEVELS, FactValue, Obstacle
from trials.core.tasks.revision.solver import OPERATOR_SIGNS
from trials.models import Corpus
from trials.presentation.forms import NO_LONGER_ON_OFFER, EditForm, KeepingSelect

_NUMBER = re.compile(r"[-+]?(\d{1,50}(?P<fraction>\.\d*)?|(?P<bare>\.\d+))(?P<exponent>[eE][-+]?\d+)?", re.ASCII)
_MAX_NEW_ROWS = 5000


def as_shown(text: str) -> str:
    """Return the text as a browser would post it back, unedited."""
    return spelled_out(re.sub(r"\r\n?", "\n", text).replace("\x00", "\ufffd"))


def show_ids(ids: Iterable[str]) -> str:
    return ", ".join('"' + name.replace('"', '""') + '"' if re.search('[,"]', name) else name for name in ids)


def show_value(value: FactValue) -> str:
    """Format a fact's value. Text is quoted only if it would otherwise be parsed as something else."""
    if not isinstance(value, str) or not value.isprintable() or value != value.strip() or value.startswith('"'):
        return json.dumps(value)
    return value if value and _read_value(value) == value else json.dumps(value)


def _read_ids(line: str) -> tuple[str, ...]:
    cells = next(csv.reader(io.StringIO(line), skipinitialspace=True), [])
    ids = tuple(cell.strip() for cell in cells if cell.strip())
    if any(len(name) > MAX_NAME_CHARS for name in ids):
        raise forms.ValidationError(f"An id may have {MAX_NAME_CHARS} characters.")
    return ids


def _read_value(text: str) -> FactValue:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if number := _NUMBER.fullmatch(text):
        if not any(number.groupdict().values()):
            return int(text)
        if math.isfinite(float(text)):
            return float(text)
    if text.startswith('"'):
        try:
            return str(json.loads(text))
        except ValueError:
            raise forms.ValidationError("The quotes are not closed, or a backslash is misplaced.") from None
    return text


class _NameField(forms.CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=MAX_NAME_CHARS, **options)


class _TimeField(forms.IntegerField):
    def __init__(self, **options: Any) -> None:
        super().__init__(min_value=-(2**53), max_value=2**53, **options)


class _ProseField(forms.CharField):
    def __init__(self, **options: Any) -> None:
        widget = forms.Textarea({"rows": 2})
        super().__init__(max_length=MAX_MESSAGE_CHARS, strip=False, required=False, widget=widget, **options)

    def to_python(self, value: Any) -> str:
        return as_shown(super().to_python(value) or "")


class IdsField(forms.CharField):
    """Comma-separated ids."""

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, max_length=100_000, **options)

    def clean(self, value: Any) -> Any:
        return _read_ids(super().clean(value))


class _NeedsField(forms.CharField):
    """A group of ids on each line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, max_length=100_000, widget=forms.Textarea({"rows": 4}), **options)

    def clean(self, value: Any) -> Any:
        return tuple(group for line in re.split(r"[\r\n]", super().clean(value)) if (group := _read_ids(line)))


class ValueField(forms.CharField):
    """True, false, a number, or text. Quotes force text."""

    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=MAX_MESSAGE_CHARS, **options)

    def clean(self, value: Any) -> Any:
        text = super().clean(value)
        return _read_value(text) if text else None


class _DayField(forms.DateField):
    """A date that is cleaned to ISO text, as in a corpus file."""

    def __init__(self, **options: Any) -> None:
        super().__init__(input_formats=["%Y-%m-%d"], error_messages={"invalid": "Write it as 2031-03-04."}, **options)

    def clean(self, value: Any) -> str:
        return str(super().clean(value).isoformat())


def table(form: type[forms.Form], data: Any, prefix: str, rows: list[dict[str, Any]]) -> Any:
    """Return a formset with a form for each row, and a blank one at the end."""
    limit = len(rows) + _MAX_NEW_ROWS
    formset = forms.formset_factory(form, extra=1, can_delete=True, max_num=limit, absolute_max=limit)
    table = formset(data, prefix=prefix, initial=rows)
    # A stale page may have had fewer rows. Its blank last row must not be taken for a newer row that was emptied.
    table.initial = rows[: table.initial_form_count()]
    return table


def kept_rows(formset: Any) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each row that is neither blank nor ticked for deletion, with its number on the page."""
    for number, form in enumerate(formset, 1):
        if form.cleaned_data and not form.cleaned_data.get("DELETE"):
            yield number, form.cleaned_data


def all_valid(*parts: Any) -> bool:
    return all([part.is_valid() for part in parts])  # noqa: C419  Every part must collect its errors.


class _RowRenderer(DjangoTemplates):
    """Writes the plain inputs itself. A page has hundreds, and Django's templates take five times as long."""

    def render(self, template_name: str, context: dict[str, Any], request: Any = None) -> str:
        widget = context.get("widget", {})
        if widget.get("type") in ("text", "number"):
            attributes = {"type": widget["type"], "name": widget["name"], "value": widget["value"]} | widget["attrs"]
            stated = (f'{name}="{escape(str(value))}"' for name, value in attributes.items() if value is not None)
            return f"<input {' '.join(stated)}>"
        return super().render(template_name, context, request)


class RowForm(forms.Form):
    """A row of a table, whose column headings are its labels."""

    default_renderer = _RowRenderer()

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for field in self:
            field.field.widget.attrs["aria-label"] = field.label


class DestinationForm(forms.Form):
    """Chooses the corpus that a new history is added to."""

    field_order = ("corpus", "new_corpus")
    new_corpus = forms.CharField(required=False, label="Or start a corpus named")

    def __init__(self, data: Any, thread: str | None, corpus_id: int | None) -> None:
        """`thread` names the thread of the history that is being copied, if it has one."""
        super().__init__(data, initial={"thread": thread})
        style = "thread" if thread else "labelled"
        if thread:
            self.fields["thread"] = _NameField(
                help_text="Histories on one thread share its messages. To change any, as for a match, name a new one."
            )
        eligible = Corpus.objects.filter(
            retired_at=None, builtin=False, versions__is_current=True, versions__style=style
        )
        self.fields["corpus"] = forms.ModelChoiceField(
            eligible, required=False, label="Add it to", widget=KeepingSelect, error_messages=NO_LONGER_ON_OFFER
        )
        self.initial["corpus"] = eligible.filter(pk=corpus_id).first() if corpus_id else None
        self.order_fields(self.field_order)

    def clean(self) -> dict[str, Any]:
        if bool(self.cleaned_data.get("corpus")) == bool(self.cleaned_data.get("new_corpus")):
            raise forms.ValidationError("Either pick a corpus or name a new one.")
        return self.cleaned_data


class MainForm(EditForm):
    id = _NameField()
    family = _NameField()
    pair = _NameField(required=False, help_text="The same on both matched histories.")
    kind = _NameField(required=False, help_text="cc, we, se or vt.")
    cutoff = _TimeField()
    policy = _NameField(label="Policy record", help_text="Its id, such as E01.")
    target = forms.TypedChoiceField(choices=[(0, "First decision"), (1, "Second decision")], coerce=int)
    question = _ProseField(help_text="Name the policy, both projects and both decision ids.")


class ThreadMainForm(MainForm):
    cutoff = _DayField()  # type: ignore[assignment]
    policy = _NameField(label="Policy record", help_text="Its id, such as M4821.")
    level = forms.ChoiceField(
        choices={level: level for level in LEVELS}, required=False, help_text="Reports give each level apart."
    )


class KeyForm(forms.Form):
    id = _NameField(label="Decision id")
    project = _NameField()
    action = forms.ChoiceField(choices=[(action, action) for action in ACTIONS])
    option = _NameField(required=False, help_text="Empty for DEFER.")
    decisive = IdsField(label="Decisive premises")
    unresolved = IdsField(label="Unresolved premises")
    needs = _NeedsField(label="Must cite", help_text="One group on each line. A citation takes an id from each.")
    allowed = IdsField(label="May cite", help_text="Every record that may be cited, the needed ones too.")


class MessageForm(RowForm):
    place = forms.FloatField(required=False)
    id = _NameField(required=False)
    type = forms.ChoiceField(choices=[(name, name) for name in get_args(MessageType)], initial="chatter")
    scope = IdsField()
    effective_at = _TimeField(required=False, label="Time")
    text = _ProseField()
    option = _NameField(required=False, label="Option chosen")
    options = IdsField(label="Policy's options")
    premises = IdsField(label="Policy's premises")


class PostForm(RowForm):
    place = forms.FloatField(required=False)
    id = _NameField()
    date = _DayField()
    speaker = _NameField()
    text = _ProseField()


class FormEntryForm(RowForm):
    id = _NameField()
    name = _ProseField(label="Its name in the thread")


class LabelForm(RowForm):
    id = _NameField(label="Message")
    type = forms.ChoiceField(choices=[(name, name) for name in ("note", "draft", "decision", "policy")], initial="note")
    scope = IdsField()
    effective_at = _DayField(label="Takes effect")
    option = _NameField(required=False, label="Option chosen")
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
    option = _NameField(label="Gives option")
    premise = _NameField(required=False, label="If premise")
    op = forms.ChoiceField(choices=OPERATOR_SIGNS, initial="eq", label="Is")
    value = ValueField(required=False)

    def clean(self) -> dict[str, Any]:
        if not self.errors and bool(self.cleaned_data["premise"]) == (self.cleaned_data["value"] is None):
            raise forms.ValidationError("Give both a premise and a value, or neither for the otherwise rule.")
        return self.cleaned_data


class FactForm(RowForm):
    record = _NameField()
    project = _NameField()
    premise = _NameField()
    value = ValueField()


class WithdrawalForm(RowForm):
    record = _NameField()
    withdraws = _NameField(label="Withdraws the note")
