from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil, floor
from typing import Any, NamedTuple

from trials.core.formats.tables import Percent, Points, plain
from trials.core.stats.values import Estimate
from trials.presentation.charts.base import Chart, clipped

_LEFT = 250
_RIGHT = 610
_TOP = 62
_PITCH = 40
_LONGEST_NAME = 40
_LONGEST_DETAIL = 52


class ForestRow(NamedTuple):
    name: str
    detail: str
    figure: Estimate
    # A gate's margin, or the oracle's rate.
    threshold: float | None = None
    verdict: str = ""


@dataclass
class ForestChart(Chart):
    """Estimates with their 95% intervals, on a scale that always shows zero."""

    title: str
    entries: Sequence[ForestRow]
    threshold_name: str
    captions: Sequence[str]
    differences: bool

    clusters: str = "families"

    template = "charts/forest.svg"
    phone_template = "charts/forest_phone.html"
    left = _LEFT
    right = _RIGHT
    top = _TOP - 6

    def __post_init__(self) -> None:
        self.bottom = _TOP + _PITCH * len(self.entries)
        # An interval over a few readers can be wider than any rate can be, so it does not stretch the scale.
        values = [v for t in self.entries for v in (t.figure.estimate, t.threshold, *(t.figure.interval or ())) if v]
        low = max(-1, min([0, *values]))
        high = min(1, max([0.05, *values]))
        self._step = next(step for step in (0.02, 0.05, 0.1, 0.2, 0.5) if (high - low) / step <= 5)
        self._steps = range(floor(low / self._step), ceil(high / self._step - 1e-9) + 1)

    def _x(self, value: float) -> int:
        share = (value / self._step - self._steps[0]) / (len(self._steps) - 1)
        return round(_LEFT + (_RIGHT - _LEFT) * min(1, max(0, share)))

    @property
    def has_readers(self) -> bool:
        return any(entry.figure.reader_interval for entry in self.entries)

    def ticks(self) -> Iterator[dict[str, Any]]:
        for number in self._steps:
            label = f"{number * self._step * 100:.0f}{'' if self.differences else '%'}".replace("-", "\u2212")
            yield {"x": self._x(number * self._step), "label": label, "is_zero": number == 0}

    def rows(self) -> Iterator[dict[str, Any]]:
        for number, (name, detail, figure, threshold, verdict) in enumerate(self.entries):
            estimate = figure.estimate
            shown = Points if self.differences else Percent
            yield {
                "name": clipped(plain(name), _LONGEST_NAME),
                "detail": clipped(plain(detail), _LONGEST_DETAIL),
                "whole_name": plain(name),
                "whole_detail": plain(detail),
                "y": _TOP + _PITCH * number + 16,
                "point": None if estimate is None else self._x(estimate),
                "threshold": None if threshold is None else self._x(threshold),
                "interval": [self._x(end) for end in figure.interval or ()],
                "reader_interval": [self._x(end) for end in figure.reader_interval or ()],
                "value": "no data" if estimate is None else str(shown(estimate)),
                "verdict": plain(verdict) or ("no interval" if estimate is not None and not figure.interval else ""),
            }
