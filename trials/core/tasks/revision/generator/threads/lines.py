"""A message as the generator writes it, with what it means."""

from dataclasses import dataclass
from typing import Literal

from trials.core.tasks.revision.generator.dice import Dice
from trials.core.tasks.revision.generator.threads.tracks import Stated
from trials.core.tasks.revision.key import Obstacle


@dataclass(slots=True, eq=False)
class Line:
    id: str
    speaker: str
    day: int
    text: str
    # None if it is about no premise, decision or policy.
    type: Literal["policy", "decision", "note", "draft"] | None = None
    effective: int | None = None
    context: tuple[str, ...] = ()
    obstacles: tuple[Obstacle, ...] = ()
    # Each premise's id, and its value.
    states: tuple[tuple[str, Stated], ...] = ()
    withdraws: str | None = None
    option: str | None = None


@dataclass(slots=True, eq=False)
class Exchange:
    """A message, and perhaps a response to it, which comes `gap` messages later."""

    first: Line
    response: Line | None = None
    gap: int = 0
    is_question: bool = False

    @property
    def lines(self) -> tuple[Line, ...]:
        return (self.first, self.response) if self.response else (self.first,)


class Ids:
    """Random ids. Setting `used` back gives the same ones again."""

    def __init__(self, dice: Dice, messages: int) -> None:
        self._dice = dice
        self._least = 10 ** len(str(messages))
        self._ids: list[str] = []
        self._numbers: set[int] = set()
        self.used = 0

    def take(self) -> str:
        while self.used == len(self._ids):
            number = self._dice.between(self._least, 10 * self._least - 1)
            if number not in self._numbers:
                self._numbers.add(number)
                self._ids.append(f"M{number}")
        self.used += 1
        return self._ids[self.used - 1]
