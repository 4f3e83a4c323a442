"""A recall suite: what each user's memory is given, and the questions asked of it."""

from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec

from trials.core.errors import InputError, quoted
from trials.core.files.corpus import check_name
from trials.core.history import Name, Text, Value

MAX_CASES = 100_000


class Source(Value, frozen=True):
    user: Name
    text: str


class Case(Value, frozen=True):
    """An `expected` of null means that the user's source does not hold the answer."""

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

    def text_of(self, user: str) -> str:
        return "\n\n".join(source.text for source in self.sources if source.user == user)


def checked(suite: Suite) -> Suite:
    """With numbers among the expected answers turned into their digits."""
    check_name(suite.name)
    if faults := list(_faults(suite)):
        raise InputError("The suite was refused.", faults)
    cases = (
        case if case.expected is None else msgspec.structs.replace(case, expected=str(case.expected))
        for case in suite.cases
    )
    return msgspec.structs.replace(suite, cases=tuple(cases))


def _faults(suite: Suite) -> Iterator[str]:
    with_text, used = {source.user for source in suite.sources if source.text.strip()}, set()
    for index, source in enumerate(suite.sources):
        if not _sendable(source.text + source.user):
            yield f"$.sources[{index}]: it holds a NUL or a lone surrogate, which services do not take."
    for index, case in enumerate(suite.cases):
        place = f"$.cases[{index}] ({quoted(case.id)})"
        if case.id in used:
            yield f"{place}: the id is used twice."
        used.add(case.id)
        if not _sendable(f"{case.id}{case.user}{case.question}{case.expected}"):
            yield f"{place}: it holds a NUL or a lone surrogate, which services do not take."
        if not case.question.strip():
            yield f"{place}: the question is empty."
        if case.expected is not None and not str(case.expected).strip():
            yield f"{place}: the expected answer is empty. Use null where there is none."
        elif case.expected is not None and case.user not in with_text:
            yield f"{place}: it expects an answer, but the user {quoted(case.user)} has no source to recall it from."


def _sendable(text: str) -> bool:
    return "\x00" not in text and text.encode("utf-8", "ignore").decode() == text
