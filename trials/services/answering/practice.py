"""Practice: the reader picks the history and the arm, and may submit again."""

from trials import access
from trials.core.memory.built_in import arm_named
from trials.core.tasks.revision.examples import THREAD_ARM, THREAD_HISTORY, WORKED_ARM, WORKED_HISTORY
from trials.core.tasks.revision.files.corpus import ILLUSTRATIVE
from trials.core.tasks.revision.sealed_packets import rests_on_the_key
from trials.core.tasks.revision.solver import why_unscorable
from trials.errors import ConflictError
from trials.models import Corpus, Draft, TrialSession, User
from trials.services.answering import trial_sessions
from trials.services.corpora import corpus_queries, managing
from trials.services.keys import sealed
from trials.services.memories import packets

# By the corpus's style.
_DEFAULT_ARMS = {"labelled": WORKED_ARM, "thread": THREAD_ARM}


def start(*, reader: User, corpus_name: str, history_name: str, arm_name: str = "") -> TrialSession:
    corpus = corpus_queries.open_for_practice(reader, corpus_name)
    default_arm = _DEFAULT_ARMS[corpus.current.style]
    if arm_name not in ("", default_arm) and access.is_blind(reader):
        raise ConflictError("You have a seat in a study, so you cannot choose the arm. Leave it out.")
    return _open(reader, corpus, history_name, arm_name or default_arm)


def open_worked_example(*, reader: User, coming_from: TrialSession | None = None) -> TrialSession:
    """Open the Guide's worked example. The worked answer is never filled in."""
    corpus = corpus_queries.named(corpus_queries.for_practice(reader), ILLUSTRATIVE)
    session = _open_exercise(reader, corpus, WORKED_HISTORY, WORKED_ARM)
    if coming_from is not None and coming_from.is_practice:
        _copy_draft(coming_from, session)
    return session


def open_thread_example(*, reader: User) -> TrialSession:
    return _open_exercise(reader, managing.thread_corpus(), THREAD_HISTORY, THREAD_ARM)


def _open_exercise(reader: User, corpus: Corpus, history_name: str, arm_name: str) -> TrialSession:
    """Return the reader's latest trial of a Guide example, or open one. This is allowed even for a seated reader."""
    # Match by content, so that an edit elsewhere in the corpus does not strand a draft in the old version.
    earlier = trial_sessions.own(reader).filter(
        history__version__corpus=corpus,
        history__content_hash__in=corpus.current.histories.filter(name=history_name).values("content_hash"),
        purpose=TrialSession.Purpose.PRACTICE,
        packet__arm=arm_name,
        ending="",
    )
    return earlier.first() or _open(reader, corpus, history_name, arm_name)


def _open(reader: User, corpus: Corpus, history_name: str, arm_name: str) -> TrialSession:
    managing.require_in_use(corpus)
    history = corpus_queries.history_named(corpus, history_name)
    arm = arm_named(arm_name, corpus.current.style)
    if rests_on_the_key(arm, corpus.current.style):
        raise ConflictError(f"{arm.name} is made from the key, so it is not offered in practice. Pick another arm.")
    # The `scorable` flag is set by workers and may be out of date, so check directly.
    if reason := why_unscorable(sealed.load(history)):
        raise ConflictError(f"{history.name} is unscorable, so it is not served: {reason}. Pick another history.")
    packet = packets.packet_for(history=history, arm=arm)
    return trial_sessions.open_on_current_version(reader=reader, history=history, packet=packet)


def _copy_draft(source: TrialSession, destination: TrialSession) -> None:
    """Copy a draft to a trial about the same decisions, unless that would overwrite an answer."""
    draft = Draft.objects.filter(session=source).first()
    same_decisions = set(source.history.public.outline.decisions) == set(destination.history.public.outline.decisions)
    if draft is not None and same_decisions and destination.scored_at is None and source != destination:
        copied = trial_sessions.Versioned(draft.text, {f"from {source.pk.hex}": 1})
        trial_sessions.save_draft(session=destination, draft=copied)
