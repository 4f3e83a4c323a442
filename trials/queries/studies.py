from django.db.models import Q, QuerySet

from trials import access
from trials.core.errors import InputError, quoted
from trials.errors import NotFoundError
from trials.models import Event, Participant, Problem, Study, User


def run_by(person: User) -> QuerySet[Study]:
    return Study.objects.filter(access.studies_run_by(person)).select_related("corpus", "version").order_by("-pk")


def run(person: User, slug: str) -> Study:
    study = run_by(person).filter(slug=slug).first()
    if study is None:
        raise NotFoundError(access.NOTHING_HERE)
    return study


def places_of(person: User) -> QuerySet[Participant]:
    """The studies in which a person reads, or has read."""
    return Participant.objects.filter(user=person).select_related("study", "seat", "user").order_by("-pk")


def seats_held_by(person: User) -> QuerySet[Participant]:
    return places_of(person).filter(status=Participant.Status.SEATED)


def made_for(person: User) -> Participant | None:
    """The place for which an invite or a join link made this account."""
    return places_of(person).filter(Q(invited=True) | Q(user__recruited=True)).first()


def read_in_by(person: User) -> QuerySet[Study]:
    """The studies to which a person must stay blind, whatever their roles."""
    return Study.objects.filter(participants__user=person, participants__status=Participant.Status.SEATED)


def place_in(person: User, slug: str) -> Participant:
    participant = places_of(person).filter(study__slug=slug).first()
    if participant is None:
        raise NotFoundError(access.NOTHING_HERE)
    return participant


def participant(study: Study, name: str) -> Participant:
    """By pseudonym, or else by username."""
    readers = study.participants
    found = readers.filter(pseudonym=name).first() or readers.filter(user=User.objects.named(name)).first()
    if found is None:
        raise NotFoundError(f"This study has no reader {quoted(name)}.")
    return found


def user_to_seat(username: str) -> User:
    user = User.objects.named(username)
    if user is None or not user.is_active:
        raise InputError(
            f"There is no user {quoted(username)}. Check the spelling, or invite them, which makes an account."
        )
    return user


def problems(study: Study) -> QuerySet[Problem]:
    reported = Problem.objects.filter(session__study=study)
    return reported.select_related("session__participant", "session__history").order_by("-pk")


def log_of(study: Study) -> QuerySet[Event]:
    # A draft that was deleted may have had the same slug.
    return Event.objects.filter(subject=str(study), at__gte=study.created_at).select_related("actor").order_by("-pk")
