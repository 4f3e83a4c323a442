"""What every kind of outside memory shares: a count of its calls and tokens, and its place in a long `add`."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from trials.core.memory.interface import Item, Question, Turn

T = TypeVar("T")


class OutsideMemory(ABC):
    """A `Memory` whose calls raise only `ServiceError`. A call is tried once, and its caller may repeat it."""

    def __init__(self) -> None:
        # Both are by space, which only one thread works on at a time.
        self._usage: dict[str, Counter[str]] = {}
        self._sent: dict[str, int] = {}

    @abstractmethod
    def add(self, space: str, turns: Sequence[Turn]) -> None: ...

    def read_for_cap(self, space: str, word_cap: int) -> None:
        """The rest of ingestion, for a memory that cannot do it without the cap."""
        return

    @abstractmethod
    def search(self, space: str, question: Question, word_cap: int) -> Sequence[Item]: ...

    @abstractmethod
    def delete(self, space: str) -> None: ...

    def close(self) -> None:
        """Let go of any file or thread."""
        return

    def take_usage(self, space: str) -> Mapping[str, int]:
        """The calls and the tokens since it was last asked."""
        return self._usage.pop(space, {})

    def _count(self, space: str, **usage: int) -> None:
        self._usage.setdefault(space, Counter()).update(usage)

    def _unsent(self, space: str, turns: Sequence[T], size: int) -> Iterator[Sequence[T]]:
        """Batches, from where the last attempt failed. Starting again after each rate limit, it might never end."""
        for start in range(self._sent.get(space, 0), len(turns), size):
            yield turns[start : start + size]
            self._sent[space] = start + size

    def _forget(self, space: str) -> None:
        self._sent.pop(space, None)
        self._usage.pop(space, None)
