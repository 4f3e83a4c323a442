import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import Any, NamedTuple

from trials.core.formats.tables import plain
from trials.core.stats.values import Rate
from trials.presentation.charts.base import COLOURS, Chart, clipped

_LEFT = 48
_GAP = 16
_INSET = 22
_PLOT_HEIGHT = 180
_PANEL_PITCH = _PLOT_HEIGHT + 54
_NARROWEST_PANEL = 240
_PHONE_WIDTH = 340
_MOST_TICKS = 5
_LETTER_WIDTH = 6.6
# In an order that keeps the two blues apart.
_COLOURS = [COLOURS[index] for index in (1, 2, 5, 4, 3, 0, 6, 7, 8, 9)]
# Each is drawn from its centre. They tell the lines apart in a paper that is printed in grey.
_MARKERS = (
    "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "m-3.5-3.5h7v7h-7z",
    "m0-5l4.5 8h-9z",
    "m0-5l5 5l-5 5l-5-5z",
    "m0 5l4.5-8h-9z",
    "m-1.5-4.5h3v3h3v3h-3v3h-3v-3h-3v-3h3z",
)


class Curve(NamedTuple):
    name: str
    # For what is no rival of the others, such as a ceiling.
    dashed: bool
    # Each with its place on the axis, which is above zero.
    points: Sequence[tuple[float, Rate]]


@dataclass
class CurveChart(Chart):
    """Rates with their 95% intervals against a logarithmic axis, in panels that share both scales."""

    title: str
    axis: str
    panels: Mapping[str, Sequence[Curve]]
    captions: Sequence[str]
    # The only places on the axis that have points. The curves are set a little apart there, so that none is hidden.
    steps: Sequence[int] = ()
    width: int = Chart.width
    template = "charts/curves.svg"
    phone_template = "charts/curves_phone.html"
    axis_height = 58

    def __post_init__(self) -> None:
        self._right = self.width - 10
        curves = [curve for panel in self.panels.values() for curve in panel]
        self._dashed = {curve.name: curve.dashed for curve in curves}
        self._ticks = self.steps or _round_ticks([x for curve in curves for x, _ in curve.points])
        self._columns = min(len(self.panels), self.width // _NARROWEST_PANEL)
        self._panel_width = (self._right - _LEFT + _GAP) // self._columns - _GAP
        self._top = max(entry["y"] for entry in self.legend()) + 42
        self.bottom = self._top + (ceil(len(self.panels) / self._columns) - 1) * _PANEL_PITCH + _PLOT_HEIGHT
        self.middle = (_LEFT + self._right) // 2

    def for_a_phone(self) -> "CurveChart":
        """One panel to a row. The page prints the title and the captions as text."""
        return dataclasses.replace(self, captions=(), width=_PHONE_WIDTH)

    def _look(self, name: str) -> dict[str, str]:
        number = list(self._dashed).index(name)
        return {
            "colour": _COLOURS[number % len(_COLOURS)],
            "marker": _MARKERS[number % len(_MARKERS)],
            "dashes": "5 4" if self._dashed[name] else "none",
        }

    def legend(self) -> Iterator[dict[str, Any]]:
        x = _LEFT
        y = 42
        for name in self._dashed:
            width = 58 + round(_LETTER_WIDTH * len(plain(name)))
            if x + width > self._right and x > _LEFT:
                x = _LEFT
                y += 18
            yield {"name": plain(name), "x": x, "y": y, **self._look(name)}
            x += width

    def drawn(self) -> Iterator[dict[str, Any]]:
        longest_name = int(self._panel_width / _LETTER_WIDTH / 1.1)
        for number, (name, curves) in enumerate(self.panels.items()):
            row, column = divmod(number, self._columns)
            left = _LEFT + column * (self._panel_width + _GAP)
            bottom = self._top + row * _PANEL_PITCH + _PLOT_HEIGHT
            yield {
                "name": clipped(name, longest_name),
                "left": left,
                "right": left + self._panel_width,
                "top": bottom - _PLOT_HEIGHT,
                "bottom": bottom,
                "has_labels": column == 0,
                "levels": [(_y(bottom, percent / 100), f"{percent}%") for percent in range(0, 101, 25)],
                "ticks": [(self._x(left, tick), _label(tick)) for tick in self._labelled_ticks()],
                "curves": [self._curve(curve, left, bottom) for curve in curves],
            }

    def _labelled_ticks(self) -> Sequence[float]:
        room = self._panel_width // (12 + round(_LETTER_WIDTH * max(len(_label(tick)) for tick in self._ticks)))
        return self._ticks[:: ceil(len(self._ticks) / room)]

    def _x(self, left: int, value: float) -> int:
        low = log10(self._ticks[0])
        share = (log10(value) - low) / (log10(self._ticks[-1]) - low)
        return round(left + _INSET + share * (self._panel_width - 2 * _INSET))

    def _curve(self, curve: Curve, left: int, bottom: int) -> dict[str, Any]:
        count = len(self._dashed)
        apart = min(6, 2 * (_INSET - 4) / count) if self.steps else 0
        shift = round(apart * (list(self._dashed).index(curve.name) - (count - 1) / 2))
        points = [
            {
                "x": self._x(left, x) + shift,
                "y": _y(bottom, rate.estimate or 0),
                "ends": [_y(bottom, end) for end in rate.interval or ()],
            }
            for x, rate in curve.points
        ]
        return {"points": points, **self._look(curve.name)}


def _y(bottom: int, share: float) -> int:
    return round(bottom - _PLOT_HEIGHT * share)


def _round_ticks(values: Sequence[float]) -> list[float]:
    """From just below the values to just above: at 1, 2 and 5, or where those are too many, at powers of ten."""
    powers = range(floor(log10(min(values))) - 1, ceil(log10(max(values))) + 2)
    for digits in ((1, 2, 5), (1,)):
        ticks = [float(f"{digit}e{power}") for power in powers for digit in digits]
        low = max(tick for tick in ticks if tick <= min(values))
        high = min(tick for tick in ticks if tick >= max(values) and tick > low)
        ticks = [tick for tick in ticks if low <= tick <= high]
        if len(ticks) <= _MOST_TICKS:
            break
    return ticks


def _label(tick: float) -> str:
    return f"{tick:,.{max(0, -floor(log10(tick)))}f}"
