"""The public part of a history: all that an arm or a reader may ever be given."""

from typing import Annotated, ClassVar, Literal

import msgspec

from trials.core.formats.text import Name, Text, Value

MAX_MESSAGES = 100_000

# Browsers read JSON numbers as doubles, so larger times would be shown wrongly.
Time = Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)]
Date = Annotated[str, msgspec.Meta(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$", description="a date such as 2031-03-04")]
# A labelled history shows each record's type, projects and time. A thread shows only a speaker and a date.
Style = Literal["labelled", "thread"]
MessageType = Literal["policy", "decision", "note", "draft", "chatter"]

COUNTING_TYPES = frozenset({"policy", "decision", "note"})


class Message(Value, frozen=True, kw_only=True):
    """With an id, a reader can cite it. In a thread it has a speaker and a date, and no labels."""

    id: Name | None = None
    type: MessageType | None = None
    scope: tuple[Name, ...] = ()
    effective_at: Time | None = None
    options: tuple[Name, ...] = ()
    premises: tuple[Name, ...] = ()
    option: Name | None = None
    speaker: Name | None = None
    date: Date | None = None
    text: Text

    def counts(self, cutoff: int) -> bool:
        return self.type in COUNTING_TYPES and self.effective_at is not None and self.effective_at <= cutoff


class Utterance(Message, frozen=True, kw_only=True):
    """A turn of a conversation. It has a speaker and a date, and no id, since the recall task cites nothing."""

    # Such as "13:56".
    time: str | None = None


def moment_of(date: str | None, time: str | None) -> str:
    """Such as "2031-03-04 09:30". It is empty if there is no date."""
    return " ".join(filter(None, (date, time)))


class Decision(Value, frozen=True):
    """One of the two decisions that the question asks about."""

    id: Name
    project: Name


class PublicHistory(Value, frozen=True):
    question: Text
    cutoff: Time
    decisions: Annotated[tuple[Decision, ...], msgspec.Meta(min_length=2, max_length=2)]
    messages: Annotated[tuple[Message, ...], msgspec.Meta(max_length=MAX_MESSAGES)]

    style: ClassVar[Style] = "labelled"

    @property
    def projects(self) -> frozenset[str]:
        return frozenset(decision.project for decision in self.decisions)

    @property
    def cutoff_as_shown(self) -> str:
        return f"t={self.cutoff}"

    def records(self) -> dict[str, Message]:
        return {message.id: message for message in self.messages if message.id is not None}

    def counting_records(self) -> dict[str, Message]:
        """The records that count, by effective time and then by position."""
        counting = [item for item in self.records().items() if item[1].counts(self.cutoff)]
        return dict(sorted(counting, key=lambda item: item[1].effective_at or 0))


def decision_record(counting: dict[str, Message], project: str) -> Message | None:
    """A project's latest decision among `counting_records()`."""
    newest_first = reversed(counting.values())
    return next((m for m in newest_first if m.type == "decision" and project in m.scope), None)
