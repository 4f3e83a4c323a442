"""The routes for corpora: listing, importing, checking and exporting them."""

from django.http import StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from trials import access
from trials.api import replies
from trials.api.base import INCLUDE_PRIVATE, PAGE, ApiView, route
from trials.core.errors import InputError
from trials.core.tasks.revision.checks import preflight
from trials.core.tasks.revision.files.corpus import CorpusFile, ThreadCorpusFile, check_file_size, parse_corpus
from trials.errors import ConflictError
from trials.models import Role
from trials.presentation.downloads import corpus_download
from trials.services.corpora import corpus_queries, managing
from trials.services.operations.deleting import CorpusDeletion

_PUBLIC = OpenApiParameter("public", bool, description="Leave out the sealed parts, which hold the keys.")


class Corpora(ApiView):
    parser_classes = (MultiPartParser,)

    @route("list_corpora", {200: replies.Page[replies.CorpusSummary]}, parameters=(PAGE,))
    def get(self, request: Request) -> Response:
        """List the corpora that you may see."""
        return self.page_of(corpus_queries.current_versions(self.person), replies.corpus_summary)

    @route("import_corpus", {201: replies.CorpusSummary}, body=(CorpusFile, ThreadCorpusFile), refusals=(409,))
    def post(self, request: Request) -> Response:
        """Store a corpus file, sent as the body or as a form's one file. Authors only."""
        self.require_role(Role.AUTHOR, "Importing a corpus")
        corpus = managing.import_corpus(actor=self.person, content=parse_corpus(_file_in(request)))
        return Response(replies.corpus_summary(corpus.current), status=201)


def _file_in(request: Request) -> bytes:
    length = request.headers.get("Content-Length", "")
    if not length.isdecimal() or not int(length):
        raise InputError("Send the corpus file as the request's body, with a Content-Length.")
    check_file_size(int(length))
    if not request.content_type.startswith("multipart/"):
        return bytes(request.stream.read())
    files = list(request.FILES.values())
    if len(files) != 1:
        raise InputError(f"The form must hold exactly one file, and it holds {len(files)}.")
    return bytes(files[0].read())


class OneCorpus(ApiView):
    @route("get_corpus", {200: replies.CorpusSummary})
    def get(self, request: Request, name: str) -> Response:
        """Get one of the corpora that you may see."""
        return Response(replies.corpus_summary(corpus_queries.named(corpus_queries.visible(self.person), name).current))

    @route("delete_corpus", {204: None}, refusals=(409,))
    def delete(self, request: Request, name: str) -> Response:
        """Delete a corpus with its versions and practice, unless a study or a run rests on it. Authors only."""
        CorpusDeletion(self.person, corpus_queries.managed(self.person, name)).carry_out()
        return Response(status=204)


class Histories(ApiView):
    @route("list_histories", {200: replies.Page[replies.HistorySummary]}, refusals=(409,), parameters=(PAGE,))
    def get(self, request: Request, name: str) -> Response:
        """List the ids of the histories that you may practise on."""
        corpus = corpus_queries.open_for_practice(self.person, name)
        return self.page_of(corpus_queries.servable_names(corpus), replies.HistorySummary)


class Checks(ApiView):
    @route("get_checks", {200: preflight.Checks, 202: replies.Pending}, refusals=(409,))
    def get(self, request: Request, name: str) -> Response:
        """Get the preflight checks, and the oracle and baseline tables.

        After an edit, the previous results are returned, marked `stale`, until new ones are ready.
        """
        access.require_not_blind(self.person)
        state = corpus_queries.checks_of(self.person, name)
        if state.result is not None:
            return Response(state.result)
        if state.progress and state.progress.error:
            raise ConflictError(f"The checks failed: {state.progress.error} An author can run them again.")
        done, total = state.progress[:2] if state.progress else (0, 0)
        pending = replies.Pending("Workers are computing the checks. Ask again shortly.", done, total)
        return Response(pending, status=202, headers={"Retry-After": "1"})


class Export(ApiView):
    @route("export_corpus", {200: dict}, refusals=(409,), parameters=(_PUBLIC, INCLUDE_PRIVATE))
    def get(self, request: Request, name: str) -> StreamingHttpResponse:
        """Download the corpus file with its keys, which is recorded as an exposure. Authors only."""
        return corpus_download(self.person, corpus_queries.managed(self.person, name).current, request.GET)
