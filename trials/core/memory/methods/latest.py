"""A filter that shows how little a labelled history asks of a memory."""

import re
from collections.abc import Iterable, Iterator, Mapping

from trials.core.memory.arm import Arm, fill
from trials.core.memory.history import Message, PublicHistory, decision_record
from trials.core.memory.methods.words import content_words, words_of
from trials.core.memory.packet import positions_of
from trials.core.memory.remembering import cache_last_result


class LatestPerPremise(Arm):
    """For each project and each premise, keeps the newest standing note and the withdrawals after it."""

    name = "latest_per_premise"
    title = "Latest note on each premise"
    styles = ("labelled",)

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        return fill(public, _wanted(public), word_cap)


@cache_last_result
def _wanted(public: PublicHistory) -> list[int]:
    counting = public.counting_records()
    policies = {key: record for key, record in counting.items() if record.type == "policy"}
    projects = [decision.project for decision in public.decisions]
    decisions = filter(None, (decision_record(counting, project) for project in projects))
    wanted = [*reversed(policies), *(decision.id or "" for decision in decisions)]
    for project in projects:
        notes = {key: record for key, record in counting.items() if record.type == "note" and project in record.scope}
        names = (_name_of(premise, policy) for policy in policies.values() for premise in policy.premises)
        wanted += _since_the_newest_standing(notes, names)
    return positions_of(public, wanted)


def _name_of(premise: str, policy: Message) -> list[str]:
    """The last two words before its id in the policy's text."""
    before, found, _ = policy.text.partition(premise)
    return content_words(before if found else premise)[-2:]


def _since_the_newest_standing(notes: Mapping[str, Message], names: Iterable[list[str]]) -> Iterator[str]:
    """For each premise's name. A note that holds another's id is taken to withdraw it."""
    words = {key: set(words_of(note.text)) for key, note in notes.items()}
    withdrawn_by = {
        named: key for key, note in notes.items() for named in notes.keys() & set(re.findall(r"[\w-]+", note.text))
    }
    for name in names:
        # The word before a name of one word is no part of it, and then no note has both.
        about = [key for key in notes if words[key].issuperset(name)]
        about = about or [key for key in notes if words[key].issuperset(name[-1:])]
        for key in reversed(about):
            if key in withdrawn_by:
                yield withdrawn_by[key]
            elif key not in withdrawn_by.values():
                yield key
                break
