"""What every chart has: a title, a legend, a plot and captions."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from django.http import StreamingHttpResponse
from django.template.loader import render_to_string

from trials.core.tasks.revision.instructions import LIMITS
from trials.presentation.downloads import attachment

# Okabe and Ito's palette, which stays distinct for colour-blind readers, with grey in place of black and yellow.
# The last three, for the few charts that need more, are from Paul Tol's muted palette.
COLOURS = ("#56b4e9", "#0072b2", "#e69f00", "#d55e00", "#cc79a7", "#009e73", "#8c8c8c", "#7a68c9", "#999933", "#aa4499")


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


class Chart:
    """`bottom` is where the plot ends. The axis and the captions go below it."""

    template: str
    # Where there is one, a narrow screen gets this in place of the SVG, whose text would be too small to read.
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
