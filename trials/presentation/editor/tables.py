"""Formsets shown as tables."""

from collections.abc import Iterator
from typing import Any

from django import forms

_MOST_NEW_ROWS = 5000


def table(form: type[forms.Form], data: Any, prefix: str, rows: list[dict[str, Any]]) -> Any:
    limit = len(rows) + _MOST_NEW_ROWS
    formset = forms.formset_factory(form, extra=1, can_delete=True, max_num=limit, absolute_max=limit)
    table = formset(data, prefix=prefix, initial=rows)
    # A stale page may have had fewer rows, and its blank one must not be taken for a newer row that was emptied.
    table.initial = rows[: table.initial_form_count()]
    return table


def kept_rows(formset: Any) -> Iterator[tuple[int, dict[str, Any]]]:
    """The rows that are neither blank nor ticked for deletion, with their numbers on the page."""
    for number, form in enumerate(formset, 1):
        if form.cleaned_data and not form.cleaned_data.get("DELETE"):
            yield number, form.cleaned_data


def all_valid(*parts: Any) -> bool:
    return all([part.is_valid() for part in parts])  # noqa: C419  Every part must collect its errors.


class RowForm(forms.Form):
    """A row of a table, whose column headings are its labels."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for field in self:
            field.field.widget.attrs["aria-label"] = field.label
