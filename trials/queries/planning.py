from trials.core.errors import InputError, quoted
from trials.models import Corpus, Study, User
from trials.queries import corpora
from trials.queries.jobs import Progress, unfinished


def usable_corpus(person: User, name: str) -> Corpus:
    corpus = corpora.named(corpora.visible(person), name)
    if corpus.retired_at is not None:
        raise InputError(f"The corpus {quoted(name)} is retired. Choose another.")
    return corpus


def lock_subject(study: Study) -> str:
    return f"lock:{study.pk}"


def lock_progress(study: Study) -> Progress | None:
    """None unless a lock is under way, or its job has failed."""
    return unfinished(lock_subject(study)) if study.status == Study.Status.DESIGN and study.version_id else None
