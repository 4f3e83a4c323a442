"""Plan a thread without its text: the policies, each project's course under a policy, and the four kinds of pair."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from trials.core.tasks.revision.corpus import FactValue
from trials.core.tasks.revision.generator.domains import Dice
from trials.core.tasks.revision.generator.policies import Policy, Premise, policy_of
from trials.core.tasks.revision.generator.threads.settings import PolicyWords, PremiseWords
from trials.core.tasks.revision.generator.threads.tracks import (
    IDLE_KINDS,
    ListDrawer,
    Remark,
    ResultDrawer,
    Stated,
    Timeline,
    Track,
    TrackDrawer,
)

# Keyed by the slots that a policy's premises fill. The notation is that of `policies.SHAPES`.
_SHAPES = {
    "AN": ("A N<0: 1 | !A: 2 | 0", "A: 1 | !A N>=0: 2 | 0", "A N>0: 0 | A N<=0: 1 | !A: 2", "!A N>0: 1 | 0"),
    "ANC": ("C=0: 1 | C!=0 A N>0: 2 | 0", "A C=0: 1 | !A N<0: 2 | 0", "C=0 A: 1 | C=1 N>=0: 2 | 0"),
    "ABN": ("A B: 1 | !A N<=0: 2 | 0", "!A: 0 | A B: 1 | A !B N>0: 2 | 0", "A N>=0: 1 | !A !B: 2 | 0"),
}
_SLOT_OF = {"number": "N", "category": "C"}
# A premise is last stated as fact somewhere between this far through the thread and its end.
_SETTLES_FROM = 0.4
# Under some policies no third project fits. After this many tries, the target is drawn again.
_TRIES_FOR_A_THIRD = 20
# A target needs room for two remarks on a premise: a withdrawal and a second result. So that no project stands out,
# every one has as many.
_FEWEST_REMARKS = 2


class Rulebook(NamedTuple):
    """A policy, with the names that the thread uses for it, its options and its premises."""

    name: str
    policy: Policy
    # Keyed by option id and by premise id.
    options: dict[str, str]
    words: dict[str, PremiseWords]


def draw_rulebook(dice: Dice, words: PolicyWords) -> Rulebook:
    slots: dict[str, Premise] = {}
    for premise in words.premises:
        slots[_SLOT_OF.get(premise.kind, "B" if "A" in slots else "A")] = _premise(dice, premise)
    options = {_id_for("O", name): name for name in dice.shuffled(words.options)}
    policy = policy_of(dice.pick(_SHAPES["".join(slots)]), slots, list(options))
    return Rulebook(
        name=words.name,
        policy=policy,
        options={option: options[option] for option in policy.options},
        words={_id_for("P", premise.names[0]): premise for premise in words.premises},
    )


def _premise(dice: Dice, words: PremiseWords) -> Premise:
    premise = Premise(_id_for("P", words.names[0]), words.kind, words.names[0])
    if words.kind == "category":
        return premise._replace(values=words.values, operands=tuple(dice.shuffled(words.values)))
    if words.kind == "number":
        threshold = dice.between(6, 10)
        values = tuple(words.step * steps for steps in range(threshold - 4, threshold + 5))
        return premise._replace(values=values, operands=(words.step * threshold,), unit=words.unit)
    return premise


def _id_for(prefix: str, name: str) -> str:
    words = re.findall(r"[a-z0-9]+", re.sub(r"^(?:an?|the) |'", "", name.lower()))
    return "_".join([prefix, *words]).upper()


@dataclass
class Course:
    """One project under one policy: its decision, and a track for each premise."""

    project: str
    rulebook: Rulebook
    decided: int
    option: str
    # By premise. A list's track is shared with the policy's other projects.
    tracks: dict[str, Track]
    # The remarks about this project alone. Each comes after any that it refers to.
    remarks: list[Remark]
    # The day of each idle proposal, and its option.
    proposals: list[tuple[int, str]]

    def final(self) -> dict[str, FactValue | None]:
        return {name: value_for(self.project, track.final) for name, track in self.tracks.items()}

    def stands(self, changes: Mapping[str, FactValue | None] | None = None) -> bool:
        """Return whether the decision still holds at the cutoff, with `changes` applied to the final values."""
        return self.rulebook.policy.option_for(self.final() | dict(changes or {})) == self.option


def value_for(project: str, stated: Stated | None) -> FactValue | None:
    return project in stated if isinstance(stated, tuple) else stated


@dataclass
class CourseDrawer:
    dice: Dice
    timeline: Timeline
    # The day on which each project starts.
    starts: Mapping[str, int]
    # How often a premise comes up after the decision, on average.
    remarks_per_track: float

    def course(self, project: str, rulebook: Rulebook, lists: Track | None, *, settled_by: int | None = None) -> Course:
        """Draw a course with no update after the day `settled_by`."""
        dice = self.dice
        timeline = self.timeline
        decided = timeline.day(dice, self.starts[project] + 7, timeline.decided)
        tracks = {}
        remarks = []
        for premise in rulebook.policy.premises:
            if lists and premise.kind == "roster":
                tracks[premise.id] = lists
                remarks += self._talk_of_the_list(project, lists, decided)
                continue
            drawer = ResultDrawer if premise.kind == "test" else TrackDrawer
            opened = timeline.day(dice, self.starts[project], decided - 1)
            settled = min(self._settling_day(), settled_by or timeline.cutoff)
            tracks[premise.id] = drawer(dice, timeline, project, premise, grows=rulebook.words[premise.id].grows).draw(
                opened, self._days(decided, 1, _FEWEST_REMARKS), settled
            )
            remarks += tracks[premise.id].remarks
        self._join_two_openings(remarks, [track.remarks[0] for track in tracks.values()])
        option = rulebook.policy.option_for(
            {name: value_for(project, t.remarks[0].value) for name, t in tracks.items()}
        )
        assert option is not None
        proposals = [(day, dice.pick(list(rulebook.options))) for day in self._days(self.starts[project], 0.2)]
        return Course(project, rulebook, decided, option, tracks, remarks, [p for p in proposals if p[0] != decided])

    def lists(self, rulebook: Rulebook, projects: list[str]) -> Track | None:
        """Draw the policy's list track, if it has one. The first list precedes every decision, and the rest follow."""
        if rulebook.policy.switch.kind != "roster":
            return None
        drawer = ListDrawer(self.dice, self.timeline, rulebook.policy.switch, projects)
        return drawer.draw(self.timeline.workdays[1], self._days(self.timeline.decided, 1.2, 3), self._settling_day())

    def _talk_of_the_list(self, project: str, lists: Track, after: int) -> list[Remark]:
        """Draw idle talk about the list. It avoids days when a list is posted, as a withdrawal names a list by day."""
        dice = self.dice
        posted = {remark.day for remark in lists.remarks}
        days = [day for day in self._days(after, 0.3) if day not in posted]
        return [Remark(dice.pick(IDLE_KINDS), day, project, lists.premise, dice.chance(0.6)) for day in days]

    def _join_two_openings(self, remarks: list[Remark], openings: list[Remark]) -> None:
        """Sometimes merge two opening notes. A test result stays alone, since a withdrawal voids the whole message."""
        joinable = [remark for remark in openings if remark.premise.kind not in ("test", "roster")]
        if len(joinable) > 1 and self.dice.chance(0.4):
            first, second, *_ = joinable
            first.also = second
            remarks.remove(second)

    def _days(self, after: int, share: float, fewest: int = 0) -> list[int]:
        dice = self.dice
        count = int(self.remarks_per_track * share * (0.6 + 0.8 * dice.fraction()) + dice.fraction())
        return self.timeline.days(dice, max(count, fewest), after, self.timeline.cutoff)

    def _settling_day(self) -> int:
        workdays = self.timeline.workdays
        return workdays[self.dice.between(int(_SETTLES_FROM * len(workdays)), len(workdays) - 1)]


class Turn(NamedTuple):
    """A pair's deciding note, which is the last standing note of a track, and the `twin` that the other thread has."""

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
    """Plots a pair, by drawing ordinary courses until the target's decision happens to depend on a single note."""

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
            target = self.drawer.course(self.target, self.rulebook, lists)
            turn = turns[kind](target)
        for _ in range(100):
            control = self.drawer.course(self.control, self.rulebook, lists)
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
            if is_free and _direction(track.final, note.value) == _direction(before, note.value):
                _detach_remarks(track, after=note.day)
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
        """Find a track's last note without which the decision would stand. Return it with the value before it."""
        track = self.drawer.dice.pick(list(target.tracks.values()))
        if len(track.standing) < 2 or target.stands():
            return None
        earlier, note = track.standing[-2:]
        assert not isinstance(earlier.value, tuple)
        if not target.stands({track.premise.id: earlier.value}) or _is_withdrawal_after(track, note):
            return None
        note.base = None
        _detach_remarks(track, after=note.day)
        return note, earlier.value

    def _withdrawn_evidence(self, target: Course) -> Turn | None:
        """Accept a course whose first and last test results are passes, with all but the last withdrawn."""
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


def _direction(before: object, after: object) -> int:
    """Return 1 for a rise, -1 for a fall and 0 for no change. A change to a non-number counts as a rise."""
    is_down = not isinstance(after, bool) and isinstance(before, int) and isinstance(after, int) and after < before
    return -1 if is_down else int(before != after)


def _is_withdrawal_after(track: Track, note: Remark) -> bool:
    return any(remark.kind == "withdrawal" and remark.day > note.day for remark in track.remarks)


def _detach_remarks(track: Track, *, after: int) -> None:
    """Stop later remarks from referring to earlier values, so that they hold with the deciding note or its twin."""
    for remark in track.remarks:
        if remark.day > after:
            remark.previous = remark.base = None
