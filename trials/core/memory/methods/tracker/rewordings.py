"""Finds messages that speak of a condition in other words than the policy's."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import filterfalse

from trials.core.memory.methods.tracker.analysis import Analysis
from trials.core.memory.methods.tracker.topics import Topic
from trials.core.memory.remembering import cache_last_result

# A project is under the policy if it has more than this share of the top project's mentions with its conditions.
_GOVERNED_SHARE = 0.15

# A term may be a rewording if it has this many uses, about this many subjects.
_MIN_USES = 6
_MIN_SUBJECTS = 3
# Of its uses, the share that must be about the policy's projects, and the share phrased like one condition.
_MIN_SHARE_GOVERNED = 0.9
_MIN_SHARE_ALIKE = 0.4
# Of its uses, the most that may be beside a condition's own name, and the most that may be outside asides.
_MAX_SHARE_LITERAL = 0.2
_MAX_SHARE_OUTSIDE_ASIDES = 0.9
# A message needs this many such terms, since one alone can be chance.
_MIN_REWORDED_TERMS = 2
# The chance that a message is on the condition, if its terms are not surely rewordings.
_UNSURE_CHANCE = 0.15
# A term is dropped at once if this many of its first uses are all about something else.
_FIRST_TRIED = 3

# A term is typical of some messages if this many of them hold it, at over this multiple of its rate in the thread.
_MIN_TYPICAL_USES = 5
_TYPICAL_LIFT = 4


def with_rewordings(analysis: Analysis, topics: Sequence[Topic], off_topic: set[int]) -> list[dict[int, float]]:
    """For each topic, the messages that may mention it, and the chance that each does.

    Other words for a condition are used only of the policy's projects, and in the same kind of sentence.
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
    analysis: Analysis, topics: Sequence[Topic], literal: set[int], off_topic: set[int]
) -> Iterator[tuple[list[int], int, bool]]:
    """For each term, its uses, the index of its topic, and whether it is surely a rewording."""
    governed = _about_governed_projects(analysis, [topic.mentions for topic in topics if not topic.is_list])
    governed -= off_topic
    phrased_alike = [_phrased_like(analysis, topic) for topic in topics]
    is_aside = cache(lambda position: any(topic.is_aside(position) for topic in topics))
    has_asides = any(map(is_aside, literal))
    for uses in _uses_of_project_terms(analysis):
        if not _nearly_all_among(uses, governed):
            continue
        # A term that is often beside a condition's own name is part of the sentence, and no other name for it.
        if len(literal.intersection(uses)) > _MAX_SHARE_LITERAL * len(uses):
            continue
        # Asides are worded alike for every condition, so they cannot show which one is meant.
        telling = set(filterfalse(is_aside, uses))
        counts = [len(alike & telling) for alike in phrased_alike]
        if max(counts) > _MIN_SHARE_ALIKE * len(telling):
            # Another name for a condition turns up in asides too. A phrase that fits the projects by chance does not.
            is_in_asides = len(telling - analysis.retractions) <= _MAX_SHARE_OUTSIDE_ASIDES * len(uses)
            yield uses, counts.index(max(counts)), is_in_asides or not has_asides


@cache_last_result
def _uses_of_project_terms(analysis: Analysis) -> list[list[int]]:
    """The uses of each term that is common, and is said of several projects and of hardly anything else."""
    common = [uses for uses in analysis.chat.index.values() if len(uses) >= _MIN_USES]
    of_projects = [uses for uses in common if _nearly_all_among(uses, analysis.about_projects)]
    return [uses for uses in of_projects if _has_several_subjects(analysis, uses)]


def _nearly_all_among(uses: Sequence[int], positions: set[int]) -> bool:
    """A few uses are tried first, since for most terms none of them is among the positions."""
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


def _phrased_like(analysis: Analysis, topic: Topic) -> set[int]:
    """The messages that share wording, such as a unit or a verb, that is typical of notes on the topic."""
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
