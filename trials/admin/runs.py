"""Endpoints."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.text import capfirst

from trials import access
from trials.admin.base import ReadOnlyAdmin, person
from trials.core.runs.settings import address_faults
from trials.models import Endpoint, Role
from trials.models.runs import endpoint_kinds
from trials.presentation.forms import EditForm
from trials.presentation.refusals import refusals_shown_on
from trials.presentation.requests import posted
from trials.services.runs import catalogue


class EndpointForm(EditForm):
    name = forms.SlugField(
        max_length=60,
        help_text="What coordinators pick.",
        error_messages={"invalid": "Use only a to z, A to Z, digits, hyphens and underscores."},
    )
    kind = forms.ChoiceField(choices=endpoint_kinds)
    base_url = forms.CharField(
        required=False,
        max_length=500,
        label="Address",
        help_text="As the workers reach it. For Jev, empty means the hosted service. Mem0 and Python have none.",
    )
    model = forms.CharField(
        required=False,
        max_length=200,
        help_text="For a memory other than compaction, any version label. Change it to have its packets built again.",
    )
    api_key_env = forms.CharField(
        required=False,
        max_length=100,
        label="Key's environment variable",
        help_text="The variable's name, never the key. Set it where the workers run.",
    )
    options = forms.JSONField(
        required=False,
        initial={},
        widget=forms.Textarea({"rows": 4}),
        help_text='For a memory, its further keys as JSON, such as {"concurrency": 4}. Mem0\'s go under "config". '
        'For a model, its price for a million tokens, as {"price": {"input": 0.15, "output": 0.6}}.',
    )
    in_use = forms.BooleanField(required=False, initial=True)

    def clean_options(self) -> Any:
        return self.cleaned_data["options"] or {}

    def clean(self) -> None:
        """A value that may be a secret does not come back with the form, whatever else is wrong with it."""
        address, variable = (self.data.get(name, "").strip() for name in ("base_url", "api_key_env"))
        self.data = self.data.copy()  # type: ignore[attr-defined]
        for fault in address_faults(address or None, variable or None):
            name, _, cause = fault.partition(": ")
            self.add_error(name, capfirst(cause))
            self.data[name] = ""
        if self.errors:
            self.add_error(None, "The endpoint was not saved.")


class EndpointAdmin(ReadOnlyAdmin[Endpoint]):
    role = Role.ADMIN
    list_display = ("name", "kind", "base_url", "model", "in_use")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return access.has_role(request.user, self.role)

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        access.require_role(person(request), self.role)
        return self._form(request, None)

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        return self._form(request, self.row(request, object_id))

    def _form(self, request: HttpRequest, endpoint: Endpoint | None) -> HttpResponse:
        stored = forms.model_to_dict(endpoint) | {"opened_hash": endpoint.settings_hash} if endpoint else None
        form = EndpointForm(posted(request), initial=stored)
        if form.is_valid():
            with refusals_shown_on(form):
                saved = catalogue.save_endpoint(actor=person(request), endpoint=endpoint, **form.cleaned_data)
                messages.success(request, f"Saved {saved}.")
                return redirect("admin:trials_endpoint_changelist")
        return self.page(
            request, "form", str(endpoint or "Register an endpoint"), form=form, button="Save the endpoint"
        )
