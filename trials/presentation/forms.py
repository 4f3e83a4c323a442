from collections.abc import Sequence
from typing import Any

from django import forms

NO_LONGER_ON_OFFER = {"invalid_choice": "This is no longer on offer. It may be retired, or out of use."}


class KeepingSelect(forms.Select):
    """Keeps a choice that is no longer on offer. The browser would pick another, and the next send would use it."""

    def optgroups(self, name: str, value: list[str], attrs: Any = None) -> Any:
        offered = {str(choice) for choice, _ in self.choices}
        self.choices = [*self.choices, *((one, f"{one} (no longer available)") for one in {*value} - offered - {""})]
        return super().optgroups(name, value, attrs)


class EditForm(forms.Form):
    """A form that writes over something stored. Its service refuses it if that has changed since it was opened.

    Give its tag `autocomplete="off"`. Otherwise Back lays the old entries over the fields of a newer state.
    """

    opened_hash = forms.CharField(required=False, widget=forms.HiddenInput({"id": False}))


class FoldedForm(forms.Form):
    """A form that shows the few fields that matter first, and folds the rest away."""

    # The names of those that are in view, in order.
    first: Sequence[str] = ()

    def fields_named(self, names: Sequence[str]) -> list[forms.BoundField]:
        return [self[name] for name in names if name in self.fields]

    def first_fields(self) -> list[forms.BoundField]:
        return self.fields_named(self.first)

    def folded_fields(self) -> list[forms.BoundField]:
        return [field for field in self.visible_fields() if field.name not in self.first]

    def must_unfold(self) -> bool:
        """Neither a refusal nor anything that was just entered may be out of sight."""
        return self.is_bound and any(field.errors or field.name in self.changed_data for field in self.folded_fields())
