"""Reads an audit's list of the LoCoMo questions whose answers or evidence it disputes."""

import hashlib
import re
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec.structs import replace

from trials.core.errors import InputError, TooLargeError, quoted
from trials.core.formats import jsontext
from trials.core.formats.text import Name, decode_text
from trials.core.tasks.recall.conversations.suite import Case, ConversationSuite, Errata
from trials.core.tasks.recall.suite_files import naming_the_file

MAX_ERRATA_BYTES = 16 * 1024**2

_ID = r"^locomo_([0-9]{1,9})_qa([0-9]{1,9})$"
_ANSWER_STANDS = "WRONG_CITATION"


class _Entry(msgspec.Struct):
    # By the positions of the conversation and of the question, from 0.
    question_id: Annotated[str, msgspec.Meta(pattern=_ID, description="an id such as locomo_0_qa1")]
    error_type: Name
    question: str | None = None


def with_errata_at(suite: ConversationSuite, path: Path) -> ConversationSuite:
    with naming_the_file(path), path.open("rb") as file:
        return with_errata(suite, file.read(MAX_ERRATA_BYTES + 1))


def with_errata(suite: ConversationSuite, data: bytes) -> ConversationSuite:
    if suite.origin.benchmark != "locomo":
        raise InputError(f"Errata are for LoCoMo's own file, and the suite {quoted(suite.name)} is not that.")
    if len(data) > MAX_ERRATA_BYTES:
        raise TooLargeError("The errata are over the limit of 16 MiB.")
    entries = jsontext.convert(jsontext.loads(decode_text(data)), list[_Entry])
    cases = {case.id: case for case in suite.cases}
    disputed = set[str]()
    miscited = set[str]()
    for index, entry in enumerate(entries):
        case = _case_of(f"$[{index}]", entry, suite, cases)
        (miscited if entry.error_type == _ANSWER_STANDS else disputed).add(case.id)
    in_order = tuple(case.id for case in suite.cases if case.id in disputed)
    return replace(suite, errata=Errata(hashlib.sha256(data).hexdigest(), in_order, len(miscited - disputed)))


def _case_of(path: str, entry: _Entry, suite: ConversationSuite, cases: dict[str, Case]) -> Case:
    ((conversation, question),) = (map(int, numbers) for numbers in re.findall(_ID, entry.question_id))
    is_in_range = conversation < len(suite.conversations)
    case = cases.get(f"{suite.conversations[conversation].id}:{question}") if is_in_range else None
    if case is None:
        raise InputError(f"{path}.question_id: the suite has no question {quoted(entry.question_id)}.")
    # The ids go by position, so in a file that was cut down or reordered they would name other questions.
    if entry.question is not None and entry.question.split() != case.question.split():
        raise InputError(f"{path}.question: the suite's question {case.id} is {quoted(case.question)}, and not this.")
    return case
