from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from trials.core.memory.built_in import title_of
from trials.presentation.charts.base import COLOURS, Chart, clipped

_LEFT = 215
_PLOT_WIDTH = 400
_LONGEST_NAME = 29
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
    left = _LEFT

    @property
    def _pitch(self) -> int:
        return len(self._drawn) * (_BAR + 2) + _GAP

    def __post_init__(self) -> None:
        every = range(len(self.series))
        occurring = [index for index in every if any(group.bars[index].part for group in self.groups)]
        # The series' places, so that each keeps its colour.
        self._drawn = occurring if occurring and len(every) > _MOST_WITH_EMPTY_ONES else list(every)
        self._first_bar = max(entry["y"] for entry in self.legend()) + _BELOW_THE_LEGEND
        self.top = self._first_bar - 8
        self.bottom = self.top + len(self.groups) * self._pitch

    def legend(self) -> Iterator[dict[str, Any]]:
        x = _LEFT
        y = _LEGEND
        for index in self._drawn:
            name = self.series[index]
            if x + 16 + 7 * len(name) > self.width:
                x = _LEFT
                y += 18
            yield {"name": name, "x": x, "y": y, "fill": COLOURS[index]}
            x += 32 + 7 * len(name)

    def ticks(self) -> Iterator[dict[str, Any]]:
        for percent in range(0, 101, 25):
            yield {"x": _LEFT + _PLOT_WIDTH * percent // 100, "label": f"{percent}%"}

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
                "name": clipped(title_of(group.name), _LONGEST_NAME),
                "group": group,
                "y": middle + (-3 if group.warning else 3),
                "bars": bars,
            }
