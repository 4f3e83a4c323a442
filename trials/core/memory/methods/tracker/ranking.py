"""Puts a thread's messages in the order in which they are worth keeping for one question."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trials.core.memory.history import PublicHistory
from trials.core.memory.methods.tracker.analysis import Analysis
from trials.core.memory.methods.tracker.dates import parse_day
from trials.core.memory.methods.tracker.policy import count_branches, policy_title, read_policy
from trials.core.memory.methods.tracker.replies import says_yes_or_no
from trials.core.memory.methods.tracker.standing import chances_needed
from trials.core.memory.methods.tracker.timelines import timelines
from trials.core.memory.packet import word_counts
from trials.core.memory.remembering import cache_last_result

# A note's priority is a chance, from 0 to 1. These are set against that scale.
_DECISION_PRIORITY = 1.5
# Each further candidate for a project's decision gets this share of the priority of the one before.
_RUNNER_UP_SHARE = 0.05
# In a candidate decision, full trust is worth this many times a word such as "decided".
_TRUST_WEIGHT = 3
# Added to a group's words when its priority is weighed against them, so that length only settles close calls.
_BASE_COST = 30

_DECISION_WORD = re.compile(r"\b(decid|decision|agreed|settled|final|chose|picked|opted)")

_analysis_of = cache_last_result(Analysis)


class _Candidate(NamedTuple):
    priority: float
    group: frozenset[int]


@cache_last_result
def ranked_groups(public: PublicHistory) -> list[frozenset[int]]:
    """Best first. A group is a message with those that it cannot be understood without."""
    analysis = _analysis_of(public.messages)
    projects = [decision.project for decision in public.decisions]
    subjects = list(map(analysis.subject_for, projects))
    groups = []
    candidates: list[_Candidate] = []
    title = policy_title(public.question)
    if title is not None and analysis.chat.having(title):
        policy_position = _find_policy(analysis, title)
        groups.append(frozenset({policy_position}))
        policy = read_policy(analysis.chat, policy_position)
        for subject in subjects:
            candidates += _decisions(analysis, subject, [title, *policy.outcomes])
        cutoff = parse_day(public.cutoff_as_shown)
        for timeline in timelines(analysis, policy, subjects):
            for note, chance in chances_needed(analysis, timeline, cutoff):
                candidates.append(_Candidate(chance, analysis.with_context(note.position, note.opening)))
    words = word_counts(public.messages)
    candidates.sort(key=lambda candidate: _worth_per_word(candidate, words), reverse=True)
    groups.extend(candidate.group for candidate in candidates)
    groups.extend(_filler(analysis, projects))
    return groups


def _worth_per_word(candidate: _Candidate, words: Sequence[int]) -> float:
    return candidate.priority / (_BASE_COST + sum(words[position] for position in candidate.group))


def _group(analysis: Analysis, position: int) -> frozenset[int]:
    return analysis.with_context(position, analysis.replies.opening_of(position))


def _filler(analysis: Analysis, projects: Sequence[str]) -> Iterator[frozenset[int]]:
    """Spare room, or all of it if there is no policy, goes to the newest messages about the projects."""
    about: set[int] = set()
    for project in projects:
        found = analysis.about(analysis.subject_for(project))
        about.update(found or (position for position, text in enumerate(analysis.chat.texts) if project in text))
    for position in sorted(about, reverse=True):
        yield _group(analysis, position)


def _find_policy(analysis: Analysis, title: str) -> int:
    """A policy names no project, and has more branches than a message that only mentions it."""
    mentions = analysis.chat.having(title)
    general = [position for position in mentions if position not in analysis.about_projects]
    return max(general or mentions, key=lambda position: count_branches(analysis.chat, position))


def _decisions(analysis: Analysis, project: str, terms: Sequence[str]) -> Iterator[_Candidate]:
    """`terms` are the policy's title and outcomes."""
    chat = analysis.chat
    mentions = {analysis.replies.reply_to.get(position, position) for position in chat.having_any(terms)}
    statements = [
        position
        for position in sorted(mentions)
        if project in analysis.subjects[position] and not chat.is_question[position]
    ]
    statements.sort(key=lambda position: _merit_as_decision(analysis, position), reverse=True)
    for rank, position in enumerate(statements):
        yield _Candidate(_DECISION_PRIORITY * _RUNNER_UP_SHARE**rank, _group(analysis, position))


def _merit_as_decision(analysis: Analysis, position: int) -> float:
    has_decision_word = bool(_DECISION_WORD.search(analysis.chat.wordings[position].plain))
    is_reply = position in analysis.replies.question_of
    if is_reply and not says_yes_or_no(analysis.chat.texts[position]) and not has_decision_word:
        return 0.0
    return has_decision_word + _TRUST_WEIGHT * analysis.trust(position)
