"""Ranks a thread's messages by how much each is worth keeping for a question."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import lru_cache, partial
from typing import NamedTuple

from trials.core.memory.history import Message, PublicHistory, cache_last_result
from trials.core.memory.methods.tracker.analysis import Analysis, says_yes_or_no
from trials.core.memory.methods.tracker.chat import effective_day, parse_day
from trials.core.memory.methods.tracker.policy import count_branches, is_relative, policy_title, read_policy
from trials.core.memory.methods.tracker.topics import Note, timelines
from trials.core.memory.packet import word_counts

# How far a trusted note displaces older ones. It is below 1, since the note may have been misread.
_DISPLACEMENT = 0.8
# Factors on the chance of a note that seems to be withdrawn, by a message with the note's date or by one without.
_DATED_FACTOR = 0.03
_UNDATED_FACTOR = 0.3
# The chance that a withdrawal with no known target withdraws a note that would otherwise stand.
_UNMATCHED_CHANCE = 0.4
# An undated withdrawal's target is among this many notes before it.
_MAX_CANDIDATES = 8
# An undated withdrawal's target must have more than this chance of being a settled note.
_MIN_TARGET_CHANCE = 0.3

# A decision's priority, on the scale where a note's priority is its chance of being needed, from 0 to 1.
_DECISION_PRIORITY = 1.5
# Each further candidate for a project's decision gets this share of the priority of the one before.
_RUNNER_UP_SHARE = 0.05
# In a candidate decision, full trust is worth this many times a word such as "decided".
_TRUST_WEIGHT = 3
# Added to a group's word count before its priority is divided by that, so that length only settles close calls.
_BASE_COST = 30

_DECISION_WORD = re.compile(r"\b(decid|decision|agreed|settled|final|chose|picked|opted)")


def _chances_needed(analysis: Analysis, timeline: Sequence[Note], cutoff: date) -> Iterator[tuple[Note, float]]:
    """Yield each note with the chance that a reader needs it.

    A note is needed if it is settled and nothing newer has displaced it, and so is the withdrawal of such a note.
    """
    chat = analysis.chat
    notes = [note for note in timeline if note.position not in analysis.retractions]
    withdrawals = [note for note in timeline if note.position in analysis.retractions]
    days = {note: effective_day(chat.wordings[note.position].plain, chat.days[note.position]) for note in notes}
    withdrawn_by: dict[Note, Note] = {}
    for withdrawal in withdrawals:
        target = _withdrawn_note(analysis, withdrawal, notes)
        if target is not None and analysis.trust(withdrawal.position) > _MIN_TARGET_CHANCE:
            withdrawn_by[target] = withdrawal
    unmatched = set(withdrawals).difference(withdrawn_by.values())
    days.update({withdrawal: chat.days[withdrawal.position].toordinal() for withdrawal in unmatched})
    in_effect = [note for note, day in days.items() if day <= cutoff.toordinal()]
    undisplaced = 1.0
    for note in sorted(in_effect, key=lambda note: (days[note], note.position), reverse=True):
        chance = _chance(analysis, note)
        if note in unmatched:
            yield note, undisplaced * chance * _UNMATCHED_CHANCE
            continue
        if note in withdrawn_by:
            withdrawal = withdrawn_by[note]
            yield withdrawal, undisplaced * _chance(analysis, withdrawal)
            chance *= _DATED_FACTOR if withdrawal.position in analysis.withdrawals else _UNDATED_FACTOR
        yield note, undisplaced * chance
        if not is_relative(chat.wordings[note.position].plain):
            undisplaced *= 1 - _DISPLACEMENT * chance


def _chance(analysis: Analysis, note: Note) -> float:
    return note.weight * analysis.trust(note.position)


def _withdrawn_note(analysis: Analysis, withdrawal: Note, notes: Sequence[Note]) -> Note | None:
    """Return the note from the day that the withdrawal names, or else the recent note most like it in wording."""
    if withdrawal.position in analysis.withdrawals:
        fitting = [note for note in notes if note.position in analysis.withdrawals[withdrawal.position]]
        return max(fitting, key=lambda note: _chance(analysis, note), default=None)
    earlier = [note for note in notes if note.position < withdrawal.position and note.weight > _MIN_TARGET_CHANCE]
    settled = [note for note in earlier[-_MAX_CANDIDATES:] if _chance(analysis, note) > _MIN_TARGET_CHANCE]
    return max(reversed(settled), key=lambda note: _shared_pairs(analysis, withdrawal, note), default=None)


def _shared_pairs(analysis: Analysis, withdrawal: Note, note: Note) -> int:
    """Count the word pairs in both. Those in every note, such as the condition's name, do not change the ranking."""
    wordings = analysis.chat.wordings
    shared = set(wordings[withdrawal.position].terms).intersection(wordings[note.opening].terms)
    return sum(" " in term for term in shared)


class _Candidate(NamedTuple):
    priority: float
    group: frozenset[int]


def ranked_groups(public: PublicHistory) -> list[frozenset[int]]:
    """Return groups of positions, best first. A group is a message and the messages needed to understand it."""
    projects = tuple(decision.project for decision in public.decisions)
    return _ranker_of(public.messages)(policy_title(public.question), projects, public.cutoff_as_shown)


@cache_last_result
def _ranker_of(messages: Sequence[Message]) -> Callable[[str | None, tuple[str, ...], str], list[frozenset[int]]]:
    return lru_cache(maxsize=16)(partial(_ranked_groups, Analysis(messages), word_counts(messages)))


def _ranked_groups(
    analysis: Analysis, words: Sequence[int], title: str | None, projects: Sequence[str], cutoff_as_shown: str
) -> list[frozenset[int]]:
    subjects = list(map(analysis.subject_for, projects))
    groups = []
    candidates: list[_Candidate] = []
    if title is not None and analysis.chat.having(title):
        policy_position = _find_policy(analysis, title)
        groups.append(frozenset({policy_position}))
        policy = read_policy(analysis.chat, policy_position)
        for subject in subjects:
            candidates += _decisions(analysis, subject, [title, *policy.outcomes])
        cutoff = parse_day(cutoff_as_shown)
        for timeline in timelines(analysis, policy, subjects):
            for note, chance in _chances_needed(analysis, timeline, cutoff):
                candidates.append(_Candidate(chance, analysis.with_context(note.position, note.opening)))
    candidates.sort(key=lambda candidate: _priority_per_word(candidate, words), reverse=True)
    groups.extend(candidate.group for candidate in candidates)
    groups.extend(_filler(analysis, projects))
    return groups


def _priority_per_word(candidate: _Candidate, words: Sequence[int]) -> float:
    return candidate.priority / (_BASE_COST + sum(words[position] for position in candidate.group))


def _group(analysis: Analysis, position: int) -> frozenset[int]:
    return analysis.with_context(position, analysis.replies.opening_of(position))


def _filler(analysis: Analysis, projects: Sequence[str]) -> Iterator[frozenset[int]]:
    """Yield the projects' messages, newest first, to fill spare room, or all the room if there is no policy."""
    about: set[int] = set()
    for project in projects:
        found = analysis.about(analysis.subject_for(project))
        about.update(found or (position for position, text in enumerate(analysis.chat.texts) if project in text))
    for position in sorted(about, reverse=True):
        yield _group(analysis, position)


def _find_policy(analysis: Analysis, title: str) -> int:
    """Return the policy's position. A policy names no project, and has more branches than a mere mention of it."""
    mentions = analysis.chat.having(title)
    general = [position for position in mentions if position not in analysis.about_projects]
    return max(general or mentions, key=lambda position: count_branches(analysis.chat, position))


def _decisions(analysis: Analysis, project: str, terms: Sequence[str]) -> Iterator[_Candidate]:
    """Yield the candidates for a project's decision, best first. `terms` are the policy's title and outcomes."""
    chat = analysis.chat
    mentions = {analysis.replies.reply_to.get(position, position) for position in chat.having_any(terms)}
    statements = [
        position
        for position in sorted(mentions)
        if project in analysis.subjects[position] and not chat.is_question[position]
    ]
    statements.sort(key=lambda position: _decision_score(analysis, position), reverse=True)
    for rank, position in enumerate(statements):
        yield _Candidate(_DECISION_PRIORITY * _RUNNER_UP_SHARE**rank, _group(analysis, position))


def _decision_score(analysis: Analysis, position: int) -> float:
    has_decision_word = bool(_DECISION_WORD.search(analysis.chat.wordings[position].plain))
    is_reply = position in analysis.replies.question_of
    if is_reply and not says_yes_or_no(analysis.chat.texts[position]) and not has_decision_word:
        return 0.0
    return has_decision_word + _TRUST_WEIGHT * analysis.trust(position)
