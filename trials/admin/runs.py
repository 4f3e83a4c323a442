"""The admin pages for what runs choose from: endpoints and recall suites."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec
from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.text import capfirst
from django.views.decorators.http import require_POST

from trials import access
from trials.admin.base import ReadOnlyAdmin, person
from trials.core.errors import InputError, Notify
from trials.core.formats import jsontext
from trials.core.formats.text import check_encoding, check_name
from trials.core.runs.settings import address_faults
from trials.core.tasks.recall import suite_files
from trials.core.tasks.recall.conversations import files
from trials.core.tasks.recall.conversations.assembly import Spool
from trials.core.tasks.recall.conversations.suite import MAX_ERRATA_BYTES, ConversationSuite, notices_of, with_errata
from trials.core.tasks.recall.suite import Suite, checked
from trials.models import Endpoint, RecallSuite, Role
from trials.models.runs import endpoint_kinds
from trials.presentation.downloads import attachment
from trials.presentation.forms import EditForm, posted
from trials.presentation.plain_words import refusals_shown_on
from trials.services.operations.deleting import SuiteDeletion
from trials.services.runs import catalogue, run_queries

_TURNS_SHOWN = 10


class _EndpointForm(EditForm):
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
        """Check the address and the key's variable. A refused value may be a secret, so it is not shown again."""
        address, variable = (self.data.get(name, "").strip() for name in ("base_url", "api_key_env"))
        self.data = self.data.copy()  # type: ignore[attr-defined]
        for fault in address_faults(address or None, variable or None):
            self.add_error(fault.path, capfirst(fault.message))
            self.data[fault.path] = ""
        if self.errors:
            self.add_error(None, "The endpoint was not saved.")


class EndpointAdmin(ReadOnlyAdmin[Endpoint]):
    role = Role.ADMIN
    can_add = True
    list_display = ("name", "kind", "base_url", "model", "in_use")

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        access.require_role(person(request), self.role)
        return self._form(request, None)

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        return self._form(request, self.row(request, object_id))

    def _form(self, request: HttpRequest, endpoint: Endpoint | None) -> HttpResponse:
        stored = forms.model_to_dict(endpoint) | {"opened_hash": endpoint.settings_hash} if endpoint else None
        form = _EndpointForm(posted(request), initial=stored)
        if form.is_valid():
            with refusals_shown_on(form):
                saved = catalogue.save_endpoint(actor=person(request), endpoint=endpoint, **form.cleaned_data)
                return self.done(request, f"Saved {saved}.")
        title = str(endpoint or "Register an endpoint")
        return self.page(request, "form", title, form=form, button="Save the endpoint")


class _SuiteForm(forms.Form):
    file = forms.FileField(
        label="Suite",
        help_text="LoCoMo's or LongMemEval's own file, a suite as JSON, or a CSV or .xlsx table with the columns id, "
        "user, question and expected.",
    )
    source = forms.FileField(
        required=False, label="Source text", help_text="For a table: the text that the memory is given."
    )
    errata = forms.FileField(required=False, help_text="For LoCoMo: an audit's list of disputed answers, as JSON.")
    encoding = forms.CharField(
        required=False,
        max_length=40,
        help_text="For a file that is not Unicode, such as cp1250 or shift_jis. Empty: Windows-1252, with a notice.",
    )
    name = forms.CharField(required=False, help_text="Leave this empty to use the file's own.")
    replace = forms.BooleanField(
        required=False, label="Replace a stored suite of that name", help_text="Earlier runs keep their own copy."
    )

    def suite(self, notify: Notify) -> tuple[Suite | ConversationSuite, Spool | None]:
        file = self.cleaned_data["file"]
        if files.holds_conversations(file.file, file.name):
            return self._conversations()
        if self.cleaned_data["errata"]:
            raise InputError("Errata are for LoCoMo's own file, and this suite is not that.")
        file.seek(0)
        return self._sources(notify), None

    def _conversations(self) -> files.Loaded:
        file = self.cleaned_data["file"]
        if self.cleaned_data["source"]:
            raise InputError("This suite holds its own conversations, so it takes no source text.")
        suite, spool = files.read_conversations(file.file, file.name)
        if listed := self.cleaned_data["errata"]:
            try:
                suite = with_errata(suite, listed.read(MAX_ERRATA_BYTES + 1))
            except InputError as error:
                raise InputError("The errata were refused.", [error.summary, *error.faults]) from None
        name = self.cleaned_data["name"] or suite.name
        check_name(name)
        return files.Loaded(msgspec.structs.replace(suite, name=name), spool)

    def _sources(self, notify: Notify) -> Suite:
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
            name = suite_files.name_from(file.name)
            suite = suite_files.parse_table(name, file.read(), source.read(), encoding, notify)
        return checked(msgspec.structs.replace(suite, name=self.cleaned_data["name"] or suite.name))


class SuiteAdmin(ReadOnlyAdmin[RecallSuite]):
    can_add = True
    list_display = ("name", "case_count", "in_use")
    search_fields = ("name",)

    @admin.display(boolean=True)
    def in_use(self, row: RecallSuite) -> bool:
        return row.retired_at is None

    def get_urls(self) -> list[URLPattern]:
        views = (self.export, self.replace, require_POST(self.retire))
        return [*map(self.route, views), *super().get_urls()]

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        return self._upload(request, "Upload a recall suite")

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        row = self.row(request, object_id)
        return self.confirm(request, row, SuiteDeletion(person(request), row))

    def replace(self, request: HttpRequest, object_id: str) -> HttpResponse:
        row = self.row(request, object_id)
        return self._upload(request, f"Replace {row}", name=row.name, replace=True)

    def retire(self, request: HttpRequest, object_id: str) -> HttpResponse:
        row = self.row(request, object_id)
        retired = "restore" not in request.POST
        catalogue.set_suite_retired(actor=person(request), row=row, retired=retired)
        return self.done(request, f"{row} is {'retired' if retired else 'in use again'}.", row)

    def _upload(self, request: HttpRequest, title: str, **fixed: Any) -> HttpResponse:
        form = _SuiteForm(posted(request), request.FILES or None, initial=fixed)
        for name in fixed:
            form.fields[name].disabled = True
            form.fields[name].widget = forms.HiddenInput()
        if form.is_valid():
            with refusals_shown_on(form):
                notices: list[str] = []
                suite, spool = form.suite(notices.append)
                replace = form.cleaned_data["replace"]
                row = catalogue.store_suite(
                    actor=person(request), suite=suite, spool=spool, notices=notices, replace=replace
                )
                if row.retired_at:
                    return self.done(request, f"Stored {row}. It is still retired.", row)
                return self.done(request, f"Stored {row}. Every coordinator can now run it, and see its answers.", row)
        return self.page(request, "form", title, form=form, button="Upload")

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        row = self.row(request, object_id)
        suite = run_queries.stored_suite(row.name)
        if isinstance(suite, Suite):
            return self.page(request, "suite", row.name, row=row, suite=suite)
        categories = Counter(case.category for case in suite.cases)
        context = {
            "notices": list(notices_of(suite)),
            "categories": [(name, categories[name]) for name in suite.categories],
            "turns": run_queries.turns_of(suite.conversations[0].hash)[:_TURNS_SHOWN],
        }
        return self.page(request, "conversations", row.name, row=row, suite=suite, **context)

    def export(self, request: HttpRequest, object_id: str) -> Any:
        suite = run_queries.stored_suite(self.row(request, object_id).name)
        if isinstance(suite, Suite):
            pieces: Iterable[bytes] = [f"{jsontext.pretty(suite, width=400)}\n".encode()]
        else:
            pieces = files.as_file(suite, run_queries.turns_of)
        return attachment(pieces, f"{suite.name}.suite.json", "application/json")
