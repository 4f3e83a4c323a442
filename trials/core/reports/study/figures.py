"""The figures that a study's report adds. A new field needs a default, so that stored reports can still be read."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct, field

from trials.core.memory.effort import MemoryStats
from trials.core.reports.figures import AmendmentNote, ArmContrast, ArmEstimates, Estimates
from trials.core.stats.values import FieldAgreement, Rate


class Share(Struct, kw_only=True):
    successes: int
    trials: int


class ErrorRate(Rate, kw_only=True):
    without_answer: int


class Times(Struct):
    lower_quartile: float | None
    median: float | None
    upper_quartile: float | None
    total: float


class StudyArm(ArmEstimates, kw_only=True):
    oracle: Rate
    errors: dict[str, ErrorRate]
    decisions: int
    # Decisions, by cause.
    failures: dict[str, int]
    # Targets, by keyed action and then by given action.
    confusion: dict[str, dict[str, int]]
    both_of_a_pair: Share
    seconds: Times
    # Whether it showed a memory's own words.
    rewritten: bool = False
    # Decisions that were grounded on those words, and not on their sources. None without the companion arm.
    right_only_as_rewritten: int | None = None


class Ending(Struct):
    outcome: str
    trials: int
    by_arm: dict[str, int]


class BaselineCounts(Struct):
    name: str
    histories: int
    primary: int
    action_only: int


class Breakdown(Share, kw_only=True):
    median_seconds: float | None
    by_arm: dict[str, Share]


class OfKind(Breakdown, kw_only=True):
    kind: str


class OfReader(Breakdown, kw_only=True):
    reader: str


class StudyEstimates(Estimates, kw_only=True):
    conditions: Sequence[StudyArm] = field(name="arms")
    # Every amendment, a withdrawal included, makes a new one.
    version: int
    slug: str
    question: str
    corpus: str
    status: str
    readers: str
    model: str | None
    lock_hash: str
    cautions: list[str]
    word_cap: int
    closed: bool
    unblinded_early: bool
    score_version: int
    amendments: list[AmendmentNote]
    planned: int
    flow: list[Ending]
    # A replacement may have answered those trials since, so the flow need not show them.
    erased_answers: int
    baselines: list[BaselineCounts]
    kinds: list[OfKind]
    by_reader: list[OfReader]
    agreement: dict[str, FieldAgreement]
    # The outcome that goes before the primary one, since a memory that names no sources can earn it too.
    lead_metric: str = "action_only"
    lead_contrasts: list[ArmContrast] = []
    memories: list[MemoryStats] = []


class CellRate(NamedTuple):
    """For comparing studies. It is stored as a list, so no field may move."""

    arm: str
    history: str
    # Nothing reads it, and only an earlier release's analyses have one.
    fingerprint: str
    family: str
    primary: float
