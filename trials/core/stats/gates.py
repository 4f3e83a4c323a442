"""A gate is a claim with a threshold, stated before any answer is seen."""

from collections.abc import Collection, Iterator, Sequence

import msgspec

from trials.core.errors import quoted, suggestion
from trials.core.formats.values import Name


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


def gate_faults(
    gates: Sequence[Gate], arms: Sequence[str], metrics: Sequence[str], errors: Collection[str]
) -> Iterator[str]:
    """`errors` are those of the metrics that are error rates."""
    for index, gate in enumerate(gates):
        yield from (f"gates[{index}]: {fault}" for fault in _gate_faults(gate, arms, metrics, errors))
        if any(gate.name == earlier.name for earlier in gates[:index]):
            yield f"gates[{index}]: the name {quoted(gate.name)} is used twice."


def _gate_faults(gate: Gate, arms: Sequence[str], metrics: Sequence[str], errors: Collection[str]) -> Iterator[str]:
    if not gate.name.isprintable():
        yield "its name holds a control character."
    if gate.metric not in metrics:
        yield f"there is no metric {quoted(gate.metric)}.{suggestion(gate.metric, metrics)}"
    for name in (gate.arm, gate.versus):
        if name is not None and name not in arms:
            yield f"{quoted(name)} is not one of the protocol's arms."
    if gate.versus == gate.arm:
        yield "an arm cannot be compared with itself."
    if gate.versus is not None and gate.metric in errors:
        yield 'a gate on an error rate is on the arm\'s own rate, so it takes no "versus".'
    margins = [margin for margin in (gate.above, gate.below) if margin is not None]
    if len(margins) != 1:
        yield 'give exactly one of "above" and "below".'
    elif not (0 if gate.versus is None else -1) <= margins[0] <= 1:
        yield f"the margin {margins[0]:g} is out of range. It is a fraction: five points is 0.05."
