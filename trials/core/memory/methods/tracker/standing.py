"""Works out which of the notes on one condition a reader is likely to need."""

from collections.abc import Iterator, Sequence
from datetime import date

from trials.core.memory.methods.tracker.analysis import Analysis
from trials.core.memory.methods.tracker.dates import effective_day
from trials.core.memory.methods.tracker.topics import Note
from trials.core.memory.methods.tracker.values import is_relative

# How far a trusted note displaces older ones. Not wholly, since it may have been misread.
_DISPLACEMENT = 0.8
# What is left of a note's chance if it seems to be withdrawn, by a message that gives its date or by one that does not.
_LEFT_IF_DATED = 0.03
_LEFT_IF_UNDATED = 0.3
# The chance that a withdrawal with no known target is of a note that would otherwise stand.
_UNMATCHED_CHANCE = 0.4
# A withdrawal with no date is of one of this many notes before it.
_MAX_CANDIDATES = 8
# A message with less of a chance than this of being a settled note is no target for a withdrawal with no date.
_MIN_TARGET_CHANCE = 0.3


def chances_needed(analysis: Analysis, timeline: Sequence[Note], cutoff: date) -> Iterator[tuple[Note, float]]:
    """A note is needed if it is settled and nothing newer has displaced it, and so is the withdrawal of such a note."""
    chat = analysis.chat
    notes = [note for note in timeline if note.position not in analysis.retractions]
    withdrawals = [note for note in timeline if note.position in analysis.retractions]
    days = {note: effective_day(chat.wordings[note.position].plain, chat.days[note.position]) for note in notes}
    withdrawn_by: dict[Note, Note] = {}
    for withdrawal in withdrawals:
        target = _target(analysis, withdrawal, notes)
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
            chance *= _LEFT_IF_DATED if withdrawal.position in analysis.withdrawals else _LEFT_IF_UNDATED
        yield note, undisplaced * chance
        if not is_relative(chat.wordings[note.position].plain):
            undisplaced *= 1 - _DISPLACEMENT * chance


def _chance(analysis: Analysis, note: Note) -> float:
    return note.weight * analysis.trust(note.position)


def _target(analysis: Analysis, withdrawal: Note, notes: Sequence[Note]) -> Note | None:
    """The note of the day that it names, or else the recent note that shares the most wording with it."""
    if withdrawal.position in analysis.withdrawals:
        fitting = [note for note in notes if note.position in analysis.withdrawals[withdrawal.position]]
        return max(fitting, key=lambda note: _chance(analysis, note), default=None)
    earlier = [note for note in notes if note.position < withdrawal.position and note.weight > _MIN_TARGET_CHANCE]
    settled = [note for note in earlier[-_MAX_CANDIDATES:] if _chance(analysis, note) > _MIN_TARGET_CHANCE]
    return max(reversed(settled), key=lambda note: _shared_pairs(analysis, withdrawal, note), default=None)


def _shared_pairs(analysis: Analysis, withdrawal: Note, note: Note) -> int:
    """Pairs that all the notes share, such as the condition's name, make no difference to which has the most."""
    wordings = analysis.chat.wordings
    shared = set(wordings[withdrawal.position].terms).intersection(wordings[note.opening].terms)
    return sum(" " in term for term in shared)
