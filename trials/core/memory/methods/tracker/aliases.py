"""Finds which names are other names for the same thing."""

from collections import defaultdict
from collections.abc import Sequence

from trials.core.memory.methods.tracker.chat import Chat
from trials.core.memory.methods.tracker.replies import REPLY_WINDOW, Replies

# After the message that introduces it, an alias is seen beside its main name at most this often.
_MAX_LATER_MEETINGS = 1
# An alias can catch on, and be used up to this many times as often as its main name.
_MAX_ALIAS_LEAD = 3
# A message this short that holds a name, just after a question, is taken as the answer.
_MAX_BARE_ANSWER_WORDS = 3
# An alias of an alias needs the ties of both. With no limit, a long chain of them would take quadratic time.
_MAX_TIES = 32


class Aliases:
    """An alias first appears beside one established name, and then hardly ever beside it again."""

    def __init__(self, chat: Chat, names: Sequence[frozenset[str]], replies: Replies) -> None:
        self.main_names: dict[str, str] = {}
        # For each alias, the messages that a reader needs in order to know what it stands for.
        self.ties: dict[str, list[int]] = {}
        uses = _uses_by_name(names)
        for name, positions in uses.items():
            first_use = min(positions)
            introduction = _introduction(chat, names, replies, first_use)
            other = _only_other_name(name, [names[position] for position in introduction])
            if other is None:
                continue
            main_name = self.main_name(other)
            # Two names that are introduced together would each be taken for an alias of the other.
            is_as_new = min(uses[main_name]) == first_use
            if main_name == name or (is_as_new and len(uses[main_name]) < len(positions)):
                continue
            is_established = len(uses[main_name]) * _MAX_ALIAS_LEAD >= len(positions)
            later_meetings = (positions & uses[main_name]) - {first_use}
            ties = introduction + self.ties.get(other, [])
            if is_established and len(later_meetings) <= _MAX_LATER_MEETINGS and len(ties) <= _MAX_TIES:
                self.main_names[name] = main_name
                self.ties[name] = ties

    def main_name(self, name: str) -> str:
        return self.main_names.get(name, name)


def _uses_by_name(names: Sequence[frozenset[str]]) -> dict[str, set[int]]:
    """In order of first use, so that an alias is known before any alias of it."""
    uses: defaultdict[str, set[int]] = defaultdict(set)
    for position, found in enumerate(names):
        for name in sorted(found):
            uses[name].add(position)
    return uses


def _introduction(chat: Chat, names: Sequence[frozenset[str]], replies: Replies, first_use: int) -> list[int]:
    """The first use of a name, with the answer if it is a question such as "Which one is the kite?"."""
    if len(names[first_use]) == 1 and chat.is_question[first_use]:
        following = range(first_use + 1, len(chat))
        for position in following[:REPLY_WINDOW]:
            is_reply = replies.reply_to.get(first_use) == position
            is_bare = len(chat.wordings[position].plain.split()) <= _MAX_BARE_ANSWER_WORDS
            if names[position] and (is_reply or is_bare):
                return [first_use, position]
    return [first_use]


def _only_other_name(name: str, names_by_message: Sequence[frozenset[str]]) -> str | None:
    only_other = None
    for found in names_by_message:
        for other in found:
            if other in (name, only_other):
                continue
            if only_other is not None:
                return None
            only_other = other
    return only_other
