"""A suite of conversations as a run freezes it, with its categories, its notices and its errata.

The suite holds its cases, and a hash in place of each conversation's turns.
"""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from trials.core.errors import InputError, TooLargeError, quoted
from trials.core.formats import jsontext
from trials.core.formats.text import Name, Value, decode_text, naming_the_file
from trials.core.tasks.task import Group

MAX_ALTERNATIVES = 50
MAX_ERRATA_BYTES = 16 * 1024**2

Benchmark = Literal["locomo", "longmemeval"]
# How F1 compares two answers: whole, by their comma-separated parts, or not at all, for a rubric.
Scoring = Literal["whole", "parts", "none"]

_LOCOMO_NOTES = {
    "adversarial": "LoCoMo's authors put each adversarial question as a choice of two. Here it is an open question, so "
    "this category's answers cannot be set beside theirs."
}
_CREDITS = {
    "locomo": "It has the shape of LoCoMo, by Maharana et al. (snap-research/LoCoMo), whose licence is {}.",
    "longmemeval": "It has the shape of LongMemEval, by Wu et al. (xiaowu0162/LongMemEval), whose licence is {}.",
    None: "Its licence is {}.",
}
_ERRATUM_ID = r"^locomo_([0-9]{1,9})_qa([0-9]{1,9})$"
# The one type of erratum that does not dispute the answer.
_WRONG_CITATION = "WRONG_CITATION"


class Conversation(Value, frozen=True):
    id: str
    # The hash of its turns' speakers, dates and texts, which is all that a memory gets. It is their storage key.
    hash: str
    turns: int
    words: int


class Case(Value, frozen=True, kw_only=True):
    """A question on one conversation. An `expected` of null means that the conversation does not hold the answer."""

    id: str
    conversation: str
    # Cases of one cluster are not independent.
    cluster: str
    question: str
    expected: str | None
    category: str | None = None
    date: str | None = None
    time: str | None = None
    # The positions of the turns that hold the answer, from 0.
    evidence: tuple[int, ...] = ()
    scoring: Scoring = "whole"
    # Other answers that are just as right.
    also_accepted: tuple[str, ...] = ()


class Origin(Value, frozen=True, kw_only=True):
    """The file that the suite was read from."""

    benchmark: Benchmark | None = None
    licence: str | None = None
    sha256: str
    # How often each repair was made or each oddity found, by its description in the report.
    repairs: dict[str, int] = {}


class Errata(Value, frozen=True):
    sha256: str
    # The ids of the cases whose answers are disputed.
    disputed: tuple[str, ...]
    # How many other cases have the right answer and the wrong evidence.
    wrong_citations: int


class ConversationSuite(Value, frozen=True, kw_only=True):
    format: Literal["revbench-recall"]
    version: Literal[2]
    name: str
    origin: Origin
    errata: Errata | None = None
    # In the order in which a report lists them.
    categories: tuple[str, ...]
    conversations: tuple[Conversation, ...]
    cases: tuple[Case, ...]

    @property
    def hashes(self) -> dict[str, str]:
        """Each conversation's hash, by its id."""
        return {conversation.id: conversation.hash for conversation in self.conversations}


def groups_of(suite: ConversationSuite) -> list[Group]:
    """Return the groups of cases that a report estimates. With errata, each is repeated without the disputed cases."""
    notes = _LOCOMO_NOTES if suite.origin.benchmark == "locomo" else {}
    groups = [
        Group(name, tuple(case.id for case in cases), note=notes.get(name, ""))
        for name, cases in _cases_by_group(suite)
        if cases
    ]
    if suite.errata is None:
        return groups
    disputed = set(suite.errata.disputed)
    kept = [Group(g.name, tuple(name for name in g.samples if name not in disputed), True, g.note) for g in groups]
    return groups + kept


def _cases_by_group(suite: ConversationSuite) -> Iterator[tuple[str, list[Case]]]:
    is_locomo = suite.origin.benchmark == "locomo"
    answerable = [case for case in suite.cases if case.expected is not None]
    unanswerable = [case for case in suite.cases if case.expected is None]
    yield "all", list(suite.cases)
    if is_locomo or unanswerable:
        yield "categories 1 to 4" if is_locomo else "answerable", answerable
    for category in suite.categories:
        yield category, [case for case in suite.cases if case.category == category]
    if suite.categories:
        yield "no category", [case for case in suite.cases if case.category is None]
    if not is_locomo:  # In LoCoMo these are the adversarial category.
        yield "unanswerable", unanswerable


def notices_of(suite: ConversationSuite) -> Iterator[str]:
    """Yield what every report says of the data: whose it is, what was repaired, and what each metric leaves out."""
    origin = suite.origin
    credit = _CREDITS[origin.benchmark].format(origin.licence or "not stated")
    turns = sum(conversation.turns for conversation in suite.conversations)
    size = f"questions: {len(suite.cases):,}, conversations: {len(suite.conversations):,}, turns: {turns:,}"
    yield f"The suite was read from a file whose SHA-256 is {origin.sha256} ({size}). {credit}"
    repairs = "; ".join(f"{what}: {count:,}" for what, count in origin.repairs.items())
    yield f"Repairs and oddities in the file: {repairs or 'none'}."
    if count := sum(not case.evidence for case in suite.cases):
        yield f"Questions left out of evidence recall, since they name no evidence: {count:,}."
    if count := sum(case.scoring == "none" for case in suite.cases):
        yield (
            f"Questions left out of F1 and of the rate of exact success, since their answer is a rubric: {count:,}. "
            "Plain counts of trials list them as no success."
        )
    if errata := suite.errata:
        yield (
            f"The errata, whose SHA-256 is {errata.sha256}, dispute {len(errata.disputed):,} of the answers. Figures "
            f"keep those unless their table says otherwise. The evidence that they dispute in "
            f"{errata.wrong_citations:,} more is used as the suite gives it."
        )


class _Erratum(msgspec.Struct):
    # It gives the positions of the conversation and of the question, from 0.
    question_id: Annotated[str, msgspec.Meta(pattern=_ERRATUM_ID, description="an id such as locomo_0_qa1")]
    error_type: Name
    question: str | None = None


def with_errata_at(suite: ConversationSuite, path: Path) -> ConversationSuite:
    with naming_the_file(path), path.open("rb") as file:
        return with_errata(suite, file.read(MAX_ERRATA_BYTES + 1))


def with_errata(suite: ConversationSuite, data: bytes) -> ConversationSuite:
    """Return the suite with the errata from a JSON list of disputed LoCoMo answers."""
    if suite.origin.benchmark != "locomo":
        raise InputError(f"Errata are for LoCoMo's own file, and the suite {quoted(suite.name)} is not that.")
    if len(data) > MAX_ERRATA_BYTES:
        raise TooLargeError("The errata are over the limit of 16 MiB.")
    entries = jsontext.convert(jsontext.loads(decode_text(data)), list[_Erratum])
    cases = {case.id: case for case in suite.cases}
    disputed = set[str]()
    miscited = set[str]()
    for index, entry in enumerate(entries):
        case = _case_of(f"$[{index}]", entry, suite, cases)
        (miscited if entry.error_type == _WRONG_CITATION else disputed).add(case.id)
    in_order = tuple(case.id for case in suite.cases if case.id in disputed)
    return replace(suite, errata=Errata(hashlib.sha256(data).hexdigest(), in_order, len(miscited - disputed)))


def _case_of(path: str, entry: _Erratum, suite: ConversationSuite, cases: dict[str, Case]) -> Case:
    conversation, question = map(int, re.findall(_ERRATUM_ID, entry.question_id)[0])
    is_in_range = conversation < len(suite.conversations)
    case = cases.get(f"{suite.conversations[conversation].id}:{question}") if is_in_range else None
    if case is None:
        raise InputError.at(f"{path}.question_id", f"the suite has no question {quoted(entry.question_id)}.")
    # The ids go by position, so in a file that was cut down or reordered they would name other questions.
    if entry.question is not None and entry.question.split() != case.question.split():
        raise InputError.at(
            f"{path}.question", f"the suite's question {case.id} is {quoted(case.question)}, and not this."
        )
    return case
