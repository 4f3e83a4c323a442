from collections.abc import Iterable

from django.db import IntegrityError, transaction
from django.utils import timezone

from trials import access
from trials.core.errors import quoted
from trials.core.formats.tables import counted
from trials.core.formats.text import check_name
from trials.core.tasks.revision import corpus as core
from trials.errors import ConflictError
from trials.models import Corpus, CorpusVersion, Exposure, Role, User, log
from trials.queries import accounts
from trials.services.corpora import staging, versions
from trials.services.keys import exposures, sealed
from trials.services.transactions.row_locks import lock_corpus_row
from trials.services.transactions.stale_forms import require_unchanged


def import_corpus(*, actor: User | None, content: core.Corpus, name: str = "", builtin: bool = False) -> Corpus:
    access.require_role(actor, Role.AUTHOR)
    name = name or content.name
    require_free_name(name)
    with staging.staged(content) as version:
        return publish_new(actor=actor, version=version, name=name, builtin=builtin)


@transaction.atomic
def publish_new(*, actor: User | None, version: CorpusVersion, name: str, builtin: bool = False) -> Corpus:
    """Make a corpus of a staged version."""
    corpus = _new_corpus(name, builtin=builtin)
    _publish(actor, version, corpus, 1)
    log.record(actor=actor, action="corpus imported", subject=corpus, detail=counted(version.history_count, "history"))
    return corpus


def replace_content(*, actor: User | None, corpus: Corpus, content: core.Corpus) -> CorpusVersion:
    """Always makes a new version, so that a wrong file destroys nothing."""
    access.require_role(actor, Role.AUTHOR)
    require_in_use(corpus)
    if corpus.builtin:
        raise ConflictError(
            "Everyone can reveal the built-in corpus's keys, so it cannot be replaced. Upload a new one."
        )
    with staging.staged(content) as version, transaction.atomic():
        corpus = lock_corpus_row(corpus.pk)
        require_in_use(corpus)
        before = dict(corpus.current.histories.values_list("name", "public_id"))
        _publish(actor, version, corpus, versions.close(corpus.current))
        after = version.histories.values_list("name", "public_id")
        exposures.carry_over((before[name], public_hash) for name, public_hash in after if name in before)
        log.record(actor=actor, action="corpus replaced", subject=corpus, detail=f"version {version.number}")
    return version


@transaction.atomic
def copy_corpus(*, actor: User, corpus: Corpus, name: str) -> Corpus:
    access.require_role(actor, Role.AUTHOR)
    require_free_name(name)
    source = lock_corpus_row(corpus.pk).current
    version = _new_corpus(name).versions.create(number=1, status=source.status, style=source.style)
    sealed.copy(source, version)
    versions.changed(version)
    log.record(actor=actor, action="corpus copied", subject=version.corpus, detail=f"from {source}")
    return version.corpus


@transaction.atomic
def grant(
    *,
    actor: User,
    corpus: Corpus,
    coordinators: Iterable[User],
    withdrawn: Iterable[User] = (),
    opened_hash: str = "",
) -> None:
    """Set which active coordinators may use a corpus. Anyone else's grant stays, unless it is among `withdrawn`."""
    access.require_role(actor, Role.AUTHOR)
    corpus = lock_corpus_row(corpus.pk)
    require_unchanged("The list of grants", opened_hash=opened_hash, present_hash=corpus.grants_hash)
    kept = set(accounts.dormant_grantees(corpus)).difference(withdrawn)
    people = sorted({*coordinators, *kept}, key=str)
    corpus.coordinators.set(people)
    log.record(actor=actor, action="grants changed", subject=corpus, detail=", ".join(map(str, people)) or "nobody")


@transaction.atomic
def set_retired(*, actor: User, corpus: Corpus, retired: bool) -> None:
    """A retired corpus takes no new trial or edit. Its trials, scores and exports stay."""
    access.require_role(actor, Role.AUTHOR)
    if corpus.builtin:
        raise ConflictError("The built-in corpus cannot be retired, because the worked example is in it.")
    corpus.retired_at = timezone.now() if retired else None
    corpus.save(update_fields=["retired_at"])
    log.record(actor=actor, action="corpus retired" if retired else "corpus restored", subject=corpus)


def require_in_use(corpus: Corpus) -> None:
    access.require_corpus_usable(None, corpus)


def require_free_name(name: str) -> None:
    check_name(name)
    if Corpus.objects.filter(name=name).exists():
        raise _name_taken(name)


def _name_taken(name: str) -> ConflictError:
    return ConflictError(f"There is already a corpus named {quoted(name)}. Choose another name.")


def _new_corpus(name: str, *, builtin: bool = False) -> Corpus:
    try:
        return Corpus.objects.create(name=name, builtin=builtin)
    except IntegrityError:
        raise _name_taken(name) from None


def _publish(actor: User | None, version: CorpusVersion, corpus: Corpus, number: int) -> None:
    staging.publish(version, corpus=corpus, number=number)
    hashes = version.histories.values_list("public_id", flat=True)
    exposures.record(person=actor, public_hashes=hashes, source=Exposure.Source.UPLOAD)
    versions.changed(version)
