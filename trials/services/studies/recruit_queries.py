"""Reads a study's join link, the people recruited through it, and their integrity flags."""

import hmac
import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Case, F, Q, QuerySet, When
from django.utils import timezone
from msgspec.structs import asdict

from trials import access
from trials.core.studies.recruitment import (
    ABANDONED_MINUTES,
    ERASE_AFTER_DAYS,
    ID,
    Counts,
    Watched,
    WayBack,
    flags_of,
    pattern_for,
    telling_words,
    way_back,
)
from trials.errors import ConflictError
from trials.models import (
    IdKey,
    IntegrityCounts,
    JoinLink,
    Participant,
    Recruit,
    Role,
    Study,
    TrialSession,
    TurnedAway,
    User,
)
from trials.models.accounts import hash_secret
from trials.services.studies import study_queries

# The columns of integrity.csv.
COLUMNS = ("reader", "session", "purpose", "seconds", *Counts.__struct_fields__, "outside_page")

FULL = "Every place in this study has been taken. Please return your submission."
_FULL_FOR_NOW = (
    f"Every place in this study is taken just now. One may come free within {ABANDONED_MINUTES} minutes, "
    "so you can reload this page then. Please return your submission if it does not."
)
_NOT_NOW = "This study is not taking new people just now. Please return your submission."
_CLOSED = "This study has closed. Please return your submission."


def link_of(study: Study) -> JoinLink | None:
    return JoinLink.objects.filter(study=study).select_related("study").first() if study.protocol.recruitment else None


def link_with(secret: str) -> JoinLink:
    message = "This link is no longer in use. Open the study again from the site that sent you."
    return access.first_or_404(JoinLink.objects.filter(secret=secret).select_related("study"), message)


def hashes_of(*platform_ids: str) -> list[str]:
    """Return keyed, case-insensitive hashes. The key is made with the first join link, before any id is stored."""
    secret = IdKey.objects.values_list("secret", flat=True).first() or ""
    return [hmac.new(secret.encode(), one.lower().encode(), "sha256").hexdigest() for one in platform_ids]


def visit_hashes_of(word: str) -> set[str]:
    """Return the hashes that a typed word could match, if it is a visit's id."""
    return {hash_secret(word), hash_secret(word.lower())}


def with_id(platform_id: str) -> QuerySet[Recruit]:
    """Return the recruits with this platform id in any study, even if the id has been erased."""
    return Recruit.objects.filter(id_hash__in=hashes_of(platform_id) if ID.fullmatch(platform_id) else ())


def in_study_with_id(study: Study, platform_id: str) -> Recruit | None:
    # Release 0.2 gave separate seats to ids that differed only in case, so prefer an exact match.
    found = with_id(platform_id).filter(study=study)
    return min(found, key=lambda recruit: (recruit.platform_id != platform_id, recruit.pk), default=None)


def own_id_pattern(reader: User) -> re.Pattern[str]:
    return pattern_for(Recruit.objects.filter(participant__user=reader).values_list("platform_id", flat=True))


def mentions_an_id(study: Study, text: str) -> bool:
    """Return whether the text contains a visit id or a platform id of the study's, even an erased one."""
    people = Recruit.objects.filter(study=study)
    words = telling_words(text)
    has_a_present_id = pattern_for(people.values_list("platform_id", flat=True)).search(text)
    visits = set().union(*map(visit_hashes_of, words))
    return bool(has_a_present_id) or people.filter(Q(id_hash__in=hashes_of(*words)) | Q(visit_hash__in=visits)).exists()


def promise_on_ids(study: Study) -> str:
    """Return the notice about ids that recruits see before they consent. A draft study has it too."""
    link = link_of(study)
    if study.protocol.recruitment is None or (link and not link.erases_ids):
        return ""
    return (
        f"Your id from {study.protocol.recruitment.platform.title} is erased {ERASE_AFTER_DAYS} days after the study "
        "closes, or at the close if you do not consent. Only a keyed hash of it stays, by which a later study here "
        "can tell that you have seen these trials."
    )


def ids_erased_on(link: JoinLink) -> datetime | None:
    """Return when the ids were or will be erased, or None if that awaits the close or the coordinator."""
    closed_at = link.study.closed_at
    due = closed_at + timedelta(days=ERASE_AFTER_DAYS) if closed_at and link.erases_ids else None
    return link.ids_erased_at or due


def _unfinished(study: Study) -> QuerySet[Recruit]:
    return Recruit.objects.filter(
        study=study, participant__status=Participant.Status.SEATED, participant__answered__lt=F("participant__share")
    )


def idle(study: Study) -> QuerySet[Recruit]:
    """Return the recruits whose seats a newcomer may take, starting with those who left without answering."""
    if study.protocol.recruitment is None:
        return Recruit.objects.none()
    now = timezone.now()
    inactive = Q(last_active__lte=now - timedelta(minutes=study.protocol.recruitment.idle_minutes))
    abandoned = Q(participant__answered=0, last_seen__lte=now - timedelta(minutes=ABANDONED_MINUTES))
    return _unfinished(study).filter(inactive | abandoned).order_by(Case(When(abandoned, 0), default=1), "last_active")


def turned_away(study: Study) -> int:
    return TurnedAway.objects.filter(study=study).count()


def why_no_place(link: JoinLink) -> str | None:
    """Return why a newcomer cannot be seated, or None. The message reveals nothing that would unblind a reader."""
    study = link.study
    if study.closed_at is not None:
        return _CLOSED
    if link.paused or why_stopped(study):
        return _NOT_NOW
    if study_queries.free_seats(study).exists() or idle(study).exists():
        return None
    return _FULL_FOR_NOW if _unfinished(study).filter(participant__answered=0).exists() else FULL


def why_stopped(study: Study) -> str | None:
    """Return why the link has stopped, for the coordinator. It seats people in their name, so needs their access."""
    if study.owner is None or not access.has_role(study.owner, Role.COORDINATOR):
        return "The study's owner is no longer an active coordinator."
    try:
        access.require_corpus_usable(study.owner, study.corpus)
    except ConflictError as error:
        return str(error)
    return None


def way_back_for(participant: Participant) -> WayBack:
    """Return where to send a reader whose part has ended. Anyone but a recruit gets only the completion code."""
    protocol = participant.study.protocol
    ways = {"finished": WayBack("", protocol.completion_code)}
    if protocol.recruitment and participant.user.recruited:
        ways = {
            "finished": way_back(protocol.recruitment.completed_url, protocol.completion_code),
            "declined": way_back(protocol.recruitment.no_consent_url),
            "unqualified": way_back(protocol.recruitment.screened_out_url),
        }
    is_thanked = participant.has_answered_all or participant.status == Participant.Status.EXCLUDED
    return ways.get("finished" if is_thanked else participant.standing, WayBack("", ""))


# Integrity counts and the flags that they raise. None of these reveals an answer or an outcome.


def integrity_so_far(session: TrialSession) -> Counts | None:
    """Return a trial's counts, or None if its study does not collect them."""
    if not session.has_integrity_counts:
        return None
    row = IntegrityCounts.objects.filter(session=session).first()
    return row.counts if row else Counts()


def integrity_of_readers(readers: Iterable[Participant]) -> QuerySet[IntegrityCounts]:
    rows = IntegrityCounts.objects.filter(session__participant__in=readers).select_related("session")
    return rows.order_by("session__participant", "session__opened_at")


def flags_by_reader(study: Study, readers: Iterable[Participant]) -> dict[int | None, dict[str, int]]:
    """Return each reader's integrity flags, by participant id."""
    trials: dict[int | None, list[Watched]] = {}
    for row in integrity_of_readers(list(readers)) if study.protocol.integrity else ():
        watched = Watched(row.counts, row.outside_page, _seconds(row.session))
        trials.setdefault(row.session.participant_id, []).append(watched)
    return {reader: flags_of(own) for reader, own in trials.items()}


def integrity_records(study: Study) -> Iterator[dict[str, Any]]:
    """Yield the rows of integrity.csv."""
    for row in integrity_of_readers(study.participants.all()).select_related("session__participant").iterator(500):
        session = row.session
        yield {
            "reader": str(session.participant),
            "session": str(session.pk),
            "purpose": session.purpose,
            "seconds": _seconds(session),
            **asdict(row.counts),
            "outside_page": row.outside_page,
        }


def _seconds(session: TrialSession) -> float | None:
    return round(session.seconds, 1) if session.scored_at else None
