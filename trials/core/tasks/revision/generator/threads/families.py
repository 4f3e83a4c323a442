"""Generate a family: two threads that differ in four messages, and the eight histories on them."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace

from trials.core.memory.history import Decision, Message, Thread, ThreadHistory
from trials.core.tasks.revision.corpus import Background, History, Level
from trials.core.tasks.revision.generator.domains import Dice, phrases, token
from trials.core.tasks.revision.generator.threads.background import Chat, stretches_of, woven
from trials.core.tasks.revision.generator.threads.pairs import WrittenPair, decision_id, iso, write_course
from trials.core.tasks.revision.generator.threads.plots import CourseDrawer, Plotter, draw_rulebook
from trials.core.tasks.revision.generator.threads.settings import Setting, wording
from trials.core.tasks.revision.generator.threads.talk import TalkWriter
from trials.core.tasks.revision.generator.threads.team import Exchange, Line, MessageIds, Team
from trials.core.tasks.revision.generator.threads.tracks import Timeline

# How many projects have each policy as their first. Two of them are asked about.
_MOST_PER_POLICY = 6
_FEWEST_PER_POLICY = 4
_MESSAGES_PER_PROJECT = 100
# In a thread shorter than this, a project is under two policies instead of three, and has one alias.
_SHORT = 1000
# In a thread shorter than this, a project is under one policy.
_VERY_SHORT = 500
# The shares of a thread's messages that are about premises and decisions, and about work of any kind.
_ON_PREMISES = 0.55
_ON_WORK = 0.8
_ALIAS_KINDS = {"town": "towns", "firm": "firms", "nickname": "nicknames"}


def _interleave(dice: Dice, exchanges: Iterable[Exchange]) -> Iterator[Line]:
    """Merge the exchanges into one chat, day by day."""
    day_of = attrgetter("first.day")
    for _, of_one_day in groupby(sorted(dice.shuffled(exchanges), key=day_of), day_of):
        yield from _interleave_day(deque(of_one_day))


def _interleave_day(waiting: deque[Exchange]) -> Iterator[Line]:
    """Order one day's messages. Only one question is open at a time, so that no reply is ambiguous."""
    held_back = deque[Exchange]()
    # Each exchange that awaits its response, with the position in the day at which the response is due.
    begun: list[tuple[int, Exchange]] = []
    place = 0
    while waiting or held_back or begun:
        is_question_open = any(exchange.is_question for _, exchange in begun)
        while is_question_open and waiting and waiting[0].is_question:
            held_back.append(waiting.popleft())
        source = waiting if is_question_open or not held_back else held_back
        due = [entry for entry in begun if entry[0] <= place or not source]
        if due:
            entry = max(due, key=lambda entry: entry[1].is_question)
            begun.remove(entry)
            yield entry[1].lines[-1]
        else:
            exchange = source.popleft()
            if exchange.response:
                begun.append((place + 1 + exchange.gap, exchange))
            yield exchange.first
        place += 1


def generate_family(
    secret: str, number: int, setting: Setting, messages: int, level: Level, mix: tuple[Chat, Background] | None = None
) -> list[History]:
    dice = Dice(secret, number)
    own = messages - mix[0].count_in(messages) if mix else messages
    is_own = (lambda name: not mix[1].holds(name)) if mix else bool
    while not (family := _Family(dice, setting, messages, own, MessageIds(dice, messages, is_own), level)).fits:
        pass
    lines = list(_interleave(dice, family.exchanges))
    if mix:
        chat, background = mix
        stretches = stretches_of(chat, messages, dice, family.team, family.names())
        lines = list(woven(lines, family.exchanges, stretches, dice, MessageIds(dice, messages, background.holds)))
    return list(family.histories(f"{secret} {number}", lines))


class _Family:
    def __init__(self, dice: Dice, setting: Setting, length: int, own: int, ids: MessageIds, level: Level) -> None:
        """Write `own` of a thread's `length` messages. The rest are left to a background, and come off the chatter."""
        self._dice = dice
        self._level = level
        self._own = own
        # The length of a thread with no background that has as many messages about work.
        self._messages = messages = min(length, round(own / _ON_WORK))
        self._timeline = timeline = Timeline(dice, length)
        self.team = Team(dice, setting, ids, level)
        kinds = ("we", "se", *dice.shuffled(("cc", "vt")))
        self._rulebooks = {
            kind: draw_rulebook(dice, words) for kind, words in zip(kinds, setting.policies, strict=True)
        }
        names = [name for twins in dice.shuffled(phrases().look_alikes) for name in twins]
        each = min(max(messages // _MESSAGES_PER_PROJECT // len(kinds), _FEWEST_PER_POLICY), _MOST_PER_POLICY)
        self._projects = dice.shuffled(names[: each * len(kinds)])
        self._starts = {name: timeline.day(dice, timeline.first, timeline.started) for name in self._projects}
        first_under = {kind: self._projects[place :: len(kinds)] for place, kind in enumerate(kinds)}
        self._queried = {kind: projects[:2] for kind, projects in first_under.items()}
        self._under = self._assign_projects(first_under)
        self.exchanges = list(self._introduce_aliases()) if "alias" in self.team.obstacles else []
        self._alias_lines = [line for exchange in self.exchanges for line in exchange.lines]
        self._drawer = CourseDrawer(dice, timeline, self._starts, self._remarks_per_track())
        self._pairs = {kind: self._write_policy(kind) for kind in kinds}
        self.fits = self.team.ids.used <= own
        self._fill_up()

    def _assign_projects(self, first_under: Mapping[str, list[str]]) -> dict[str, list[str]]:
        """Put each project under more policies than its first, by one rule whether or not it will be asked about.

        A list states a fact about every project under the `se` policy, so that one is never added.
        """
        under: dict[str, list[str]] = {kind: [] for kind in first_under}
        added = (self._messages >= _VERY_SHORT) + (self._messages >= _SHORT)
        for first, projects in first_under.items():
            for project in projects:
                for kind in (first, *self._dice.shuffled(kind for kind in under if kind not in ("se", first))[:added]):
                    under[kind].append(project)
        return under

    def _remarks_per_track(self) -> float:
        tracks = sum(len(self._under[kind]) * len(book.policy.premises) for kind, book in self._rulebooks.items())
        # A remark takes 1.4 messages on average, and a track's first note and its share of a decision take 1.5 remarks.
        return max(0.0, _ON_PREMISES * self._messages / tracks / 1.4 - 1.5)

    def _introduce_aliases(self) -> Iterator[Exchange]:
        """Give each project an alias on the day that it starts, and perhaps more later."""
        dice = self._dice
        unused = {kind: dice.shuffled(wording().names[pool]) for kind, pool in _ALIAS_KINDS.items()}
        for project, start in self._starts.items():
            count = 1 if self._messages < _SHORT else dice.between(2, 3)
            days = [start, *self._timeline.days(dice, count - 1, start, self._timeline.cutoff - 60)]
            for day, kind in zip(days, dice.shuffled(unused), strict=False):
                other = dice.pick([name for name in self._projects if name != project])
                yield TalkWriter(self.team, dice, day).introduce_alias(project, kind, unused[kind].pop(), other)

    def _write_policy(self, kind: str) -> WrittenPair:
        """Write a policy, its pair, and the course of every other project under it."""
        dice = self._dice
        team = self.team
        rulebook = self._rulebooks[kind]
        queried = {project for projects in self._queried.values() for project in projects}
        others = [project for project in self._under[kind] if project not in queried]
        target, control = self._queried[kind]
        plotter = Plotter(self._drawer, rulebook, target, control, others, self._under[kind])
        used = team.ids.used
        while True:
            team.ids.used = used
            policy = TalkWriter(team, dice, self._timeline.first).policy(rulebook)
            pair = WrittenPair(team, dice, plotter.plot(kind), policy, self._timeline.cutoff)
            if pair.fits_the_cap(self._alias_lines):
                break
        self.exchanges += pair.exchanges
        third = pair.plot.turn.third
        for project in (name for name in self._under[kind] if name not in self._queried[kind]):
            course = (
                third if third and third.project == project else self._drawer.course(project, rulebook, pair.plot.lists)
            )
            self.exchanges += write_course(team, dice, course)
        return pair

    def _fill_up(self) -> None:
        """Add asides and then chatter, until the thread has exactly the requested length."""
        dice = self._dice
        ids = self.team.ids
        while (used := ids.used) < self._own:
            project = dice.pick(self._projects)
            is_work = used < _ON_WORK * self._messages
            after = self._starts[project] if is_work else self._timeline.first - 1
            writer = TalkWriter(self.team, dice, self._timeline.day(dice, after, self._timeline.cutoff))
            if not is_work:
                exchange = writer.chatter()
            elif dice.chance(0.02):
                exchange = writer.policy_talk(dice.pick(list(self._rulebooks.values())))
            else:
                exchange = writer.aside(project)
            if ids.used > self._own:
                ids.used = used
            else:
                self.exchanges.append(exchange)

    def names(self) -> Iterator[str]:
        """Yield all that the thread calls its projects, policies, options and premises."""
        yield from self._projects
        yield from (alias.word for aliases in self.team.aliases.values() for alias in aliases)
        for rulebook in self._rulebooks.values():
            yield from (rulebook.name, *rulebook.options.values())
            yield from (name for words in rulebook.words.values() for name in words.names)

    def histories(self, secret: str, lines: list[Line]) -> Iterator[History]:
        dice = self._dice
        positions = {line.id: position for position, line in enumerate(lines)}
        # For each pair, the thread that has the twin in place of the deciding note.
        twin_sides = {kind: dice.between(0, 1) for kind in self._pairs}
        dates = {day: iso(day) for day in self._timeline.workdays}
        common = [Message(id=line.id, speaker=line.speaker, date=dates[line.day], text=line.text) for line in lines]
        asked = {kind: self._public_part(kind) for kind in self._pairs}
        for side in (0, 1):
            messages = list(common)
            for kind in (kind for kind in self._pairs if twin_sides[kind] == side):
                for line, twin in self._pairs[kind].swaps.items():
                    messages[positions[line.id]] = replace(messages[positions[line.id]], text=twin.text)
            thread = Thread(messages)
            for kind, pair in self._pairs.items():
                public = replace(asked[kind], thread=f"t-{token(secret, side, 'thread')}", messages=thread)
                sealed = pair.sealed(positions, with_twin=twin_sides[kind] == side)
                yield History(
                    id=f"h-{token(secret, kind, side, length=12)}",
                    family=f"f-{token(secret, 'family')}",
                    pair=f"p-{token(secret, kind, 'pair')}",
                    kind=kind,
                    level=self._level,
                    public=public,
                    sealed=replace(sealed, key={one.id: sealed.key[one.id] for one in public.decisions}),
                )

    def _public_part(self, kind: str) -> ThreadHistory:
        """Return the public part that both histories of a pair share, without a thread."""
        rulebook = self._rulebooks[kind]
        cutoff = iso(self._timeline.cutoff)
        decisions = tuple(
            Decision(decision_id(project), project) for project in self._dice.shuffled(self._queried[kind])
        )
        first, second = (f"{decision.project} ({decision.id})" for decision in decisions)
        blanks = {"policy": rulebook.name, "cutoff": cutoff, "first": first, "second": second}
        return ThreadHistory(
            question=self.team.grammar.say(self._dice, "question", blanks),
            cutoff=cutoff,
            decisions=decisions,
            messages=(),
            thread="",
            options=dict(sorted(rulebook.options.items())),
            premises={name: words.names[0] for name, words in sorted(rulebook.words.items())},
        )
