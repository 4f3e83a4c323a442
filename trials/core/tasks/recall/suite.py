"""A recall suite: what each user's memory is given, and the questions asked of it."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Annotated, Literal
from unicodedata import normalize

import msgspec

from trials.core.errors import Fault, InputError, is_plain, quoted
from trials.core.formats import jsontext
from trials.core.formats.text import Name, Text, Value, check_name
from trials.core.memory.history import Message
from trials.core.memory.interface import Turn
from trials.core.memory.items import keyed

MAX_CASES = 100_000

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
# Such as 1-Mar-26, 12.50, 1.2E+12 or 2026-03-01, which a spreadsheet may have written in a form of its own.
_FIGURE = re.compile(rf"\d\d?[- ]{_MONTH}(?:[- ]\d+)?|{_MONTH}-\d+|\d+(?:(?:[.,:/-]|[eE][+-]?)\d+)*")
_MAX_NAMED = 5


class Source(Value, frozen=True):
    user: Name
    text: str


class Case(Value, frozen=True):
    """A question for one user. An `expected` of null means that the user's source does not hold the answer."""

    id: Name
    user: Name
    question: Text
    expected: Text | int | float | None


class Suite(Value, frozen=True):
    format: Literal["revbench-recall"]
    version: Literal[1]
    name: str
    sources: tuple[Source, ...]
    cases: Annotated[tuple[Case, ...], msgspec.Meta(min_length=1, max_length=MAX_CASES)]

    @property
    def users(self) -> list[str]:
        return list(dict.fromkeys([source.user for source in self.sources] + [case.user for case in self.cases]))


def number_as_written(number: Decimal) -> str:
    return f"{number:f}" if abs(number.adjusted()) < 20 else str(number)


def checked(suite: Suite) -> Suite:
    """Validate a suite, and return it with numeric expected answers converted to text."""
    check_name(suite.name)
    if faults := list(_faults(suite)):
        raise InputError("The suite was refused.", faults)
    cases = (
        case if case.expected is None else msgspec.structs.replace(case, expected=str(case.expected))
        for case in suite.cases
    )
    return msgspec.structs.replace(suite, cases=tuple(cases))


def _faults(suite: Suite) -> Iterator[Fault]:
    with_text = {source.user for source in suite.sources if source.text.strip()}
    used = set()
    who_has = f" These have one: {', '.join(map(quoted, sorted(with_text)[:_MAX_NAMED]))}." if with_text else ""
    for index, source in enumerate(suite.sources):
        if not is_plain(source.text + source.user):
            yield Fault(f"Source {index + 1}", "it holds a NUL or a lone surrogate, which services do not take.")
    for index, case in enumerate(suite.cases):
        place = f"Case {index + 1} ({quoted(case.id)})"
        if case.id in used:
            yield Fault(place, "the id is used twice.")
        used.add(case.id)
        if not is_plain(f"{case.id}{case.user}{case.question}{case.expected}"):
            yield Fault(place, "it holds a NUL or a lone surrogate, which services do not take.")
        if not case.question.strip():
            yield Fault(place, "the question is empty.")
        if case.expected is not None and not str(case.expected).strip():
            yield Fault(place, "the expected answer is empty. Use null where there is none.")
        elif case.expected is not None and case.user not in with_text:
            yield Fault(place, f"it expects an answer, but the user {quoted(case.user)} has no source.{who_has}")


def likely_slips(suite: Suite) -> list[str]:
    """Return warnings on what is valid, but would mark a right answer as wrong or make a case too easy."""
    return [*islice(_similar_users(suite), _MAX_NAMED), *islice(_figures_not_in_a_source(suite), _MAX_NAMED)]


def _similar_users(suite: Suite) -> Iterator[str]:
    first_spelling: dict[str, str] = {}
    for user in suite.users:
        other = first_spelling.setdefault(normalize("NFKC", "".join(user.split())).casefold(), user)
        if other != user:
            yield (
                f"{quoted(other)} and {quoted(user)} count as two users, and neither recalls the other's source. "
                "If they are one, spell them alike."
            )


def _figures_not_in_a_source(suite: Suite) -> Iterator[str]:
    text = "\n".join(source.text for source in suite.sources)
    # This set saves a search of the whole text for nearly every case.
    in_a_source = set(_FIGURE.findall(text))
    for case in suite.cases:
        expected = str(case.expected)
        if _FIGURE.fullmatch(expected) and expected not in in_a_source:
            if re.search(rf"(?<!\d){re.escape(expected)}(?!\d)", text):
                in_a_source.add(expected)
            else:
                yield f"The case {quoted(case.id)} expects exactly {quoted(expected)}, which no source spells so."


def turns_from(owner: str, source: str) -> list[Turn]:
    messages = (Message(type="chatter", text=text) for text in _pieces(source))
    return keyed(jsontext.digest([owner, source]), messages)


def _pieces(source: str) -> Iterator[str]:
    """Yield paragraphs. A long one is split, so that a memory that returns only whole turns can fit it in its cap."""
    from trials.core.memory.methods import splitting  # Imported late, to keep `regex` out of start-up.

    for paragraph in filter(None, map(str.strip, re.split(r"\n[^\S\n]*\n", source))):
        if splitting.word_total(paragraph) <= splitting.MOST_PASSAGE_WORDS:
            yield paragraph
        else:
            yield from filter(None, splitting.passages(paragraph))
