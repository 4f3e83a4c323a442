"""Read-only lists of submissions, exposures, events and jobs."""

from typing import Any

from django.contrib import admin
from django.db.models import Q
from django.http import HttpRequest, HttpResponse

from trials.admin.base import ReadOnlyAdmin, person
from trials.core.memory.built_in import describe
from trials.models import Event, Exposure, Job, Role, Submission
from trials.services.keys import showing
from trials.services.studies import study_queries


class SubmissionAdmin(ReadOnlyAdmin[Submission]):
    list_display = ("submitted_at", "reader", "corpus", "status", "history", "arm", "primary_as_scored", "after_reveal")
    list_filter = ("session__history__version__corpus", "after_reveal")
    list_select_related = (
        "session__participant",
        "session__study",
        "session__reader",
        "session__history__version__corpus",
        "session__packet",
    )
    search_fields = ("session__history__name", "session__study__slug")
    ordering = ("-submitted_at",)

    def get_queryset(self, request: HttpRequest) -> Any:
        visible = Q(session__study__closed_at__isnull=False) | Q(session__study__unblinded_at__isnull=False)
        rows = super().get_queryset(request).filter(Q(session__study=None) | visible)
        # An author who is a reader in a study must not see its answers, even after its coordinator has unblinded it.
        return rows.exclude(session__study__in=study_queries.read_in_by(person(request)))

    def reader(self, submission: Submission) -> str:
        session = submission.session
        return f"{session.participant} in {session.study}" if session.participant else session.reader.username

    def corpus(self, submission: Submission) -> str:
        return str(submission.session.history.version)

    def status(self, submission: Submission) -> str:
        return submission.session.history.version.status

    def history(self, submission: Submission) -> str:
        return submission.session.history.name

    def arm(self, submission: Submission) -> str:
        return describe(submission.session.packet.method).plain

    def primary_as_scored(self, submission: Submission) -> int | None:
        return submission.score.primary

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        submission = self.row(request, object_id)
        # An answer beside its score gives the key away.
        showing.open_history(author=person(request), row=submission.session.history, source=Exposure.Source.ADMIN)
        return self.page(request, "submission", f"Submission by {self.reader(submission)}", submission=submission)


class ExposureAdmin(ReadOnlyAdmin[Exposure]):
    role = Role.ADMIN
    list_display = ("first_at", "user", "source", "history_hash")
    list_display_links = None
    fields = ("first_at", "user", "source")
    list_filter = ("source",)
    list_select_related = ("user",)
    search_fields = ("user__username",)

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).exclude(session__study__in=study_queries.read_in_by(person(request)))

    @admin.display(description="hash of the history")
    def history_hash(self, exposure: Exposure) -> str:
        return exposure.public_hash[:16]


class EventAdmin(ReadOnlyAdmin[Event]):
    role = Role.ADMIN
    list_display = ("at", "actor", "action", "subject", "detail")
    list_display_links = None
    list_filter = ("action",)
    list_select_related = ("actor",)
    search_fields = ("subject", "actor__username")

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).exclude(subject__in=map(str, study_queries.read_in_by(person(request))))


class JobAdmin(ReadOnlyAdmin[Job]):
    list_display = ("created_at", "kind", "subject", "status", "steps_done", "steps", "attempts", "error")
    list_display_links = None
    list_filter = ("status",)
    ordering = ("-created_at",)
