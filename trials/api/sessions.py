"""The routes for trial sessions: starting practice, answering, reporting a problem and revealing the key."""

from functools import partial
from typing import Any
from uuid import UUID

import msgspec
from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from trials import access
from trials.api import replies
from trials.api.base import PAGE, ApiView, route
from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.memory.history import Style
from trials.core.tasks.revision.answer import answer_text
from trials.core.tasks.revision.instructions import VERSIONS, instructions_text
from trials.services.answering import answers, practice, trial_sessions
from trials.services.keys import showing
from trials.services.studies import taking_part

_STYLE = OpenApiParameter("style", str, enum=list(VERSIONS), description="The session's `style`. Default: labelled.")


class NewSessionSerializer(serializers.Serializer[Any]):
    corpus = serializers.CharField()
    history = serializers.CharField()
    arm = serializers.CharField(default="")


class NewSubmission(msgspec.Struct):
    """The answer, as text or as an object, of at most 64 KiB."""

    answer: str | dict[str, Any]


class NewProblem(msgspec.Struct):
    text: str


class Sessions(ApiView):
    @route("list_sessions", {200: replies.Page[replies.SessionSummary]}, parameters=(PAGE,))
    def get(self, request: Request) -> Response:
        """List your trial sessions, newest first."""
        summary = partial(replies.session_summary, is_blind=access.is_blind(self.person))
        return self.page_of(trial_sessions.own(self.person), summary)

    @route("start_practice", {201: replies.Session}, body=NewSessionSerializer, refusals=(409,))
    def post(self, request: Request) -> Response:
        """Start a practice trial."""
        choice = self.valid(NewSessionSerializer)
        session = practice.start(
            reader=self.person, corpus_name=choice["corpus"], history_name=choice["history"], arm_name=choice["arm"]
        )
        return Response(replies.session(session), status=201)


class Session(ApiView):
    @route("get_session", {200: replies.Session})
    def get(self, request: Request, id: UUID) -> Response:
        """Get one of your trial sessions."""
        return Response(replies.session(trial_sessions.own_session(self.person, id)))


class Submissions(ApiView):
    @route("list_submissions", {200: replies.Page[replies.StoredSubmission]}, parameters=(PAGE,))
    def get(self, request: Request, id: UUID) -> Response:
        """List your answers in this trial session, oldest first."""
        session = trial_sessions.own_session(self.person, id)
        return self.page_of(session.submissions.order_by("submitted_at"), replies.stored_submission)

    @route("submit_answer", {201: replies.Receipt, 200: replies.Receipt}, body=NewSubmission, refusals=(409,))
    def post(self, request: Request, id: UUID) -> Response:
        """Store an answer and score it. A malformed answer is stored too, and scores 0.

        In a study the first answer is final: sending it again returns 200, and sending another returns 409.
        """
        try:
            answer = answer_text(request.data.get("answer"))
        except InputError:
            trial_sessions.own_session(self.person, id)  # Someone else's session is 404, whatever was sent.
            raise
        receipt = answers.submit(reader=self.person, session_id=id, answer=answer)
        status = 201 if receipt.is_new else 200
        return Response(replies.Receipt(receipt.id, receipt.score, receipt.after_reveal), status=status)


class Problems(ApiView):
    @route("report_problem", {204: None}, body=NewProblem, refusals=(409,))
    def post(self, request: Request, id: UUID) -> Response:
        """Tell the study's coordinator about a problem with this trial."""
        session = trial_sessions.own_session(self.person, id)
        taking_part.report_problem(session=session, text=jsontext.convert(request.data, NewProblem).text)
        return Response(status=204)


class Reveal(ApiView):
    @route("reveal_key", {200: replies.Revealed}, refusals=(409,))
    def post(self, request: Request, id: UUID) -> Response:
        """Reveal the key, once this trial session has a scored submission."""
        revealed = showing.reveal(reader=self.person, session=trial_sessions.own_session(self.person, id))
        return Response(replies.Revealed(**revealed._asdict()))


class Instructions(ApiView):
    @route("get_instructions", {200: replies.Instructions}, parameters=(_STYLE,))
    def get(self, request: Request) -> Response:
        """Get the instructions that tell people and models how to answer."""
        style: Style = jsontext.convert(request.query_params.get("style", "labelled"), Style, "style")  # type: ignore[arg-type]
        return Response(replies.Instructions(VERSIONS[style], instructions_text(style)))
