"""What forms and views share: the request's type, base forms, and arms as choices."""

import json
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from django import forms
from django.forms import Form
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.http import url_has_allowed_host_and_scheme

from trials.core.errors import Fault, InputError
from trials.core.formats.tables import plain
from trials.core.memory.built_in import BUILT_IN, USUAL, arms_for
from trials.models import User


class SignedInRequest(HttpRequest):
    """What a view gets once the middleware has turned away anyone who is not signed in."""

    user: User


def wants_fragment(request: HttpRequest) -> bool:
    """Whether a script on the page asked, and not the browser for a whole page."""
    return "HX-Request" in request.headers


def valid_or_refused(form: Form) -> dict[str, Any]:
    """For small forms whose fields the browser has already checked, so that no page needs to be shown again."""
    if not form.is_valid():
        first, *others = (Fault(field, " ".join(map(str, errors))) for field, errors in form.errors.items())
        raise InputError.at(first.path, " ".join([first.message, *map(str, others)]))
    return form.cleaned_data


def posted(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


def page_before(request: HttpRequest) -> str | None:
    """The address of the bench's own page from which the browser came."""
    referer = request.headers.get("Referer", "")
    if not url_has_allowed_host_and_scheme(referer, {request.get_host()}):
        return None
    address = urlsplit(referer)._replace(scheme="", netloc="").geturl()
    return address if address.startswith("/") and url_has_allowed_host_and_scheme(address, None) else None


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


_ABOUT = {
    "decision_ledger": "the two projects' records, newest first. Labelled corpora only",
    "summary_recent": "those records, and then the last messages. Labelled corpora only",
    "latest_per_premise": "only the notes that still stand. Labelled corpora only",
    "nn_full": "the messages most like the question",
    "nn_projected": "the same, in fewer dimensions",
    "hme_hybrid": "a slot for a memory that does not ship",
    "recent": "the last messages",
    "bm25": "the best matches for the question's words, by BM25",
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


def arm_label(name: str, title: str) -> str:
    """Beside a checkbox. `name` may also be a mode of the recall task."""
    about = _ABOUT.get(name, "")
    return format_html(
        '<span><span title="{}">{}</span> <span class="quiet">{}</span></span>', name, plain(title), about
    )


def corpus_select(styles: Mapping[str, str]) -> KeepingSelect:
    """`styles` is by corpus. With these, arms.js fits the form's arms and word cap to the corpus that is chosen."""
    suits = {
        style: usual._asdict() | {"unfit": sorted(BUILT_IN.keys() - arms_for(style).keys())}
        for style, usual in USUAL.items()
    }
    return KeepingSelect({"data-styles": json.dumps(styles), "data-suits": json.dumps(suits)})
