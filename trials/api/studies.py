"""A coordinator's routes for a study. Anyone else, including the study's readers, gets 404."""

from typing import Any

from django import forms
from django.http import StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter
from msgspec.structs import replace
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from trials import access
from trials.api import study_replies as replies
from trials.api.base import INCLUDE_PRIVATE, PAGE, ApiView, pending, route
from trials.api.replies import Page, Pending
from trials.core.formats.json_files import MAX_PROTOCOL_BYTES, read_document
from trials.core.studies.planner import Plan
from trials.core.studies.protocol import StudyProtocol, study_protocol
from trials.errors import ConflictError
from trials.models import Role, Study
from trials.presentation.downloads import bundle_download, codebook_download, integrity_download, results_download
from trials.presentation.forms import valid_or_refused
from trials.services.operations.deleting import StudyDeletion
from trials.services.studies import amending, closing, design, locking, reports, study_queries

_VERSION = OpenApiParameter("score_version", int, description="1 gives the scores as locked. Default: the latest.")
_GAIN = OpenApiParameter("gain", float, description="The true gain to compute power for. Default: the protocol's.")


class _GainForm(forms.Form):
    gain = forms.FloatField(required=False, min_value=0, max_value=1)


class NewAmendmentSerializer(serializers.Serializer[Any]):
    kind = serializers.ChoiceField(["note", "exclusion", "unblinding"], default="note")
    text = serializers.CharField()
    history = serializers.CharField(default="", help_text="The history to exclude.")
    reader = serializers.CharField(default="", help_text="The pseudonym of the reader to exclude.")


class StudyView(ApiView):
    @property
    def study(self) -> Study:
        return study_queries.run(self.person, self.kwargs["slug"])

    def protocol(self) -> StudyProtocol:
        return study_protocol(read_document(self.raw_body(MAX_PROTOCOL_BYTES)))


class Studies(StudyView):
    @route("list_studies", {200: Page[replies.StudySummary]}, parameters=(PAGE,))
    def get(self, request: Request) -> Response:
        """List the studies that you coordinate."""
        coordinates = access.has_role(self.person, Role.COORDINATOR)
        own = study_queries.run_by(self.person) if coordinates else Study.objects.none()
        return self.page_of(own, replies.study_summary)

    @route("create_study", {201: replies.StudySummary}, body=StudyProtocol, refusals=(409,))
    def post(self, request: Request) -> Response:
        """Create a study from a protocol, as JSON or TOML. A design that cannot work is refused, with the reason."""
        self.require_role(Role.COORDINATOR, "Running a study")
        return Response(replies.study_summary(design.create(actor=self.person, protocol=self.protocol())), status=201)


class OneStudy(StudyView):
    @route("get_study", {200: replies.StudySummary})
    def get(self, request: Request, slug: str) -> Response:
        """Get one of your studies."""
        return Response(replies.study_summary(self.study))

    @route("change_study", {200: replies.StudySummary}, body=StudyProtocol, refusals=(409,))
    def put(self, request: Request, slug: str) -> Response:
        """Replace the protocol of a study that has not been locked."""
        changed = design.change(actor=self.person, study=self.study, protocol=self.protocol())
        return Response(replies.study_summary(changed))

    @route("delete_study", {204: None}, refusals=(409,))
    def delete(self, request: Request, slug: str) -> Response:
        """Delete a study that has not been locked. An admin can also delete a closed one, with its answers."""
        StudyDeletion(self.person, self.study).carry_out()
        return Response(status=204)


class StudyPlan(StudyView):
    @route("get_plan", {200: Plan}, refusals=(409,), parameters=(_GAIN,))
    def get(self, request: Request, slug: str) -> Response:
        """Get the study's plan: seats, coverage, balance, power and warnings."""
        gain = valid_or_refused(_GainForm(request.GET))["gain"]
        protocol = self.study.protocol if gain is None else replace(self.study.protocol, assumed_gain=gain)
        plan = locking.plan_or_reason(self.person, self.study, protocol)
        if isinstance(plan, Exception):
            raise ConflictError(str(plan))
        return Response(plan)


class Lock(StudyView):
    @route("lock_study", {200: replies.StudySummary, 202: replies.StudySummary}, refusals=(409,))
    def post(self, request: Request, slug: str) -> Response:
        """Lock the study. A worker builds the schedule and the packets, and this returns 202 until it is LOCKED."""
        study = locking.request(actor=self.person, study=self.study)
        return Response(replies.study_summary(study), status=200 if study.locked_at else 202)


class Close(StudyView):
    @route("close_study", {200: replies.StudySummary}, refusals=(409,))
    def post(self, request: Request, slug: str) -> Response:
        """Close the study. Trials that are still open count as unanswered."""
        return Response(replies.study_summary(closing.close(actor=self.person, study=self.study)))


class Amendments(StudyView):
    @route("list_amendments", {200: Page[replies.AmendmentEntry]}, parameters=(PAGE,))
    def get(self, request: Request, slug: str) -> Response:
        """List the amendments made since the lock."""
        return self.page_of(self.study.amendments.select_related("history"), replies.amendment_entry)

    @route("amend_study", {201: replies.AmendmentEntry}, body=NewAmendmentSerializer, refusals=(409,))
    def post(self, request: Request, slug: str) -> Response:
        """Append a note, exclude a history or a reader, or unblind early."""
        added = amending.add_amendment(actor=self.person, study=self.study, **self.valid(NewAmendmentSerializer))
        return Response(replies.amendment_entry(added), status=201)


class ResultLines(StudyView):
    @route("get_results_jsonl", {(200, "application/jsonl"): str}, refusals=(409,), parameters=(_VERSION,))
    def get(self, request: Request, slug: str) -> StreamingHttpResponse:
        """Download a closed study's results as JSON Lines, with a line for each submission."""
        return results_download(self.person, self.study, "jsonl", request.GET)


class ResultTable(StudyView):
    @route("get_results_csv", {(200, "text/csv"): str}, refusals=(409,), parameters=(_VERSION,))
    def get(self, request: Request, slug: str) -> StreamingHttpResponse:
        """Download a closed study's results as CSV, with a row for each submission."""
        return results_download(self.person, self.study, "csv", request.GET)


class Codebook(StudyView):
    @route("get_codebook", {(200, "text/csv"): str})
    def get(self, request: Request, slug: str) -> StreamingHttpResponse:
        """Download the codebook, which explains each column of the results."""
        return codebook_download(self.study)


class IntegrityTable(StudyView):
    @route("get_integrity_counts", {(200, "text/csv"): str}, refusals=(409,))
    def get(self, request: Request, slug: str) -> StreamingHttpResponse:
        """Download each trial's integrity counts, for a study that sets `integrity`. They reveal no outcome."""
        return integrity_download(self.study)


class Agreement(StudyView):
    @route("get_agreement", {200: replies.StudyAgreement, 202: Pending}, refusals=(409,))
    def get(self, request: Request, slug: str) -> Response:
        """Get the readers' agreement on each field of the target decision, over the blind trials."""
        finished = reports.finished_report(actor=self.person, study=self.study)
        return Response(replies.agreement(*finished)) if finished else pending("agreement")


class Report(StudyView):
    @route("get_report", {200: dict[str, Any], 202: Pending}, refusals=(409,))
    def get(self, request: Request, slug: str) -> Response:
        """Get the verdicts, rates, contrasts, agreement and flow of trials.

        An undefined estimate is null, with a reason.
        """
        finished = reports.finished_report(actor=self.person, study=self.study)
        return Response(replies.report(*finished)) if finished else pending("the report")


class BundleFile(StudyView):
    @route(
        "get_bundle", {(200, "application/zip"): bytes, 202: Pending}, refusals=(409,), parameters=(INCLUDE_PRIVATE,)
    )
    def get(self, request: Request, slug: str) -> StreamingHttpResponse | Response:
        """Download the bundle, which holds all that `revbench verify` needs, including the keys."""
        return bundle_download(self.person, self.study, request.GET) or pending("the bundle")
