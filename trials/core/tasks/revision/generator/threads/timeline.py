"""The days of a thread. A day is a date's ordinal."""

from bisect import bisect_right
from datetime import date

from trials.core.tasks.revision.generator.dice import Dice

_MESSAGES_A_DAY = 40
_FEWEST_WORKDAYS = 100
_MOST_WORKDAYS = 750
# Nothing takes effect this near to the cutoff, so that no reader has to count days exactly.
MARGIN = 4


class Timeline:
    """Every project has started by `started`, and has had all its decisions by `decided`."""

    def __init__(self, dice: Dice, messages: int) -> None:
        count = min(max(messages // _MESSAGES_A_DAY, _FEWEST_WORKDAYS), _MOST_WORKDAYS)
        first = date(dice.between(2030, 2036), dice.between(1, 12), dice.between(1, 28)).toordinal()
        self.workdays = [day for day in range(first, first + 2 * count) if date.fromordinal(day).weekday() < 5][:count]
        self.first = self.workdays[0]
        self.started = self.workdays[count * 12 // 100]
        self.decided = self.workdays[count * 25 // 100]
        self.cutoff = self.workdays[-1]

    def days(self, dice: Dice, count: int, after: int, until: int) -> list[int]:
        """Different workdays, in order. There are fewer than `count` if too few are left."""
        start = bisect_right(self.workdays, after)
        end = bisect_right(self.workdays, until)
        chosen: set[int] = set()
        while len(chosen) < min(count, (end - start + 1) // 2):
            chosen.add(self.workdays[dice.between(start, end - 1)])
        return sorted(chosen)

    def day(self, dice: Dice, after: int, until: int) -> int:
        (day,) = self.days(dice, 1, after, until)
        return day

    def soon(self, dice: Dice, posted: int, before: int) -> int | None:
        """A later day that is a whole number of weeks away, and is well within the cutoff."""
        weeks = (min(before, self.cutoff - MARGIN) - posted - 1) // 7
        return posted + 7 * dice.between(1, min(weeks, 12)) if weeks > 0 else None

    def too_late(self, dice: Dice, posted: int) -> int:
        """Likewise, but after the cutoff."""
        return posted + 7 * ((self.cutoff + MARGIN - posted) // 7 + dice.between(1, 8))
