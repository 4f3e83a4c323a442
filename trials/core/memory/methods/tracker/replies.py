"""Matches replies to the questions that they answer."""

import re
from collections import deque
from collections.abc import Iterable, Sequence

from trials.core.memory.methods.tracker.caching import cached_if_short
from trials.core.memory.methods.tracker.chat import Chat
from trials.core.memory.methods.tracker.doubt import ASSURANCE
from trials.core.memory.methods.tracker.terms import NUMBER
from trials.core.memory.methods.tracker.wording import wording_of

# A reply comes within this many messages of its question.
REPLY_WINDOW = 8

_QUESTION_WORD = re.compile(r"\b(what|which|who|when|where|how)\b")
# No word may follow, so that "no problem" is not taken for an answer.
_YES_OR_NO = re.compile(r"\b(yes|yeah|yep|no|nope|not|negative|correct|indeed|absolutely)\b(?! \w)", re.IGNORECASE)
# A number that starts a compound, as in "one-off", is not a value.
_LONE_NUMBER = re.compile(rf"{NUMBER.pattern}(?!-(?!{NUMBER.pattern}))")
# Where a person is addressed, as in "Yes, Ines." or "@Ines: yes".
_ADDRESSEE = re.compile(r"(?:, |@)(\w+)(?:[.,:]|$)")


class Replies:
    """A question has at most one reply, and a reply has one question."""

    def __init__(self, chat: Chat, names: Sequence[frozenset[str]]) -> None:
        self.reply_to: dict[int, int] = {}
        self.question_of: dict[int, int] = {}
        unanswered: deque[int] = deque()
        for position, is_question in enumerate(chat.is_question):
            while unanswered and unanswered[0] < position - REPLY_WINDOW:
                unanswered.popleft()
            if is_question:
                unanswered.append(position)
            elif unanswered:
                question = _question_answered(chat, position, unanswered, has_names=bool(names[position]))
                if question is not None:
                    self.reply_to[question] = position
                    self.question_of[position] = question
                    unanswered.remove(question)

    def opening_of(self, position: int) -> int:
        """The question that the message answers, or else the message itself."""
        return self.question_of.get(position, position)


def gives_value(text: str) -> bool:
    return says_yes_or_no(text) or bool(_LONE_NUMBER.search(text.lower()))


def addressed_people(chat: Chat, position: int) -> frozenset[str | None]:
    return chat.people.intersection(_addressees(chat.texts[position]))


def _question_answered(chat: Chat, position: int, unanswered: Iterable[int], *, has_names: bool) -> int | None:
    """A reply addresses someone who has just asked, or states something without saying of what."""
    text = chat.texts[position]
    if addressed := addressed_people(chat, position):
        unanswered = [question for question in unanswered if chat.speakers[question] in addressed]
    elif has_names or not _sounds_like_an_answer(text):
        return None
    questions = [question for question in unanswered if chat.speakers[question] != chat.speakers[position]]
    # A yes or a no suits a question with no question word, and any other reply suits a question with one.
    is_yes_or_no = says_yes_or_no(text)
    suited = [question for question in questions if is_closed(chat, question) == is_yes_or_no]
    return max(suited or questions, default=None)


@cached_if_short
def _addressees(text: str) -> tuple[str, ...]:
    return tuple(_ADDRESSEE.findall(text))


@cached_if_short
def says_yes_or_no(text: str) -> bool:
    return bool(_YES_OR_NO.search(text))


@cached_if_short
def _sounds_like_an_answer(text: str) -> bool:
    return gives_value(text) or bool(ASSURANCE.search(wording_of(text).plain))


def is_closed(chat: Chat, question: int) -> bool:
    return not _QUESTION_WORD.search(chat.wordings[question].plain)
