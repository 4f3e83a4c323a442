"""Practice: the reader picks the history and the arm, and may submit again."""

from trials.core.memory.built_in import arm_named
from trials.core.tasks.revision import thread_example, worked_example
from trials.core.tasks.revision.files.illustrative import ILLUSTRATIVE
from trials.core.tasks.revision.sealed_packets import rests_on_the_key
from trials.core.tasks.revision.solving.scorability import why_unscorable
from trials.errors import ConflictError
from trials.models import Draft, History, TrialSession, User
from trials.queries import corpora as corpus_queries
from trials.queries import sessions
from trials.services.answering import drafts, opening
from trials.services.corpora import built_in, managing, packets
from trials.services.keys import sealed


def start(*, reader: User, corpus_name: str, history_name: str, arm_name: str) -> TrialSession:
    corpus = corpus_queries.open_for_practice(reader, corpus_name)
    managing.require_in_use(corpus)
    history = corpus_queries.history_named(corpus, history_name)
    arm = arm_named(arm_name)
    if rests_on_the_key(arm, corpus.current.style):
        raise ConflictError(f"{arm.name} is made from the key, so it is not offered in practice. Pick another arm.")
    # The workers may be behind, so the flag that they set is not relied on.
    if reason := why_unscorable(sealed.load(history)):
        raise ConflictError(f"{history.name} is unscorable, so it is not served: {reason}. Pick another history.")
    packet = packets.packet_for(history=history, arm=arm)
    return opening.open_on_current_version(reader=reader, history=history, packet=packet)


def open_worked_example(*, reader: User, coming_from: TrialSession | None = None) -> TrialSession:
    """The reader's latest trial of the worked example, or a new one. It never fills in the worked answer."""
    corpus_queries.open_for_practice(reader, ILLUSTRATIVE)
    # By content, so that an edit elsewhere in the corpus does not strand a draft in the old version.
    current = History.objects.filter(
        version__corpus__builtin=True, version__is_current=True, name=worked_example.HISTORY
    )
    earlier = sessions.own(reader).filter(
        history__version__corpus__builtin=True,
        history__content_hash__in=current.values("content_hash"),
        purpose=TrialSession.Purpose.PRACTICE,
        packet__arm=worked_example.ARM,
    )
    session = earlier.first() or start(
        reader=reader, corpus_name=ILLUSTRATIVE, history_name=worked_example.HISTORY, arm_name=worked_example.ARM
    )
    if coming_from is not None and coming_from.is_practice:
        _bring_answer(coming_from, session)
    return session


def open_thread_example(*, reader: User) -> TrialSession:
    corpus = built_in.thread_corpus()
    return start(reader=reader, corpus_name=corpus.name, history_name=thread_example.HISTORY, arm_name="full_history")


def _bring_answer(source: TrialSession, destination: TrialSession) -> None:
    """An answer about the same decisions comes along, unless that would overwrite one."""
    draft = Draft.objects.filter(session=source).first()
    same_decisions = set(source.history.public.outline.decisions) == set(destination.history.public.outline.decisions)
    if draft is not None and same_decisions and destination.scored_at is None:
        drafts.save_draft(session=destination, text=draft.text, revision=0)
