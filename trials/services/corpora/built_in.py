"""The built-in thread. It is stored when a reader first needs it, so a bench that uses no threads never has it."""

from contextlib import suppress

from trials.core.tasks.revision.files.illustrative import illustrative_thread
from trials.errors import ConflictError
from trials.models import Corpus
from trials.queries import corpora
from trials.services.corpora import managing


def thread_corpus() -> Corpus:
    content = illustrative_thread()
    # Someone may have given its name to a corpus of their own.
    for name in (content.name, f"{content.name}-{content.content_hash()[:8]}"):
        if not corpora.built_in("thread"):
            with suppress(ConflictError):
                managing.import_corpus(actor=None, content=content, name=name, builtin=True)
    if corpus := corpora.built_in("thread"):
        return corpus
    raise ConflictError("The built-in thread could not be stored. Try again.")
