"""The admin pages that list, write, edit and remove histories."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import URLPattern, reverse
from msgspec.structs import replace

from trials.admin.base import ReadOnlyAdmin, person
from trials.core.errors import InputError
from trials.core.tasks.revision import corpus as core
from trials.core.tasks.revision.checks.preflight import scope_slips
from trials.core.tasks.revision.instructions import AUTHORED
from trials.core.tasks.revision.solver import why_unscorable
from trials.models import Corpus, Exposure, History
from trials.presentation.editor.forms import DestinationForm
from trials.presentation.editor.history import editor_for
from trials.presentation.forms import posted
from trials.presentation.plain_words import refusals_shown_on
from trials.services.corpora import managing
from trials.services.keys import exposures, showing
from trials.services.studies import study_queries


class _VersionFilter(admin.SimpleListFilter):
    title = parameter_name = "versions"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("earlier", "Earlier")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[History]) -> QuerySet[History]:
        return queryset.filter(version__is_current=self.value() != "earlier")

    def choices(self, changelist: Any) -> Any:
        return [
            choice | {"display": "Current"} if choice["display"] == "All" else choice
            for choice in super().choices(changelist)
        ]


class _ChecksFilter(admin.SimpleListFilter):
    title = parameter_name = "checks"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("failed", "Failed a check"), ("unscorable", "Unscorable")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[History]) -> QuerySet[History] | None:
        choices = {"failed": queryset.exclude(findings=""), "unscorable": queryset.filter(scorable=False)}
        return choices.get(self.value() or "")


class HistoryAdmin(ReadOnlyAdmin[History]):
    can_add = True
    list_display = ("name", "version", "family", "pair", "kind", "scorable", "findings")
    list_filter = ("version__corpus", _ChecksFilter, "kind", "family", _VersionFilter)
    show_full_result_count = True
    list_select_related = ("version__corpus",)
    search_fields = ("name", "family", "pair", "thread_name", "public__json")

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).filter(version__corpus__staged_until=None)

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        found, duplicates = super().get_search_results(request, queryset, search_term)
        if search_term and study_queries.read_in_by(person(request)).exists():
            # A reader who is also an author could otherwise look up which history their packet is from.
            hashes = found.values_list("public_id", flat=True)
            exposures.record(person=person(request), public_hashes=hashes, source=Exposure.Source.ADMIN)
        return found, duplicates

    def get_urls(self) -> list[URLPattern]:
        return [self.route(self.packets), *super().get_urls()]

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        model, corpus_id = self._to_start_from(request)
        editor = editor_for(posted(request), self._open(request, model) if model else None, request.GET)
        destination = DestinationForm(posted(request), model.thread_name if model else None, corpus_id)
        if editor.is_valid() and destination.is_valid():
            with refusals_shown_on(editor.main):
                return self._saved(request, self._add(request, editor.history(), model, **destination.cleaned_data))
        return self.page(request, "history", "Write a history", editor=editor, destination=destination, model=model)

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        row = self.row(request, object_id)
        editor = editor_for(posted(request), self._open(request, row), request.GET)
        if editor.is_valid():
            with refusals_shown_on(editor.main):
                opened_hash = editor.main.cleaned_data["opened_hash"]
                saved = managing.edit_history(
                    actor=person(request), row=row, history=editor.history(), opened_hash=opened_hash
                )
                if saved is None:
                    messages.info(request, "Nothing was changed, so there was nothing to save.")
                    return redirect(request.get_full_path())
                if saved.version_id != row.version_id:
                    note = f"Trials or studies rest on {row.version}, so the edit is in version {saved.version.number}."
                    messages.info(request, note)
                return self._saved(request, saved, editor.page.number)
        return self.page(request, "history", row.name, editor=editor, row=row)

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        row = self.row(request, object_id)
        if request.method != "POST":
            managing.require_removable(row)
            return self.page(request, "history_remove", f"Remove {row}?", row=row)
        version = managing.remove_history(actor=person(request), row=row)
        messages.success(request, f"Removed {row} from {version}.")
        return redirect("admin:trials_corpus_change", version.corpus_id)

    def packets(self, request: HttpRequest, object_id: str) -> HttpResponse:
        row = self.row(request, object_id)
        view = showing.inspect(author=person(request), row=row, source=Exposure.Source.ADMIN)
        return self.page(request, "packets", f"Packets of {row}", row=row, view=view)

    def _to_start_from(self, request: HttpRequest) -> tuple[History | None, int | None]:
        """Return the history to copy and the id of the corpus to add to. A history on a thread must start as a copy."""
        if "like" in request.GET:
            model = self.row(request, request.GET["like"])
            return model, model.version.corpus_id
        corpus = _corpus_in_view(request)
        if corpus is None:
            return None, None
        if request.method != "POST":
            managing.require_in_use(corpus)
        version = corpus.current
        return version.histories.first() if version.style == "thread" else None, corpus.pk

    def _open(self, request: HttpRequest, row: History) -> core.History:
        return showing.open_history(author=person(request), row=row, source=Exposure.Source.ADMIN)

    def _add(
        self,
        request: HttpRequest,
        history: core.History,
        like: History | None,
        corpus: Any,
        new_corpus: str,
        thread: str = "",
    ) -> History:
        """Save a new history. A copy of `like` takes that corpus's origin with it, so that private chat stays so."""
        origin = like.version.origin if like else core.NO_ORIGIN
        if thread:
            history = replace(history, public=replace(history.public, thread=thread))
        if not new_corpus:
            if origin.background and origin.background != corpus.current.origin.background:
                raise InputError("This thread holds private chat. Add it to its own corpus, or to a new one.")
            return managing.add_history(actor=person(request), corpus=corpus, history=history)
        status = like.version.status if like and origin != core.NO_ORIGIN else AUTHORED
        content = core.Corpus(new_corpus, status, (history,), origin)
        return managing.import_corpus(actor=person(request), content=content).current.histories.get()

    def _saved(self, request: HttpRequest, row: History, page: int = 1) -> HttpResponse:
        messages.success(request, f"Saved {row} in {row.version}.")
        history = self._open(request, row)
        for slip in dict.fromkeys(scope_slips(history)):
            messages.warning(request, slip)
        if reason := why_unscorable(history):
            messages.warning(
                request, f"It is unscorable and will not be served: {reason}. Bench shows the solver's side."
            )
        query = {"page": page} if page > 1 else None
        return redirect(reverse("admin:trials_history_change", args=[row.pk], query=query))


def _corpus_in_view(request: HttpRequest) -> Corpus | None:
    """Return the corpus whose page, or whose list of histories, led to this request."""
    filters = QueryDict(request.GET.get("_changelist_filters", ""))
    number = request.GET.get("corpus") or filters.get("version__corpus__id__exact", "")
    return Corpus.objects.filter(pk=number).first() if number.isdecimal() and len(number) < 10 else None
