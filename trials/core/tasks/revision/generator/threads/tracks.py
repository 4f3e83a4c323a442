"""A thread's timeline, and tracks. A track plans every remark about one premise of one project, without the text.

Days are date ordinals.
"""

from bisect import bisect_right
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal

from trials.core.tasks.revision.corpus import FactValue
from trials.core.tasks.revision.generator.domains import Dice
from trials.core.tasks.revision.generator.policies import Premise
from trials.core.tasks.revision.generator.threads.settings import wording

_MESSAGES_PER_DAY = 40
_FEWEST_WORKDAYS = 100
_MOST_WORKDAYS = 750
# No scheduled change takes effect within this many days of the cutoff, so that no reader has to count days exactly.
_MARGIN = 4

# Until a premise has settled, the chance that a remark about it states a fact.
_STATED = 0.6
# The chance that a change is announced before it takes effect.
_SCHEDULED = 0.2
# The chances that any other remark only mentions the premise, and that it is about a lookalike project.
_MENTIONED = 0.15
_OF_A_LOOKALIKE = 0.35
# This many testers appear only in idle talk, so that a withdrawal cannot be read as withdrawing a rumour.
_TESTERS_IN_TALK = 3
# The chance that a number is given as a difference from the previous value, and how many such may follow each other.
_RELATIVE = 0.4
_LONGEST_CHAIN = 2
# A change that takes effect after the cutoff is announced at most this many days before the cutoff.
_LONGEST_NOTICE = 150

Kind = Literal["note", "withdrawal", "rumour", "question", "mention", "lookalike"]
IDLE_KINDS: tuple[Kind, ...] = ("rumour", "rumour", "question", "mention")
# A list's value is its members.
Stated = FactValue | tuple[str, ...]


class Timeline:
    """A thread's workdays. Every project has started by `started`, and has had all its decisions by `decided`."""

    def __init__(self, dice: Dice, messages: int) -> None:
        count = min(max(messages // _MESSAGES_PER_DAY, _FEWEST_WORKDAYS), _MOST_WORKDAYS)
        first = date(dice.between(2030, 2036), dice.between(1, 12), dice.between(1, 28)).toordinal()
        self.workdays = [day for day in range(first, first + 2 * count) if date.fromordinal(day).weekday() < 5][:count]
        self.first = self.workdays[0]
        self.started = self.workdays[count * 12 // 100]
        self.decided = self.workdays[count * 25 // 100]
        self.cutoff = self.workdays[-1]

    def days(self, dice: Dice, count: int, after: int, until: int) -> list[int]:
        """Draw distinct workdays, in order. Return fewer than `count` if the range is too short."""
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
        """Draw a day some whole weeks after `posted` and well before the cutoff, or return None if there is none."""
        weeks = (min(before, self.cutoff - _MARGIN) - posted - 1) // 7
        return posted + 7 * dice.between(1, min(weeks, 12)) if weeks > 0 else None

    def too_late(self, dice: Dice, posted: int) -> int:
        """Draw a day some whole weeks after `posted` and well after the cutoff."""
        return posted + 7 * ((self.cutoff + _MARGIN - posted) // 7 + dice.between(1, 8))


@dataclass(eq=False, slots=True)
class Remark:
    """One planned message, or question and reply, about a premise.

    A "question" gets no real answer. A "mention" is firm, but gives no value. A "lookalike" is firm too, but is about
    an outside project whose description includes this project's name.
    """

    kind: Kind
    day: int
    # Empty for a list.
    project: str
    premise: Premise
    value: Stated = False
    # The previous value, if the text may refer to it.
    previous: Stated | None = None
    # The day on which it takes effect, if later than `day`.
    effective: int | None = None
    # The note whose value it changes, if it gives only the difference.
    base: "Remark | None" = None
    withdraws: "Remark | None" = None
    tester: str = ""
    # A note on another premise that the same message holds.
    also: "Remark | None" = None

    @property
    def chain(self) -> int:
        return 1 + self.base.chain if self.base else 0


@dataclass
class Track:
    premise: Premise
    # The first is the note that the decision rested on.
    remarks: list[Remark]
    # The notes that count and are not withdrawn, in order.
    standing: list[Remark] = field(default_factory=list)

    @property
    def final(self) -> Stated | None:
        return self.standing[-1].value if self.standing else None


class TrackDrawer:
    """Draws a track. It does not know which projects will be asked about, so all projects' tracks look alike."""

    def __init__(self, dice: Dice, timeline: Timeline, project: str, premise: Premise, *, grows: bool = False) -> None:
        self._dice = dice
        self._timeline = timeline
        self._project = project
        self._premise = premise
        self._grows = grows
        # A value that only grows is a running total, so a change to it cannot be scheduled.
        self._can_be_planned = not grows

    def draw(self, opened: int, days: list[int], settled: int) -> Track:
        """Draw the opening note and a remark for each day. No remark after the day `settled` changes the value."""
        dice = self._dice
        opening = self._remark("note", opened, self._first_value())
        track = Track(self._premise, [opening], [opening])
        ahead = [self._timeline.cutoff + 1, *reversed(days)]
        while len(ahead) > 1:
            day = ahead.pop()
            if day > settled or not dice.chance(_STATED):
                track.remarks.append(self._talk(track, day))
            elif ahead[-1] <= settled and dice.chance(0.15):
                mistake = self._remark("note", day, self._next_value(track), previous=track.final)
                track.remarks += [mistake, self._remark("withdrawal", ahead.pop(), withdraws=mistake)]
            else:
                track.standing.append(self._update(track, day, min(ahead[-1], settled + 1)))
                track.remarks.append(track.standing[-1])
        return track

    def _update(self, track: Track, day: int, before: int) -> Remark:
        dice = self._dice
        assert track.final is not None
        if dice.chance(0.7 if self._grows else 0.25):
            return self._remark("note", day, track.final, previous=track.final)
        value = self._next_value(track)
        if dice.chance(_SCHEDULED) and self._can_be_planned and (effective := self._timeline.soon(dice, day, before)):
            return self._remark("note", day, value, effective=effective)
        return self._remark("note", day, value, previous=track.final, base=self._base(track, value))

    def _talk(self, track: Track, day: int) -> Remark:
        dice = self._dice
        value = self._next_value(track)
        if dice.chance(_MENTIONED):
            return self._remark("mention", day)
        if self._project and dice.chance(_OF_A_LOOKALIKE):
            return self._remark("lookalike", day, value, previous=track.final)
        if dice.chance(0.2):
            return self._remark("question", day, value)
        if self._timeline.cutoff - day < _LONGEST_NOTICE and self._can_be_planned and dice.chance(0.25):
            return self._remark("note", day, value, effective=self._timeline.too_late(dice, day))
        if dice.chance(_SCHEDULED / 2) and self._can_be_planned:
            return self._remark("rumour", day, value, effective=day + 7 * dice.between(1, 8))
        # Some rumours must be true, or a rumour would give away the current value.
        if track.final is not None and dice.chance(0.35):
            return self._remark("rumour", day, track.final)
        return self._remark("rumour", day, value, previous=track.final, base=self._base(track, value))

    def _base(self, track: Track, value: Stated) -> Remark | None:
        """Choose the note that a relative value builds on, or None to state the value in full.

        A value is never relative right after a withdrawal, since a reader might start from the withdrawn note.
        """
        if self._premise.kind != "number" or value == track.final or not self._dice.chance(_RELATIVE):
            return None
        latest = next(one for one in reversed(track.remarks) if one.kind == "withdrawal" or one is track.standing[-1])
        return latest if latest.kind == "note" and latest.chain < _LONGEST_CHAIN else None

    def _first_value(self) -> Stated:
        """Draw the opening value. A growing number leaves room to grow, but may start either side of its threshold."""
        return self._dice.pick(self._premise.values[:-3] if self._grows else self._premise.values)

    def _next_value(self, track: Track) -> Stated:
        """Draw the next value. A number moves by one or two steps."""
        values = self._premise.values
        if self._premise.kind != "number":
            return self._dice.pick([value for value in values if value != track.final])
        place = values.index(track.final)
        moves = (1, 2) if self._grows else (-2, -1, 1, 2)
        return values[self._dice.pick([place + move for move in moves if 0 <= place + move < len(values)] or [place])]

    def _remark(self, kind: Kind, day: int, *args: Any, **more: Any) -> Remark:
        return Remark(kind, day, self._project, self._premise, *args, **more)


class ResultDrawer(TrackDrawer):
    """Draws a track of test results. Any may be withdrawn, so each has its own tester to identify it by."""

    def draw(self, opened: int, days: list[int], settled: int) -> Track:
        dice = self._dice
        testers = dice.shuffled(wording().names["testers"])
        in_talk = [testers.pop() for _ in range(_TESTERS_IN_TALK)]
        opening = self._remark("note", opened, dice.chance(0.75), tester=testers.pop())
        track = Track(self._premise, [opening], [opening])
        # However long the thread, a project has about four more results or withdrawals.
        stated = min(0.8, 4 / max(1, sum(day <= settled for day in days)))
        for day in days:
            if day > settled or not testers or not dice.chance(stated):
                kind = dice.pick((*IDLE_KINDS, "lookalike", "lookalike"))
                track.remarks.append(self._remark(kind, day, dice.chance(0.6), tester=dice.pick(in_talk)))
            elif track.standing and dice.chance(0.45):
                voided = track.standing.pop(dice.between(0, len(track.standing) - 1))
                track.remarks.append(self._remark("withdrawal", day, withdraws=voided))
            else:
                track.standing.append(self._remark("note", day, dice.chance(0.7), tester=testers.pop()))
                track.remarks.append(track.standing[-1])
        return track


class ListDrawer(TrackDrawer):
    """Draws the track of a membership list, which every project under the policy shares."""

    def __init__(self, dice: Dice, timeline: Timeline, premise: Premise, projects: list[str]) -> None:
        super().__init__(dice, timeline, "", premise)
        self._projects = projects

    def _first_value(self) -> Stated:
        return tuple(self._dice.shuffled(self._projects)[: self._dice.between(2, min(4, len(self._projects) - 2))])

    def _next_value(self, track: Track) -> Stated:
        """One project joins, one leaves, or both."""
        dice = self._dice
        assert isinstance(track.final, tuple)
        members = dice.shuffled(track.final)
        if len(members) > 2 and (len(members) > 3 or dice.chance(0.5)):
            members.pop()
            if dice.chance(0.5):
                return tuple(members)
        newcomer = dice.pick([project for project in self._projects if project not in members])
        return tuple(dice.shuffled([*members, newcomer]))
