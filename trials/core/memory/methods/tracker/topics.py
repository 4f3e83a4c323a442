"""Finds the notes on each of a policy's conditions, including reworded ones, and puts them in timelines by project."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cache
from itertools import filterfalse
from typing import NamedTuple

from trials.core.memory.history import cache_last_result
from trials.core.memory.methods.tracker.analysis import (
    REPLY_WINDOW,
    Analysis,
    addressed_people,
    gives_value,
    is_yes_no_question,
    says_yes_or_no,
)
from trials.core.memory.methods.tracker.chat import without_dates
from trials.core.memory.methods.tracker.policy import MAX_CONDITIONS, Condition, Policy, choices_of, with_amounts

# A condition is about being on a list if more than this share of its mentions name several projects.
_LIST_SHARE = 0.1
# A message's weight if it reads like an aside, or lacks the expected kind of value.
_ASIDE_WEIGHT = 0.04
# A message's weight if it only talks about something, or has a number where a yes or a no is expected.
_ODD_WEIGHT = 0.25

_TALKS_ABOUT = re.compile(r"\b(?:about|regarding|concerning|(?:topic|subject) of) (?!it\b|that\b|this\b)")

# A policy governs a project whose mentions with its conditions exceed this share of the top project's.
_GOVERNED_SHARE = 0.15

# A term may be a rewording if it has this many uses, about this many subjects.
_MIN_USES = 6
_MIN_SUBJECTS = 3
# Of such a term's uses, the least share about governed projects, and the least share phrased like one condition.
_MIN_SHARE_GOVERNED = 0.9
_MIN_SHARE_ALIKE = 0.4
# Of such a term's uses, the largest share beside a condition's own name, and the largest share outside asides.
_MAX_SHARE_LITERAL = 0.2
_MAX_SHARE_OUTSIDE_ASIDES = 0.9
# A message needs this many such terms, since one alone can be chance.
_MIN_REWORDED_TERMS = 2
# The probability that a message is on the condition, if its terms are not certain to be rewordings.
_UNSURE_CHANCE = 0.15
# A term is dropped at once if this many of its first uses are all about something else.
_FIRST_TRIED = 3

# A term is typical of some messages if this many of them hold it, at over this multiple of its rate in the thread.
_MIN_TYPICAL_USES = 5
_TYPICAL_LIFT = 4


class Note(NamedTuple):
    position: int
    # The position of the question that the note answers, or else the note's own.
    opening: int
    # The probability that the note is on the condition and gives a value.
    weight: float


class _Topic:
    """The messages that mention one condition."""

    def __init__(self, analysis: Analysis, condition: Condition) -> None:
        chat = analysis.chat
        self._analysis = analysis
        self._is_amount = condition.is_amount
        self.mentions = set(chat.having(condition.term))
        self._marks = analysis.asides.marks_for(self.mentions)
        listing = self.mentions & analysis.project_lists
        self.is_list = condition.is_list or len(listing) > _LIST_SHARE * len(self.mentions)
        # The messages that contain a value of the right kind. Empty for a yes-or-no condition.
        self.valued: set[int] = set()
        if self.is_list:
            self.valued = analysis.project_lists
        elif condition.unit:
            self.valued = with_amounts(chat, condition.unit)
        elif condition.choices:
            statements = [position for position in self.mentions if self._is_plain_statement(position)]
            choices = choices_of(chat, condition, statements)
            self.valued = chat.having_any(choice for choice in choices if not analysis.is_name(choice))

    def is_aside(self, position: int) -> bool:
        if position in self.valued or position in self._analysis.retractions:
            return False
        return self._analysis.asides.is_aside(position, self._marks)

    def notes(self, mentions: Iterable[int]) -> list[Note]:
        """Turn mentions into notes. A question is replaced by its answer, or dropped if it has none."""
        analysis = self._analysis
        notes = {}
        for opening in sorted(mentions):
            position = self._answer(opening) if analysis.chat.is_question[opening] else opening
            if position is None or position in notes:
                continue
            notes[position] = Note(position, opening, self._weight(position, opening))
        return list(notes.values())

    def _weight(self, position: int, opening: int) -> float:
        if position in self.valued or position in self._analysis.retractions:
            return 1.0
        if self.valued or self.is_aside(opening):
            return _ASIDE_WEIGHT
        plain = self._analysis.chat.wordings[opening].plain
        has_stray_number = not self._is_amount and any(map(str.isdigit, without_dates(plain).split()))
        if has_stray_number or _TALKS_ABOUT.search(plain):
            return _ODD_WEIGHT
        return 1.0

    def _is_plain_statement(self, position: int) -> bool:
        return not self._analysis.chat.is_question[position] and not self.is_aside(position)

    def _answer(self, question: int) -> int | None:
        analysis = self._analysis
        reply = analysis.replies.reply_to.get(question)
        if self.valued:
            return reply if reply in self.valued else self._answer_among(question, self.valued)
        if reply is None:
            return None
        text = analysis.chat.texts[reply]
        is_answer = says_yes_or_no(text) if is_yes_no_question(analysis.chat, question) else gives_value(text)
        return reply if is_answer else None

    def _answer_among(self, question: int, valued: Set[int]) -> int | None:
        """Return the position of the next value that is neither about another subject nor addressed to someone else."""
        analysis = self._analysis
        chat = analysis.chat
        if self.is_aside(question):
            return None
        for position in range(question + 1, question + 1 + REPLY_WINDOW):
            if position not in valued or chat.is_question[position] or position in self.mentions:
                continue
            is_for_the_asker = addressed_people(chat, position) <= {chat.speakers[question]}
            if is_for_the_asker and (self.is_list or not analysis.names[position]):
                return position
        return None


def _with_rewordings(analysis: Analysis, topics: Sequence[_Topic], off_topic: set[int]) -> list[dict[int, float]]:
    """Return, for each topic, the messages that may mention it, with the probability that each does.

    A rewording of a condition is used only about the policy's projects, and in the same kind of sentence.
    `off_topic` holds the messages that are known to be on something else.
    """
    literal = {position for topic in topics for position in topic.mentions}
    votes: defaultdict[int, Counter[int]] = defaultdict(Counter)
    sure_votes: Counter[int] = Counter()
    for uses, topic_index, is_sure in _reworded_terms(analysis, topics, literal, off_topic):
        for position in uses:
            votes[position][topic_index] += 1
            sure_votes[position] += is_sure
    widened = [dict.fromkeys(topic.mentions, 1.0) for topic in topics]
    for position, tally in votes.items():
        best = max(sorted(tally), key=tally.__getitem__)
        if position not in literal and tally[best] >= _MIN_REWORDED_TERMS:
            widened[best][position] = 1.0 if sure_votes[position] >= _MIN_REWORDED_TERMS else _UNSURE_CHANCE
    return widened


def _reworded_terms(
    analysis: Analysis, topics: Sequence[_Topic], literal: set[int], off_topic: set[int]
) -> Iterator[tuple[list[int], int, bool]]:
    """Yield, for each possible rewording, its uses, the index of its topic, and whether it is certain."""
    governed = _about_governed_projects(analysis, [topic.mentions for topic in topics if not topic.is_list])
    governed -= off_topic
    phrased_alike = [_phrased_like(analysis, topic) for topic in topics]
    is_aside = cache(lambda position: any(topic.is_aside(position) for topic in topics))
    has_asides = any(map(is_aside, literal))
    for uses in _uses_of_project_terms(analysis):
        if not _nearly_all_among(uses, governed):
            continue
        # A term that is often beside a condition's own name is part of the sentence, not a rewording.
        if len(literal.intersection(uses)) > _MAX_SHARE_LITERAL * len(uses):
            continue
        # Asides are phrased alike for every condition, so they cannot show which one is meant.
        informative = set(filterfalse(is_aside, uses))
        counts = [len(alike & informative) for alike in phrased_alike]
        if max(counts) > _MIN_SHARE_ALIKE * len(informative):
            # Another name for a condition turns up in asides too. A phrase that fits the projects by chance does not.
            is_in_asides = len(informative - analysis.retractions) <= _MAX_SHARE_OUTSIDE_ASIDES * len(uses)
            yield uses, counts.index(max(counts)), is_in_asides or not has_asides


@cache_last_result
def _uses_of_project_terms(analysis: Analysis) -> list[list[int]]:
    """Return the uses of each frequent term that is used about several projects and hardly anything else."""
    common = [uses for uses in analysis.chat.index.values() if len(uses) >= _MIN_USES]
    of_projects = [uses for uses in common if _nearly_all_among(uses, analysis.about_projects)]
    return [uses for uses in of_projects if _has_several_subjects(analysis, uses)]


def _nearly_all_among(uses: Sequence[int], positions: set[int]) -> bool:
    """Return whether nearly all the uses are among the positions. Most terms fail on their first few uses."""
    if positions.isdisjoint(uses[:_FIRST_TRIED]):
        return False
    return len(positions.intersection(uses)) >= _MIN_SHARE_GOVERNED * len(uses)


def _has_several_subjects(analysis: Analysis, positions: Iterable[int]) -> bool:
    seen = set()
    for position in positions:
        for subject in analysis.subjects[position]:
            seen.add(subject)
            if len(seen) >= _MIN_SUBJECTS:
                return True
    return False


def _about_governed_projects(analysis: Analysis, mentions: Iterable[set[int]]) -> set[int]:
    counts: Counter[str] = Counter()
    for positions in mentions:
        counts.update(name for position in positions for name in analysis.subjects[position] & analysis.projects)
    most = max(counts.values(), default=0)
    governed = {project for project, count in counts.items() if count > _GOVERNED_SHARE * most}
    return {position for position in analysis.about_projects if not governed.isdisjoint(analysis.subjects[position])}


def _phrased_like(analysis: Analysis, topic: _Topic) -> set[int]:
    """Return the messages that have wording, such as a unit or a verb, that is typical of notes on the topic."""
    if topic.is_list:
        return set()
    notes = {position for position in topic.mentions if not topic.is_aside(position)}
    found = topic.valued or analysis.chat.having_any(_typical_terms(analysis, notes))
    questions = {question for reply, question in analysis.replies.question_of.items() if reply in found}
    return found | questions


def _typical_terms(analysis: Analysis, positions: set[int]) -> list[str]:
    chat = analysis.chat
    reply_to = analysis.replies.reply_to
    replies = [reply_to[position] for position in positions if position in reply_to]
    typical = []
    for term, count in chat.term_counts([*positions, *replies]).items():
        if count < _MIN_TYPICAL_USES:
            continue
        expected_count = len(chat.having(term)) * len(positions) / len(chat)
        if count > _TYPICAL_LIFT * expected_count and not analysis.is_name(term):
            typical.append(term)
    return typical


def timelines(analysis: Analysis, policy: Policy, projects: Sequence[str]) -> Iterator[list[Note]]:
    """Yield a timeline of notes, oldest first, for each condition and project.

    A list also speaks of the projects that it leaves out, so a condition about a list has one timeline for all.
    """
    chat = analysis.chat
    own_terms = {condition.term for condition in policy.conditions}
    off_topic = chat.having_any({condition.term for condition in analysis.conditions} - own_terms)
    off_topic -= chat.having_any(own_terms)
    topics = [_Topic(analysis, condition) for condition in policy.conditions[:MAX_CONDITIONS]]
    widened = _with_rewordings(analysis, topics, off_topic | chat.having_any(policy.outcomes))
    for topic, mentions in zip(topics, widened, strict=True):
        if topic.is_list:
            yield _list_timeline(analysis, topic, off_topic)
            continue
        for project in projects:
            about = analysis.about(project)
            # A value of the right kind shows a message's topic, however the message is phrased.
            valued = {position for position in topic.valued & about if not chat.is_question[position]}
            openings = {analysis.replies.opening_of(position) for position in valued}
            chances = mentions | dict.fromkeys(openings, 1.0)
            found = topic.notes(about.intersection(chances) - off_topic)
            notes = [note._replace(weight=note.weight * chances[note.opening]) for note in found]
            yield _with_withdrawals(analysis, notes)


def _list_timeline(analysis: Analysis, topic: _Topic, off_topic: set[int]) -> list[Note]:
    chat = analysis.chat
    questions = {position for position in topic.mentions - analysis.about_projects if chat.is_question[position]}
    withdrawals = topic.mentions.intersection(analysis.withdrawals)
    lists = {analysis.replies.opening_of(position) for position in analysis.project_lists}
    return _with_withdrawals(analysis, topic.notes((lists | questions | withdrawals) - off_topic))


def _with_withdrawals(analysis: Analysis, notes: Sequence[Note]) -> list[Note]:
    """Add the notes' withdrawals, which may phrase the condition differently, and sort by position."""
    by_position = {note.position: note for note in notes}
    for withdrawal, targets in analysis.withdrawals.items():
        if len(targets) == 1 and targets[0] in by_position:
            by_position[withdrawal] = Note(withdrawal, withdrawal, by_position[targets[0]].weight)
    return sorted(by_position.values())
