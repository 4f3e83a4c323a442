"""The one bridge from a `Memory` to the public `Arm`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

from trials.core.errors import ServiceError
from trials.core.formats import jsontext
from trials.core.memory.arm import Arm, ArmError, fill, once_a_history
from trials.core.memory.history import PublicHistory
from trials.core.memory.interface import Memory, Question, Turn


class MemoryArm(Arm):
    """Adds a history to a space of its own, searches it, and keeps the messages that the items came from."""

    def __init__(self, name: str, memory: Memory, *, title: str = "", version: int | str = 1, remote: bool = False):
        self.name = name
        self.title = title
        self.version = version
        self.remote = remote
        self._memory = memory

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        with self.holding(public) as space:
            found = self.search(space, public, word_cap)
        if None in found:
            raise ArmError(f"{self.name} returned a key that was not added for this history. Run `revbench checkarm`.")
        return fill(public, [position for position in found if position is not None], word_cap)

    @contextmanager
    def holding(self, public: PublicHistory) -> Iterator[str]:
        space = f"revbench-{uuid4().hex[:16]}"
        try:
            self._memory.add(space, _turns(public))
            yield space
        except ServiceError as error:
            raise ArmError(f"{self.name} failed ({error.kind}): {error}") from None
        finally:
            with suppress(ServiceError):
                self._memory.delete(space)

    def search(self, space: str, public: PublicHistory, word_cap: int) -> list[int | None]:
        """Positions, best first, with None for anything that is not this history's."""
        positions = {turn.key: position for position, turn in enumerate(_turns(public))}
        items = self._memory.search(space, Question(public.question, public.cutoff, public.decisions), word_cap)
        return [positions.get(key) for item in items for key in item.sources]


@once_a_history
def _turns(public: PublicHistory) -> tuple[Turn, ...]:
    """The keys are the same each time for one history, and shared with no other, so a leak between spaces shows."""
    history = jsontext.digest(public)[:10]
    return tuple(Turn(f"{history}-{position:06}", message) for position, message in enumerate(public.messages))
