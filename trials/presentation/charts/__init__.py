"""Geometry for SVG charts. They are drawn by templates, so they cost no plotting library in a request."""

from trials.presentation.charts.bars import Bar, BarChart, BarGroup
from trials.presentation.charts.base import Chart, chart_download
from trials.presentation.charts.curves import Curve, CurveChart
from trials.presentation.charts.forest import ForestChart, ForestRow
from trials.presentation.charts.lines import Line, LineChart

__all__ = [
    "Bar",
    "BarChart",
    "BarGroup",
    "Chart",
    "Curve",
    "CurveChart",
    "ForestChart",
    "ForestRow",
    "Line",
    "LineChart",
    "chart_download",
]
