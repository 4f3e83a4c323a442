"""Finds the notes on one condition, and tells them from other talk of it."""

import re
from collections.abc import Iterable, Set
from typing import NamedTuple

from trials.core.memory.methods.tracker.analysis import Analysis
from trials.core.memory.methods.tracker.dates import without_dates
from trials.core.memory.methods.tracker.policy import Condition
from trials.core.memory.methods.tracker.replies import REPLY_WINDOW, addressed_people, gives_value, says_yes_or_no
from trials.core.memory.methods.tracker.values import choices_of, giving_amounts

# A condition is about being on a list if more than this share of its mentions name several projects.
_LIST_SHARE = 0.1
# What is left of a message's weight if it reads like an aside, or lacks the kind of value that is expected.
_ASIDE_WEIGHT = 0.04
# The same, if it only talks about something, or holds a number where a yes or a no is expected.
_ODD_WEIGHT = 0.25

_TALKS_ABOUT = re.compile(r"\b(?:about|regarding|concerning|(?:topic|subject) of) (?!it\b|that\b|this\b)")


class Note(NamedTuple):
    position: int
    # The question that it answers, or else its own position.
    opening: int
    # The chance that it is on the condition and gives a value.
    weight: float


class Topic:
    def __init__(self, analysis: Analysis, condition: Condition) -> None:
        chat = analysis.chat
        self._analysis = analysis
        self._is_amount = condition.is_amount
        self.mentions = set(chat.having(condition.term))
        self._marks = analysis.asides.marks_for(self.mentions)
        listing = self.mentions & analysis.project_lists
        self.is_list = condition.is_list or len(listing) > _LIST_SHARE * len(self.mentions)
        # The messages that hold a value of the right kind. It is empty if the value is a yes or a no.
        self.valued: set[int] = set()
        if self.is_list:
            self.valued = analysis.project_lists
        elif condition.unit:
            self.valued = giving_amounts(chat, condition.unit)
        elif condition.choices:
            statements = [position for position in self.mentions if self._is_plain_statement(position)]
            choices = choices_of(chat, condition, statements)
            self.valued = chat.having_any(choice for choice in choices if not analysis.is_name(choice))

    def is_aside(self, position: int) -> bool:
        if position in self.valued or position in self._analysis.retractions:
            return False
        return self._analysis.asides.is_aside(position, self._marks)

    def notes(self, mentions: Iterable[int]) -> list[Note]:
        """A question gives way to its answer."""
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
        is_answer = says_yes_or_no(text) if analysis.is_closed(question) else gives_value(text)
        return reply if is_answer else None

    def _answer_among(self, question: int, valued: Set[int]) -> int | None:
        """The first value that follows, unless it is said of something else or to someone else."""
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
