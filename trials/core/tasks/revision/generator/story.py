"""The thread that both histories of a generated pair share, as its records are planted."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from trials.core.memory.history import Message, MessageType
from trials.core.tasks.revision.generator.dice import Dice
from trials.core.tasks.revision.generator.domains import Domain
from trials.core.tasks.revision.generator.phrasing import Voice, joined
from trials.core.tasks.revision.generator.policies import Policy, Premise, Values
from trials.core.tasks.revision.key import Fact, FactValue

# Without these, a note whose time is not its place in the thread would have to be a scheduled one.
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
    """The policy and the first decisions come before `opened`, and every update after it."""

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
        """Times in order, which no other record has, so that no reader has to break a tie."""
        return sorted(self._unused(self._times, earliest, latest) for _ in range(count))

    def later(self, count: int = 1) -> list[When]:
        """When some updates are posted and take effect, each after the one before."""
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
        record_id = f"R{self._unused(self._ids, self._largest_id // 10 + 1, self._largest_id)}"
        message = Message(id=record_id, type=kind, scope=tuple(scope), effective_at=when.effective, text=text, **fields)
        return Post(when.posted, message)

    def note(
        self, when: When, project: str, values: Mapping[Premise, FactValue], kind: MessageType = "note", **blanks: str
    ) -> Post:
        clause = joined([self.voice.statement(project, premise, value, **blanks) for premise, value in values.items()])
        stated = [(project, premise.id, value) for premise, value in values.items()]
        return self._stating(kind, when, [project], clause, stated)

    def roster(self, when: When, scope: list[str], members: Collection[str], kind: MessageType = "note") -> Post:
        """A list states, for every project, whether it is on it."""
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
        """Another value, and if there is one, a value that would change the decision."""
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

    def _unused(self, used: set[int], least: int, most: int) -> int:
        while (number := self.dice.between(least, most)) in used:
            pass
        used.add(number)
        return number
