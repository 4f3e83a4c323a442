from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from trials.presentation.charts.base import COLOURS, Chart

_LEFT = 56
_RIGHT = 470
_TOP = 44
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
    left = _LEFT
    right = _RIGHT

    def __post_init__(self) -> None:
        self.bottom = _TOP + _HEIGHT
        self.width = max(720, _RIGHT + 60 + 7 * max((len(line.name) for line in self.lines), default=0))

    def _x(self, index: int) -> int:
        return _LEFT + 16 + (_RIGHT - _LEFT - 32) * index // max(1, len(self.steps) - 1)

    def columns(self) -> Iterator[dict[str, int]]:
        return ({"x": self._x(index), "label": step} for index, step in enumerate(self.steps))

    def levels(self) -> Iterator[dict[str, Any]]:
        return ({"y": self.bottom - _HEIGHT * share // 100, "label": f"{share}%"} for share in range(0, 101, 25))

    def drawn(self) -> Iterator[dict[str, Any]]:
        """Every second line is dashed, so that one which lies on another still shows. Repeated colours are dotted."""
        key_y = _TOP + 4
        pitch = min(22, _HEIGHT // (len(self.lines) + 1))
        for number, line in enumerate(self.lines):
            points = [
                (self._x(i), self.bottom - round(_HEIGHT * n / (self.whole or 1))) for i, n in enumerate(line.counts)
            ]
            colour = COLOURS[number % len(COLOURS)]
            dashes = "1 3" if number >= len(COLOURS) else "5 4" if number % 2 == 0 and number else "none"
            yield {"line": line, "points": points, "colour": colour, "dashes": dashes, "key_y": key_y}
            key_y += pitch + 12 * bool(line.warning)
