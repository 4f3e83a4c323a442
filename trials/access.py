"""Who may do what. What a person may not see answers 404, whether or not it exists."""

from django.contrib.auth.models import AnonymousUser
from django.db.models import Q

from trials.core.errors import quoted
from trials.errors import ConflictError, NotFoundError
from trials.models import Corpus, Participant, Role, TrialSession, User

NOTHING_HERE = "There is nothing here, or it is not yours to see."


def has_role(person: User | AnonymousUser, role: Role) -> bool:
    return isinstance(person, User) and person.is_active and not person.roles.isdisjoint((role, Role.ADMIN))


def require_role(person: User | None, role: Role) -> None:
    """`None` stands for a command run on the server, whose operator can read the database anyway."""
    if person is not None and not has_role(person, role):
        raise NotFoundError(NOTHING_HERE)


def corpora_seen_by(person: User) -> Q:
    """The corpora whose names and checks a person may see."""
    if has_role(person, Role.AUTHOR):
        return Q()
    if has_role(person, Role.COORDINATOR):
        return Q(builtin=True) | Q(pk__in=person.granted_corpora.values("pk"))
    return Q(builtin=True)


def corpora_practised_by(person: User) -> Q:
    """Practice ends in a reveal, so beyond the built-in corpus it is for those who may see keys anyway."""
    return Q() if has_role(person, Role.AUTHOR) else Q(builtin=True)


def require_corpus_usable(person: User | None, corpus: Corpus) -> None:
    """For a study or a run that is about to serve a corpus to someone new. `None` stands for a command."""
    if corpus.retired_at is not None:
        raise ConflictError(f"The corpus {quoted(corpus.name)} is retired. An author can restore it in the admin site.")
    if person is not None and not Corpus.objects.filter(corpora_seen_by(person), pk=corpus.pk).exists():
        raise ConflictError(f"The corpus {quoted(corpus.name)} is no longer granted to {person}. Ask an author.")


def require_own_trial_usable(person: User, session: TrialSession) -> None:
    """A practice or preview trial gives scores and a key, which end with the role or the grant that opened it."""
    corpus = session.history.version.corpus
    allowed = corpora_practised_by if session.is_practice else corpora_seen_by
    if not corpus.builtin and not Corpus.objects.filter(allowed(person), pk=corpus.pk).exists():
        raise ConflictError("You may no longer use this trial's corpus.")
    if not session.is_exercise:
        require_practice_open(person, corpus)


def studies_run_by(person: User) -> Q:
    require_role(person, Role.COORDINATOR)
    if not has_role(person, Role.ADMIN):
        return Q(owner=person)
    # An admin who reads in someone's study stays as blind to it as any other reader.
    return Q(owner=person) | ~Q(
        pk__in=Participant.objects.filter(user=person, status=Participant.Status.SEATED).values("study")
    )


def is_blind(person: User) -> bool:
    """Whether arms must go unnamed for this person, since knowing what is compared could colour their answers."""
    return bool(person.recruited) or Participant.objects.filter(user=person, status=Participant.Status.SEATED).exists()


def require_not_blind(person: User) -> None:
    if is_blind(person):
        raise NotFoundError("You have a seat in a study, so this page is closed to you until that study closes.")


def corpora_closed_to(person: User) -> Q:
    """Practice would teach a seated reader the very histories that they are to read blind, or to qualify on."""
    places = Participant.objects.filter(user=person, status=Participant.Status.SEATED).select_related("study")
    closed = Q(pk__in=[place.study.corpus_id for place in places])
    return closed | Q(builtin=True) if any(place.needs_qualifying for place in places) else closed


def require_practice_open(person: User, corpus: Corpus) -> None:
    if Corpus.objects.filter(corpora_closed_to(person), pk=corpus.pk).exists():
        raise ConflictError("You have a seat in a study that uses this corpus, so practice on it is closed for now.")
