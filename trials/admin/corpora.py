"""The admin pages that import, generate, check, grant and export corpora."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Prefetch, QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path, reverse
from django.views.decorators.http import require_POST

from trials.admin.base import ReadOnlyAdmin, person
from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.formats.chat_logs import check_chat_size, parse_chat
from trials.core.formats.tables import counted
from trials.core.memory.built_in import BUILT_IN
from trials.core.tasks.revision import corpus as core
from trials.core.tasks.revision.files.corpus import check_file_size, parse_corpus
from trials.core.tasks.revision.generator import evaluation
from trials.core.tasks.revision.generator.threads.background import DEFAULT_SHARE, Chat
from trials.core.tasks.revision.rewording.requests import Models
from trials.models import Corpus, CorpusVersion, Endpoint, Generation, RewordingOrder, User
from trials.presentation.downloads import corpus_download
from trials.presentation.forms import EditForm, posted, wants_fragment
from trials.presentation.plain_words import refusals_shown_on
from trials.services import people
from trials.services.corpora import checks, corpus_queries, generation, managing, rewording, uploads
from trials.services.memories import arm_queries
from trials.services.operations.deleting import CorpusDeletion
from trials.services.operations.jobs import unfinished


class _FileForm(forms.Form):
    file = forms.FileField(label="Corpus file")

    def content(self) -> core.Corpus:
        check_file_size(self.cleaned_data["file"].size)
        return parse_corpus(self.cleaned_data["file"].read())


class _UploadForm(_FileForm):
    name = forms.CharField(required=False, help_text="Leave this empty to use the name in the file.")


class _GenerateForm(forms.Form):
    name = forms.CharField()
    families = forms.IntegerField(initial=evaluation.DEFAULT_FAMILIES, help_text="Each has eight histories.")
    style = forms.TypedChoiceField(
        choices={"labelled": "Labelled, to compare readers", "thread": "Threads, to compare memories"},
        required=False,
        empty_value="labelled",
    )
    level = forms.TypedChoiceField(
        choices={level: level for level in evaluation.LEVEL_CHOICES},
        required=False,
        empty_value=evaluation.MIXED,
        help_text="For threads: which obstacles a memory meets. With mixed, the families take the four levels in turn.",
    )
    messages = forms.IntegerField(
        required=False,
        help_text="In each labelled history: 80 to 10,000, by default 400. In each thread: 300 to 100,000, by default "
        "2,000.",
    )
    seed = forms.CharField(
        required=False, max_length=200, help_text="Empty: secret and random. Whoever knows it can work out every key."
    )
    background = forms.FileField(
        required=False,
        help_text="For threads: your own chat, to weave through them. A zipped Slack export, JSON Lines or CSV with "
        "speaker and text, or IRC logs. Zip several files into one, of up to 64 MiB. The corpus is then private.",
    )
    background_share = forms.FloatField(required=False, help_text=f"Of each thread. By default {DEFAULT_SHARE}.")

    def order(self) -> dict[str, Any]:
        order = dict(self.cleaned_data)
        file, share = order.pop("background"), order.pop("background_share")
        if file is None and share is not None:
            raise InputError("A share of background needs a file. Choose it again, or leave the share empty.")
        if file:
            check_chat_size(file.size)
            order["chat"] = Chat(parse_chat({file.name: file.read()}), DEFAULT_SHARE if share is None else share)
        return order


class _CostForm(forms.Form):
    max_cost = forms.FloatField(
        required=False, label="Most to spend", help_text="It stops short of this. Both endpoints need a price."
    )


class _RewordForm(_CostForm):
    name = forms.CharField(label="Name of the new corpus")
    writer = forms.ChoiceField()
    checker = forms.ChoiceField(help_text="It reads the labelled messages, so its provider could work out the keys.")
    style = forms.CharField(required=False, help_text="Such as: terse engineers, with typos.")
    concurrency = forms.IntegerField(initial=4, label="Calls at once")
    field_order = ("name", "writer", "checker", "style", "concurrency")

    def __init__(self, corpus: Corpus, data: QueryDict | None) -> None:
        super().__init__(data, initial={"name": f"{corpus.name}-reworded"})
        names = Endpoint.objects.filter(in_use=True, kind="chat").values_list("name", "name")
        self.has_models = bool(names)
        for role in ("writer", "checker"):
            self.fields[role].choices = list(names)  # type: ignore[attr-defined]

    def order(self) -> dict[str, Any]:
        stated = self.cleaned_data | {role: {"endpoint": self.cleaned_data[role]} for role in ("writer", "checker")}
        return {"name": stated.pop("name"), "models": jsontext.convert(stated, Models)}


class _CopyForm(forms.Form):
    name = forms.CharField(label="Name of the copy")


class _GrantForm(EditForm):
    coordinators = forms.ModelMultipleChoiceField[User](
        people.coordinators(), required=False, widget=forms.CheckboxSelectMultiple
    )

    def __init__(self, corpus: Corpus, data: QueryDict | None = None) -> None:
        super().__init__(data, initial={"coordinators": corpus.coordinators.all(), "opened_hash": corpus.grants_hash})
        if dormant := people.dormant_grantees(corpus):
            self.fields["withdrawn"] = forms.ModelMultipleChoiceField(
                dormant,
                required=False,
                widget=forms.CheckboxSelectMultiple,
                label="Withdraw the grant of",
                help_text="They are not active coordinators just now. Unless you tick them, they keep their grants.",
            )


class _RerunForm(EditForm):
    def __init__(self, corpus: Corpus, data: QueryDict | None = None) -> None:
        super().__init__(data, initial={"more_arms": corpus.more_arms, "opened_hash": corpus.more_arms_hash})
        left_out = {*BUILT_IN, *arm_queries.without_packets(corpus.current)}
        names = {arm.name: arm.name for arm in arm_queries.offered(with_companions=False) if arm.name not in left_out}
        self.fields["more_arms"] = forms.MultipleChoiceField(
            choices=names, required=False, widget=forms.CheckboxSelectMultiple, label="Also check these arms"
        )


class _PacketsForm(forms.Form):
    arm = forms.CharField(label="Name of the arm")
    packets = forms.FileField(
        help_text='JSON Lines, with {"history", "packet"} or {"history", "items"} for every history.'
    )


class _InUseFilter(admin.SimpleListFilter):
    title = parameter_name = "use"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("in-use", "In use"), ("retired", "Retired")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Corpus]) -> QuerySet[Corpus] | None:
        return queryset.filter(retired_at__isnull=self.value() == "in-use") if self.value() else None


class CorpusAdmin(ReadOnlyAdmin[Corpus]):
    can_add = True
    list_display = ("name", "status", "version", "histories", "in_use")
    list_filter = (_InUseFilter,)
    search_fields = ("name",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Corpus]:
        current = Prefetch("versions", CorpusVersion.objects.filter(is_current=True), to_attr="listed")
        rows: QuerySet[Corpus] = super().get_queryset(request).prefetch_related(current)
        return rows

    def status(self, corpus: Any) -> str:
        return str(corpus.listed[0].status)

    def version(self, corpus: Any) -> int:
        return int(corpus.listed[0].number)

    def histories(self, corpus: Any) -> int:
        return int(corpus.listed[0].history_count)

    @admin.display(boolean=True)
    def in_use(self, corpus: Corpus) -> bool:
        return corpus.retired_at is None

    def get_urls(self) -> list[URLPattern]:
        actions = (self.rerun, self.copy, self.grant, self.retire, self.replace, self.packets)
        own = [self.route(require_POST(view)) for view in actions]
        generate = path("generate/", self.admin_site.admin_view(self.generate), name="trials_corpus_generate")
        return [generate, *own, self.route(self.export), self.route(self.reword), *super().get_urls()]

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        form = _UploadForm(posted(request), request.FILES or None)
        if form.is_valid():
            with refusals_shown_on(form):
                name = form.cleaned_data["name"]
                corpus = managing.import_corpus(actor=person(request), content=form.content(), name=name)
                size = counted(corpus.current.history_count, "history")
                return self.done(request, f"Stored {corpus}, with {size}.", corpus)
        return self.page(request, "upload", "Upload a corpus", form=form)

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        return self._overview(request, self.row(request, object_id))

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        row = self.row(request, object_id)
        return self.confirm(request, row, CorpusDeletion(person(request), row))

    def rerun(self, request: HttpRequest, object_id: str) -> HttpResponse:
        corpus = self.row(request, object_id)
        form = _RerunForm(corpus, request.POST)
        if form.is_valid():
            with refusals_shown_on(form):
                checks.rerun(actor=person(request), corpus=corpus, **form.cleaned_data)
                return self.done(request, "The checks are running again.", corpus)
        return self._overview(request, corpus, rerun_form=form)

    def generate(self, request: HttpRequest) -> HttpResponse:
        if name := request.GET.get("name"):
            progress = unfinished(Generation(pk=request.GET.get("order", "")[:20]).job_subject)
            if progress is None:
                url = reverse("admin:trials_corpus_change", args=[get_object_or_404(Corpus, name=name).pk])
                return HttpResponse(headers={"HX-Redirect": url}) if wants_fragment(request) else redirect(url)
            return self.page(request, "generating", f"Generating {name}", progress=progress)
        form = _GenerateForm(posted(request), request.FILES or None)
        if form.is_valid():
            with refusals_shown_on(form):
                order = generation.request(actor=person(request), **form.order())
                return redirect(reverse("admin:trials_corpus_generate", query={"name": order.name, "order": order.pk}))
        return self.page(request, "form", "Generate a corpus", form=form, button="Generate")

    def reword(self, request: HttpRequest, object_id: str) -> HttpResponse:
        """Show the form that starts a rewording, or the progress of one."""
        corpus = self.row(request, object_id)
        actor = person(request)
        order = RewordingOrder.objects.filter(corpus=corpus).first()
        made = Corpus.objects.filter(name=request.GET.get("name", "")[:80].replace("\0", "")).first()
        if made and not order:
            url = reverse("admin:trials_corpus_change", args=[made.pk])
            return HttpResponse(headers={"HX-Redirect": url}) if wants_fragment(request) else redirect(url)
        if "discard" in request.POST:
            rewording.discard(actor=actor, corpus=corpus)
            return self.done(request, "The rewording is discarded.", corpus)
        form = _CostForm(posted(request)) if order else _RewordForm(corpus, posted(request))
        estimate = None
        if form.is_valid():
            with refusals_shown_on(form):
                if not isinstance(form, _RewordForm):
                    rewording.resume(actor=actor, corpus=corpus, **form.cleaned_data)
                    return redirect(request.path)
                if "estimate" not in request.POST:
                    rewording.request(actor=actor, corpus=corpus, **form.order())
                    return redirect(request.path)
                estimate = rewording.estimate(actor=actor, corpus=corpus, **form.order())
        progress = order and unfinished(str(order))
        context = {"corpus": corpus, "order": order, "progress": progress, "estimate": estimate}
        return self.page(request, "reword", f"Reword {corpus}", form=form, **context)

    def packets(self, request: HttpRequest, object_id: str) -> HttpResponse:
        corpus = self.row(request, object_id)
        form = _PacketsForm(request.POST, request.FILES)
        if form.is_valid():
            with refusals_shown_on(form):
                name = form.cleaned_data["arm"]
                file = form.cleaned_data["packets"]
                check_file_size(file.size)
                notify = partial(messages.warning, request)
                uploads.upload_packets(actor=person(request), corpus=corpus, name=name, data=file.read(), notify=notify)
                return self.done(request, f"{name} is now an arm for this corpus, and is being checked.", corpus)
        return self._overview(request, corpus, packets_form=form)

    def copy(self, request: HttpRequest, object_id: str) -> HttpResponse:
        corpus = self.row(request, object_id)
        form = _CopyForm(request.POST)
        if form.is_valid():
            with refusals_shown_on(form):
                copy = managing.copy_corpus(actor=person(request), corpus=corpus, name=form.cleaned_data["name"])
                return self.done(request, f"This is the new copy of {corpus}.", copy)
        return self._overview(request, corpus, copy_form=form)

    def grant(self, request: HttpRequest, object_id: str) -> HttpResponse:
        corpus = self.row(request, object_id)
        form = _GrantForm(corpus, request.POST)
        if form.is_valid():
            with refusals_shown_on(form):
                managing.grant(actor=person(request), corpus=corpus, **form.cleaned_data)
                return self.done(request, "The grants are saved.", corpus)
        return self._overview(request, corpus, grant_form=form)

    def retire(self, request: HttpRequest, object_id: str) -> HttpResponse:
        corpus = self.row(request, object_id)
        retired = "restore" not in request.POST
        managing.set_retired(actor=person(request), corpus=corpus, retired=retired)
        return self.done(request, f"{corpus} is {'retired' if retired else 'in use again'}.", corpus)

    def replace(self, request: HttpRequest, object_id: str) -> HttpResponse:
        corpus = self.row(request, object_id)
        form = _FileForm(request.POST, request.FILES)
        if form.is_valid():
            with refusals_shown_on(form):
                version = managing.replace_content(actor=person(request), corpus=corpus, content=form.content())
                return self.done(request, f"The file's histories are now {version}.", corpus)
        return self._overview(request, corpus, replace_form=form)

    def export(self, request: HttpRequest, object_id: str) -> Any:
        number = request.GET.get("version", "")
        versions = self.row(request, object_id).versions
        version = get_object_or_404(versions, number=int(number) if number.isdecimal() and len(number) < 10 else 0)
        return corpus_download(person(request), version, request.GET)

    def _overview(self, request: HttpRequest, corpus: Corpus, **refused_forms: forms.Form) -> HttpResponse:
        context = {
            "corpus": corpus,
            "versions": corpus.versions.order_by("-number"),
            "state": corpus_queries.checks_of(person(request), corpus.name),
            "copy_form": _CopyForm(),
            "grant_form": _GrantForm(corpus),
            "replace_form": _FileForm(),
            "rerun_form": _RerunForm(corpus),
            "packets_form": _PacketsForm(),
        }
        template = "corpus_checks" if wants_fragment(request) else "corpus"
        return self.page(request, template, corpus.name, **(context | refused_forms))
