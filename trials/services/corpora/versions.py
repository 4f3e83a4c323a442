"""Steps that every change to a corpus's content shares. The caller holds the corpus's lock."""

from trials.core.tasks.revision.corpus import content_hash
from trials.models import Cell, Corpus, CorpusVersion, Study, TrialSession
from trials.services.corpora import checks
from trials.services.keys import sealed


def editable(corpus: Corpus) -> CorpusVersion:
    """The version to change: the current one, or a copy of it if a trial or a study rests on it."""
    current = corpus.current
    in_use = (
        TrialSession.objects.filter(history__version=current),
        Study.objects.filter(version=current),
        Cell.objects.filter(history__version=current),
    )
    if not any(rows.exists() for rows in in_use):
        return current
    successor = current.corpus.versions.create(number=close(current), status=current.status, style=current.style)
    sealed.copy(current, successor)
    return successor


def close(current: CorpusVersion) -> int:
    """Returns the number of the version that must follow it."""
    current.is_current = False
    current.save(update_fields=["is_current"])
    return current.number + 1


def changed(version: CorpusVersion) -> None:
    """Note the new content, and have the workers check it."""
    hashes = list(version.histories.values_list("content_hash", flat=True))
    version.content_hash = content_hash(version.status, hashes)
    version.history_count = len(hashes)
    version.save()
    checks.request(version=version)
