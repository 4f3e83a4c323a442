"""What the checks found of a corpus."""

from msgspec import UNSET, Struct, UnsetType


class ErrorCount(Struct):
    count: int
    of: int


class CheckVerdict(Struct):
    check: str
    passed: bool
    detail: str
    histories: list[str]
    accuracy: float | UnsetType | None = UNSET
    binding: bool | UnsetType = UNSET

    @property
    def is_a_measurement(self) -> bool:
        return self.accuracy is not UNSET


class SupportPoint(Struct):
    at: int
    support_in_packet: int


class OracleRow(Struct):
    arm: str
    label: str | None
    histories: int
    # Both are None for an arm in a memory's own words, which the oracle cannot read.
    grounded: int | None
    support_in_packet: int | None
    errors: dict[str, ErrorCount]
    lost: dict[str, ErrorCount]
    by_word_cap: list[SupportPoint]
    by_length: list[SupportPoint]
    # The mean over histories.
    evidence_share: float | None = None
    # The same with every source that a memory names. None unless it names more than fit the cap.
    claimed_share: float | None = None
    # On threads: of the needed records that have each obstacle, those that the packets hold with their context.
    kept_by_obstacle: dict[str, ErrorCount] = {}


class BaselineRow(Struct):
    name: str
    histories: int
    grounded: int
    action_only: int
    errors: dict[str, ErrorCount]


class Checks(Struct):
    status: str
    stale: bool
    word_cap: int
    histories: int
    unscorable: list[str]
    preflight: list[CheckVerdict]
    oracle: list[OracleRow]
    baselines: list[BaselineRow]
    limits: list[str]

    @property
    def failed(self) -> list[str]:
        return [row.check for row in self.preflight if not row.passed]
