"""What goes into the statistics, and what comes out. An undefined figure is None, beside its reason."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import UNSET, Struct, UnsetType, field

Verdict = Literal["MET", "NOT_MET", "INCONCLUSIVE", "NOT_TESTED"]
Interval = tuple[float, float]
_LEVEL = 0.05


class Observation(NamedTuple):
    """One trial's value of one metric. Only observations in different clusters count as independent."""

    cluster: str
    sample: str
    reader: str
    value: float


Observed = Sequence[Observation]


class Estimate(Struct, kw_only=True):
    estimate: float | None
    # 95%, over clusters.
    interval: Interval | None
    # Reports were released with the revision task's word for these.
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
        if self.p_holm is None or self.p_holm >= _LEVEL or not self.contrast.estimate:
            return 0
        if (over_readers := self.contrast.reader_interval) and over_readers[0] <= 0 <= over_readers[1]:
            return 0
        return 1 if self.contrast.estimate > 0 else -1


class FieldAgreement(Struct):
    n: int
    raw: float | None
    alpha: float | None
    intervals: dict[str, tuple[float, float] | None]
    reasons: dict[str, str]
    reason: str | None
    kappa: float | UnsetType | None = UNSET
    ac1: float | UnsetType | None = UNSET
