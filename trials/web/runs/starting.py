"""The form that starts a run. It offers endpoints by name, and has no field for an address."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render

from trials.core.memory.built_in import describe
from trials.core.memory.packet import DEFAULT_WORD_CAP
from trials.core.runs.protocol import MODES
from trials.models import Endpoint, User
from trials.presentation.refusals import refusals_shown_on
from trials.presentation.requests import SignedInRequest, posted
from trials.queries import arms, corpora, runs
from trials.services.runs import hosting


class RunForm(forms.Form):
    def __init__(self, data: Any, person: User, task: str) -> None:
        super().__init__(data)
        self.task, endpoints = task, list(runs.endpoints(person))

        def endpoint(*kinds: str, without: str = "") -> forms.ChoiceField:
            named = {e.name: f"{e.name} ({e.model or e.get_kind_display()})" for e in endpoints if e.kind in kinds}
            return forms.ChoiceField(choices=({"": without} if without else {}) | named, required=not without)

        def several(choices: dict[str, str], initial: Any) -> forms.MultipleChoiceField:
            return forms.MultipleChoiceField(choices=choices, initial=initial, widget=forms.CheckboxSelectMultiple)

        def whole(initial: int, help_text: str = "") -> forms.IntegerField:
            return forms.IntegerField(min_value=1, initial=initial, help_text=help_text)

        self.fields["worker"] = endpoint(Endpoint.Kind.CHAT)
        if task == "recall":
            self.fields["memory"] = endpoint(Endpoint.Kind.HINDSIGHT, without="built in (BM25)")
            self.fields["reviewer"] = endpoint(Endpoint.Kind.CHAT, Endpoint.Kind.JEV, without="the worker itself")
            self.fields["suite"] = forms.ChoiceField(choices=[(name, name) for name in runs.suite_names()])
            self.fields["modes"] = several({mode: mode for mode in MODES}, MODES)
        else:
            names = corpora.visible(person).filter(retired_at=None).values_list("name", flat=True)
            self.fields["reviewer"] = endpoint(Endpoint.Kind.CHAT, Endpoint.Kind.JEV, without="none")
            self.fields["corpus"] = forms.ChoiceField(choices=[(name, name) for name in names])
            self.fields["word_cap"] = whole(DEFAULT_WORD_CAP)
            self.fields["arms"] = several(
                {arm.name: describe(arm) for arm in arms.offered()}, ["decision_ledger", "nn_full"]
            )
        self.fields |= {
            "repeats": whole(2),
            "concurrency": whole(1, "Above 1, timings overlap."),
            "temperature": forms.FloatField(initial=0),
            "max_tokens": whole(1024),
            "threshold": forms.FloatField(
                initial=0.6, help_text="Below this confidence, the reviewer's choice is review."
            ),
            "timeout": whole(300, "Seconds for each call."),
            "retries": forms.IntegerField(min_value=0, initial=0),
            "json_schema": forms.BooleanField(
                required=False, label="Enforce JSON", help_text="This changes what is measured."
            ),
            "unwrap": forms.BooleanField(
                required=False, help_text="Remove a think block and a code fence before grading."
            ),
        }

    def document(self) -> dict[str, Any]:
        given = self.cleaned_data

        def service(name: str, *keys: str) -> dict[str, Any]:
            return {"endpoint": given[name] or None} | {key: given[key] for key in ("timeout", "retries", *keys)}

        keys = ("suite", "modes", "corpus", "arms", "word_cap", "repeats", "concurrency", "unwrap")
        chat = ("temperature", "max_tokens", "json_schema")
        document = {key: given[key] for key in keys if key in given} | {
            "task": self.task,
            "worker": service("worker", *chat),
        }
        if self.task == "recall":
            document["memory"] = service("memory")
        if self.task == "recall" or given["reviewer"]:
            document["reviewer"] = service("reviewer", "threshold", *chat) | {
                "kind": "llm"
            }  # An endpoint sets its own.
        return document


def new_run(request: SignedInRequest) -> HttpResponse:
    form = RunForm(posted(request), request.user, "revision" if request.GET.get("task") == "revision" else "recall")
    if form.is_valid():
        with refusals_shown_on(form):
            return redirect("run", hosting.start(actor=request.user, document=form.document()).uuid)
    has_worker = runs.endpoints(request.user).filter(kind=Endpoint.Kind.CHAT).exists()
    return render(request, "runs/form.html", {"form": form, "has_worker": has_worker})
