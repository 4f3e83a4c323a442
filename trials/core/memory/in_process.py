"""Lets a memory that keeps its spaces in one process serve a run that goes from process to process."""

from collections.abc import Mapping, Sequence

from trials.core.memory.interface import Item, Memory, Question, Turn


class InProcess:
    """A run fills its spaces once. After a pause, and in each job, a space is filled again when first searched."""

    def __init__(self, memory: Memory, spaces: Mapping[str, Sequence[Turn]]) -> None:
        self._memory = memory
        self._not_added_here = dict(spaces)

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        self._memory.add(space, turns)
        self._not_added_here.pop(space, None)

    def search(self, space: str, question: Question, word_cap: int) -> Sequence[Item]:
        if (turns := self._not_added_here.get(space)) is not None:
            self.add(space, turns)
        return self._memory.search(space, question, word_cap)

    def delete(self, space: str) -> None:
        self._memory.delete(space)
