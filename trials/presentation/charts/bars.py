from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from trials.presentation.charts.base import COLOURS, Chart

_LEFT = 190
_PLOT_WIDTH = 420
_TOP = 66
_BAR = 14
_GAP = 16


class Bar(NamedTuple):
    part: int
    whole: int


class BarGroup(NamedTuple):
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
    left = _LEFT
    top = _TOP - 8

    @property
    def _pitch(self) -> int:
        return len(self.series) * (_BAR + 2) + _GAP

    def __post_init__(self) -> None:
        self.bottom = _TOP + len(self.groups) * self._pitch - 8

    def legend(self) -> Iterator[dict[str, Any]]:
        x = _LEFT
        for name, colour in zip(self.series, COLOURS, strict=False):
            yield {"name": name, "x": x, "fill": colour}
            x += 32 + 7 * len(name)

    def ticks(self) -> Iterator[dict[str, Any]]:
        for percent in range(0, 101, 25):
            yield {"x": _LEFT + _PLOT_WIDTH * percent // 100, "label": f"{percent}%"}

    def rows(self) -> Iterator[dict[str, Any]]:
        for number, group in enumerate(self.groups):
            top = _TOP + number * self._pitch
            bars = [
                {
                    "y": top + index * (_BAR + 2),
                    "width": round(_PLOT_WIDTH * bar.part / bar.whole) if bar.whole else 0,
                    "fill": COLOURS[index],
                    "label": f"{bar.part}/{bar.whole}",
                }
                for index, bar in enumerate(group.bars)
            ]
            middle = top + len(self.series) * (_BAR + 2) // 2
            yield {"group": group, "y": middle + (-3 if group.warning else 3), "bars": bars}
