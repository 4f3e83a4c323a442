"""Form fields for the parts of a history. Each shows a value so that reading it back gives the same value."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable
from typing import Any

from django import forms

from trials.core.errors import spelled_out
from trials.core.formats.text import MAX_MESSAGE_CHARS, MAX_NAME_CHARS
from trials.core.tasks.revision.corpus import FactValue

_NUMBER = re.compile(r"[-+]?(\d{1,50}(?P<fraction>\.\d*)?|(?P<bare>\.\d+))(?P<exponent>[eE][-+]?\d+)?", re.ASCII)


def as_shown(text: str) -> str:
    """What a browser sends back for text that nobody touched."""
    return spelled_out(re.sub(r"\r\n?", "\n", text).replace("\x00", "\ufffd"))


def show_ids(ids: Iterable[str]) -> str:
    return ", ".join('"' + name.replace('"', '""') + '"' if re.search('[,"]', name) else name for name in ids)


def show_value(value: FactValue) -> str:
    plain = (
        isinstance(value, str) and value.isprintable() and value == value.strip() != "" and not value.startswith('"')
    )
    return str(value) if plain and _read_value(str(value)) is value else json.dumps(value)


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
            raise forms.ValidationError("The quotes are not closed, or a backslash is astray.") from None
    return text


class NameField(forms.CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=MAX_NAME_CHARS, **options)


class TimeField(forms.IntegerField):
    def __init__(self, **options: Any) -> None:
        super().__init__(min_value=-(2**53), max_value=2**53, **options)


class ProseField(forms.CharField):
    def __init__(self, **options: Any) -> None:
        widget = forms.Textarea({"rows": 2})
        super().__init__(max_length=MAX_MESSAGE_CHARS, strip=False, required=False, widget=widget, **options)

    def to_python(self, value: Any) -> str:
        return as_shown(super().to_python(value) or "")


class IdsField(forms.CharField):
    """Ids with commas between them."""

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, max_length=100_000, **options)

    def clean(self, value: Any) -> Any:
        return _read_ids(super().clean(value))


class NeedsField(forms.CharField):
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


class DayField(forms.DateField):
    """Its value is text, as in a corpus file."""

    def __init__(self, **options: Any) -> None:
        super().__init__(input_formats=["%Y-%m-%d"], error_messages={"invalid": "Write it as 2031-03-04."}, **options)

    def clean(self, value: Any) -> str:
        return str(super().clean(value).isoformat())
