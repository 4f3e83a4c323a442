"""Gathers what has been said of each condition for each project."""

from collections.abc import Iterator, Sequence

from trials.core.memory.methods.tracker.analysis import Analysis
from trials.core.memory.methods.tracker.policy import MAX_CONDITIONS, Policy
from trials.core.memory.methods.tracker.rewordings import with_rewordings
from trials.core.memory.methods.tracker.topics import Note, Topic


def timelines(analysis: Analysis, policy: Policy, projects: Sequence[str]) -> Iterator[list[Note]]:
    """One for each condition and project, oldest first.

    A list also speaks of the projects that it leaves out, so a condition about a list has one timeline for all.
    """
    chat = analysis.chat
    own_terms = {condition.term for condition in policy.conditions}
    off_topic = chat.having_any({condition.term for condition in analysis.conditions} - own_terms)
    off_topic -= chat.having_any(own_terms)
    topics = [Topic(analysis, condition) for condition in policy.conditions[:MAX_CONDITIONS]]
    widened = with_rewordings(analysis, topics, off_topic | chat.having_any(policy.outcomes))
    for topic, mentions in zip(topics, widened, strict=True):
        if topic.is_list:
            yield _list_timeline(analysis, topic, off_topic)
            continue
        for project in projects:
            about = analysis.about(project)
            # A value of the right kind shows what a message is on, however it is worded.
            valued = {position for position in topic.valued & about if not chat.is_question[position]}
            openings = {analysis.replies.opening_of(position) for position in valued}
            chances = mentions | dict.fromkeys(openings, 1.0)
            found = topic.notes(about.intersection(chances) - off_topic)
            notes = [note._replace(weight=note.weight * chances[note.opening]) for note in found]
            yield _with_withdrawals(analysis, notes)


def _list_timeline(analysis: Analysis, topic: Topic, off_topic: set[int]) -> list[Note]:
    chat = analysis.chat
    questions = {position for position in topic.mentions - analysis.about_projects if chat.is_question[position]}
    withdrawals = topic.mentions.intersection(analysis.withdrawals)
    lists = {analysis.replies.opening_of(position) for position in analysis.project_lists}
    return _with_withdrawals(analysis, topic.notes((lists | questions | withdrawals) - off_topic))


def _with_withdrawals(analysis: Analysis, notes: Sequence[Note]) -> list[Note]:
    """A note brings its withdrawal, which may word the condition in some other way."""
    by_position = {note.position: note for note in notes}
    for withdrawal, targets in analysis.withdrawals.items():
        if len(targets) == 1 and targets[0] in by_position:
            by_position[withdrawal] = Note(withdrawal, withdrawal, by_position[targets[0]].weight)
    return sorted(by_position.values())
