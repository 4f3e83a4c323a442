"""Generate a labelled pair: two histories that share a story, and differ only in one note, the deciding note."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from trials.core.memory.history import Decision, Message, PublicHistory
from trials.core.tasks.revision.corpus import Fact, FactValue, Sealed, Withdrawal
from trials.core.tasks.revision.generator.domains import Dice, Domain, phrases
from trials.core.tasks.revision.generator.policies import Premise, Values, draw_policy, small_talk
from trials.core.tasks.revision.generator.story import (
    MOST_SCHEDULED,
    MOST_SCHEDULED_IN_VT,
    Post,
    Story,
    When,
    plant_asides,
    plant_elsewhere,
    plant_non_counting,
    plant_opening,
    plant_rosters,
    plant_traps,
    state_key,
)

KINDS = ("cc", "we", "se", "vt")


class _Side(NamedTuple):
    note: Post
    final: Values


def generate_pair(dice: Dice, domain: Domain, shape: str, kind: str, length: int) -> list[tuple[PublicHistory, Sealed]]:
    """Return the history whose target keeps its option, and then the one whose target does not."""
    while not (pair := _Pair(dice, domain, shape, kind, length)).fits:
        pass
    return list(pair.histories())


class _Pair:
    def __init__(self, dice: Dice, domain: Domain, shape: str, kind: str, length: int) -> None:
        self.dice = dice
        self.domain = domain
        self.kind = kind
        self.length = length
        names = [dice.shuffled(twins) for twins in dice.shuffled(phrases().look_alikes)[:4]]
        self.target = names[0][0]
        self.control = names[1][0]
        self.queried = dice.shuffled([self.target, self.control])
        self.others = [names[0][1], names[1][1], *(twins[0] for twins in names[2 : dice.between(2, 4)])]
        policy = draw_policy(dice, domain, shape, kind)
        self.story = story = Story(dice, domain, policy, sorted(self.queried + self.others), length)
        # The policy, and any first test results or list, come before every decision.
        self.policy_time, self.switch_time, self.other_switch_time = story.moments(3, 1, story.opened // 4)
        self.policy_post = story.plant(
            story.record(
                "policy",
                When(self.policy_time, self.policy_time),
                story.projects,
                story.voice.policy(policy),
                options=tuple(policy.options),
                premises=tuple(premise.id for premise in policy.premises),
            )
        )
        self.pivot, self.new_value, kept = self._draw_pivot()
        self.final = {self.target: kept, self.control: story.any_values()}
        if kind == "we":
            self.final[self.control][self.pivot.id] = True
        (self.when,) = story.later()
        self.decisions = {project: self._plant_project(project) for project in self.queried}
        self.sides = _SIDES[kind](self)
        room = length - 1 - len(story.posts)
        self.fits = room >= 0
        plant_elsewhere(story, self.others, dice.between(0, max(0, min(room, 30 + length // 10))))

    def _draw_pivot(self) -> tuple[Premise, FactValue, dict[str, FactValue]]:
        """Draw a premise, a value of it that changes the target's option, and the values that keep that option."""
        policy = self.story.policy
        pivot = policy.switch if self.kind in ("we", "se") else self.dice.pick(policy.premises)
        while True:
            kept = self.story.any_values() | {"we": {pivot.id: True}, "se": {pivot.id: False}}.get(self.kind, {})
            value = self.story.tempting_value(pivot, kept)
            if policy.option_for(kept | {pivot.id: value}) != policy.option_for(kept):
                return pivot, value, kept

    def _plant_project(self, project: str) -> Post:
        story = self.story
        dice = self.dice
        final = self.final[project]
        # A test or a list has records of its own. Any other pivot is left alone once the deciding note takes effect.
        apart = [self.pivot] if self.kind in ("we", "se") else []
        settled_by = {self.pivot: 0 if apart else self.when.effective} if apart or project == self.target else {}
        decision = plant_opening(story, project, plant_traps(story, project, final, settled_by), apart)
        scheduled = dice.between(0, MOST_SCHEDULED_IN_VT if self.kind == "vt" else MOST_SCHEDULED)
        plant_non_counting(story, project, final, scheduled, dice.between(1, 2 + self.length // 200))
        plant_asides(story, project, dice.between(0, 1 + self.length // 100))
        return decision

    def changed_constraint(self) -> list[_Side]:
        note = self.story.note(self.when, self.target, {self.pivot: self.new_value})
        elsewhere = self._about_another(note)
        return [_Side(elsewhere, self.final[self.target]), _Side(note, self._final_with(self.new_value))]

    def validity_and_timing(self) -> list[_Side]:
        story = self.story
        values = {self.pivot: self.new_value}
        note = story.note(self.when, self.target, values)
        late = story.note(story.after_the_cutoff(self.when), self.target, values)
        return [_Side(_with_id(late, note.id), self.final[self.target]), _Side(note, self._final_with(self.new_value))]

    def withdrawn_evidence(self) -> list[_Side]:
        story = self.story
        passed = {self.pivot: True}
        first_tester, second_tester = self.dice.shuffled(phrases().blanks["tester"])[:2]
        for project, time in zip(self.queried, (self.switch_time, self.other_switch_time), strict=True):
            test = story.plant(story.note(When(time, time), project, passed, tester=first_tester))
            if project == self.target or self.dice.chance(0.7):
                story.plant(story.withdrawal(story.later()[0], test, self.pivot))
        story.plant(story.note(story.later()[0], self.control, passed, tester=second_tester))
        note = story.note(self.when, self.target, passed, tester=second_tester)
        return [_Side(note, self.final[self.target]), _Side(self._about_another(note), self._final_with(None))]

    def scoped_exception(self) -> list[_Side]:
        story = self.story
        third = self._pick_third()
        listed = [self.control] if self.final[self.control][self.pivot.id] else []
        story.plant(story.roster(When(self.switch_time, self.switch_time), self.queried, listed))
        plant_rosters(story, self.queried, self.when)
        listed += [name for name in self.others if name != third and self.dice.chance(0.3)]
        note = story.roster(self.when, self.queried, [*listed, self.target])
        return [_Side(self._swapped(note, third), self.final[self.target]), _Side(note, self._final_with(True))]

    def _pick_third(self) -> str:
        return self.others[0] if self.dice.chance(0.5) else self.dice.pick(self.others)

    def _about_another(self, note: Post) -> Post:
        third = self._pick_third()
        swapped = self._swapped(note, third)
        return swapped._replace(message=msgspec.structs.replace(swapped.message, scope=(third,)))

    def _swapped(self, note: Post, third: str) -> Post:
        """Return the same note with a third project in the target's place."""
        swap = {self.target: third, third: self.target}
        facts = tuple(Fact(f.record, swap.get(f.project, f.project), f.premise, f.value) for f in note.facts)
        message = msgspec.structs.replace(note.message, text=note.message.text.replace(self.target, third))
        return note._replace(message=message, facts=tuple(sorted(facts, key=lambda fact: fact.project)))

    def _final_with(self, value: FactValue | None) -> Values:
        return {**self.final[self.target], self.pivot.id: value}

    def histories(self) -> Iterator[tuple[PublicHistory, Sealed]]:
        story = self.story
        dice = self.dice
        asked = tuple(Decision(f"D_{project.upper()}", project) for project in dice.shuffled(self.queried))
        first, second = (f"{decision.project} ({decision.id})" for decision in asked)
        question = story.voice.line("question", cutoff=story.cutoff, first=first, second=second)
        deciding = self.sides[0].note
        thread = sorted(dice.shuffled([*story.posts, deciding, *self._chatter()]), key=lambda post: post.posted)
        for side in self.sides:
            posts = [side.note if post is deciding else post for post in thread]
            counting = sorted(
                (p for p in posts if p.message.counts(story.cutoff)), key=lambda p: p.message.effective_at or 0
            )
            final = {**self.final, self.target: side.final}
            sealed = Sealed(
                target=f"D_{self.target.upper()}",
                policy=self.policy_post.id,
                rules=story.policy.rules,
                facts=tuple(fact for post in posts for fact in post.facts),
                withdrawals=tuple(Withdrawal(post.id, post.withdraws) for post in posts if post.withdraws),
                key={
                    d.id: state_key(
                        story.policy, self.policy_post.id, self.decisions[d.project], final[d.project], counting
                    )
                    for d in asked
                },
            )
            yield PublicHistory(question, story.cutoff, asked, tuple(post.message for post in posts)), sealed

    def _chatter(self) -> Iterator[Post]:
        story = self.story
        dice = self.dice
        pool = small_talk(self.domain)
        for _ in range(self.length - 1 - len(story.posts)):
            message = dice.pick(pool)
            if dice.chance(0.02):
                message = Message(
                    type="chatter", text=story.voice.line("project_chatter", project=dice.pick(story.projects))
                )
            yield Post(dice.between(1, story.cutoff), message)


_SIDES = {
    "cc": _Pair.changed_constraint,
    "we": _Pair.withdrawn_evidence,
    "se": _Pair.scoped_exception,
    "vt": _Pair.validity_and_timing,
}


def _with_id(post: Post, record_id: str) -> Post:
    facts = tuple(msgspec.structs.replace(fact, record=record_id) for fact in post.facts)
    return post._replace(message=msgspec.structs.replace(post.message, id=record_id), facts=facts)
