"""Finds messages such as "Ignore what I said on 4 March about Alder", and what each of them takes back."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from trials.core.memory.methods.tracker.chat import Chat
from trials.core.memory.methods.tracker.dates import named_day, words_before_date
from trials.core.memory.methods.words import split_words

# Only this many of an author's last messages of the day are searched, so that the time stays linear.
_MAX_CANDIDATES = 50

_RETRACTING_WORD = re.compile(r"(?:withdr[ae]w|retract|cancel|annul|revok|rescind|invalid|disregard)\w*|void|struck")
_RETRACTING_PAIRS = ("longer counts", "longer valid", "longer stands")


def find_retractions(chat: Chat) -> set[int]:
    """The statements with a word for taking something back, whether or not they say when it was said."""
    words = filter(_RETRACTING_WORD.fullmatch, chat.index)
    return {position for position in chat.having_any([*words, *_RETRACTING_PAIRS]) if not chat.is_question[position]}


def find_withdrawals(chat: Chat, subjects: Sequence[frozenset[str]]) -> dict[int, list[int]]:
    """Each withdrawal and the messages that may be its target.

    Any message that says "about" and names a day that has come is taken as a withdrawal.
    """
    said: defaultdict[tuple[str | None, date], list[int]] = defaultdict(list)
    for position, speaker_and_day in enumerate(zip(chat.speakers, chat.days, strict=True)):
        said[speaker_and_day].append(position)
    targets: dict[int, list[int]] = {}
    for position in chat.having("about"):
        day = named_day(chat.wordings[position].plain, chat.days[position])
        if day is None or day > chat.days[position]:
            continue
        author = _author_of_target(chat, position)
        fitting = [
            earlier
            for earlier in said[author, day][-_MAX_CANDIDATES:]
            if earlier < position and not chat.is_question[earlier] and _fits(subjects[position], subjects[earlier])
        ]
        targets[position] = fitting
    return targets


def _author_of_target(chat: Chat, withdrawal: int) -> str | None:
    """The last person who is named before the date, or else the speaker."""
    date_index = words_before_date(chat.wordings[withdrawal].plain)
    words = split_words(chat.texts[withdrawal])[:date_index]
    named = [word for word in words if word in chat.people]
    return named[-1] if named else chat.speakers[withdrawal]


def _fits(withdrawal_subjects: frozenset[str], target_subjects: frozenset[str]) -> bool:
    """A withdrawal that names nothing is taken to be of a list."""
    if withdrawal_subjects:
        return not withdrawal_subjects.isdisjoint(target_subjects)
    return len(target_subjects) > 1
