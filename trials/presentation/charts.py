"""Geometry for SVG charts. They are drawn by templates, so they cost no plotting library in a request."""

import dataclasses
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import Any, NamedTuple

from django.http import StreamingHttpResponse
from django.template.loader import render_to_string

from trials.core.formats.tables import Percent, Points, plain
from trials.core.memory.built_in import title_of
from trials.core.stats.values import Estimate, Rate
from trials.core.tasks.revision.instructions import LIMITS
from trials.presentation.downloads import attachment

# Okabe and Ito's palette, which stays distinct for colour-blind readers, with grey in place of black and yellow.
# The last three, for the few charts that need more, are from Paul Tol's muted palette.
COLOURS = ("#56b4e9", "#0072b2", "#e69f00", "#d55e00", "#cc79a7", "#009e73", "#8c8c8c", "#7a68c9", "#999933", "#aa4499")


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


class Chart:
    """The base of every chart. `bottom` is where the plot ends, and the axis and the captions go below that."""

    template: str
    # If set, a narrow screen gets this template in place of the SVG, whose text would be too small to read.
    phone_template = ""
    title: str
    captions: Sequence[str]
    bottom: int
    width = 720
    axis_height = 40
    limits: Sequence[str] = LIMITS

    def caption_lines(self) -> Iterator[dict[str, Any]]:
        lines = (line for caption in self.captions for line in textwrap.wrap(caption, 115))
        return ({"text": text, "y": self.bottom + self.axis_height + 15 * index} for index, text in enumerate(lines))

    @property
    def height(self) -> int:
        return self.bottom + self.axis_height + 15 * len(list(self.caption_lines()))

    def as_svg(self) -> str:
        return render_to_string(self.template, {"chart": self})


def chart_download(chart: Chart, filename: str) -> StreamingHttpResponse:
    return attachment([chart.as_svg().encode()], filename, "image/svg+xml")


_BARS_LEFT = 215
_PLOT_WIDTH = 400
_BARS_LONGEST_NAME = 29
_LEGEND = 35
_BELOW_THE_LEGEND = 31
_BAR = 14
_GAP = 16
# With more series than this, rows of zeros would hide the bars.
_MOST_WITH_EMPTY_ONES = 4


class Bar(NamedTuple):
    part: int
    whole: int


class BarGroup(NamedTuple):
    # An arm's identifier.
    name: str
    warning: str | None
    bars: Sequence[Bar]


@dataclass
class BarChart(Chart):
    """Horizontal bars on a fixed scale of 0 to 100%, each labelled with its numerator and denominator."""

    title: str
    series: Sequence[str]
    groups: Sequence[BarGroup]
    captions: Sequence[str]

    template = "charts/bars.svg"
    phone_template = "charts/bars_phone.html"
    left = _BARS_LEFT

    @property
    def _pitch(self) -> int:
        return len(self._drawn) * (_BAR + 2) + _GAP

    def __post_init__(self) -> None:
        every = range(len(self.series))
        occurring = [index for index in every if any(group.bars[index].part for group in self.groups)]
        # Indexes into `series`, so that each series keeps its colour when empty ones are left out.
        self._drawn = occurring if occurring and len(every) > _MOST_WITH_EMPTY_ONES else list(every)
        self._first_bar = max(entry["y"] for entry in self.legend()) + _BELOW_THE_LEGEND
        self.top = self._first_bar - 8
        self.bottom = self.top + len(self.groups) * self._pitch

    def legend(self) -> Iterator[dict[str, Any]]:
        x = _BARS_LEFT
        y = _LEGEND
        for index in self._drawn:
            name = self.series[index]
            if x + 16 + 7 * len(name) > self.width:
                x = _BARS_LEFT
                y += 18
            yield {"name": name, "x": x, "y": y, "fill": COLOURS[index]}
            x += 32 + 7 * len(name)

    def ticks(self) -> Iterator[dict[str, Any]]:
        for percent in range(0, 101, 25):
            yield {"x": _BARS_LEFT + _PLOT_WIDTH * percent // 100, "label": f"{percent}%"}

    def rows(self) -> Iterator[dict[str, Any]]:
        for number, group in enumerate(self.groups):
            top = self._first_bar + number * self._pitch
            bars = [
                {
                    "y": top + row * (_BAR + 2),
                    "width": round(_PLOT_WIDTH * bar.part / bar.whole) if bar.whole else 0,
                    "percent": round(100 * bar.part / bar.whole) if bar.whole else 0,
                    "series": self.series[index],
                    "fill": COLOURS[index],
                    "label": f"{bar.part}/{bar.whole}",
                }
                for row, (index, bar) in enumerate((index, group.bars[index]) for index in self._drawn)
            ]
            middle = top + len(self._drawn) * (_BAR + 2) // 2
            yield {
                "name": clipped(title_of(group.name), _BARS_LONGEST_NAME),
                "group": group,
                "y": middle + (-3 if group.warning else 3),
                "bars": bars,
            }


_FOREST_LEFT = 250
_FOREST_RIGHT = 610
_FOREST_TOP = 62
_PITCH = 40
_FOREST_LONGEST_NAME = 40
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
    left = _FOREST_LEFT
    right = _FOREST_RIGHT
    top = _FOREST_TOP - 6

    def __post_init__(self) -> None:
        self.bottom = _FOREST_TOP + _PITCH * len(self.entries)
        # An interval over a few readers can be wider than any rate can be, so it does not stretch the scale.
        values = [v for t in self.entries for v in (t.figure.estimate, t.threshold, *(t.figure.interval or ())) if v]
        low = max(-1, min([0, *values]))
        high = min(1, max([0.05, *values]))
        self._step = next(step for step in (0.02, 0.05, 0.1, 0.2, 0.5) if (high - low) / step <= 5)
        self._steps = range(floor(low / self._step), ceil(high / self._step - 1e-9) + 1)

    def _x(self, value: float) -> int:
        share = (value / self._step - self._steps[0]) / (len(self._steps) - 1)
        return round(_FOREST_LEFT + (_FOREST_RIGHT - _FOREST_LEFT) * min(1, max(0, share)))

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
                "name": clipped(plain(name), _FOREST_LONGEST_NAME),
                "detail": clipped(plain(detail), _LONGEST_DETAIL),
                "whole_name": plain(name),
                "whole_detail": plain(detail),
                "y": _FOREST_TOP + _PITCH * number + 16,
                "point": None if estimate is None else self._x(estimate),
                "threshold": None if threshold is None else self._x(threshold),
                "interval": [self._x(end) for end in figure.interval or ()],
                "reader_interval": [self._x(end) for end in figure.reader_interval or ()],
                "value": "no data" if estimate is None else str(shown(estimate)),
                "verdict": plain(verdict) or ("no interval" if estimate is not None and not figure.interval else ""),
            }


_CURVES_LEFT = 48
_INSET = 22
_PLOT_HEIGHT = 180
_PANEL_PITCH = _PLOT_HEIGHT + 54
_NARROWEST_PANEL = 240
_PHONE_WIDTH = 340
_MOST_TICKS = 5
_LETTER_WIDTH = 6.6
# The palette, in an order that keeps the two blues apart.
_COLOURS = [COLOURS[index] for index in (1, 2, 5, 4, 3, 0, 6, 7, 8, 9)]
# SVG paths of the markers, each drawn from its centre. They tell the lines apart in a paper printed in grey.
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
    # True for an arm that takes no rank, such as a ceiling.
    dashed: bool
    # Each point's x, which must be above zero on a logarithmic axis, and its rate.
    points: Sequence[tuple[float, Rate]]


@dataclass
class CurveChart(Chart):
    """Rates with their 95% intervals against a logarithmic axis, in panels that share both scales."""

    title: str
    axis: str
    panels: Mapping[str, Sequence[Curve]]
    captions: Sequence[str]
    # If all points are at a few x values, these are they. The curves are offset there, so that none is hidden.
    steps: Sequence[int] = ()
    # Labels for the steps, in place of their values.
    step_names: Sequence[str] = ()
    # Every name that could have a curve, so that each has one look in all of a report's charts.
    names: Sequence[str] = ()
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
        self._panel_width = (self._right - _CURVES_LEFT + _GAP) // self._columns - _GAP
        self._top = max(entry["y"] for entry in self.legend()) + 42
        self.bottom = self._top + (ceil(len(self.panels) / self._columns) - 1) * _PANEL_PITCH + _PLOT_HEIGHT
        self.middle = (_CURVES_LEFT + self._right) // 2

    def for_a_phone(self) -> "CurveChart":
        """Return a narrow copy with one panel to a row. The page prints the title and the captions as text."""
        return dataclasses.replace(self, captions=(), width=_PHONE_WIDTH)

    def _look(self, name: str) -> dict[str, str]:
        number = list(self.names or self._dashed).index(name)
        return {
            "colour": _COLOURS[number % len(_COLOURS)],
            "marker": _MARKERS[number % len(_MARKERS)],
            "dashes": "5 4" if self._dashed[name] else "none",
        }

    def legend(self) -> Iterator[dict[str, Any]]:
        x = _CURVES_LEFT
        y = 42
        for name in self._dashed:
            width = 58 + round(_LETTER_WIDTH * len(plain(name)))
            if x + width > self._right and x > _CURVES_LEFT:
                x = _CURVES_LEFT
                y += 18
            yield {"name": plain(name), "x": x, "y": y, **self._look(name)}
            x += width

    def drawn(self) -> Iterator[dict[str, Any]]:
        longest_name = int(self._panel_width / _LETTER_WIDTH / 1.1)
        for number, (name, curves) in enumerate(self.panels.items()):
            row, column = divmod(number, self._columns)
            left = _CURVES_LEFT + column * (self._panel_width + _GAP)
            bottom = self._top + row * _PANEL_PITCH + _PLOT_HEIGHT
            yield {
                "name": clipped(name, longest_name),
                "left": left,
                "right": left + self._panel_width,
                "top": bottom - _PLOT_HEIGHT,
                "bottom": bottom,
                "has_labels": column == 0,
                "levels": [(_y(bottom, percent / 100), f"{percent}%") for percent in range(0, 101, 25)],
                "ticks": [(self._x(left, tick), self._label(tick)) for tick in self._labelled_ticks()],
                "curves": [self._curve(curve, left, bottom) for curve in curves],
            }

    def _label(self, tick: float) -> str:
        if self.step_names:
            return self.step_names[list(self._ticks).index(tick)]
        return f"{tick:,.{max(0, -floor(log10(tick)))}f}"

    def _labelled_ticks(self) -> Sequence[float]:
        if self.step_names:
            return self._ticks
        room = self._panel_width // (12 + round(_LETTER_WIDTH * max(len(self._label(tick)) for tick in self._ticks)))
        return self._ticks[:: ceil(len(self._ticks) / room)]

    def _x(self, left: int, value: float) -> int:
        low = log10(self._ticks[0])
        share = (log10(value) - low) / (log10(self._ticks[-1]) - low) if len(self._ticks) > 1 else 0.5
        return round(left + _INSET + share * (self._panel_width - 2 * _INSET))

    def _curve(self, curve: Curve, left: int, bottom: int) -> dict[str, Any]:
        count = len(self._dashed)
        apart = min(6, 2 * (_INSET - 4) / count) if self.steps else 0
        shift = round(apart * (list(self._dashed).index(curve.name) - (count - 1) / 2))
        look = self._look(curve.name)
        line = bars = markers = ""
        for value, rate in curve.points:
            x, y = self._x(left, value) + shift, _y(bottom, rate.estimate or 0)
            line += f"{x},{y} "
            markers += f"M{x} {y}{look['marker']}"
            if rate.interval:
                low, high = (_y(bottom, end) for end in rate.interval)
                bars += f"M{x - 2} {low}h4m-2 0V{high}m-2 0h4"
        return {"line": line, "bars": bars, "markers": markers, **look}


def _y(bottom: int, share: float) -> int:
    return round(bottom - _PLOT_HEIGHT * share)


def _round_ticks(values: Sequence[float]) -> list[float]:
    """Return ticks that enclose the values: at 1, 2 and 5 times a power of ten or, if too many, at the powers."""
    powers = range(floor(log10(min(values))) - 1, ceil(log10(max(values))) + 2)
    for digits in ((1, 2, 5), (1,)):
        ticks = [float(f"{digit}e{power}") for power in powers for digit in digits]
        low = max(tick for tick in ticks if tick <= min(values))
        high = min(tick for tick in ticks if tick >= max(values) and tick > low)
        ticks = [tick for tick in ticks if low <= tick <= high]
        if len(ticks) <= _MOST_TICKS:
            break
    return ticks


_LINES_LEFT = 56
_LINES_RIGHT = 470
_LINES_TOP = 44
_HEIGHT = 240


class Line(NamedTuple):
    name: str
    warning: str | None
    counts: Sequence[int]


@dataclass
class LineChart(Chart):
    """Counts out of one `whole`, at evenly spaced `steps`."""

    title: str
    axis: str
    steps: Sequence[int]
    whole: int
    lines: Sequence[Line]
    captions: Sequence[str]

    template = "charts/lines.svg"
    axis_height = 56
    left = _LINES_LEFT
    right = _LINES_RIGHT

    def __post_init__(self) -> None:
        self.bottom = _LINES_TOP + _HEIGHT
        self.width = max(720, _LINES_RIGHT + 60 + 7 * max((len(line.name) for line in self.lines), default=0))

    def _x(self, index: int) -> int:
        return _LINES_LEFT + 16 + (_LINES_RIGHT - _LINES_LEFT - 32) * index // max(1, len(self.steps) - 1)

    def columns(self) -> Iterator[dict[str, int]]:
        return ({"x": self._x(index), "label": step} for index, step in enumerate(self.steps))

    def levels(self) -> Iterator[dict[str, Any]]:
        return ({"y": self.bottom - _HEIGHT * share // 100, "label": f"{share}%"} for share in range(0, 101, 25))

    def drawn(self) -> Iterator[dict[str, Any]]:
        """Every second line is dashed, so that one which lies on another still shows. Repeated colours are dotted."""
        key_y = _LINES_TOP + 4
        pitch = min(22, _HEIGHT // (len(self.lines) + 1))
        for number, line in enumerate(self.lines):
            points = [
                (self._x(i), self.bottom - round(_HEIGHT * n / (self.whole or 1))) for i, n in enumerate(line.counts)
            ]
            colour = COLOURS[number % len(COLOURS)]
            dashes = "1 3" if number >= len(COLOURS) else "5 4" if number % 2 == 0 and number else "none"
            yield {"line": line, "points": points, "colour": colour, "dashes": dashes, "key_y": key_y}
            key_y += pitch + 12 * bool(line.warning)
