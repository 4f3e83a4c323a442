"""A history as a memory gets it: as turns, and for a memory that extracts facts, as dated sessions."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import uuid4

from trials.core.memory.history import Message, PublicHistory
from trials.core.memory.interface import Item, Question, Turn
from trials.core.memory.items import ids_in
from trials.core.memory.threads import DAY_ZERO, day_number, space_hash

# After a silence this long, a new session starts.
_PAUSE = timedelta(minutes=30)
_MOST_DAYS = 700_000
# A fact is drawn from a whole session, and this lets a reader cite the very message.
KEEP_IDS = (
    "Where a message starts with an id in square brackets, keep that id, in square brackets, in each fact from it."
)


def new_space() -> str:
    return f"revbench-{uuid4().hex[:16]}"


def question_of(public: PublicHistory) -> Question:
    return Question(public.question, public.cutoff, public.decisions)


def turns_of(public: PublicHistory) -> tuple[Turn, ...]:
    return tuple(keyed(space_hash(public), public.messages))


def keyed(stamp: str, messages: Iterable[Message]) -> list[Turn]:
    """`stamp` is a hash of what the space is given.

    So the keys are the same each time, mark no evidence, and are shared with no other space, which makes a leak show.
    """
    return [Turn(f"{stamp[:10]}-{position:06}", message) for position, message in enumerate(messages)]


class Session(NamedTuple):
    # None if the source has no dates.
    start: datetime | None
    turns: list[Turn]


def sessions_of(turns: Sequence[Turn]) -> list[Session]:
    """A day of a thread, or a sitting of a conversation. A turn with no time has that of the one before it."""
    moments = list(map(_moment_of, turns))
    latest = next(filter(None, moments), None)
    sessions: list[Session] = []
    for turn, moment in zip(turns, moments, strict=True):
        is_new = moment and latest and (moment.date() != latest.date() or abs(moment - latest) >= _PAUSE)
        latest = moment or latest
        if is_new or not sessions:
            sessions.append(Session(latest, []))
        if turn.line.strip():
            sessions[-1].turns.append(turn)
    return [session for session in sessions if session.turns]


def as_datetime(when: str | int, time_of_day: str | None = None) -> datetime:
    """Memory systems want dates, so a labelled history's times count as days since 1 January 2000."""
    day = DAY_ZERO + timedelta(days=max(-_MOST_DAYS, min(_MOST_DAYS, day_number(when))))
    return datetime.fromisoformat(f"{day}T{time_of_day or '00:00'}+00:00")


def _moment_of(turn: Turn) -> datetime | None:
    when = turn.date if turn.effective_at is None else turn.effective_at
    return None if when is None else as_datetime(when, turn.time)


class Facts:
    """Makes items of the facts that a memory extracted from one space's sessions."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        self._by_key = {turn.key: turn for turn in turns}
        self._is_dated = any(turn.date for turn in turns)
        self._is_labelled = any(turn.effective_at is not None for turn in turns)

    def date(self, timestamp: str | None) -> str:
        """In the history's own terms. It is empty for a source with no dates, whose facts are stamped with today's."""
        if timestamp and self._is_labelled:
            return f"t={day_number(timestamp[:10])}"
        return timestamp[:10] if timestamp and self._is_dated else ""

    def item(self, text: str, keys: Sequence[str], timestamp: str | None) -> Item:
        """`keys` are of all the turns that were read together. If the fact has ids of some, they alone are sources."""
        turns = [turn for key in keys if (turn := self._by_key.get(key))]
        if as_it_came := [turn.key for turn in turns if turn.line.strip() == text.strip()]:
            return Item(text, as_it_came)
        named = ids_in(text, frozenset(turn.id for turn in turns if turn.id))
        sources = [turn.key for turn in turns if turn.id in named] or keys
        return Item(f"{self.date(timestamp)} {text}".lstrip(), sources)
