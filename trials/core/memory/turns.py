"""A history as a memory gets it."""

from collections.abc import Iterable
from uuid import uuid4

from trials.core.memory.history import Message, PublicHistory
from trials.core.memory.interface import Question, Turn
from trials.core.memory.threads import space_hash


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
