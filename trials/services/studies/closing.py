"""Closes a study, and erases its platform ids or one person. No log entry or message here may hold an id or a name."""

import re
import secrets
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import msgspec
from axes.models import AccessAttempt
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from trials import access
from trials.core.errors import InputError
from trials.core.studies.recruitment import ERASE_AFTER_DAYS, ERASED, pattern_for, telling_words
from trials.core.tasks.revision.scorer import scorer_of
from trials.errors import ConflictError
from trials.models import (
    Amendment,
    Analysis,
    Draft,
    Event,
    JoinLink,
    Note,
    Participant,
    Problem,
    Recruit,
    Rescore,
    Role,
    Ruling,
    Run,
    Study,
    Submission,
    TrialSession,
    User,
    log,
)
from trials.services import people
from trials.services.keys import sealed
from trials.services.operations import purging
from trials.services.studies import amending, analysis, recruit_queries, taking_part
from trials.services.studies.study_queries import readers_of, seated_models
from trials.services.transactions import repeats
from trials.services.transactions.locks import lock_study_row

# An erased person's row is renamed with this prefix. It stays because the log, seats and exposures refer to it.
ERASED_NAME_PREFIX = "erased-"

# Returns a text with the ids or the name replaced.
_Eraser = Callable[[str], str]


def erase_ids(*, actor: User | None, study: Study) -> None:
    """Erase a closed study's platform ids. A second call does nothing."""
    with purging.erasure():
        study = lock_study_row(study)
        link = recruit_queries.link_of(study)
        if link is None:
            raise ConflictError("This study has no join link, so it holds no platform's ids.")
        if study.closed_at is None:
            raise ConflictError("The ids are erased only after the close, since the open study needs them.")
        if link.ids_erased_at is None:
            _erase_ids(Recruit.objects.filter(study=study), [study])
            link.ids_erased_at = timezone.now()
            link.save(update_fields=["ids_erased_at"])
            log.record(actor=actor, action="platform ids erased", subject=study)


def _erase_ids_of_decliners(study: Study) -> None:
    """Erase the ids of people who did not consent. The study is closed, and the caller holds its lock."""
    theirs = _decliners().filter(study=study)
    if theirs.exists():
        with purging.erasure():
            _erase_ids(theirs, [study])


def erase_ids_that_are_due() -> None:
    closed_before = timezone.now() - timedelta(days=ERASE_AFTER_DAYS)
    for link in JoinLink.objects.filter(erases_ids=True, ids_erased_at=None, study__closed_at__lte=closed_before):
        erase_ids(actor=None, study=link.study)
    for study in Study.objects.filter(pk__in=_decliners().values("study")):  # Someone may decline after the close.
        with transaction.atomic():
            _erase_ids_of_decliners(lock_study_row(study))


def _decliners() -> QuerySet[Recruit]:
    """Return the recruits who declined consent and still have an id, in closed studies that erase automatically."""
    links = JoinLink.objects.filter(erases_ids=True, ids_erased_at=None, study__closed_at__isnull=False)
    never_agreed = Recruit.objects.filter(
        study__in=links.values("study"),
        participant__status=Participant.Status.WITHDRAWN,
        participant__consented_at=None,
    ).exclude(platform_id="")
    # A worker calls this every few seconds, so decode a protocol only if its study has such a person.
    studies = Study.objects.filter(pk__in=never_agreed.values("study"))
    return never_agreed.filter(study__in=[study.pk for study in studies if study.protocol.consent_text])


def accounts_of(name_or_id: str) -> list[User]:
    """Find a person's accounts by username or platform id (one account a study), or else by a coordinator's note."""
    found = [recruit.participant.user for recruit in recruit_queries.with_id(name_or_id)]
    found += filter(None, [User.objects.named(name_or_id) or User.objects.filter(username=name_or_id).first()])
    if not found:
        found = list({place.user for place in Participant.objects.filter(invited=True, label__iexact=name_or_id)})
        if len(found) > 1:
            names = ", ".join(sorted(map(str, found))[:20])
            raise InputError(f"Several invited readers have that note. Give one of their usernames: {names}.")
    models = set(seated_models().values_list("user", flat=True))
    return [user for user in found if user.pk not in models and not _is_erased(user)]


def _is_erased(user: User) -> bool:
    return not user.is_active and user.username.startswith(ERASED_NAME_PREFIX)


def require_someone_else(actor: User, accounts: Sequence[User]) -> None:
    if actor in accounts:
        raise ConflictError("You cannot erase yourself. Ask another admin.")


def erase_person(*, actor: User, accounts: Sequence[User]) -> None:
    """Withdraw a person from every study, and erase their name, ids, drafts, problem reports and practice."""
    access.require_role(actor, Role.ADMIN)
    require_someone_else(actor, accounts)
    with purging.erasure():
        for user in accounts:
            for place in Participant.objects.filter(user=user).order_by("study"):
                taking_part.withdraw(participant=place)
            taking_part.erase_writing(TrialSession.objects.filter(reader=user))
            theirs = Recruit.objects.filter(participant__user=user)
            _erase_ids(theirs, Study.objects.filter(read_by_model=False))
            theirs.update(visit_hash="")
            _erase_account(actor, user)
        repeats.forget(actor)  # The stored confirmation page names the erased person.


def _erase_account(actor: User, user: User) -> None:
    people.change_access(actor=actor, user=user, roles=[], active=False)
    name = user.username
    new_name = ERASED_NAME_PREFIX + secrets.token_hex(5)
    user.set_unusable_password()
    blank = dict.fromkeys(("first_name", "last_name", "email"), "")
    User.objects.filter(pk=user.pk).update(
        username=new_name, folded_name=new_name, password=user.password, last_login=None, **blank
    )
    user.tokens.all().delete()
    user.granted_corpora.clear()
    Participant.objects.filter(user=user).update(label="")
    Event.objects.filter(subject=name, action__in=people.ACTIONS_ON_A_PERSON).update(subject=new_name)
    erase = partial(re.compile(rf"(?<![\w@+-]){re.escape(name)}(?![\w@+-])", re.IGNORECASE).sub, ERASED)
    _redact(Event.objects.filter(action="grants changed"), "detail", erase)
    _redact(Run.objects.filter(owner=user), "message", erase)
    _redact_unpublished(Study.objects.all(), erase)
    log.record(actor=actor, action="person erased", subject=new_name)


def _erase_ids(recruits: QuerySet[Recruit], studies: Iterable[Study]) -> None:
    """Erase these recruits' platform ids, including wherever someone has typed one in these studies."""
    present = list(recruits.exclude(platform_id="").select_related("participant"))
    if not present:
        return
    erase = _eraser_of(present)
    readers = [recruit.participant.user_id for recruit in present]
    Recruit.objects.filter(pk__in=[recruit.pk for recruit in present]).update(platform_id="")
    _redact(Draft.objects.filter(session__reader__in=readers), "text", erase)
    _redact_unpublished(studies, erase)
    amended = _redact(Amendment.objects.filter(study__in=studies), "text", erase)
    changed = {row.study for row in amended} | _redact_answers(readers, erase)
    for study in sorted(filter(None, changed), key=lambda study: study.pk):
        Analysis.objects.filter(study=study).delete()
        note = f"A participant's platform id was replaced by {ERASED} in the text of an answer or an amendment."
        amending.append(None, lock_study_row(study), Amendment.Kind.NOTE, note)


def _eraser_of(recruits: Sequence[Recruit]) -> _Eraser:
    """Build an eraser for platform ids and visit ids. Visit ids are stored only as hashes, so it hashes each word."""
    ids = pattern_for(recruit.platform_id for recruit in recruits)
    visits = {recruit.visit_hash for recruit in recruits}

    def erase(text: str) -> str:
        typed = (word for word in telling_words(text) if recruit_queries.visit_hashes_of(word) & visits)
        return pattern_for(typed).sub(ERASED, ids.sub(ERASED, text))

    return erase


def _redact_unpublished(studies: Iterable[Study], erase: _Eraser) -> None:
    """Redact the free text that appears in no result."""
    _redact(Problem.objects.filter(session__study__in=studies), "text", erase)
    _redact(Participant.objects.filter(study__in=studies), "label", erase)
    _redact(Ruling.objects.filter(cell__study__in=studies), "reason", erase)
    for field in ("tag", "text"):
        _redact(Note.objects.filter(row__study__in=studies), field, erase)
    for attempt in AccessAttempt.objects.all():  # People try their id as a username.
        typed = f"{attempt.username} {attempt.get_data} {attempt.post_data}"
        if erase(typed) != typed:
            attempt.delete()


def _redact(rows: QuerySet[Any], field: str, erase: _Eraser) -> list[Any]:
    """Apply `erase` to one field, and return the rows that changed."""
    limit = rows.model._meta.get_field(field).max_length
    changed = [row for row in rows.iterator() if erase(getattr(row, field)) != getattr(row, field)]
    for row in changed:
        rows.model.objects.filter(pk=row.pk).update(**{field: erase(getattr(row, field))[:limit]})
    return changed


def _redact_answers(readers: list[int], erase: _Eraser) -> set[Study | None]:
    """Redact ids that readers typed into answers, which release 0.2 stored. Return the studies affected.

    A format error quotes its answer, so the answer is scored again. If the outcome would change, the id is a real
    part of the answer, which is then left as it is.
    """
    changed = set()
    answers = Submission.objects.filter(session__reader__in=readers).iterator()
    for submission in [one for one in answers if erase(one.answer) != one.answer]:
        text = erase(submission.answer)
        session = submission.session
        scorer = scorer_of(submission.scorer_version)
        score = scorer(sealed.load(session.history), session.packet.value).score_text(text)
        if msgspec.structs.replace(score, format_error=submission.score.format_error) != submission.score:
            continue
        Submission.objects.filter(pk=submission.pk).update(answer=text, result=msgspec.to_builtins(score))
        for rescore in Rescore.objects.filter(submission=submission):
            rescore.result["format_error"] = score.format_error
            rescore.save()
        changed.add(session.study if session.slot_id else None)
    return changed


@transaction.atomic
def close(*, actor: User | None, study: Study) -> Study:
    study = amending.lock_amendable_row(study)
    if study.status == Study.Status.CLOSED:
        return study
    if actor is not None:
        readers_of(study).require_led_by_coordinator()
    # This update waits for any request that holds a participant's lock, so no trial is opened or answered after it.
    study.participants.filter(status=Participant.Status.SEATED).update(status=Participant.Status.CLOSED)
    still_open = TrialSession.objects.filter(study=study, participant__isnull=False, scored_at=None, ending="")
    left = still_open.update(ending=TrialSession.Ending.CLOSED, clock_from=None)
    study.status = Study.Status.CLOSED
    study.closed_at = timezone.now()
    study.save()
    log.record(actor=actor, action="study closed", subject=study, detail=f"open trials left unanswered: {left}")
    _erase_ids_of_decliners(study)
    analysis.request(study=study)
    return study
