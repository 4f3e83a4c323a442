"""A history as a memory gets it."""

from uuid import uuid4

from trials.core.memory.history import PublicHistory
from trials.core.memory.interface import Question, Turn
from trials.core.memory.threads import space_hash


def new_space() -> str:
    return f"revbench-{uuid4().hex[:16]}"


def question_of(public: PublicHistory) -> Question:
    return Question(public.question, public.cutoff, public.decisions)


def turns_of(public: PublicHistory) -> tuple[Turn, ...]:
    """The keys are the same each time, and shared with no other history or thread, so a leak between spaces shows."""
    stamp = space_hash(public)
    return tuple(Turn(f"{stamp[:10]}-{position:06}", message) for position, message in enumerate(public.messages))
