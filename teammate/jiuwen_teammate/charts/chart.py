"""Charts from a model's data: what is accepted, and what the model is told when it is not."""

import math
from typing import get_args

from jiuwen_bus.extras import needs_extra
from jiuwen_bus.phrases import phrase
from jiuwen_teammate.charts.data import LARGEST_VALUE, Chart, Kind, Series

__all__ = ["Kind", "Series", "draw"]

# Past these, a chart as wide as a page can no longer be read.
MAX_LABELS = {"bar": 40, "line": 1000, "pie": 12, "scatter": 1000}
MAX_SERIES = 8
MAX_BARS = 80
LONGEST_LABEL = 80
LONGEST_TITLE = 160
LONGEST_SOURCE = 400


def draw(
    kind: Kind, title: str, labels: list[str], series: list[Series], source: str, x_label: str = "", y_label: str = ""
) -> bytes:
    """Draw a chart as a PNG. Data that cannot be drawn raises a ValueError that tells the model what to change.

    Each series has one value for each label, and a pie has one series. In a scatter chart, labels that are all
    numbers are the x values; other labels name the points, and then two series give x and y.
    """
    rows = [Series(name=_line(one.name), values=one.values) for one in series]
    chart = Chart(kind, _line(title), list(map(_line, labels)), rows, _line(source), _line(x_label), _line(y_label))
    _check_shape(chart)
    _check_values(chart)
    _check_text(chart)
    with needs_extra("charts", phrase("exporting.chart_purpose")):
        from jiuwen_teammate.charts.plotting import plot
    return plot(chart)


def _line(text: str) -> str:
    return " ".join("".join(char for char in text if char.isprintable() or char.isspace()).split())


def _check_shape(chart: Chart) -> None:
    kind, labels, series = chart.kind, len(chart.labels), len(chart.series)
    if kind not in get_args(Kind):
        raise ValueError(f"There is no {kind!r} chart; choose one of {', '.join(get_args(Kind))}.")
    if not labels or not series:
        raise ValueError("Give at least one label, and one series with a value for each label.")
    if labels > MAX_LABELS[kind]:
        raise ValueError(f"A {kind} chart takes {MAX_LABELS[kind]} labels at most, not {labels}; merge or drop some.")
    if series > MAX_SERIES:
        raise ValueError(f"A chart takes {MAX_SERIES} series at most, not {series}; split it into several charts.")
    if kind == "bar" and labels * series > MAX_BARS:
        raise ValueError(f"A chart takes {MAX_BARS} bars at most, not {labels * series}; split it, or draw lines.")
    if kind == "pie" and series != 1:
        raise ValueError(f"A pie takes one series, not {series}; draw a pie for each, or a bar chart.")
    if kind == "scatter" and series != 2 and not chart.numeric_labels:
        raise ValueError(
            "For a scatter chart, give the x values as labels (numbers only), "
            "or name the points in the labels and give two series, x then y."
        )


def _check_values(chart: Chart) -> None:
    for one in chart.series:
        if len(one.values) != len(chart.labels):
            raise ValueError(
                f"Series {one.name!r} has {len(one.values)} values for {len(chart.labels)} labels; "
                "give one value for each label, and drop a label that has none."
            )
        for label, value in zip(chart.labels, one.values, strict=True):
            if math.isnan(value) or abs(value) > LARGEST_VALUE:
                raise ValueError(
                    f"Series {one.name!r} has {value} for {label!r}; "
                    f"give a number within ±{LARGEST_VALUE:g}, or drop the label."
                )
    if chart.kind == "pie" and (min(chart.series[0].values) < 0 or not any(chart.series[0].values)):
        raise ValueError("A pie takes no negative value and needs one above zero; draw a bar chart instead.")


def _check_text(chart: Chart) -> None:
    if not chart.title or not chart.source:
        raise ValueError("Give the chart a title, and a source that says where its data come from.")
    if len(chart.series) > 1 and not all(one.name for one in chart.series):
        raise ValueError("Give each series a name, so that the legend can tell them apart.")
    labels = [*chart.labels, *(one.name for one in chart.series), chart.x_label, chart.y_label]
    for what, text, most in (
        ("title", chart.title, LONGEST_TITLE),
        ("source", chart.source, LONGEST_SOURCE),
        ("label", max(labels, key=len), LONGEST_LABEL),
    ):
        if len(text) > most:
            raise ValueError(f"The {what} {text[:30]!r}… has {len(text)} characters; shorten it to {most}.")
