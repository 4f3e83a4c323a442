"""The figures that every report has. Their JSON says "arm" for a condition and "families" for clusters.

Stored reports and bundles are read with these types, so a new field needs a default.
"""

from collections.abc import Sequence

from msgspec import UNSET, Struct, UnsetType, field

from trials.core.stats.values import Contrast, Estimate, Rate, Verdict

# The metric of a success.
PRIMARY = "primary"


class ArmEstimates(Rate, kw_only=True):
    """Its own rate is that of success."""

    condition: str = field(name="arm")
    label: str | None
    # The task's other metrics.
    outcomes: dict[str, Rate]


class GateResult(Estimate, kw_only=True):
    """A gate, its rate or its contrast, and its verdict."""

    name: str
    metric: str
    arm: str
    versus: str | None
    above: float | None
    below: float | None
    verdict: Verdict
    successes: int | UnsetType = UNSET
    trials: int | UnsetType = UNSET
    p: float | UnsetType | None = UNSET
    # With every correction, exclusion and retry set aside. None if there has been none.
    as_locked: "GateResult | UnsetType | None" = UNSET
    # With the excluded readers put back, and every other amendment standing. Unset if none is excluded.
    with_every_reader: "GateResult | UnsetType" = UNSET

    @property
    def side(self) -> str:
        return "above" if self.below is None else "below"

    @property
    def margin(self) -> float:
        return self.above or self.below or 0.0

    @property
    def conditions(self) -> list[str]:
        return [self.arm, self.versus] if self.versus else [self.arm]


class ArmContrast(Contrast, kw_only=True):
    condition: str = field(name="arm")
    versus: str
    p_holm: float | None
    exploratory: bool


class Estimates(Struct, kw_only=True):
    clusters: int = field(name="families")
    conditions: Sequence[ArmEstimates] = field(name="arms")
    gates: Sequence[GateResult]
    # Between every two conditions that no gate compares.
    contrasts: Sequence[ArmContrast]
    # Such as "partial". They go wherever a figure goes.
    flags: list[str] = []


class AmendmentNote(Struct):
    kind: str
    at: str
    history: str | None
    text: str
    reader: str | None = None

    @property
    def subject(self) -> str | None:
        return self.history or self.reader
