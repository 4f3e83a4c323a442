"""Bench and Export, the two pages that show keys."""

from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from trials import access
from trials.core.tasks.revision.examples import WORKED_HISTORY
from trials.core.tasks.revision.files.corpus import ILLUSTRATIVE
from trials.models import Exposure, Role
from trials.presentation.downloads import corpus_download
from trials.presentation.requests import SignedInRequest, wants_fragment
from trials.services.corpora import corpus_queries
from trials.services.keys import showing


@require_safe
def bench(request: SignedInRequest) -> HttpResponse:
    corpus = corpus_queries.managed(request.user, request.GET.get("corpus", ILLUSTRATIVE))
    names = list(corpus.current.histories.values_list("name", flat=True))
    picker = {"corpora": corpus_queries.visible(request.user), "chosen_corpus": corpus, "histories": names}
    if wants_fragment(request):
        return render(request, "parts/history_options.html", picker)
    # Opening a history exposes it, so none but the worked example, which everyone knows, opens unasked.
    name = request.GET.get("history") or (WORKED_HISTORY if corpus.builtin else None)
    if name is None or (name not in names and "history" not in request.GET):
        return render(request, "pages/bench.html", picker)
    row = corpus_queries.history_named(corpus, name)
    view = showing.inspect(author=request.user, row=row, source=Exposure.Source.BENCH)
    return render(request, "pages/bench.html", picker | {"chosen_history": name, "row": row, "view": view})


@require_safe
def export(request: SignedInRequest) -> HttpResponse:
    access.require_role(request.user, Role.AUTHOR)
    return render(request, "pages/export.html", {"versions": corpus_queries.current_versions(request.user)})


@require_safe
def download(request: SignedInRequest, name: str) -> StreamingHttpResponse:
    return corpus_download(request.user, corpus_queries.managed(request.user, name).current, request.GET)
