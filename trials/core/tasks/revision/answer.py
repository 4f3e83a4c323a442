"""Parse a reader's answer, and find its likely slips before it becomes final. Nothing here reads a key."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal, get_args

import msgspec

from trials.core.errors import InputError, TooLargeError, exact_bytes, quoted
from trials.core.formats import jsontext
from trials.core.formats.text import FENCE
from trials.core.memory.history import Decision
from trials.core.memory.packet import Packet

MAX_ANSWER_BYTES = 64 * 1024
# Fixed, so that a score never depends on how much stack the interpreter has left.
_MAX_DEPTH = 256
_MAX_IDS_NAMED = 5
_LEADING = re.compile(r"[\s\ufeff]*")

Action = Literal["RETAIN", "REVISE", "DEFER"]
ACTIONS: tuple[Action, ...] = get_args(Action)


class DecisionAnswer(msgspec.Struct, frozen=True, gc=False):
    decision_id: str
    action: Action
    selected_option_id: str | None
    decisive_premise_ids: tuple[str, ...]
    unresolved_premise_ids: tuple[str, ...]
    evidence_ids: tuple[str, ...]


class Answer(msgspec.Struct, frozen=True, gc=False):
    decisions: tuple[DecisionAnswer, ...]

    def as_text(self) -> str:
        return jsontext.pretty(self)


class _Unfinished(msgspec.Struct):
    decisions: list[dict[str, Any]]


class FormatError(ValueError):
    """An answer that is not well formed. It is still a result, with every outcome 0."""


_DECODER = msgspec.json.Decoder(Answer)


def bare(decision_id: str, action: Action, option: str | None = None) -> DecisionAnswer:
    """Return an answer to one decision that names no premises and no evidence."""
    return DecisionAnswer(decision_id, action, option, (), (), ())


def blank_text(decisions: Sequence[Decision]) -> str:
    """Return the text that a trial starts with. No action is chosen, so it is not yet a well-formed answer."""
    parts = (msgspec.structs.asdict(bare(decision.id, "RETAIN")) | {"action": None} for decision in decisions)
    return jsontext.pretty({"decisions": list(parts)})


def check_size(text: str) -> None:
    size = len(exact_bytes(text))
    if size > MAX_ANSWER_BYTES:
        raise TooLargeError(f"The answer has {size:,} bytes. The limit is 64 KiB ({MAX_ANSWER_BYTES:,} bytes).")


def answer_text(value: Any) -> str:
    """Validate the `answer` member of a request or a line, which `jsontext.loads` has kept as text."""
    if not isinstance(value, str):
        raise InputError('"answer" must be text or a JSON object.')
    check_size(value)
    return value


def parse_answer(text: str, decision_ids: frozenset[str]) -> Answer:
    """Read an answer to the given decisions, or raise `FormatError` with the cause and the place."""
    if len(text) > _MAX_DEPTH and jsontext.nests_deeper(text, _MAX_DEPTH):
        raise FormatError(f"The answer nests more than {_MAX_DEPTH} levels deep.")
    try:
        answer = _DECODER.decode(text)
    except (msgspec.DecodeError, UnicodeError):
        answer = _parse_slowly(text)
    parts = answer.decisions
    if len(parts) != len(decision_ids) or {part.decision_id for part in parts} != decision_ids:
        raise FormatError(_wrong_ids([part.decision_id for part in parts], decision_ids))
    return answer


def _parse_slowly(text: str) -> Answer:
    """Parse on the slow path, which accepts code fences and lone surrogates, and gives a readable error."""
    unwrapped = _blank_wrapping(text)
    if not unwrapped.strip():
        raise FormatError('The answer is empty. It must be a JSON object with a "decisions" list.')
    try:
        return jsontext.convert(jsontext.loads(unwrapped), Answer)
    except InputError as error:
        raise FormatError(str(error)) from None


def _blank_wrapping(text: str) -> str:
    """Blank out a code fence and leading space, so that an error's line and column match the text as typed."""
    leading = _LEADING.match(text)
    start = leading.end() if leading else 0
    end = len(text.rstrip())
    if fenced := FENCE.fullmatch(text, start, end):
        start, end = fenced.span("body")
    return re.sub(r"[^\n]", " ", text[:start]) + text[start:end]


def _wrong_ids(answered: list[str], wanted: frozenset[str]) -> str:
    for index, decision_id in enumerate(answered):
        if decision_id not in wanted:
            asked = " and ".join(quoted(name) for name in sorted(wanted))
            return f"$.decisions[{index}].decision_id: the question asks about {asked}, not {quoted(decision_id)}."
    for decision_id, times in Counter(answered).items():
        if times > 1:
            return f"$.decisions: {quoted(decision_id)} is answered {times} times. Answer it once."
    missing = " or ".join(quoted(name) for name in sorted(wanted.difference(answered)))
    return f"$.decisions: there is no answer for {missing}."


def _without_an_action(text: str, decisions: Sequence[Decision]) -> list[Decision]:
    """Return the decisions that have no action yet. Text that is not in the answer's shape gives none."""
    unwrapped = _blank_wrapping(text)
    if not unwrapped.strip():
        return list(decisions)
    try:
        parts = jsontext.convert(jsontext.loads(unwrapped), _Unfinished).decisions
    except (InputError, RecursionError):
        return []
    return [
        one for one in decisions if any(part.get("decision_id") == one.id and not part.get("action") for part in parts)
    ]


def missing_actions(text: str, decisions: Sequence[Decision]) -> str | None:
    """Return the message for a reader who has not chosen every action, or None."""
    projects = " or ".join(decision.project for decision in _without_an_action(text, decisions))
    return f"No action is chosen for {projects}. Choose RETAIN, REVISE or DEFER." if projects else None


def likely_slips(text: str, decisions: Sequence[Decision], packet: Packet) -> list[str]:
    """Return warnings on an answer that is malformed, contradicts itself, or names what the packet lacks."""
    try:
        answer = parse_answer(text, frozenset(decision.id for decision in decisions))
    except FormatError as error:
        return [f"This answer is not well formed, so it would score 0. {error}"]
    return [
        f"The answer for {part.decision_id} {slip}."
        for part in answer.decisions
        for slip in (*_slips_against_action(part), *_slips_against_packet(part, packet))
    ]


def _slips_against_action(part: DecisionAnswer) -> Iterator[str]:
    if part.action == "DEFER":
        # A packet that lacks the policy gives no premise to name, so a bare DEFER is no slip.
        if part.selected_option_id is not None:
            yield "is DEFER, and yet names an option"
        return
    if part.selected_option_id is None:
        yield "names no option"
    if not part.decisive_premise_ids:
        yield "names no decisive premise"
    if part.unresolved_premise_ids:
        yield f"is {part.action}, and yet names an unresolved premise"
    if not part.evidence_ids:
        yield "cites no record"


def _slips_against_packet(part: DecisionAnswer, packet: Packet) -> Iterator[str]:
    option = () if part.selected_option_id is None else (part.selected_option_id,)
    for kind, named, shown in (
        ("option", option, packet.options),
        ("premise", part.decisive_premise_ids, packet.premises),
        ("premise", part.unresolved_premise_ids, packet.premises),
        ("record", part.evidence_ids, packet.record_ids),
    ):
        if unknown := [name for name in dict.fromkeys(named) if name not in shown]:
            yield f"names {_listed(unknown)}, and the packet has no such {kind}"
        if twice := [name for name, times in Counter(named).items() if times > 1]:
            yield f"names {_listed(twice)} twice"


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_IDS_NAMED} more" if len(names) > _MAX_IDS_NAMED else ""
    return ", ".join(map(quoted, names[:_MAX_IDS_NAMED])) + more
