"""A study's protocol: all that is fixed before the first answer."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

import msgspec

from trials.core.errors import InputError, quoted, suggestion
from trials.core.history import Name, Text
from trials.core.packet import DEFAULT_WORD_CAP
from trials.core.score import ERROR_MEANINGS, OUTCOMES

SLUG_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,59}$"
METRICS = (*OUTCOMES, *ERROR_MEANINGS)
MAX_READERS = 10_000

_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


class Gate(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A threshold on one arm's rate or, with `versus`, on the difference between two arms."""

    name: Name
    metric: str
    arm: str
    versus: str | None = None
    above: float | None = None
    below: float | None = None

    @property
    def margin(self) -> float:
        return self.below if self.below is not None else self.above or 0.0


class StudyProtocol(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A blind study with people as readers."""

    slug: str
    corpus: str
    arms: Annotated[tuple[str, ...], msgspec.Meta(min_length=1, max_length=50)]
    question: Text = ""
    readers: Annotated[int, msgspec.Meta(ge=1, le=MAX_READERS)] | None = None
    overlap: Annotated[int, msgspec.Meta(ge=1, le=100)] = 1
    trials_per_reader: Annotated[int, msgspec.Meta(ge=1, le=100_000)] | None = None
    word_cap: Annotated[int, msgspec.Meta(ge=1, le=10_000_000)] = DEFAULT_WORD_CAP
    exclude: Literal["pair", "family"] = "pair"
    feedback: Literal["after_close", "immediate"] = "after_close"
    seed: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    gates: Annotated[tuple[Gate, ...], msgspec.Meta(max_length=50)] = ()
    consent: Text = ""
    consent_version: Name = "1"
    qualification: bool = False
    completion_code: Annotated[str, msgspec.Meta(max_length=200)] = ""
    invite_days: Annotated[int, msgspec.Meta(ge=1, le=365)] = 30
    # True if the readers are scripts. Every page and export then says so.
    simulated: bool = False


def check_protocol(protocol: StudyProtocol) -> None:
    if faults := list(_faults(protocol)):
        raise InputError("The protocol was refused.", faults)


def _faults(protocol: StudyProtocol) -> Iterator[str]:
    if not re.fullmatch(SLUG_PATTERN, protocol.slug):
        yield f"slug: {quoted(protocol.slug)} must be up to 60 letters, digits, hyphens and underscores."
    for field in ("question", "consent", "consent_version", "completion_code"):
        if _UNSTORABLE.search(getattr(protocol, field)):
            yield f"{field}: it holds a NUL or a lone surrogate."
    yield from arm_faults(protocol.arms)
    yield from gate_faults(protocol.gates, protocol.arms)


def arm_faults(arms: Sequence[str]) -> Iterator[str]:
    """Whether each arm exists depends on the bench, which checks that itself."""
    for index, name in enumerate(arms):
        if name in arms[:index]:
            yield f"arms[{index}]: {quoted(name)} is listed twice."


def gate_faults(gates: Sequence[Gate], arms: Sequence[str]) -> Iterator[str]:
    for index, gate in enumerate(gates):
        yield from (f"gates[{index}]: {fault}" for fault in _gate_faults(gate, arms))
        if any(gate.name == earlier.name for earlier in gates[:index]):
            yield f"gates[{index}]: the name {quoted(gate.name)} is used twice."


def _gate_faults(gate: Gate, arms: Sequence[str]) -> Iterator[str]:
    if not gate.name.isprintable():
        yield "its name holds a control character."
    if gate.metric not in METRICS:
        yield f"there is no metric {quoted(gate.metric)}.{suggestion(gate.metric, METRICS)}"
    for name in (gate.arm, gate.versus):
        if name is not None and name not in arms:
            yield f"{quoted(name)} is not one of the protocol's arms."
    if gate.versus == gate.arm:
        yield "an arm cannot be compared with itself."
    if gate.versus is not None and gate.metric in ERROR_MEANINGS:
        yield 'a gate on an error rate is on the arm\'s own rate, so it takes no "versus".'
    margins = [margin for margin in (gate.above, gate.below) if margin is not None]
    if len(margins) != 1:
        yield 'give exactly one of "above" and "below".'
    elif not (0 if gate.versus is None else -1) <= margins[0] <= 1:
        yield f"the margin {margins[0]:g} is out of range. It is a fraction: five points is 0.05."
