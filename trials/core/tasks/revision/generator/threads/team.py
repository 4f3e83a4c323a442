"""A thread's messages and exchanges, the team that posts them, and the base class of the writers in `talk`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from trials.core.tasks.revision.corpus import LEVELS, Level, Obstacle
from trials.core.tasks.revision.generator.domains import Dice
from trials.core.tasks.revision.generator.threads.settings import Grammar, Person, Setting, draw_people, wording
from trials.core.tasks.revision.generator.threads.tracks import Stated

# The chance of each obstacle wherever it can occur, at the levels that have it. A relative value's is in `tracks`.
ALIAS = 0.35
REPLY = 0.25
PARAPHRASE = 0.35


@dataclass(slots=True, eq=False)
class Line:
    """One message, with what its sealed label will say."""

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

    @property
    def record(self) -> Line:
        """The message that carries the meaning: the answer to a question, or else the first message."""
        return self.response if self.is_question and self.response else self.first


class MessageIds:
    """Issues random message ids. Lowering `used` makes it issue the same ids again."""

    def __init__(self, dice: Dice, messages: int, is_wanted: Callable[[str], bool] = bool) -> None:
        self._dice = dice
        self._is_wanted = is_wanted
        self._least = 10 ** len(str(messages))
        self._ids: list[str] = []
        self._numbers: set[int] = set()
        self.used = 0

    def take(self) -> str:
        while self.used == len(self._ids):
            name = f"M{self._dice.unused(self._numbers, self._least, 10 * self._least - 1)}"
            self._ids += [name] * self._is_wanted(name)
        self.used += 1
        return self._ids[self.used - 1]


class Alias(NamedTuple):
    text: str
    # The town, firm or nickname in it.
    word: str
    # The alias is used only after this day.
    introduced: int
    context: tuple[str, ...]


class Phrase(NamedTuple):
    """Some words, with what a reader needs in order to understand them."""

    text: str
    context: tuple[str, ...] = ()
    obstacles: tuple[Obstacle, ...] = ()


_NOTHING = Phrase("")


class Team:
    """What all writers of one family share: its obstacles, people, message ids, project aliases and grammar."""

    def __init__(self, dice: Dice, setting: Setting, ids: MessageIds, level: Level) -> None:
        self.obstacles = LEVELS[level]
        self.people = draw_people(dice)
        # Some people write far more than others.
        self.by_share = [person for person in self.people for _ in range(dice.between(1, 4))]
        self.ids = ids
        self.aliases: dict[str, list[Alias]] = {}
        said = {f"said {words.names[0]}": [words.said] for policy in setting.policies for words in policy.premises}
        own = {"outsider": setting.outsiders, "thing": setting.things, "town": wording().names["towns"]}
        self.grammar = Grammar(wording().rules | said | own)


class Writer:
    """Writes one day's exchange. Writers with the same seed phrase it alike, which a pair's two notes rely on."""

    def __init__(self, team: Team, dice: Dice, day: int) -> None:
        self.team = team
        self.dice = dice
        self.day = day
        self.speaker = dice.pick(team.by_share)
        self.asker = self._someone_but(self.speaker)
        self._blanks = {"colleague": self._someone_but(self.speaker, self.asker).name}

    def say(self, rule: str, **blanks: str) -> str:
        return self.team.grammar.say(self.dice, rule, self._blanks | blanks)

    def draws(self, obstacle: Obstacle, chance: float) -> bool:
        """Draw whether to put up an obstacle. One that the family's level lacks is never drawn."""
        return obstacle in self.team.obstacles and self.dice.chance(chance)

    def name_for(self, project: str, chance: float = ALIAS) -> Phrase:
        wants_alias = self.draws("alias", chance)
        which = self.dice.fraction()
        aliases = self.team.aliases.get(project, ()) if wants_alias else ()
        known = [alias for alias in aliases if alias.introduced < self.day]
        if not known:
            return Phrase(project)
        alias = known[int(which * len(known))]
        return Phrase(alias.text, alias.context, ("alias",))

    def line(self, person: Person, text: str, *parts: Phrase) -> Line:
        """Write one message. It takes on the context and obstacles of `parts`, the phrases within its text."""
        line = Line(self.team.ids.take(), person.name, self.day, person.writes(text))
        for part in parts:
            line.context += tuple(name for name in part.context if name not in line.context)
            line.obstacles += tuple(name for name in part.obstacles if name not in line.obstacles)
        return line

    def statement(self, text: str, *parts: Phrase, is_settled: bool = False) -> Exchange:
        """Write a statement with the speaker's habitual extras, and sometimes a colleague's reaction."""
        dice = self.dice
        speaker = self.speaker
        if dice.chance(0.1) and not any(mark in text for mark in ",:"):  # Other texts have an opening of their own.
            text = speaker.opener + text
        if is_settled and ". " not in text:  # A second sentence is as much as anyone adds.
            if dice.chance(speaker.wordiness):
                text += f" {self.say('padding')}."
            elif dice.chance(0.05):
                text += speaker.closer
        exchange = Exchange(self.line(speaker, text, *parts))
        if dice.chance(0.06):
            exchange.response = self.line(self.asker, self.say("reaction", name=self.asker.mention + speaker.name))
            exchange.gap = dice.between(0, 3)
        return exchange

    def question(self, question: str, parts: tuple[Phrase, ...], rule: str, answer: Phrase = _NOTHING) -> Exchange:
        """Write the asker's question, and the speaker's reply from the grammar rule `rule`."""
        asked = self.line(self.asker, self.say("work_ask" if parts else "ask", question=question), *parts)
        gap = self.dice.pick((0, 0, 1, 1, 2, 3, 5))
        to = f", {self.speaker.mention}{self.asker.name}" if gap or self.dice.chance(0.3) else ""
        text = self.say(rule, answer=answer.text, to=to)
        # At every level some questions get a reply that states nothing. Below the full level that is no obstacle.
        obstacles: tuple[Obstacle, ...] = ("reply",) if "reply" in self.team.obstacles else ()
        reply = self.line(self.speaker, text, Phrase("", (asked.id, *asked.context), obstacles), answer)
        return Exchange(asked, reply, gap, is_question=True)

    def _someone_but(self, *others: Person) -> Person:
        while (person := self.dice.pick(self.team.by_share)) in others:
            pass
        return person
