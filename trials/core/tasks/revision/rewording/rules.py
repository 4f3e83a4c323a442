"""The check by rule, which every reworded message must pass. Each fault is worded as advice to the writer."""

import re
from collections.abc import Iterable, Sequence

from trials.core.errors import is_plain
from trials.core.formats.text import MAX_MESSAGE_CHARS
from trials.core.memory.history import Message, ThreadHistory
from trials.core.tasks.revision.corpus import LEVELS, History
from trials.core.tasks.revision.generator.threads.settings import NUMBER_WORDS, without_article, wording

# "One" is seldom a number, as in "the Leeds one". A labelled message's value is left to the checker.
_DIGITS = {word: str(number) for number, word in NUMBER_WORDS.items() if number != 1}
_SPELLED = re.compile(rf"\b(?:{'|'.join(_DIGITS)})\b")
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:[.:]\d+)?|\b(?:hundred|thousand|million|dozen)\b")
_DATE = re.compile(
    r"\b(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?|(?:mon|tues?|wed(?:nes)?|thur?s?|fri)(?:day)?|saturday|sunday|tomorrow|yesterday"
    r"|(?:next |last )?(?:week|fortnight|month|year)(?:s|ly)?|may(?= \d))\b"
    r"|(?:(?<=\d )|(?<=\d\w\w )|(?<=\d\w\w of ))(?:may|(?:day|hour|minute)s?)\b"
)
# A word with a capital that does not start a sentence.
_PROPER = re.compile(r"(?<=[\w,] )[A-Z][a-z]+\b|(?<=@)[A-Z][a-z]+\b")
_POLICY_NAME = re.compile(r"\b\w+ policy\b")
# A message of up to this many words may have no other natural wording.
_FEW_WORDS = 6


def _any_of(phrases: Iterable[str], after: str = "") -> re.Pattern[str]:
    """Match whole phrases in folded text, the longest first."""
    names = sorted({_folded(without_article(phrase)) for phrase in phrases} - {""}, key=lambda name: -len(name))
    return re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, names)) or '(?!)'})(?![^\W_]){after}")


def _folded(text: str) -> str:
    return " ".join(text.replace("\u2019", "'").replace("-", " ").casefold().split())


def _numbers(text: str) -> set[str]:
    return {number.replace(",", "").replace(":", ".") for number in _NUMBER.findall(text)} - {"1"}


def _dates(text: str) -> set[str]:
    """Return the words for dates and spans of time, each cut so that "Feb" is "February"."""
    return {" ".join(word[:3] for word in found.split()) for found in _DATE.findall(text)}


class Rules:
    """The rules for one family, which depend on its level and its names."""

    def __init__(self, histories: Sequence[History], messages: Sequence[Message]) -> None:
        forms = [history.public for history in histories if isinstance(history.public, ThreadHistory)]
        self._policies = {history.sealed.policy for history in histories}
        self.may_paraphrase = all("paraphrase" in LEVELS[history.level] for history in histories)
        self._premises = _any_of(name for form in forms for name in form.premises.values())
        self._options = _any_of(name for form in forms for name in form.options.values())
        pools = wording().names
        phrases = [*pools["nicknames"], *pools["testers"]]
        phrases += [fact.value for one in histories for fact in one.sealed.facts if isinstance(fact.value, str)]
        phrases += [name for one in messages if one.id in self._policies for name in _POLICY_NAME.findall(one.text)[:1]]
        self._capitalised = {word for message in messages for word in _PROPER.findall(message.text)}
        in_phrases = {word for form in forms for name in (*form.options.values(), *phrases) for word in name.split()}
        phrases += [word for word in self._capitalised - in_phrases if not _DATE.match(f"{word.lower()} 2")]
        phrases += [*(message.speaker or "" for message in messages), *(name for one in forms for name in one.projects)]
        # An alias, such as "the Leeds job", is kept with its last word.
        endings = re.findall(r"(?<=[\[|])\w+", " ".join(wording().rules["town_alias"] + wording().rules["firm_alias"]))
        self._names = _any_of(phrases)
        self._aliases = _any_of((*pools["towns"], *pools["firms"]), rf" (?:{'|'.join(endings)})\b")

    def fault_in(self, message: Message, text: str) -> str | None:
        """Return what is wrong with `text` as the message's new wording."""
        before, after = (_SPELLED.sub(lambda word: _DIGITS[word[0]], _folded(one)) for one in (message.text, text))
        words = len(message.text.split())
        if not text.strip() or not is_plain(text):
            return "give it as plain text"
        if len(text.split()) > 2 * words or len(text) > min(2 * len(message.text) + 10, MAX_MESSAGE_CHARS):
            return "keep it to about its length"
        if ("?" in before) != ("?" in after):
            return "keep it a question" if "?" in before else "use no question mark"
        if _numbers(before) != _numbers(after):
            return "keep its numbers, and add none"
        if _dates(before) != _dates(after):
            return "keep its dates, days and spans of time, and add none"
        new_words = {word for word in _PROPER.findall(text) if not _DATE.match(f"{word.lower()} 2")} - self._capitalised
        if any(word.casefold() not in before for word in new_words):
            return "add no name"
        for pattern, what in ((self._names, "names"), (self._aliases, "names"), (self._options, "options")):
            if set(pattern.findall(_folded(message.text))) != set(pattern.findall(_folded(text))):
                return f"keep its {what} word for word, and add none"
        if self._premises_in(text) - self._premises_in(message.text):
            return "do not use the policy's own term for what it speaks of"
        if self.paraphrases(message, text) and (message.id in self._policies or not self.may_paraphrase):
            return "keep its term for what is measured, needed, tested or listed word for word"
        if words > _FEW_WORDS and re.findall(r"\w+", before) == re.findall(r"\w+", after):
            return "use other words than the original's"
        return None

    def paraphrases(self, message: Message, text: str) -> bool:
        """Return whether `text` has lost the policy's own name for a premise."""
        return bool(self._premises_in(message.text) - self._premises_in(text))

    def _premises_in(self, text: str) -> set[str]:
        return set(self._premises.findall(_folded(text)))
