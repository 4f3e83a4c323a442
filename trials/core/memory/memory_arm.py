"""A history as a memory gets it, and the arm of a memory that runs in the bench."""

from uuid import uuid4

from trials.core.formats import jsontext
from trials.core.memory.arm import Arm, fill, once_a_history
from trials.core.memory.history import PublicHistory
from trials.core.memory.interface import Memory, Question, Turn


class MemoryArm(Arm):
    """Adds a history to a space of its own, searches it, and keeps the messages that the items came from."""

    def __init__(self, name: str, memory: Memory, *, title: str = "") -> None:
        self.name = name
        self.title = title
        self._memory = memory

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        space = new_space()
        turns = turns_of(public)
        try:
            self._memory.add(space, turns)
            items = self._memory.search(space, question_of(public), word_cap)
        finally:
            self._memory.delete(space)
        positions = {turn.key: position for position, turn in enumerate(turns)}
        return fill(public, (positions[key] for item in items for key in item.sources), word_cap)


def new_space() -> str:
    return f"revbench-{uuid4().hex[:16]}"


def question_of(public: PublicHistory) -> Question:
    return Question(public.question, public.cutoff, public.decisions)


@once_a_history
def turns_of(public: PublicHistory) -> tuple[Turn, ...]:
    """The keys are the same each time for one history, and shared with no other, so a leak between spaces shows."""
    history = jsontext.digest(public)[:10]
    return tuple(Turn(f"{history}-{position:06}", message) for position, message in enumerate(public.messages))
