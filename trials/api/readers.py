"""The routes for seating, recruiting and paying a study's readers, and those that the readers use themselves."""

from typing import Any, get_args

from django.http import StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from trials.api import study_replies as replies
from trials.api.base import PAGE, ApiView, route
from trials.api.replies import Page, Session, served
from trials.api.studies import StudyView
from trials.models import Participant, Study
from trials.presentation.downloads import bonuses_download, payments_download
from trials.services.answering import study_trials
from trials.services.studies import closing, recruiting, seating, study_queries, taking_part

_BONUS = OpenApiParameter("bonus_per_trial", float, description="The amount for each answered trial, from 0 to 1,000.")


class NewInviteSerializer(serializers.Serializer[Any]):
    replaces = serializers.CharField(default="", help_text="The pseudonym or username of a reader who dropped out.")


class NewReaderSerializer(NewInviteSerializer):
    username = serializers.CharField()


class ConsentSerializer(serializers.Serializer[Any]):
    version = serializers.CharField()


class LinkActionSerializer(serializers.Serializer[Any]):
    action = serializers.ChoiceField(get_args(recruiting.LinkAction))


def _replaced(study: Study, body: dict[str, Any]) -> Participant | None:
    return study_queries.participant(study, body["replaces"]) if body["replaces"] else None


class Readers(StudyView):
    @route("list_readers", {200: Page[replies.ReaderRow]}, parameters=(PAGE,))
    def get(self, request: Request, slug: str) -> Response:
        """List the study's readers, with their progress."""
        study = self.study
        page = self.paginate_queryset(study_queries.progress_of_readers(study)) or ()
        return self.get_paginated_response(replies.reader_rows(study, page))

    @route("seat_reader", {201: replies.SeatedReader}, body=NewReaderSerializer, refusals=(409,))
    def post(self, request: Request, slug: str) -> Response:
        """Give an existing user a free seat, or the seat of the reader that they replace."""
        study = self.study
        body = self.valid(NewReaderSerializer)
        user = study_queries.user_to_seat(body["username"])
        participant = seating.seat_reader(actor=self.person, study=study, user=user, replaces=_replaced(study, body))
        return Response(replies.SeatedReader(**replies.seated(participant)), status=201)


class Invites(StudyView):
    @route("invite_reader", {201: replies.Invite}, body=NewInviteSerializer, refusals=(409,))
    def post(self, request: Request, slug: str) -> Response:
        """Seat a new person, and get their personal link."""
        study = self.study
        replaces = _replaced(study, self.valid(NewInviteSerializer))
        participant, link = seating.invite(actor=self.person, study=study, replaces=replaces)
        return Response(replies.Invite(**replies.seated(participant), link=link), status=201)


class _ReaderView(ApiView):
    @property
    def participant(self) -> Participant:
        return study_queries.place_in(self.person, self.kwargs["slug"])


class OwnPlace(_ReaderView):
    @route("get_own_place", {200: replies.Place})
    def get(self, request: Request, slug: str) -> Response:
        """Get your consent, progress and completion code in a study in which you are a reader."""
        return Response(replies.place(self.participant))


class Consent(_ReaderView):
    @route("give_consent", {200: replies.Place}, body=ConsentSerializer, refusals=(409,))
    def post(self, request: Request, slug: str) -> Response:
        """Agree to the version of the consent text that you have read."""
        participant = self.participant
        taking_part.consent(participant=participant, version=self.valid(ConsentSerializer)["version"])
        return Response(replies.place(participant))


class NextTrial(_ReaderView):
    @route("next_trial", {200: Session, 204: None}, refusals=(409,))
    def post(self, request: Request, slug: str) -> Response:
        """Open your next trial, or get the one that is already open. Returns 204 when you have finished."""
        trial = study_trials.next_trial(reader=self.person, slug=slug)
        return Response(served(trial, slug)) if trial else Response(status=204)


class Withdraw(_ReaderView):
    @route("withdraw", {204: None})
    def post(self, request: Request, slug: str) -> Response:
        """Leave the study, and permanently erase your answers and drafts."""
        taking_part.withdraw(participant=self.participant)
        return Response(status=204)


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
        """Permanently erase the platform ids of a closed study."""
        study = self.study
        closing.erase_ids(actor=self.person, study=study)
        return Response(replies.study_summary(study))


class Payments(StudyView):
    @route("get_payments", {(200, "text/csv"): str}, refusals=(409,), parameters=(_BONUS,))
    def get(self, request: Request, slug: str) -> StreamingHttpResponse:
        """Download a row for each reader, with their platform id. The file holds personal data."""
        return payments_download(self.person, self.study, request.GET)


class Bonuses(StudyView):
    @route("get_bonuses", {(200, "text/csv"): str}, refusals=(409,), parameters=(_BONUS,))
    def get(self, request: Request, slug: str) -> StreamingHttpResponse:
        """Download the bonuses as lines of `id,amount`, with no header."""
        return bonuses_download(self.person, self.study, request.GET)
