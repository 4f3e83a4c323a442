"""Permission checks. Whatever a person may not see gives a 404, whether or not it exists."""

from typing import TypeVar

from django.contrib.auth.models import AnonymousUser
from django.db.models import Model, Q, QuerySet

from trials.core.errors import quoted
from trials.core.tasks.revision.instructions import PRIVATE_CHAT
from trials.core.tasks.revision.reference import REFERENCES
from trials.errors import ConflictError, NotFoundError, PrivateError
from trials.models import Corpus, Participant, Role, TrialSession, User

NOTHING_HERE = "There is nothing here, or it is not yours to see."

_Row = TypeVar("_Row", bound=Model)


def first_or_404(rows: QuerySet[_Row], message: str = NOTHING_HERE) -> _Row:
    row = rows.first()
    if row is None:
        raise NotFoundError(message)
    return row


def has_role(person: User | AnonymousUser, role: Role) -> bool:
    return isinstance(person, User) and person.is_active and not person.roles.isdisjoint((role, Role.ADMIN))


def require_role(person: User | None, role: Role) -> None:
    """Require a role. `None` stands for a command on the server, whose operator can read the database anyway."""
    if person is not None and not has_role(person, role):
        raise NotFoundError(NOTHING_HERE)


def corpora_seen_by(person: User) -> Q:
    """Filter for the corpora whose names and checks a person may see."""
    if has_role(person, Role.AUTHOR):
        return Q()
    if has_role(person, Role.COORDINATOR):
        digests = [reference.digest for reference in REFERENCES.values()]
        references = Corpus.objects.filter(
            name__in=REFERENCES, versions__is_current=True, versions__content_hash__in=digests
        )
        return Q(builtin=True) | Q(pk__in=references.values("pk")) | Q(pk__in=person.granted_corpora.values("pk"))
    return Q(builtin=True)


def corpora_practised_by(person: User) -> Q:
    """Filter for the corpora that a person may practise on. Practice reveals keys, so only authors get them all."""
    return Q() if has_role(person, Role.AUTHOR) else Q(builtin=True)


def require_corpus_usable(person: User | None, corpus: Corpus) -> None:
    """Require that a corpus may still be served to someone new. `None` stands for a command."""
    if corpus.retired_at is not None:
        raise ConflictError(f"The corpus {quoted(corpus.name)} is retired. An author can restore it in the admin site.")
    if person is not None and not Corpus.objects.filter(corpora_seen_by(person), pk=corpus.pk).exists():
        raise ConflictError(f"The corpus {quoted(corpus.name)} is no longer granted to {person}. Ask an author.")


def require_own_trial_usable(person: User, session: TrialSession) -> None:
    """Require the role or grant that opened a practice or preview trial, since the trial gives scores and a key."""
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
    """Return whether arms' names must be hidden from this person, because knowing them could bias their answers."""
    return bool(person.recruited) or Participant.objects.filter(user=person, status=Participant.Status.SEATED).exists()


def require_not_blind(person: User) -> None:
    if is_blind(person):
        raise NotFoundError("You have a seat in a study, so this page is closed to you until that study closes.")


def corpora_closed_to(person: User) -> Q:
    """Filter for the corpora on which practice would show a seated reader their blind or qualification histories."""
    places = Participant.objects.filter(user=person, status=Participant.Status.SEATED).select_related("study")
    closed = Q(pk__in=[place.study.corpus_id for place in places])
    return closed | Q(builtin=True) if any(place.needs_qualifying for place in places) else closed


def require_practice_open(person: User, corpus: Corpus) -> None:
    if Corpus.objects.filter(corpora_closed_to(person), pk=corpus.pk).exists():
        raise ConflictError("You have a seat in a study that uses this corpus, so practice on it is closed for now.")


def is_private(status: str | None) -> bool:
    return status == PRIVATE_CHAT


def require_shareable(status: str | None, include_private: bool) -> None:
    """Refuse to hand out the text of a corpus with this status, if it is private and that was not asked for."""
    if is_private(status) and not include_private:
        raise PrivateError(
            "This file would hold the corpus's private chat. To have it all the same, give a command "
            "--include-private, or add include_private=true to the address."
        )
