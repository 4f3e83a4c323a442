"""Whole histories, and the corpus that holds them."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from trials.core.errors import InputError, quoted, suggestion
from trials.core.formats import jsontext
from trials.core.formats.text import Name, Value
from trials.core.memory.history import Message, PublicHistory, Style, Thread, ThreadHistory, day_number, stamped
from trials.core.tasks.revision.key import Label, Sealed

MAX_HISTORIES = 100_000


class History(Value, frozen=True):
    id: Name
    family: Name
    pair: Name | None
    kind: Name | None
    public: PublicHistory
    sealed: Sealed

    @property
    def labelled(self) -> PublicHistory:
        """What the solver reads. For a thread it is the labelled messages, without their words, and so is sealed."""
        public = self.public
        if not isinstance(public, ThreadHistory):
            return public
        records = tuple(_as_a_record(label, public) for label in self.sealed.records)
        return PublicHistory(public.question, day_number(public.cutoff), public.decisions, records)

    def content_hash(self) -> str:
        return jsontext.digest(replace(self, public=stamped(self.public)))


def _as_a_record(label: Label, public: ThreadHistory) -> Message:
    is_policy = label.type == "policy"
    return Message(
        id=label.id,
        type=label.type,
        scope=label.scope,
        effective_at=day_number(label.effective_at),
        options=tuple(public.options) if is_policy else (),
        premises=tuple(public.premises) if is_policy else (),
        option=label.option,
        text="",
    )


class Corpus(Value, frozen=True):
    name: str
    status: str
    histories: tuple[History, ...]

    @property
    def style(self) -> Style:
        return self.histories[0].public.style

    def content_hash(self) -> str:
        return content_hash(self.status, [history.content_hash() for history in self.histories])

    def history(self, history_id: str) -> History:
        for history in self.histories:
            if history.id == history_id:
                return history
        raise no_such_history(history_id, (history.id for history in self.histories))


def no_such_history(history_id: str, known: Iterable[str]) -> InputError:
    return InputError(f"The corpus has no history {quoted(history_id)}.{suggestion(history_id, known)}")


def by_pair(histories: Iterable[History]) -> dict[str, list[History]]:
    pairs: dict[str, list[History]] = {}
    for history in histories:
        if history.pair is not None:
            pairs.setdefault(history.pair, []).append(history)
    return pairs


def by_thread(histories: Iterable[History]) -> list[list[History]]:
    """A labelled history is alone in its list."""
    groups: dict[tuple[str, str], list[History]] = {}
    for history in histories:
        public = history.public
        place = ("thread", public.thread) if isinstance(public, ThreadHistory) else ("history", history.id)
        groups.setdefault(place, []).append(history)
    return list(groups.values())


def differing_positions(one: PublicHistory, other: PublicHistory) -> list[int]:
    """Where two histories have different messages. One inserted message is one difference."""
    first = one.messages
    second = other.messages
    if len(first) == len(second):
        return [position for position, pair in enumerate(zip(first, second, strict=True)) if pair[0] != pair[1]]
    shorter, longer = sorted((first, second), key=len)
    head = next((i for i, message in enumerate(shorter) if message != longer[i]), len(shorter))
    tail = 0
    while head + tail < len(shorter) and shorter[-1 - tail] == longer[-1 - tail]:
        tail += 1
    return list(range(head, len(longer) - tail))


def content_hash(status: str, history_digests: Sequence[str]) -> str:
    """Two corpora with this hash in common differ at most in name."""
    return jsontext.digest([status, history_digests])


def divergence(one: History, other: History) -> list[int]:
    """Where a pair differs, as positions in the first. Two threads also differ in messages that concern other pairs."""
    first = one.public.messages
    second = other.public.messages
    if not (isinstance(first, Thread) and isinstance(second, Thread)):
        return differing_positions(one.public, other.public)
    concerned = one.sealed.labelled_with_context() | other.sealed.labelled_with_context()
    differing = [name for name in concerned if first.message(name) != second.message(name)]
    return sorted(first.positions[name] if name in first.positions else second.positions[name] for name in differing)
