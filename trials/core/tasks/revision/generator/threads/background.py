"""Weave a user's own chat through a thread, in place of its chatter."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, cycle, pairwise
from typing import NamedTuple

from trials.core.errors import InputError
from trials.core.formats.chat_logs import Said
from trials.core.tasks.revision.generator.domains import Dice
from trials.core.tasks.revision.generator.threads.settings import without_article
from trials.core.tasks.revision.generator.threads.team import Exchange, Line, MessageIds, Team

DEFAULT_SHARE = 0.5
# A family's policies, decisions and notes take about this many messages at the least.
_FEWEST_OWN = 200
_SHORTEST_STRETCH = 3
_LONGEST_STRETCH = 12
# A memory's result that holds such a word would be taken to cite a message.
_LIKE_AN_ID = r"M\d{3,}\b"


class Chat(NamedTuple):
    """A chat, and the share of each thread that it is to fill."""

    messages: Sequence[Said]
    share: float = DEFAULT_SHARE

    def count_in(self, messages: int) -> int:
        return round(self.share * messages)

    def check(self, messages: int) -> None:
        """Raise `InputError` unless it can fill its share of a thread of this length."""
        if not 0 < self.share < 1 or not self.count_in(messages):
            raise InputError("The background's share is between 0 and 1, such as 0.5, and is at least one message.")
        if messages - self.count_in(messages) < _FEWEST_OWN:
            most = 100 * (messages - _FEWEST_OWN) // messages / 100
            raise InputError(
                f"A thread needs {_FEWEST_OWN} messages of its own, so of {messages:,} the background's share is at "
                f"most {most}. Give a smaller share, or more messages."
            )
        self.require(messages, len(self.messages))

    def require(self, messages: int, usable: int) -> None:
        if usable < self.count_in(messages):
            raise InputError(
                f"A share of {self.share:g} of {messages:,} messages needs {self.count_in(messages):,} from the chat, "
                f"and it has {usable:,} that can be used. Give more chat, a smaller share or a shorter thread."
            )


def stretches_of(
    chat: Chat, messages: int, dice: Dice, team: Team, names: Iterable[str]
) -> list[list[tuple[str, str]]]:
    """Draw the chat's share of a thread, as stretches of (speaker, text) in the chat's order.

    A message that holds one of `names` is left out, since it might seem to bear on a decision.
    """
    spelled = (r"[\W_]*".join(re.findall(r"\w+", without_article(name))) for name in names)
    telling = re.compile(rf"(?<![^\W_])(?:{'|'.join([*spelled, _LIKE_AN_ID])})", re.IGNORECASE)
    bounds = [0]
    while bounds[-1] < len(chat.messages):
        bounds.append(bounds[-1] + dice.between(_SHORTEST_STRETCH, _LONGEST_STRETCH))
    drawn = {}
    count = 0
    for start, end in dice.shuffled(pairwise(bounds)):
        if not (room := chat.count_in(messages) - count):
            break
        usable = [said for said in chat.messages[start:end] if not telling.search(said.marked_text)][:room]
        # Those who write much in the thread do so here too, so that a name marks no message.
        members = cycle(dict.fromkeys(person.name for person in dice.shuffled(team.by_share)))
        cast = dict(zip(dict.fromkeys(number for said in usable for number in said.people), members, strict=False))
        drawn[start] = [(cast[said.speaker], said.text_with(cast)) for said in usable]
        count += len(usable)
    chat.require(messages, count)
    return [drawn[start] for start in sorted(drawn)]


def woven(
    lines: Sequence[Line],
    exchanges: Iterable[Exchange],
    stretches: list[list[tuple[str, str]]],
    dice: Dice,
    ids: MessageIds,
) -> Iterator[Line]:
    """Yield the lines with the stretches among them. None comes between a message and the response to it."""
    opens = {line: step for one in exchanges if one.response for line, step in zip(one.lines, (1, -1), strict=True)}
    gaps = [
        place for place, still_open in enumerate(accumulate(opens.get(line, 0) for line in lines)) if not still_open
    ]
    due = deque(zip(sorted(dice.pick(gaps) for _ in stretches), stretches, strict=True))
    for place, line in enumerate(lines):
        yield line
        while due and due[0][0] == place:
            yield from (Line(ids.take(), speaker, line.day, text) for speaker, text in due.popleft()[1])
