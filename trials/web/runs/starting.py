"""The form that starts a run. It offers endpoints by name, and has no field for an address."""

import re
from collections.abc import Sequence
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from trials.core.memory.arm import SUFFIX
from trials.core.runs.memory_kinds import MEMORY_KINDS
from trials.core.runs.protocol import USUAL_SEARCHES
from trials.core.runs.settings import (
    DEFAULT_RETRIES,
    HIGHEST_TOKEN_LIMIT,
    MAX_CONCURRENCY,
    MAX_TIMEOUT,
    MODEL,
    SERVICE_NAMES,
)
from trials.core.tasks.registry import DEFAULT_TASK, TASKS, protocol_name
from trials.core.tasks.task import limit_counts
from trials.models import User
from trials.presentation.forms import (
    NO_LONGER_ON_OFFER,
    FoldedForm,
    KeepingSelect,
    SignedInRequest,
    arm_label,
    corpus_select,
    posted,
)
from trials.presentation.plain_words import refusals_shown_on
from trials.services.memories import arm_queries
from trials.services.runs import catalogue, execution, run_queries
from trials.services.runs.catalogue import Choice
from trials.web.runs.pages import redirect_to_run

_SEARCHES = {
    "once": "Once, with the question",
    "checklist": "Checklist: also for the policy, each decision and each premise",
    "agent": "Agent: the model searches for itself",
}


class _CapsField(forms.CharField):
    def clean(self, value: Any) -> list[int]:
        """Parse a list of caps. A comma separates caps, unless it can only group thousands, as in 8,192 or 64,000."""
        text = re.sub(r"(?<!\d)(\d(?=,\d{3}\b)|\d{2,3}(?=,0\d\d\b)),", r"\1", super().clean(value))
        if unclear := re.search(r"(?<!\d)(\d\d),(\d{3})(?!\d)", text):
            first, second = unclear.groups()
            raise forms.ValidationError(f"For two caps write {first} {second}, and for one write {first}{second}.")
        caps = re.findall(r"[^\s,;]+", text)
        if not caps or not all(cap.isascii() and cap.isdecimal() for cap in caps):
            raise forms.ValidationError("Enter whole numbers with spaces between them, such as 512 2048.")
        return list(map(int, caps))


class _RunForm(FoldedForm):
    """A run's protocol as a form, with a field named after each key."""

    first = (
        MODEL,
        "corpus",
        "suite",
        "memory",
        "reviewer",
        "modes",
        "arms",
        "search",
        "word_cap",
        "repeats",
        "limit",
        "max_cost",
    )

    def __init__(self, data: Any, person: User, task: str) -> None:
        super().__init__(data)
        self.task = TASKS[task]
        endpoints = list(run_queries.endpoints(person))

        def endpoint_choices(*kinds: str) -> dict[str, str]:
            return {e.name: f"{e.name} ({e.model or e.get_kind_display()})" for e in endpoints if e.kind in kinds}

        def endpoint(label: str, *kinds: str, without: str) -> forms.ChoiceField:
            return forms.ChoiceField(
                label=label,
                choices={"": without} | endpoint_choices(*kinds),
                required=False,
                widget=KeepingSelect,
                error_messages=NO_LONGER_ON_OFFER,
            )

        self.fields[MODEL] = forms.MultipleChoiceField(
            label="Models",
            choices=endpoint_choices("chat"),
            initial=list(endpoint_choices("chat"))[:1],
            widget=forms.CheckboxSelectMultiple,
            help_text="Several models, caps or searches make an experiment, with a run for each combination.",
        )
        choices = catalogue.choices(task, person)
        if "modes" in choices:
            self.fields["memory"] = endpoint("Memory", *MEMORY_KINDS, without="built in (BM25)")
        # Some recall modes need a reviewer, so in that task the model reviews itself unless another is picked.
        no_reviewer = "the model itself" if "modes" in choices else "none"
        self.fields["reviewer"] = endpoint("Reviewer", "chat", "jev", without=no_reviewer)
        self.fields |= {key: _field_for(choice) for key, choice in choices.items()}
        if "arms" in self.fields:
            self.fields["word_cap"] = _CapsField(
                label="Word caps",
                initial=catalogue.suggested_word_cap(task),
                max_length=200,
                help_text="The most that a memory may show. One, or several: 512 2048",
            )
            self.fields |= _search_fields(self.task.searches)
        limited = limit_counts(self.task)
        self.fields |= {
            "repeats": forms.IntegerField(min_value=1, initial=2, help_text="How often each trial is run."),
            "limit": forms.IntegerField(
                min_value=1,
                required=False,
                help_text=f"Read only this many {limited}. The result is then labelled partial.",
            ),
            "max_cost": forms.FloatField(
                label="Most to spend", required=False, help_text="It pauses there. Each model needs a price."
            ),
            "concurrency": forms.IntegerField(
                min_value=1, initial=1, help_text=f"Up to {MAX_CONCURRENCY}. Above 1, timings overlap."
            ),
            "temperature": forms.FloatField(initial=0, required=False, help_text="Leave it empty to send none."),
            "max_tokens": forms.IntegerField(
                min_value=1, required=False, help_text="Leave it empty, and it is raised whenever a reply is cut off."
            ),
            "max_completion_tokens": forms.BooleanField(
                required=False,
                label="Reasoning model",
                help_text="Sends the limit as max_completion_tokens. OpenAI also needs an empty temperature.",
            ),
            "reasoning_effort": forms.CharField(
                required=False, help_text="Such as low or high. Leave it empty to send none."
            ),
            "extra_body": forms.JSONField(
                required=False,
                initial={},
                widget=forms.TextInput,
                help_text='Further keys for the model, such as {"top_p": 0.9}.',
            ),
            "threshold": forms.FloatField(
                initial=0.6, help_text="Below this confidence, the reviewer's choice is review."
            ),
            "timeout": forms.IntegerField(
                min_value=1,
                max_value=MAX_TIMEOUT,
                initial=300,
                help_text="Seconds for each call to a model or a memory.",
            ),
            "retries": forms.IntegerField(min_value=0, initial=DEFAULT_RETRIES),
            "json_schema": forms.BooleanField(
                required=False, label="Enforce JSON", help_text="This changes what is measured."
            ),
            "unwrap": forms.BooleanField(
                required=False, initial=True, help_text="Remove a think block and a code fence before grading."
            ),
            "cache": forms.BooleanField(
                required=False,
                label="Use the cache",
                help_text="Reuse earlier runs' packets and replies. The result is then labelled cached.",
            ),
        }
        if "modes" in choices:
            graders = {"exact": "Exact", "lenient": "Lenient: accepts near misses"}
            self.fields["grader"] = forms.ChoiceField(
                choices=graders, required=False, help_text="A near miss differs only in typography or a number's form."
            )

    def document(self) -> dict[str, Any]:
        """Return the protocol document that the valid form describes."""
        values = self.cleaned_data

        def service(endpoint: str, *keys: str) -> dict[str, Any]:
            return {"endpoint": endpoint or None} | {key: values[key] for key in ("timeout", "retries", *keys)}

        limit = {"max_tokens": values["max_tokens"]}
        if values["max_completion_tokens"]:
            limit = {"max_completion_tokens": values["max_tokens"] or HIGHEST_TOKEN_LIMIT}
        chat = {key: values[key] for key in ("temperature", "json_schema") if values[key] is not None}
        # These are set on the model alone. The reviewer inherits those that suit its server.
        model_only = limit | {"temperature": chat.get("temperature", "default")}
        model_only |= {key: values[key] for key in ("reasoning_effort", "extra_body") if values[key]}
        keys = self.task.protocol_type.__struct_encode_fields__
        document = {key: values[key] for key in keys if values.get(key) not in ("", None) and key not in SERVICE_NAMES}
        if not document.get("search", True):
            del document["search"]
        # Two endpoints can serve the same model, so with several models each is named after its endpoint.
        models = [
            service(name) | chat | model_only | ({"name": name} if values[MODEL][1:] else {}) for name in values[MODEL]
        ]
        document |= {"task": protocol_name(self.task.name), MODEL: models if models[1:] else models[0]}
        if memories := self._memory_overrides():
            document["memories"] = memories
        if "memory" in values:
            document["memory"] = service(values["memory"])
        if "modes" in values or values["reviewer"]:
            # A named endpoint replaces "llm" with its own kind.
            document["reviewer"] = service(values["reviewer"], "threshold") | chat | {"kind": "llm"}
        return document

    def _memory_overrides(self) -> dict[str, dict[str, Any]]:
        """Return the ticked memories' settings, if the form changes timeout or retries. Otherwise an admin's apply."""
        values = self.cleaned_data
        changed = {key: values[key] for key in ("timeout", "retries") if values[key] != self.fields[key].initial}
        ticked = {arm.removesuffix(SUFFIX) for arm in values.get("arms", ())} | set(values.get("arms", ()))
        registered = set(arm_queries.registered().values_list("name", flat=True))
        return {
            name: ({"endpoint": name} if name in registered else {"kind": "python"}) | changed
            for name in arm_queries.outside_memories()
            if changed and name in ticked
        }


def _search_fields(searches: Sequence[str]) -> dict[str, forms.Field]:
    return {
        "search": forms.MultipleChoiceField(
            label="Searches",
            choices={search: _SEARCHES[search] for search in searches},
            required=False,
            widget=forms.CheckboxSelectMultiple,
            help_text="Tick none for the usual: the checklist on threads, and otherwise once.",
        ),
        "max_searches": forms.IntegerField(
            min_value=1, required=False, help_text=f"For a model that searches. Empty: {USUAL_SEARCHES}."
        ),
        "search_words": forms.IntegerField(
            min_value=1, required=False, help_text="The most in one of its results. Empty: a quarter of the cap."
        ),
    }


def _field_for(choice: Choice) -> forms.Field:
    if choice.ticked is None:
        widget = corpus_select(choice.styles) if choice.styles else KeepingSelect
        return forms.ChoiceField(choices=choice.titles, widget=widget, error_messages=NO_LONGER_ON_OFFER)
    labels = {name: arm_label(name, title) for name, title in choice.titles.items()}
    return forms.MultipleChoiceField(choices=labels, initial=choice.ticked, widget=forms.CheckboxSelectMultiple)


def new_run(request: SignedInRequest) -> HttpResponse:
    asked = request.GET.get("task", "")
    key = asked if asked in TASKS else DEFAULT_TASK
    form = _RunForm(posted(request), request.user, key)
    if form.is_valid():
        with refusals_shown_on(form):
            run = execution.start(actor=request.user, document=form.document(), use_cache=form.cleaned_data["cache"])
            return redirect_to_run(run)
    has_model = run_queries.endpoints(request.user).filter(kind="chat").exists()
    return render(request, "runs/form.html", {"form": form, "key": key, "tasks": list(TASKS), "has_model": has_model})
