"""Power analysis: a gate's chance of passing, before any data. The variances are assumptions, as the planner says.

A lead is how far the true value is on the passing side of the gate's margin.
"""

from bisect import bisect_left
from collections.abc import Callable
from math import ceil, sqrt
from typing import NamedTuple

from scipy import special

from trials.core.stats.estimates import TAIL, t_quantile
from trials.core.stats.values import Gate

_TARGET_POWER = 0.8
_MAX_FAMILIES = 100_000

# The standard deviation of the true difference between families, and between readers.
_FAMILY_SD = 0.07
_READER_SD = 0.05
# The variance of a difference on one history: the arms' own part, and the part that more readers average away.
_ARMS_VARIANCE = 0.15
_READING_VARIANCE = 0.10
# The variance of a difference between trials on two histories, which is largest at a rate of one half.
_UNPAIRED_VARIANCE = 0.5
_FAMILY_CORRELATION = 0.05


class Size(NamedTuple):
    """The size of a design. For a gate on an error rate, only the families and histories that can show it count."""

    families: int
    # Histories per family under one arm.
    histories_a_family: float
    paired: bool
    overlap: int
    # A model counts as one reader.
    readers: int


class Power(NamedTuple):
    """A gate's power. `assumed` and `detectable` are true differences or rates, and `detectable` has 80% power."""

    assumed: float
    chance: float
    detectable: float | None
    families_needed: int | None


def sample_size(variance: float, difference: float) -> int:
    """Return the sample size for 80% power.

    This is the normal approximation in Miller (2024), Adding Error Bars to Evals.
    """
    quantiles = float(special.ndtri(1 - TAIL) + special.ndtri(_TARGET_POWER))
    return round(quantiles**2 * variance / difference**2)


def power_of(gate: Gate, size: Size, gain: float) -> Power:
    """Compute a gate's power.

    A gate on one arm assumes a true rate that leads by `gain`, or by half the way to 0 or 1 if that is less.
    """
    sign = 1 if gate.below is None else -1
    margin = gate.margin
    needed = None
    room = 1 - margin if sign > 0 else margin + bool(gate.versus)
    if gate.versus:
        lead = gain - sign * margin
        chance = _contrast_chance(size)
        needed = _families_needed(size, lead)
    else:
        lead = min(gain, room / 2)
        chance = _rate_chance(gate, size)
    if size.families < 2:
        return Power(margin + sign * lead, 0, None, needed)
    least = _min_detectable_lead(chance, room)
    return Power(margin + sign * lead, chance(lead), None if least is None else margin + sign * least, needed)


def _families_needed(size: Size, lead: float) -> int | None:
    """Return the fewest families that give 80% power, with the same histories per family and readers in proportion."""
    if lead <= 1e-6 or not size.families:
        return None

    def is_enough(families: int) -> bool:
        readers = ceil(size.readers * families / size.families) if size.readers > 1 else 1
        return _contrast_chance(size._replace(families=families, readers=readers))(lead) >= _TARGET_POWER

    fewest = max(2, sample_size(_family_variance(size), lead))
    candidates = range(fewest, max(fewest, _MAX_FAMILIES))
    index = bisect_left(candidates, True, key=is_enough)
    return candidates[index] if index < len(candidates) else None


def _family_variance(size: Size) -> float:
    one_history = _ARMS_VARIANCE + _READING_VARIANCE / size.overlap if size.paired else _UNPAIRED_VARIANCE
    return _FAMILY_SD**2 + one_history / size.histories_a_family


def _contrast_chance(size: Size) -> Callable[[float], float]:
    """Return power as a function of the lead. The family and reader intervals must both pass, so the weaker counts."""
    clusters = [(size.families, _family_variance(size))]
    if size.readers > 1:
        trials_an_arm = size.families * size.histories_a_family * size.overlap / size.readers
        clusters.append((size.readers, _READER_SD**2 + _UNPAIRED_VARIANCE / trials_an_arm))

    def passing(count: int, variance: float, lead: float) -> float:
        shift = lead / sqrt(variance / count)
        failing = float(special.nctdtr(count - 1, shift, t_quantile(count - 1)))
        return 1 - failing if 0 <= failing <= 1 else float(shift > 0)  # Far out in a tail, SciPy gives NaN.

    return lambda lead: min(passing(count, variance, lead) for count, variance in clusters)


def _rate_chance(gate: Gate, size: Size) -> Callable[[float], float]:
    """Return an exact binomial test's power as a function of the lead.

    The sample size is the effective one over families or over readers, whichever is smaller.
    """
    each = size.histories_a_family
    histories = size.families * each
    effective_sizes = [(histories / (1 + max(0, each - 1) * _FAMILY_CORRELATION), size.families)]
    if size.readers > 1:
        trials = histories * size.overlap
        effective_sizes.append((trials / (1 + trials / size.readers * _READER_SD**2 / 0.25), size.readers))
    count = int(min(_shrunk(n, clusters) for n, clusters in effective_sizes))
    bound = gate.margin if gate.below is not None else 1 - gate.margin
    most = int((special.bdtr(range(count + 1), count, bound) < TAIL).sum()) - 1
    return lambda lead: float(special.bdtr(most, count, max(0, bound - lead))) if most >= 0 else 0.0


def _shrunk(size: float, clusters: int) -> float:
    """Shrink a sample size as `rate_interval` does when the clusters are few."""
    return size * min(1, t_quantile(max(1, size - 1)) / t_quantile(max(1, clusters - 1))) ** 2


def _min_detectable_lead(chance: Callable[[float], float], room: float) -> float | None:
    if chance(room) < _TARGET_POWER:
        return None
    low = 0.0
    high = room
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if chance(middle) < _TARGET_POWER else (low, middle)
    return high
