"""Write a plotted pair: the messages of its two courses, its two deciding notes, and each history's sealed part."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from typing import NamedTuple

from msgspec.structs import replace

from trials.core.memory.history import Message
from trials.core.memory.packet import DEFAULT_WORD_CAP
from trials.core.tasks.revision.corpus import Fact, Label, Sealed, Withdrawal
from trials.core.tasks.revision.generator.domains import Dice, token
from trials.core.tasks.revision.generator.story import Post, state_key
from trials.core.tasks.revision.generator.threads.plots import Course, Plot, Rulebook, value_for
from trials.core.tasks.revision.generator.threads.talk import RemarkWriter, TalkWriter
from trials.core.tasks.revision.generator.threads.team import Exchange, Line, Team
from trials.core.tasks.revision.generator.threads.tracks import Remark

# A reader gets each message's id, date and speaker before its text.
_HEADER_WORDS = 3


def iso(day: int) -> str:
    return date.fromordinal(day).isoformat()


def decision_id(project: str) -> str:
    return f"D_{project.upper()}"


def _write_remarks(team: Team, dice: Dice, rulebook: Rulebook, remarks: Iterable[Remark]) -> list[Exchange]:
    exchanges = []
    written: dict[Remark, Line] = {}
    for remark in sorted(remarks, key=lambda remark: remark.day):
        exchanges.append(RemarkWriter(team, dice, rulebook, remark, written).exchange())
        written[remark] = written[remark.also or remark] = exchanges[-1].record
    return exchanges


def write_course(team: Team, dice: Dice, course: Course, leaving_out: Remark | None = None) -> list[Exchange]:
    rulebook = course.rulebook
    remarks = (remark for remark in course.remarks if remark is not leaving_out)
    return [
        *_write_remarks(team, dice, rulebook, remarks),
        TalkWriter(team, dice, course.decided).decision(course.project, rulebook, course.option),
        *(TalkWriter(team, dice, day).proposal(course.project, rulebook, option) for day, option in course.proposals),
    ]


class _Labelled(NamedTuple):
    line: Line
    scope: tuple[str, ...]


class WrittenPair:
    """A pair's messages. `exchanges` includes the deciding note, and `swaps` maps that note's lines to its twin's."""

    def __init__(self, team: Team, dice: Dice, plot: Plot, policy: Exchange, cutoff: int) -> None:
        self.plot = plot
        self.rulebook = rulebook = plot.target.rulebook
        self._cutoff = cutoff
        self._policy = policy.first
        note = plot.turn.note
        lists = [remark for remark in plot.lists.remarks if remark is not note] if plot.lists else []
        both = tuple(sorted((plot.target.project, plot.control.project)))
        self._shared = {
            both: [policy, *_write_remarks(team, dice, rulebook, lists)],
            (plot.target.project,): write_course(team, dice, plot.target, leaving_out=note),
            (plot.control.project,): write_course(team, dice, plot.control),
        }
        self._scope = (note.project,) if note.project else both
        # The note and its twin share a seed and message ids, so they differ only where their remarks do.
        seed = token(dice.fraction(), length=32)
        used = team.ids.used
        self._note = RemarkWriter(team, Dice(seed), rulebook, note, {}).exchange()
        team.ids.used = used
        self._twin = RemarkWriter(team, Dice(seed), rulebook, plot.turn.twin, {}).exchange()
        self.swaps = dict(zip(self._note.lines, self._twin.lines, strict=True))
        self.exchanges = [self._note, *(exchange for each in self._shared.values() for exchange in each)]

    def fits_the_cap(self, alias_lines: Iterable[Line]) -> bool:
        """Return whether everything that the `needed_only` arm must hold fits the default word cap."""
        return all(self._needed_words(alias_lines, with_twin=side) <= DEFAULT_WORD_CAP for side in (False, True))

    def _needed_words(self, alias_lines: Iterable[Line], *, with_twin: bool) -> int:
        labelled = self._labelled(with_twin)
        lines = {line.id: line for line in (*alias_lines, *(one.line for one in labelled))}
        sealed = self.sealed({}, with_twin=with_twin)
        withdrawn = {withdrawal.withdraws for withdrawal in sealed.withdrawals}
        standing = (post for post in self._counting(labelled) if post.id not in withdrawn)
        latest = {(fact.project, fact.premise): fact.record for post in standing for fact in post.facts}
        needed = [*latest.values(), *(group[-1] for key in sealed.key.values() for group in key.needs)]
        return sum(_HEADER_WORDS + len(lines[name].text.split()) for name in sealed.logic.with_context(needed))

    def sealed(self, positions: Mapping[str, int], *, with_twin: bool) -> Sealed:
        plot = self.plot
        labelled = sorted(self._labelled(with_twin), key=lambda one: positions.get(one.line.id, 0))
        counting = self._counting(labelled)
        sealed = Sealed(
            target=decision_id(plot.target.project),
            policy=self._policy.id,
            rules=self.rulebook.policy.rules,
            facts=tuple(fact for one in labelled for fact in _facts(one)),
            withdrawals=tuple(Withdrawal(line.id, line.withdraws) for line, _ in labelled if line.withdraws),
            key={},
            records=tuple(map(_label, labelled)),
        )
        for course in (plot.target, plot.control):
            final = course.final()
            if with_twin and course is plot.target:
                final[plot.turn.note.premise.id] = plot.turn.value_with_twin
            (decided,) = (p for p in counting if p.message.type == "decision" and course.project in p.message.scope)
            key = state_key(self.rulebook.policy, self._policy.id, decided, final, counting)
            allowed = tuple(sorted(sealed.logic.with_context(key.allowed)))
            sealed.key[decision_id(course.project)] = replace(key, allowed=allowed)
        return sealed

    def _labelled(self, with_twin: bool) -> list[_Labelled]:
        exchanges = [(exchange, scope) for scope, each in self._shared.items() for exchange in each]
        if not with_twin:
            exchanges.append((self._note, self._scope))
        elif self.plot.turn.twin.project == self.plot.turn.note.project:
            exchanges.append((self._twin, self._scope))
        return [_Labelled(line, scope) for exchange, scope in exchanges for line in exchange.lines if line.type]

    def _counting(self, labelled: Iterable[_Labelled]) -> list[Post]:
        """Return the records that count at the cutoff, in order of effect."""
        posts = []
        for one in labelled:
            line = one.line
            if line.type != "draft" and (effective := line.effective or line.day) <= self._cutoff:
                message = Message(id=line.id, type=line.type, scope=one.scope, option=line.option, text="")
                posts.append(Post(effective, message, tuple(_facts(one)), line.withdraws))
        return sorted(posts, key=lambda post: post.posted)


def _facts(one: _Labelled) -> Iterator[Fact]:
    for project in one.scope:
        for premise, stated in one.line.states:
            value = value_for(project, stated)
            assert value is not None
            yield Fact(one.line.id, project, premise, value)


def _label(one: _Labelled) -> Label:
    line = one.line
    assert line.type is not None
    return Label(
        id=line.id,
        type=line.type,
        scope=one.scope,
        effective_at=iso(line.effective or line.day),
        option=line.option,
        context=line.context,
        obstacles=line.obstacles,
    )
