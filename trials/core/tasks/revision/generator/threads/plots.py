"""The four kinds of pair. Courses are drawn as for any project until one happens to turn on a single note."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from trials.core.tasks.revision.generator.threads.courses import Course, CourseDrawer
from trials.core.tasks.revision.generator.threads.rulebook import Rulebook
from trials.core.tasks.revision.generator.threads.tracks import Remark, Track
from trials.core.tasks.revision.key import FactValue

# Some policies leave no third project that fits, and then the target is drawn again.
_TRIES_FOR_A_THIRD = 20
# A withdrawal and a second result take two days.
_FEWEST_REMARKS = 2


class Turn(NamedTuple):
    """The deciding note is the last standing one of a track. The other thread has `twin` in its place."""

    note: Remark
    twin: Remark
    # The premise's final value for the target where `twin` is posted.
    value_with_twin: FactValue | None
    # The course of the project that the twin is about, if it had to be drawn to fit.
    third: Course | None = None


class Plot(NamedTuple):
    target: Course
    control: Course
    lists: Track | None
    turn: Turn


@dataclass
class Plotter:
    drawer: CourseDrawer
    rulebook: Rulebook
    target: str
    control: str
    # The projects under the policy that no question is about, and then all that are under it.
    others: list[str]
    everyone: list[str]

    def plot(self, kind: str) -> Plot:
        turns: dict[str, Callable[[Course], Turn | None]] = {
            "cc": self._changed_constraint,
            "we": self._withdrawn_evidence,
            "se": self._scoped_exception,
            "vt": self._validity_and_timing,
        }
        turn = None
        while turn is None:
            lists = self.drawer.lists(self.rulebook, self.everyone)
            target = self.drawer.course(self.target, self.rulebook, lists, fewest=_FEWEST_REMARKS)
            turn = turns[kind](target)
        for _ in range(100):
            control = self.drawer.course(self.control, self.rulebook, lists, fewest=_FEWEST_REMARKS)
            if control.stands():
                return Plot(target, control, lists, turn)
        return self.plot(kind)  # The lists leave the control no way to keep its option.

    def _changed_constraint(self, target: Course) -> Turn | None:
        if (found := self._deciding_change(target)) is None:
            return None
        note, before = found
        for _ in range(_TRIES_FOR_A_THIRD):
            name = self.drawer.dice.pick(self.others)
            third = self.drawer.course(name, self.rulebook, None, settled_by=note.day - 1)
            track = third.tracks[note.premise.id]
            is_free = third.decided < note.day and all(remark.day != note.day for remark in track.remarks)
            if is_free and _way(track.final, note.value) == _way(before, note.value):
                _stand_alone(track, after=note.day)
                return Turn(note, replace(note, project=name), before, third)
        return None

    def _validity_and_timing(self, target: Course) -> Turn | None:
        timeline = self.drawer.timeline
        if (found := self._deciding_change(target)) is None:
            return None
        note, before = found
        if self.rulebook.words[note.premise.id].grows:
            return None
        note.previous = None
        note.effective = timeline.soon(self.drawer.dice, note.day, timeline.cutoff)
        twin = replace(note, effective=timeline.too_late(self.drawer.dice, note.day))
        return Turn(note, twin, before) if note.effective else None

    def _deciding_change(self, target: Course) -> tuple[Remark, FactValue] | None:
        """A last note without which the decision would stand, and the value before it."""
        track = self.drawer.dice.pick(list(target.tracks.values()))
        if len(track.standing) < 2 or target.stands():
            return None
        earlier, note = track.standing[-2:]
        assert not isinstance(earlier.value, tuple)
        if not target.stands({track.premise.id: earlier.value}) or _is_withdrawal_after(track, note):
            return None
        note.base = None
        _stand_alone(track, after=note.day)
        return note, earlier.value

    def _withdrawn_evidence(self, target: Course) -> Turn | None:
        """The first result was a pass and is void, like any other but the last, which is a pass."""
        track = target.tracks[self.rulebook.policy.switch.id]
        if len(track.standing) != 1 or not target.stands():
            return None
        (note,) = track.standing
        is_needed = self.rulebook.policy.option_for(target.final() | {track.premise.id: None}) is None
        if note is track.remarks[0] or not (note.value and track.remarks[0].value and is_needed):
            return None
        third = self.drawer.course(self.drawer.dice.pick(self.others), self.rulebook, None)
        if third.decided >= note.day or any(remark.tester == note.tester for remark in third.remarks):
            return None
        return Turn(note, replace(note, project=third.project), None, third)

    def _scoped_exception(self, target: Course) -> Turn | None:
        dice = self.drawer.dice
        track = target.tracks[self.rulebook.policy.switch.id]
        note = track.standing[-1]
        if len(track.standing) < 2 or not target.stands({track.premise.id: False}):
            return None
        if target.stands({track.premise.id: True}):
            return None
        third = dice.pick(self.others)
        assert isinstance(note.value, tuple)
        kept = [name for name in note.value if name not in (self.target, third)]
        if not kept:
            return None
        note.value = tuple(dice.shuffled([*kept[:3], self.target]))
        return Turn(note, replace(note, value=tuple(third if n == self.target else n for n in note.value)), False)


def _way(before: object, after: object) -> int:
    """Up, down or neither. Any change that is not a number's counts as up."""
    is_down = not isinstance(after, bool) and isinstance(before, int) and isinstance(after, int) and after < before
    return -1 if is_down else int(before != after)


def _is_withdrawal_after(track: Track, note: Remark) -> bool:
    return any(remark.kind == "withdrawal" and remark.day > note.day for remark in track.remarks)


def _stand_alone(track: Track, *, after: int) -> None:
    """Later talk must read the same whether or not the deciding note is about this project."""
    for remark in track.remarks:
        if remark.day > after:
            remark.previous = remark.base = None
