"""Endpoints and recall suites."""

from typing import Any

import msgspec
from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils.text import capfirst

from trials import access
from trials.admin.base import ReadOnlyAdmin, person
from trials.core.errors import InputError, Notify
from trials.core.formats import jsontext
from trials.core.formats.text import check_encoding
from trials.core.runs.settings import address_faults
from trials.core.tasks.recall import suite_files
from trials.core.tasks.recall.suite import Suite, checked
from trials.models import Endpoint, RecallSuite, Role
from trials.presentation.downloads import attachment
from trials.presentation.forms import EditForm
from trials.presentation.refusals import refusals_shown_on
from trials.presentation.requests import posted
from trials.queries import suites
from trials.services.runs import catalogue


class EndpointForm(EditForm):
    name = forms.SlugField(max_length=60, help_text="What coordinators pick.")
    kind = forms.ChoiceField(choices=Endpoint.Kind.choices)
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


class SuiteForm(forms.Form):
    file = forms.FileField(
        label="Suite",
        help_text="A suite as JSON, or a CSV or .xlsx table with the columns id, user, question and expected.",
    )
    source = forms.FileField(
        required=False, label="Source text", help_text="For a table: the text that the memory is given."
    )
    encoding = forms.CharField(
        required=False,
        max_length=40,
        help_text="Of a file that is not Unicode, such as cp1250 or shift_jis. Empty: Windows-1252, with a notice.",
    )
    name = forms.CharField(required=False, help_text="Leave this empty to use the file's own.")
    replace = forms.BooleanField(
        required=False, label="Replace a stored suite of that name", help_text="Earlier runs keep their own copy."
    )

    def suite(self, notify: Notify) -> Suite:
        file = self.cleaned_data["file"]
        source = self.cleaned_data["source"]
        encoding = self.cleaned_data["encoding"] or None
        check_encoding(encoding)
        suite_files.check_size(file.size + (source.size if source else 0))
        if not file.name.lower().endswith(suite_files.TABLE_SUFFIXES):
            suite = suite_files.parse_suite(file.read(), encoding, notify)
        elif source is None:
            raise InputError("A table of cases needs its source text too.")
        else:
            suite = suite_files.parse_table(
                suite_files.name_from(file.name), file.read(), source.read(), encoding, notify
            )
        return checked(msgspec.structs.replace(suite, name=self.cleaned_data["name"] or suite.name))


class SuiteAdmin(ReadOnlyAdmin[RecallSuite]):
    list_display = ("name", "case_count")
    search_fields = ("name",)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return True

    def get_urls(self) -> list[URLPattern]:
        return [self.route("export", self.export), *super().get_urls()]

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        form = SuiteForm(posted(request), request.FILES if request.method == "POST" else None)
        if form.is_valid():
            with refusals_shown_on(form):
                notices: list[str] = []
                suite = form.suite(notices.append)
                row = catalogue.store_suite(
                    actor=person(request), suite=suite, notices=notices, replace=form.cleaned_data["replace"]
                )
                messages.success(request, f"Stored {row}. Every coordinator can now run it, and see its answers.")
                return redirect("admin:trials_recallsuite_change", row.pk)
        return self.page(request, "form", "Upload a recall suite", form=form, button="Upload")

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        row = self.row(request, object_id)
        return self.page(request, "suite", row.name, row=row, suite=suites.stored_suite(row.name))

    def export(self, request: HttpRequest, object_id: str) -> Any:
        suite = suites.stored_suite(self.row(request, object_id).name)
        return attachment(
            [f"{jsontext.pretty(suite, width=400)}\n".encode()], f"{suite.name}.suite.json", "application/json"
        )
