"""The inputs and outputs of the statistics. An undefined estimate is None, and comes with a reason."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import UNSET, Struct, UnsetType, field

from trials.core.errors import Fault, quoted, suggestion
from trials.core.formats.text import Name

Verdict = Literal["MET", "NOT_MET", "INCONCLUSIVE", "NOT_TESTED"]
Interval = tuple[float, float]
_SIGNIFICANCE_LEVEL = 0.05


class Observation(NamedTuple):
    """One trial's value of one metric. Only observations in different clusters count as independent."""

    cluster: str
    sample: str
    reader: str
    value: float


Observed = Sequence[Observation]


class Estimate(Struct, kw_only=True):
    estimate: float | None
    # The 95% confidence interval, over clusters.
    interval: Interval | None
    # Stored reports use the revision task's word for clusters.
    clusters: int = field(name="families")
    reason: str | None
    reader_interval: Interval | None
    reader_reason: str | None


class Rate(Estimate, kw_only=True):
    successes: int
    trials: int


class Contrast(Estimate, kw_only=True):
    # Two-sided, against no difference.
    p: float | None


class Tested(NamedTuple):
    contrast: Contrast
    # Two-sided, with Holm's correction. None if every cluster is tied, or there are fewer than two.
    p_holm: float | None

    @property
    def direction(self) -> int:
        """1 if the first side is significantly higher, -1 if it is significantly lower, and otherwise 0."""
        if self.p_holm is None or self.p_holm >= _SIGNIFICANCE_LEVEL or not self.contrast.estimate:
            return 0
        if (over_readers := self.contrast.reader_interval) and over_readers[0] <= 0 <= over_readers[1]:
            return 0
        return 1 if self.contrast.estimate > 0 else -1


class FieldAgreement(Struct):
    n: int
    raw: float | None
    alpha: float | None
    intervals: dict[str, Interval | None]
    reasons: dict[str, str]
    reason: str | None
    kappa: float | UnsetType | None = UNSET
    ac1: float | UnsetType | None = UNSET


class Gate(Struct, frozen=True, forbid_unknown_fields=True):
    """A threshold on one arm's rate or, with `versus`, on the difference between two arms."""

    name: Name
    metric: str
    arm: str
    versus: str | None = None
    above: float | None = None
    below: float | None = None

    @property
    def side(self) -> str:
        return "above" if self.below is None else "below"

    @property
    def margin(self) -> float:
        return self.below if self.below is not None else self.above or 0.0


def gate_faults(
    gates: Sequence[Gate], arms: Sequence[str], metrics: Sequence[str], errors: Collection[str]
) -> Iterator[Fault]:
    """Yield what is wrong with a protocol's gates. `errors` names the metrics that are error rates."""
    for index, gate in enumerate(gates):
        yield from (Fault(f"gates[{index}]", cause) for cause in _gate_faults(gate, arms, metrics, errors))
        if any(gate.name == earlier.name for earlier in gates[:index]):
            yield Fault(f"gates[{index}]", f"the name {quoted(gate.name)} is used twice.")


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
