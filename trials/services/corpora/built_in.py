"""The built-in corpora."""

from contextlib import suppress

from trials.core.studies.protocol import ROUNDS
from trials.core.tasks.revision.examples import THREAD_HISTORY, WORKED_HISTORY, WORKED_MATCHED_HISTORY
from trials.core.tasks.revision.files.corpus import illustrative_corpus, illustrative_thread
from trials.errors import ConflictError
from trials.models import Corpus
from trials.queries import corpora
from trials.services.corpora import editing, managing

# The histories of each built-in corpus that the Guide and the qualification round serve.
_NEEDED = {
    "labelled": {WORKED_HISTORY, WORKED_MATCHED_HISTORY, *ROUNDS["labelled"].histories},
    "thread": {THREAD_HISTORY, *ROUNDS["thread"].histories},
}


def load() -> None:
    """Stores the labelled one, and puts back any needed history that an author could once remove."""
    if not corpora.built_in("labelled"):
        managing.import_corpus(actor=None, content=illustrative_corpus(), builtin=True)
    for corpus in Corpus.objects.filter(builtin=True):
        style = corpus.current.style
        present = corpus.current.histories.values_list("name", flat=True)
        for name in sorted(_NEEDED[style].difference(present)):
            shipped = illustrative_thread() if style == "thread" else illustrative_corpus()
            with suppress(ConflictError):  # Its thread may have been edited since.
                editing.add_history(actor=None, corpus=corpus, history=shipped.history(name))


def thread_corpus() -> Corpus:
    """It is stored when a reader first needs it, so a bench that uses no threads never has it."""
    content = illustrative_thread()
    # Someone may have given its name to a corpus of their own.
    for name in (content.name, f"{content.name}-{content.content_hash()[:8]}"):
        if not corpora.built_in("thread"):
            with suppress(ConflictError):
                managing.import_corpus(actor=None, content=content, name=name, builtin=True)
    if corpus := corpora.built_in("thread"):
        return corpus
    raise ConflictError("The built-in thread could not be stored. Try again.")
