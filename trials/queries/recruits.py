"""A study's join link, and the people who came by it."""

from datetime import timedelta

from django.db.models import F, QuerySet
from django.utils import timezone

from trials import access
from trials.core.studies.recruitment import WayBack, way_back
from trials.errors import ConflictError, NotFoundError
from trials.models import JoinLink, Participant, Recruit, Role, Study
from trials.queries import progress

FULL = "Every place in this study has been taken. Please return your submission."
_NOT_NOW = "This study is not taking new people just now. Please return your submission."
_CLOSED = "This study has closed. Please return your submission."
_FEWEST_TELLING_CHARS = 8


def link_of(study: Study) -> JoinLink | None:
    return JoinLink.objects.filter(study=study).select_related("study").first() if study.protocol.recruitment else None


def link_with(secret: str) -> JoinLink:
    link = JoinLink.objects.filter(secret=secret).select_related("study").first()
    if link is None:
        raise NotFoundError("This link is no longer in use. Open the study again from the site that sent you.")
    return link


def with_id(study: Study, platform_id: str) -> Recruit | None:
    return Recruit.objects.filter(study=study, platform_id=platform_id).select_related("participant__user").first()


def names_one(study: Study, text: str) -> bool:
    """Whether the text holds one of the study's platform ids. A short id could be any number or word."""
    ids = Recruit.objects.filter(study=study).values_list("platform_id", flat=True)
    return any(len(platform_id) >= _FEWEST_TELLING_CHARS and platform_id in text for platform_id in ids)


def idle(study: Study) -> QuerySet[Recruit]:
    """Those whose remaining trials the next arrival may take, the longest away first."""
    if study.protocol.recruitment is None:
        return Recruit.objects.none()
    since = timezone.now() - timedelta(minutes=study.protocol.recruitment.idle_minutes)
    unfinished = Recruit.objects.filter(
        study=study, participant__status=Participant.Status.SEATED, participant__answered__lt=F("participant__share")
    )
    return unfinished.filter(last_active__lte=since).order_by("last_active")


def why_no_place(link: JoinLink) -> str | None:
    """What to tell someone new, if they cannot be seated. It names nothing that a blind reader may not know."""
    study = link.study
    if study.closed_at is not None:
        return _CLOSED
    if link.paused or why_stopped(study):
        return _NOT_NOW
    return None if progress.free_seats(study).exists() or idle(study).exists() else FULL


def why_stopped(study: Study) -> str | None:
    """For the coordinator. The link seats people in their name, so it stops when their access ends."""
    if study.owner is None or not access.has_role(study.owner, Role.COORDINATOR):
        return "The study's owner is no longer an active coordinator."
    try:
        access.require_corpus_usable(study.owner, study.corpus)
    except ConflictError as error:
        return str(error)
    return None


def way_back_for(participant: Participant) -> WayBack:
    """It is empty until their part has ended. Anyone but a recruit gets only the completion code."""
    protocol = participant.study.protocol
    ways = {"finished": WayBack("", protocol.completion_code)}
    if protocol.recruitment and participant.user.recruited:
        ways = {
            "finished": way_back(protocol.recruitment.completed_url, protocol.completion_code),
            "declined": way_back(protocol.recruitment.no_consent_url),
            "unqualified": way_back(protocol.recruitment.screened_out_url),
        }
    return ways.get(participant.standing, WayBack("", ""))
