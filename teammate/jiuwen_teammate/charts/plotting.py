"""How a checked chart looks. Lengths are in inches, and the picture grows downwards until its text fits."""

import io
import math
import re
import threading
from contextlib import suppress
from itertools import pairwise

from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import Bbox

from jiuwen_bus.errors import UsageError
from jiuwen_bus.phrases import Voice
from jiuwen_teammate.charts.data import Chart
from jiuwen_teammate.charts.fonts import CJK, choose_fonts
from jiuwen_teammate.text.language import is_chinese

WIDTH, HEIGHT, MARGIN = 8.0, 3.7, 0.2
AXIS = 6.8  # about what is left of the width beside the y axis
INK, GREY, GRID = "#1f2933", "#5f6b7a", "#e3e7ec"
COLOURS = [
    *("#1f4e79", "#e08e2b", "#2a9d8f", "#c44e52", "#7fb3dc", "#7b68a6"),
    *("#8aa63f", "#8c96a3", "#e9c94f", "#8c5a3c", "#e39bb8", "#33393f"),
]
MARKERS = "osD^vPX*"  # so that series differ in a black and white print too
STYLE = {
    "text.parse_math": False,
    "text.hinting": "no_hinting",  # hinted letters are wider than they are measured to be
    "text.color": INK,
    "font.size": 10,
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.labelcolor": GREY,
    "axes.labelpad": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": GRID,
    "legend.frameon": False,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 6,
    "ytick.major.pad": 6,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
}
_drawing = threading.Lock()  # matplotlib's settings and font list belong to the whole process


def plot(chart: Chart) -> bytes:
    with _drawing, style.context(["default", {**STYLE, "font.family": _fonts(chart.text)}]):
        figure = Figure(figsize=(WIDTH, HEIGHT), dpi=200)
        axes = figure.add_subplot()
        height = {"bar": _bar, "line": _line, "pie": _pie, "scatter": _scatter}[chart.kind](axes, chart)
        _frame(figure, chart, height)
        picture = io.BytesIO()
        figure.savefig(picture, format="png", metadata={"Title": chart.title, "Software": None})
        return picture.getvalue()


def _voice(chart: Chart) -> Voice:
    return Voice("zh" if is_chinese(chart.title) else "en")


def _fonts(text: str) -> list[str]:
    known = font_manager.fontManager
    try:
        families = choose_fonts(text, known.get_font_names(), is_chinese(text))
    except UsageError:
        # matplotlib keeps its font list on disk, and would never notice the font that we asked the person to install.
        for path in set(font_manager.findSystemFonts()) - {font.fname for font in known.ttflist}:
            with suppress(OSError, RuntimeError, ValueError):
                known.addfont(path)
        families = choose_fonts(text, known.get_font_names(), is_chinese(text))
    families.append("DejaVu Sans")  # comes with matplotlib
    fonts = [font_manager.get_font(known.findfont(FontProperties(family=[family]))) for family in families]
    if missing := sorted(char for char in set(text) if not any(font.get_char_index(ord(char)) for font in fonts)):
        raise ValueError(f"The chart's fonts cannot show {' '.join(missing[:20])}; write the text without them.")
    return families


def _frame(figure: Figure, chart: Chart, height: float) -> None:
    """Put the title and legend above a plot of the given height, and the source below it."""
    width, source = WIDTH - 2 * MARGIN, chart.source
    if not re.match(r"(?i)(data )?sources?\s*[:：]|(数据|资料)?来源", source):
        source = _voice(chart)("exporting.chart_source", source=source)
    inches = figure.dpi_scale_trans
    # The title is measured in regular type, and bold runs wider.
    title = figure.text(MARGIN, 0, _wrap(chart.title, width * 0.86, 14), size=14, va="top", transform=inches)
    title.set_fontweight("bold" if _has_bold(title.get_fontfamily()[0]) else "normal")
    note = figure.text(MARGIN, MARGIN, _wrap(source, width, 8.5), size=8.5, color=GREY, va="bottom", transform=inches)
    bottom = note.get_window_extent().y1 / figure.dpi + 0.1
    top = bottom + height
    handles, _ = figure.axes[0].get_legend_handles_labels()
    names = [_wrap(one.name, width - 0.6) for one in chart.series]
    if len(handles) > 1:
        columns = max(1, int(width / (max(map(_width, names)) + 0.65)))
        columns = math.ceil(len(names) / math.ceil(len(names) / columns))  # rows of even length
        legend = figure.legend(handles, names, loc="lower left", ncols=columns, borderaxespad=0, borderpad=0)
        legend.set_bbox_to_anchor((MARGIN, top + 0.05), inches)
        top += legend.get_window_extent().height / figure.dpi + 0.1
    top += title.get_window_extent().height / figure.dpi + 0.1
    title.set_y(top)
    whole = top + MARGIN
    figure.set_size_inches(WIDTH, whole)
    figure.set_layout_engine("constrained", rect=(0.02, bottom / whole, 0.95, height / whole))


def _bar(axes: Axes, chart: Chart) -> float:
    count, groups = len(chart.series), len(chart.labels)
    slot = AXIS / groups - 0.12
    figures = [[_number(value) for value in one.values] for one in chart.series]
    # Bars lie down when their labels or figures would not fit side by side.
    upright = (
        all(_width(label) < 1.8 * slot for label in chart.labels)
        and all(_width(word) < slot for label in chart.labels for word in _words(label))
        and all(_width(text, 9) < 0.8 * AXIS / groups / count for row in figures for text in row)
    )
    thickness = min(0.8 / count, 0.6, 0.2 * groups)
    for index, one in enumerate(chart.series):
        positions = [group + (index - (count - 1) / 2) * thickness for group in range(groups)]
        draw = axes.bar if upright else axes.barh
        bars = draw(positions, one.values, thickness * 0.94, color=COLOURS[index], label=str(index))
        axes.bar_label(bars, figures[index], padding=3, size=9)
    labels = [_wrap(label, slot if upright else 2.8) for label in chart.labels]
    (axes.set_xticks if upright else axes.set_yticks)(range(groups), labels)
    (axes.axhline if upright else axes.axvline)(0, color=GREY, linewidth=0.8)
    axes.spines[["left", "bottom"]].set_visible(False)
    if upright:
        axes.set_xlim(-0.6, groups - 0.4)
        axes.margins(y=0.12)
        return _axes(axes, "y", chart.x_label, _unit(chart))
    axes.set_ylim(groups - 0.4, -0.6)
    axes.margins(x=0.06 + max(_width(text, 9) for row in figures for text in row) / 3.5)
    row = max(0.22 * count, 0.19 * max(map(_lines, labels))) + 0.1
    return max(groups * row + 0.7, _axes(axes, "x", _unit(chart), chart.x_label) - 1)


def _line(axes: Axes, chart: Chart) -> float:
    count, numbers = len(chart.labels), chart.numeric_labels
    # Years with gaps between them keep their distances, or the slope would mislead. Codes such as 202412 do not.
    years = numbers and all(1000 <= early < late <= 2999 and late % 1 == 0 for early, late in pairwise(numbers))
    positions = numbers if numbers and years else [float(index) for index in range(count)]
    for index, one in enumerate(chart.series):
        marker = MARKERS[index] if count <= 40 else ""
        axes.plot(
            positions, one.values, color=COLOURS[index], marker=marker, markersize=5, linewidth=2, label=str(index)
        )
    axes.margins(x=0.06, y=0.14)
    labels = [_wrap(label, max(AXIS / count - 0.2, 1.1)) for label in chart.labels]
    gap = (max(map(_width, labels)) + 0.15) / (AXIS * 0.88) * (positions[-1] - positions[0])
    shown = [count - 1]  # the latest matters most
    for index in reversed(range(count - 1)):
        if positions[shown[-1]] - positions[index] >= gap:
            shown.append(index)
    axes.set_xticks([positions[index] for index in shown], [labels[index] for index in shown])
    if len(chart.series) == 1 and count <= 12:
        values = chart.series[0].values
        _name_points(axes, list(map(_number, values)), positions, values)
    return _axes(axes, "y", chart.x_label, _unit(chart)) + 0.17 * (max(map(_lines, labels)) - 1)


def _pie(axes: Axes, chart: Chart) -> float:
    values, unit = chart.series[0].values, _unit(chart)
    total = sum(values)
    edge = {"width": 0.42, "edgecolor": "white", "linewidth": 1.5}
    axes.pie([value / total for value in values], colors=COLOURS, startangle=90, counterclock=False, wedgeprops=edge)
    # The figures stand in the legend, where those of thin slices cannot collide.
    shares = ["" if abs(total - 100) < 0.05 else f" ({value / total:.1%})" for value in values]
    names = [
        _wrap(_voice(chart)("exporting.chart_slice", label=label, value=_number(value) + share), 3.2)
        for label, value, share in zip(chart.labels, values, shares, strict=True)
    ]
    patches = [Patch(color=colour) for colour in COLOURS[: len(names)]]
    legend = axes.legend(patches, names, title=_wrap(unit, 3.4), loc="center left", alignment="left", labelspacing=0.7)
    legend.set_bbox_to_anchor((0.52, 0.5))
    legend.set_in_layout(False)
    legend.get_title().set_color(GREY)
    axes.set(xlim=(-1.3, 3.7), ylim=(-1.1, 1.1))
    return max(3.4, legend.get_window_extent().height / axes.figure.dpi + 0.2)


def _scatter(axes: Axes, chart: Chart) -> float:
    axes.margins(0.12)
    if numbers := chart.numeric_labels:
        for index, one in enumerate(chart.series):
            axes.scatter(numbers, one.values, color=COLOURS[index], marker=MARKERS[index], alpha=0.8, label=str(index))
        return _axes(axes, "xy", chart.x_label, _unit(chart))
    across, up = chart.series
    axes.scatter(across.values, up.values, color=COLOURS[0], alpha=0.8)
    if len(chart.labels) <= 30:
        _name_points(axes, chart.labels, across.values, up.values)
    return _axes(axes, "xy", chart.x_label or across.name, chart.y_label or up.name) + 0.6


def _name_points(axes: Axes, names: list[str], across: list[float], up: list[float]) -> None:
    """Write each name on the first side of its point that is free. In a crowd, a point goes without."""
    axes.autoscale_view()
    taken: list[Bbox] = []
    sides = ((0, 6, "center", "bottom"), (0, -6, "center", "top"), (7, 0, "left", "center"), (-7, 0, "right", "center"))
    for name, x, y in zip(names, across, up, strict=True):
        for dx, dy, ha, va in sides:
            text = axes.annotate(_wrap(name, 1.8, 9), (x, y), (dx, dy), textcoords="offset points", ha=ha, va=va)
            text.set_fontsize(9)
            if not (box := text.get_window_extent()).count_overlaps(taken):
                taken.append(box)
                break
            text.remove()


def _axes(axes: Axes, measured: str, x_label: str, y_label: str) -> float:
    """Label the axes, rule those that carry values, and return the height that this needs."""
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        if name in measured:
            axis.grid(True)
            largest = max(map(abs, axis.get_view_interval()))
            if largest >= 10000:
                axis.set_major_formatter(FuncFormatter(lambda value, _: _number(value)))
            # Long figures side by side need more space than matplotlib leaves them.
            axis.set_major_locator(MaxNLocator(3 if name == "x" and largest >= 1e6 else 6, steps=[1, 2, 5, 10]))
    axes.set_xlabel(_wrap(x_label, 4))
    axes.set_ylabel(_wrap(y_label, 2.4))
    return HEIGHT


def _unit(chart: Chart) -> str:
    """A lone series has no legend, so its name stands in for a missing axis label."""
    return chart.y_label or (chart.series[0].name if len(chart.series) == 1 else "")


def _number(value: float) -> str:
    """Write a figure as a reader would write it: no exponent if it is large, and no comma in a year."""
    if abs(value) < 1000:
        return f"{value + 0:.6g}"
    return f"{value:{',' if abs(value) >= 10000 else ''}.2f}".rstrip("0").rstrip(".")


def _has_bold(family: str) -> bool:
    return any(font.name == family and font.weight in (700, "bold") for font in font_manager.fontManager.ttflist)


def _width(text: str, size: float = 10) -> float:
    font = FontProperties(size=size)
    lines = text.splitlines() or [""]
    return max(text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in lines) / 72


def _lines(text: str) -> int:
    return text.count("\n") + 1


def _words(text: str) -> list[str]:
    """Return the pieces between which a line may break: words, and Chinese characters with their punctuation."""
    return re.findall(rf"[（《“]*(?:{CJK.pattern}|(?:(?!{CJK.pattern})\S)+)[，。、；：！？）》”]* ?", text)


def _wrap(text: str, width: float, size: float = 10) -> str:
    if _width(text, size) <= width:
        return text
    lines = [""]
    for word in _words(text):
        for piece in word if _width(word.rstrip(), size) > width else [word]:
            if lines[-1] and _width((lines[-1] + piece).rstrip(), size) > width:
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.strip() for line in lines)
