"""Whole histories, and the corpus that holds them."""

from collections.abc import Iterable, Sequence

from trials.core.errors import InputError, quoted, suggestion
from trials.core.formats import jsontext
from trials.core.formats.values import Name, Value
from trials.core.memory.history import PublicHistory
from trials.core.tasks.revision.key import Sealed

MAX_HISTORIES = 100_000


class History(Value, frozen=True):
    id: Name
    family: Name
    pair: Name | None
    kind: Name | None
    public: PublicHistory
    sealed: Sealed


class Corpus(Value, frozen=True):
    name: str
    status: str
    histories: tuple[History, ...]

    def content_hash(self) -> str:
        return content_hash(self.status, [jsontext.digest(history) for history in self.histories])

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
