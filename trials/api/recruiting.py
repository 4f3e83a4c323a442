"""A coordinator's routes for a study that recruits from a crowd platform."""

from typing import Any, get_args

from django.http import StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from trials.api import study_replies as replies
from trials.api.schema import route
from trials.api.studies import StudyView
from trials.presentation.downloads import bonuses_download, payments_download
from trials.services.studies import closing, recruiting

_BONUS = OpenApiParameter("bonus_per_trial", float, description="The amount for each answered trial, from 0 to 1,000.")


class LinkActionSerializer(serializers.Serializer[Any]):
    action = serializers.ChoiceField(get_args(recruiting.LinkAction))


class JoinLink(StudyView):
    @route("change_join_link", {200: replies.StudySummary}, body=LinkActionSerializer, refusals=(409,))
    def post(self, request: Request, slug: str) -> Response:
        """Pause, resume or replace the link by which people join."""
        study = self.study
        recruiting.change_link(actor=self.person, study=study, **self.valid(LinkActionSerializer))
        return Response(replies.study_summary(study))


class EraseIds(StudyView):
    @route("erase_ids", {200: replies.StudySummary}, refusals=(409,))
    def post(self, request: Request, slug: str) -> Response:
        """Erase the platform ids of a closed study, for good."""
        study = self.study
        closing.erase_ids(actor=self.person, study=study)
        return Response(replies.study_summary(study))


class Payments(StudyView):
    @route("get_payments", {(200, "text/csv"): str}, refusals=(409,), parameters=(_BONUS,))
    def get(self, request: Request, slug: str) -> StreamingHttpResponse:
        """A row for each reader, with their platform's id. It is personal data."""
        return payments_download(self.person, self.study, request.GET)


class Bonuses(StudyView):
    @route("get_bonuses", {(200, "text/csv"): str}, refusals=(409,), parameters=(_BONUS,))
    def get(self, request: Request, slug: str) -> StreamingHttpResponse:
        """Lines of `id,amount`, with no header."""
        return bonuses_download(self.person, self.study, request.GET)
