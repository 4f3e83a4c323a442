"""Builds one history by planting records at chosen times and filling the gaps with chatter."""

from collections.abc import Iterable, Sequence

from trials.core.memory.history import Message, MessageType
from trials.core.tasks.revision.key import Fact, FactValue, Withdrawal


class Thread:
    """A thread of `length` posts, in which the post at place N is made at time N."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.facts: list[Fact] = []
        self.withdrawals: list[Withdrawal] = []
        self._posts: dict[int, Message] = {}
        self._issued = {"E": 0, "X": 0}

    def plant(
        self,
        at: int,
        kind: MessageType,
        scope: Sequence[str],
        text: str,
        *,
        states: Iterable[tuple[str, str, FactValue]] = (),
        effective_at: int | None = None,
        withdraws: str | None = None,
        option: str | None = None,
        options: tuple[str, ...] = (),
        premises: tuple[str, ...] = (),
    ) -> str:
        """Post a record that `states` (project, premise, value) triples. Returns its id."""
        prefix = "X" if kind == "draft" else "E"
        self._issued[prefix] += 1
        record_id = f"{prefix}{self._issued[prefix]:02}"
        self._posts[at] = Message(
            id=record_id,
            type=kind,
            scope=tuple(scope),
            effective_at=at if effective_at is None else effective_at,
            options=options,
            premises=premises,
            option=option,
            text=text,
        )
        self.facts += [Fact(record_id, *stated) for stated in states]
        if withdraws is not None:
            self.withdrawals.append(Withdrawal(record_id, withdraws))
        return record_id

    def remark(self, at: int, text: str) -> None:
        self._posts[at] = Message(type="chatter", text=text)

    def messages(self, chatter: Iterable[str]) -> tuple[Message, ...]:
        lines = iter(chatter)
        places = range(1, self.length + 1)
        return tuple(self._posts.get(at) or Message(type="chatter", text=next(lines)) for at in places)
