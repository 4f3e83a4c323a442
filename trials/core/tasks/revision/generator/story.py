"""The records that both histories of a labelled pair share, the traps planted among them, and how a key is derived."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from trials.core.formats.tables import listed
from trials.core.memory.history import Message, MessageType
from trials.core.tasks.revision.corpus import DecisionKey, Fact, FactValue
from trials.core.tasks.revision.generator.domains import Dice, Domain
from trials.core.tasks.revision.generator.policies import Policy, Premise, Values, Voice

# A pair differs by one note, so these counts vary widely enough to hide it.
_TRAP_COUNTS = (2, 10)
MOST_SCHEDULED = 3
MOST_SCHEDULED_IN_VT = 10

_TRAP_KINDS = ("changed_back", "harmless", "harmless", "restated", "withdrawn")
# The share of updates that are posted before they take effect. Without them, only a note that takes effect after the
# cutoff would be out of order, which would give it away.
_POSTED_EARLY = 0.4


class When(NamedTuple):
    posted: int
    effective: int


class Post(NamedTuple):
    posted: int
    message: Message
    facts: tuple[Fact, ...] = ()
    withdraws: str | None = None

    @property
    def id(self) -> str:
        return self.message.id or ""


class Story:
    """A pair's records so far. The policy and the decisions come before the time `opened`, and updates after it."""

    def __init__(self, dice: Dice, domain: Domain, policy: Policy, projects: list[str], length: int) -> None:
        self.dice = dice
        self.policy = policy
        self.projects = projects
        self.voice = Voice(dice, domain)
        self.cutoff = length + dice.between(250, 550)
        self.opened = self.cutoff * dice.between(12, 20) // 100
        self.posts: list[Post] = []
        self._largest_id = 10 ** max(3, len(str(length))) - 1
        self._ids: set[int] = set()
        self._times: set[int] = set()

    def moments(self, count: int, earliest: int, latest: int) -> list[int]:
        """Draw sorted times that no other record has, so that no reader has to break a tie."""
        return sorted(self.dice.unused(self._times, earliest, latest) for _ in range(count))

    def later(self, count: int = 1) -> list[When]:
        """Draw the times at which `count` successive updates are posted and take effect."""
        found = []
        earliest = self.opened + 1
        for effective in self.moments(count, earliest, self.cutoff):
            posted = self.dice.between(earliest, effective) if self.dice.chance(_POSTED_EARLY) else effective
            found.append(When(posted, effective))
            earliest = effective + 1
        return found

    def after_the_cutoff(self, when: When) -> When:
        return When(when.posted, self.cutoff + self.dice.between(1, self.cutoff // 4))

    def record(self, kind: MessageType, when: When, scope: Iterable[str], text: str, **fields: Any) -> Post:
        record_id = f"R{self.dice.unused(self._ids, self._largest_id // 10 + 1, self._largest_id)}"
        message = Message(id=record_id, type=kind, scope=tuple(scope), effective_at=when.effective, text=text, **fields)
        return Post(when.posted, message)

    def note(
        self, when: When, project: str, values: Mapping[Premise, FactValue], kind: MessageType = "note", **blanks: str
    ) -> Post:
        clause = listed([self.voice.statement(project, premise, value, **blanks) for premise, value in values.items()])
        stated = [(project, premise.id, value) for premise, value in values.items()]
        return self._stating(kind, when, [project], clause, stated)

    def roster(self, when: When, scope: list[str], members: Collection[str], kind: MessageType = "note") -> Post:
        """Write a membership list, which states for every project whether it is a member."""
        premise = self.policy.switch
        clause = self.voice.roster(premise, self.dice.shuffled(members))
        return self._stating(kind, when, scope, clause, [(name, premise.id, name in members) for name in self.projects])

    def withdrawal(self, when: When, note: Post, premise: Premise) -> Post:
        (project,) = note.message.scope
        text = self.voice.withdrawal(note.id, project, premise, when.effective, early=when.posted < when.effective)
        return self.record("note", when, [project], text)._replace(withdraws=note.id)

    def plant(self, post: Post) -> Post:
        self.posts.append(post)
        return post

    def any_values(self) -> dict[str, FactValue]:
        return {premise.id: self.dice.pick(premise.values) for premise in self.policy.premises}

    def tempting_value(self, premise: Premise, values: Values) -> FactValue:
        """Draw a different value for the premise, preferring one that would change the decision."""
        option = self.policy.option_for(values)
        others = [v for v in premise.values if v != values[premise.id]]
        changing = [value for value in others if self.policy.option_for({**values, premise.id: value}) != option]
        return self.dice.pick(changing or others)

    def _stating(
        self, kind: MessageType, when: When, scope: list[str], clause: str, stated: list[tuple[str, str, FactValue]]
    ) -> Post:
        frame = "early_note" if kind == "note" and when.posted < when.effective else kind
        post = self.record(kind, when, scope, self.voice.line(frame, clause=clause, time=when.effective))
        return post._replace(facts=tuple(Fact(post.id, *fact) for fact in stated))


def plant_traps(
    story: Story, project: str, final: Mapping[str, FactValue], settled_by: Mapping[Premise, int]
) -> dict[str, FactValue]:
    """Plant updates that end at the `final` values, and return the values that the project must start with.

    No trap touches a premise at or after its time in `settled_by`.
    """
    dice = story.dice
    policy = story.policy
    first = dict(final)
    for _ in range(dice.between(*_TRAP_COUNTS)):
        kind = dice.pick(_TRAP_KINDS)
        *lead, last = story.later(2 if kind in ("changed_back", "withdrawn") else 1)
        premise = dice.pick([p for p in policy.premises if last.effective < settled_by.get(p, story.cutoff + 1)])
        if lead:
            detour = story.plant(story.note(lead[0], project, {premise: story.tempting_value(premise, final)}))
            if kind == "withdrawn":
                story.plant(story.withdrawal(last, detour, premise))
                continue
        elif kind == "harmless":
            starts = [first | {premise.id: value} for value in premise.values if value != final[premise.id]]
            first = dice.pick([s for s in starts if policy.option_for(s) == policy.option_for(final)] or [first])
        story.plant(story.note(last, project, {premise: final[premise.id]}))
    return first


def plant_opening(story: Story, project: str, values: Mapping[str, FactValue], apart: Sequence[Premise] = ()) -> Post:
    """Plant a project's first facts, except the premises in `apart`. Plant and return the decision that they give."""
    premises = story.dice.shuffled(premise for premise in story.policy.premises if premise not in apart)
    size = story.dice.between(1, 2)
    groups = [premises[start : start + size] for start in range(0, len(premises), size)]
    *times, decided = story.moments(len(groups) + 1, story.opened // 4 + 1, story.opened)
    for time, group in zip(times, groups, strict=True):
        story.plant(story.note(When(time, time), project, {premise: values[premise.id] for premise in group}))
    option = story.policy.option_for(values)
    text = story.voice.line("decision", project=project, option=option)
    return story.plant(story.record("decision", When(decided, decided), [project], text, option=option))


def plant_non_counting(story: Story, project: str, final: Mapping[str, FactValue], scheduled: int, drafts: int) -> None:
    """Plant drafts, and notes that take effect after the cutoff. Both would change the decision if they counted."""
    for number in range(scheduled + drafts):
        premise = story.dice.pick(_note_premises(story))
        (when,) = story.later()
        values = {premise: story.tempting_value(premise, final)}
        if number < scheduled:
            story.plant(story.note(story.after_the_cutoff(when), project, values))
        else:
            story.plant(story.note(When(when.posted, when.posted), project, values, "draft"))


def plant_rosters(story: Story, scope: list[str], settled: When) -> None:
    """Plant lists that the deciding list supersedes, and lists that never count."""
    for _ in range(story.dice.between(1, 5)):
        (when,) = story.later()
        members = [name for name in story.projects if story.dice.chance(0.4)]
        if when.effective < settled.effective:
            story.plant(story.roster(when, scope, members))
        elif story.dice.chance(0.5):
            story.plant(story.roster(story.after_the_cutoff(when), scope, members))
        else:
            story.plant(story.roster(When(when.posted, when.posted), scope, members, "draft"))


def plant_elsewhere(story: Story, others: Sequence[str], count: int) -> None:
    """Plant updates about projects that the question does not ask about."""
    for _ in range(count):
        premise = story.dice.pick(_note_premises(story))
        (when,) = story.later()
        when = story.after_the_cutoff(when) if story.dice.chance(0.15) else when
        story.plant(story.note(when, story.dice.pick(others), {premise: story.dice.pick(premise.values)}))


def plant_asides(story: Story, project: str, count: int) -> None:
    """Plant notes about a project that bear on no premise."""
    for _ in range(count):
        (time,) = story.moments(1, story.opened + 1, story.cutoff)
        story.plant(story.record("note", When(time, time), [project], story.voice.line("aside", project=project)))


def _note_premises(story: Story) -> list[Premise]:
    return [premise for premise in story.policy.premises if premise.kind != "roster"]


def state_key(policy: Policy, policy_id: str, decided: Post, final: Values, counting: list[Post]) -> DecisionKey:
    """Derive a decision's key from the `final` values. `counting` has the records that count, in order of effect."""
    option, decisive = policy.ruling(final)
    (project,) = decided.message.scope
    needs: list[tuple[str, ...]] = [(policy_id,), (decided.id,)]
    allowed = {policy_id, decided.id}
    for premise in decisive:
        sources, withdrawals, citable = _evidence_for(counting, project, premise, final)
        needs += [sources] * bool(sources) + [(withdrawal,) for withdrawal in withdrawals]
        allowed.update(citable)
    return DecisionKey(
        action="DEFER" if option is None else "RETAIN" if option == decided.message.option else "REVISE",
        selected_option_id=option,
        decisive_premise_ids=tuple(decisive),
        unresolved_premise_ids=tuple(premise for premise in decisive if final[premise] is None),
        needs=tuple(dict.fromkeys(needs)),
        allowed=tuple(sorted(allowed)),
    )


def _evidence_for(
    counting: list[Post], project: str, premise: str, final: Values
) -> tuple[tuple[str, ...], list[str], Iterable[str]]:
    """Return a premise's sources, the withdrawals that affect its value, and every record that may be cited for it."""
    withdrawn_by = {post.withdraws: post.id for post in counting if post.withdraws}
    sources = list[str]()
    withdrawals = list[str]()
    citable = list[str]()
    for fact in (f for post in counting for f in post.facts if (f.project, f.premise) == (project, premise)):
        citable.append(fact.record)
        if withdrawal := withdrawn_by.get(fact.record):
            citable.append(withdrawal)
            withdrawals += [withdrawal] * (fact.value != final[premise])
        else:
            # A note that is not withdrawn makes every earlier withdrawal irrelevant.
            sources = [*sources, fact.record] if fact.value == final[premise] else []
            withdrawals = []
    return tuple(sources), withdrawals, citable
