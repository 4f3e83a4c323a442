"""The part of the study form that reads and writes a protocol's `recruitment`."""

from typing import Any

import msgspec
from django import forms

from trials.core.studies.recruitment import PLATFORMS, Recruitment

_OTHER = "other"


def _address(label: str) -> forms.CharField:
    return forms.CharField(required=False, label=label, widget=forms.URLInput)


class RecruitmentFields(forms.Form):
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
    completed_url = _address("Send those who finish to")
    no_consent_url = _address("Send those who decline to")
    screened_out_url = _address("Send those who fail to qualify to")

    @staticmethod
    def entries_for(recruitment: Recruitment | None) -> dict[str, Any]:
        if recruitment is None:
            return msgspec.structs.asdict(Recruitment(id_parameter=""))
        names = (recruitment.id_parameter, recruitment.visit_parameter)
        presets = (key for key, preset in PLATFORMS.items() if (preset.id_parameter, preset.visit_parameter) == names)
        return msgspec.structs.asdict(recruitment) | {"platform": next(presets, _OTHER)}

    def recruitment(self) -> dict[str, Any] | None:
        """As a protocol has it."""
        platform = self.cleaned_data["platform"]
        if not platform:
            return None
        entered = {name: self.cleaned_data[name] for name in self.DETAILS if self.cleaned_data[name] is not None}
        if preset := PLATFORMS.get(platform):
            entered |= {"id_parameter": preset.id_parameter, "visit_parameter": preset.visit_parameter}
        return entered
