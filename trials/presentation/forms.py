"""Request helpers, base forms and widgets that the views share."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from django import forms
from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html
from django.utils.http import url_has_allowed_host_and_scheme

from trials.core.errors import Fault, InputError
from trials.core.formats.tables import plain
from trials.core.memory.built_in import BUILT_IN, USUAL, arms_for
from trials.core.memory.search import PACKET_SEARCHES
from trials.models import User
from trials.services.operations.deleting import Deletion

NO_LONGER_ON_OFFER = {"invalid_choice": "This is no longer on offer. It may be retired, or out of use."}
_ARM_DESCRIPTIONS = {
    "decision_ledger": "the two projects' records, newest first. Labelled corpora only",
    "summary_recent": "those records, and then the last messages. Labelled corpora only",
    "latest_per_premise": "only the notes that still stand. Labelled corpora only",
    "nn_full": "the messages most like the question",
    "nn_projected": "the same, in fewer dimensions",
    "hme_hybrid": "a slot for a memory that does not ship",
    "recent": "the last messages",
    "bm25": "the best matches for the question's words, by BM25",
    "grep": "the newest messages with all of a query's words. For a model that searches for itself",
    "dense": "the nearest messages, by a small embedding model",
    "keyword_tracker": "follows aliases and replies, with no model. For threads",
    "needed_only": "a perfect memory, made from the key. Threads only",
    "no_memory": "a control that shows nothing",
    "full_history": "a control that shows everything, with no cap",
    "baseline": "the model alone",
    "memory": "the model with the memory",
    "reviewer": "the model with the reviewer",
    "combined": "the model with both",
}


class SignedInRequest(HttpRequest):
    """The type of a request that has passed the sign-in check."""

    user: User


def wants_fragment(request: HttpRequest) -> bool:
    """Return whether the request comes from a page's script, such as htmx, and not from a page load."""
    return "HX-Request" in request.headers


def valid_or_refused(form: forms.Form) -> dict[str, Any]:
    """Return the cleaned data or raise `InputError`. This suits small forms that need not be shown again."""
    if not form.is_valid():
        first, *others = (Fault(field, " ".join(map(str, errors))) for field, errors in form.errors.items())
        raise InputError.at(first.path, " ".join([first.message, *map(str, others)]))
    return form.cleaned_data


def posted(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


def paginated(request: HttpRequest, rows: Any, per_page: int = 50) -> Page[Any]:
    return Paginator(rows, per_page).get_page(request.GET.get("page"))


def page_before(request: HttpRequest) -> str | None:
    """Return the referring page's path and query, or None if that page is not on this site."""
    referer = request.headers.get("Referer", "")
    if not url_has_allowed_host_and_scheme(referer, {request.get_host()}):
        return None
    address = urlsplit(referer)._replace(scheme="", netloc="").geturl()
    return address if address.startswith("/") and url_has_allowed_host_and_scheme(address, None) else None


class KeepingSelect(forms.Select):
    """A select that keeps its value when that is no longer on offer. Otherwise the browser would pick another."""

    def optgroups(self, name: str, value: list[str], attrs: Any = None) -> Any:
        offered = {str(choice) for choice, _ in self.choices}
        gone = set(value) - offered - {""}
        self.choices = [*self.choices, *((choice, f"{choice} (no longer available)") for choice in gone)]
        return super().optgroups(name, value, attrs)


class EditForm(forms.Form):
    """A form that overwrites stored data. Its service refuses it if the data changed after the form was opened.

    Give its tag `autocomplete="off"`. Otherwise the Back button restores old entries over the newer data.
    """

    opened_hash = forms.CharField(required=False, widget=forms.HiddenInput({"id": False}))


class FoldedForm(forms.Form):
    """A form that shows the few fields that matter first, and folds the rest away."""

    # The names of the fields that are always in view, in order.
    first: Sequence[str] = ()

    def fields_named(self, names: Sequence[str]) -> list[forms.BoundField]:
        return [self[name] for name in names if name in self.fields]

    def first_fields(self) -> list[forms.BoundField]:
        return self.fields_named(self.first)

    def folded_fields(self) -> list[forms.BoundField]:
        return [field for field in self.visible_fields() if field.name not in self.first]

    def must_unfold(self) -> bool:
        """Return whether a folded field has an error or a changed value, which must not stay hidden."""
        return self.is_bound and any(field.errors or field.name in self.changed_data for field in self.folded_fields())


def arm_label(name: str, title: str) -> str:
    """Return the HTML label for the checkbox of an arm, or of a mode of the recall task."""
    about = _ARM_DESCRIPTIONS.get(name, "")
    return format_html(
        '<span><span title="{}">{}</span> <span class="quiet">{}</span></span>', name, plain(title), about
    )


def search_field() -> forms.TypedChoiceField:
    return forms.TypedChoiceField(
        choices=[("", "the usual: checklist on threads"), *((search, search) for search in PACKET_SEARCHES)],
        required=False,
        empty_value=None,
        help_text="With the checklist, a memory is also asked for the policy, each decision and each premise.",
    )


def corpus_select(styles: Mapping[str, str]) -> KeepingSelect:
    """Return a select whose data lets arms.js fit the arms and word cap to a corpus. `styles` is by corpus name."""
    suits = {
        style: usual._asdict() | {"unfit": sorted(BUILT_IN.keys() - arms_for(style).keys())}
        for style, usual in USUAL.items()
    }
    return KeepingSelect({"data-styles": json.dumps(styles), "data-suits": json.dumps(suits)})


def confirm_deletion(
    request: HttpRequest,
    deletion: Deletion,
    *,
    title: str,
    back: str,
    onward: str,
    show: Callable[[dict[str, Any]], HttpResponse],
) -> HttpResponse:
    """Have `show` list what would go, or carry the deletion out on a POST. `back` and `onward` are addresses."""
    if request.method != "POST":
        return show({"noun": deletion.noun, "named": title, "contents": deletion.preview(), "back": back})
    deletion.carry_out()
    messages.success(request, f"The {deletion.noun} {title} is deleted.")
    return redirect(onward)
