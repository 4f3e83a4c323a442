"""A course is one project under one policy: its decision, and a track for each premise."""

from collections.abc import Mapping
from dataclasses import dataclass

from trials.core.tasks.revision.generator.dice import Dice
from trials.core.tasks.revision.generator.threads.rulebook import Rulebook
from trials.core.tasks.revision.generator.threads.timeline import Timeline
from trials.core.tasks.revision.generator.threads.tracks import (
    IDLE_KINDS,
    ListDrawer,
    Remark,
    ResultDrawer,
    Stated,
    Track,
    TrackDrawer,
)
from trials.core.tasks.revision.key import FactValue

# A premise is last stated as fact somewhere between this far through the thread and its end.
_SETTLES_FROM = 0.4


@dataclass
class Course:
    project: str
    rulebook: Rulebook
    decided: int
    option: str
    # By premise. A list's track is shared with the policy's other projects.
    tracks: dict[str, Track]
    # All that is said of this project alone, in the order in which it can be put into words.
    remarks: list[Remark]
    # The day of each idle proposal, and its option.
    proposals: list[tuple[int, str]]

    def final(self) -> dict[str, FactValue | None]:
        return {name: value_for(self.project, track.final) for name, track in self.tracks.items()}

    def stands(self, changes: Mapping[str, FactValue | None] | None = None) -> bool:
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
    remarks_a_track: float

    def course(
        self, project: str, rulebook: Rulebook, lists: Track | None, *, settled_by: int | None = None, fewest: int = 0
    ) -> Course:
        """`fewest` is the least number of remarks on each premise."""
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
                opened, self._days(decided, 1, fewest), settled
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
        """The first list comes before every decision, and the others after them all."""
        if rulebook.policy.switch.kind != "roster":
            return None
        drawer = ListDrawer(self.dice, self.timeline, rulebook.policy.switch, projects)
        return drawer.draw(self.timeline.workdays[1], self._days(self.timeline.decided, 1.2, 3), self._settling_day())

    def _talk_of_the_list(self, project: str, lists: Track, after: int) -> list[Remark]:
        """Never on a day when the list is posted, since a withdrawal names a list by its day."""
        dice = self.dice
        posted = {remark.day for remark in lists.remarks}
        days = [day for day in self._days(after, 0.3) if day not in posted]
        return [Remark(dice.pick(IDLE_KINDS), day, project, lists.premise, dice.chance(0.6)) for day in days]

    def _join_two_openings(self, remarks: list[Remark], openings: list[Remark]) -> None:
        """A test's result stays alone, since to withdraw a note is to withdraw all that it states."""
        joinable = [remark for remark in openings if remark.premise.kind not in ("test", "roster")]
        if len(joinable) > 1 and self.dice.chance(0.4):
            first, second, *_ = joinable
            first.also = second
            remarks.remove(second)

    def _days(self, after: int, share: float, fewest: int = 0) -> list[int]:
        dice = self.dice
        count = int(self.remarks_a_track * share * (0.6 + 0.8 * dice.fraction()) + dice.fraction())
        return self.timeline.days(dice, max(count, fewest), after, self.timeline.cutoff)

    def _settling_day(self) -> int:
        workdays = self.timeline.workdays
        return workdays[self.dice.between(int(_SETTLES_FROM * len(workdays)), len(workdays) - 1)]
