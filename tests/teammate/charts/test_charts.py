"""Charts, judged by their pixels. Needs a Chinese font, such as Debian's fonts-noto-cjk."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from matplotlib import font_manager
from PIL import Image, ImageChops

from jiuwen_bus.errors import UsageError
from jiuwen_teammate.charts import fonts
from jiuwen_teammate.charts.chart import Series, draw

# matplotlib only warns when it lacks a glyph or cannot fit the layout.
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

KINDS = ["bar", "line", "pie", "scatter"]
BLUE, ORANGE = (0x1F, 0x4E, 0x79), (0xE0, 0x8E, 0x2B)


def row(*values, name="Sales"):
    return Series(name=name, values=list(values))


def chart(**changes):
    usual = {"kind": "bar", "title": "Sales", "labels": ["2023", "2024"], "series": [row(1, 3)], "source": "Filings"}
    return draw(**usual | changes)


def pixels(png):
    return Image.open(io.BytesIO(png), formats=["PNG"]).convert("RGB")


def has_clear_edges(png):
    picture = pixels(png)
    left, top, right, bottom = ImageChops.invert(picture).getbbox()
    return min(left, top, picture.width - right, picture.height - bottom) > 5


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_shows_its_data_and_its_source(kind):
    usual = pixels(chart(kind=kind))
    assert usual.width == 1600
    assert usual != pixels(chart(kind=kind, series=[row(3, 1)]))
    assert usual != pixels(chart(kind=kind, source="Survey"))


@pytest.mark.parametrize(
    "changes",
    [{"kind": "pie"}, {"labels": ["2024"], "series": [row(1), row(3, name="Costs")]}],
    ids=["pie", "bar"],
)
def test_areas_are_in_proportion_to_the_values(changes):
    area = {colour: count for count, colour in pixels(chart(**changes)).getcolors(1 << 24)}
    assert area[ORANGE] / area[BLUE] == pytest.approx(3, rel=0.06)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("word", ["Long words ", "W", "很长的名字，"])
def test_the_longest_text_allowed_stays_inside_the_picture(kind, word):
    text = word * 400
    series = [row(1, 2e9, 3, name=text[:80])] * (1 if kind == "pie" else 2)
    assert has_clear_edges(draw(kind, text[:160], [text[:80]] * 3, series, text[:400], text[:80], text[:80]))


@pytest.mark.parametrize(("kind", "labels", "series"), [("bar", 40, 2), ("line", 1000, 8), ("pie", 12, 1)])
def test_the_most_data_allowed_stay_inside_the_picture(kind, labels, series):
    rows = [row(*range(labels))] * series
    assert has_clear_edges(chart(kind=kind, labels=[f"Region {n}" for n in range(labels)], series=rows))


@pytest.mark.parametrize("kind", ["bar", "line", "scatter"])
@pytest.mark.parametrize("values", [[0], [0, 0], [-1e18, 1e18], [1e-9, 2e-9]])
def test_extreme_values_are_drawn(kind, values):
    assert has_clear_edges(chart(kind=kind, labels=["1", "2"][: len(values)], series=[row(*values)]))


@pytest.mark.parametrize("kind", KINDS)
def test_dollars_and_backslashes_are_text(kind):
    text = r"$5 \nosuch{ to $10"
    assert draw(kind, text, [text, "b"], [row(1, 2, name=text)] * (1 if kind == "pie" else 2), text, text, text)


def test_chinese_is_drawn_in_glyphs_and_not_in_boxes():
    assert pixels(chart(labels=["比亚迪", "吉利"])) != pixels(chart(labels=["特斯拉", "长安"]))


def test_without_a_chinese_font_the_error_names_one_and_english_still_works(monkeypatch):
    monkeypatch.setattr(fonts, "CHINESE", ())
    monkeypatch.setattr(fonts, "LATIN", ())
    with pytest.raises(UsageError, match="fonts-noto-cjk"):
        chart(title="销量")
    assert chart()


def test_a_font_installed_after_matplotlib_listed_the_fonts_is_found(monkeypatch):
    known = font_manager.fontManager
    files = {font.fname for font in known.ttflist if font.name in fonts.CHINESE}
    monkeypatch.setattr(known, "ttflist", [font for font in known.ttflist if font.fname not in files])
    assert chart(title="销量")


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"kind": "radar"}, "choose one of bar, line"),
        ({"labels": []}, "at least one label"),
        ({"series": []}, "one series"),
        ({"series": [row(1)]}, "'Sales' has 1 values for 2 labels"),
        ({"series": [row(1, float("nan"))]}, "nan for '2024'"),
        ({"series": [row(float("inf"), 1)]}, "inf for '2023'"),
        ({"series": [row(1, 2)] * 9}, "8 series at most"),
        ({"series": [row(1, 2), row(1, 2, name=" ")]}, "each series a name"),
        ({"labels": ["a"] * 41}, "40 labels at most"),
        ({"labels": ["a"] * 30, "series": [row(*range(30))] * 3}, "80 bars at most"),
        ({"kind": "pie", "series": [row(1, 2)] * 2}, "one series, not 2"),
        ({"kind": "pie", "series": [row(1, -2)]}, "no negative value"),
        ({"kind": "pie", "series": [row(0, 0)]}, "above zero"),
        ({"kind": "scatter", "labels": ["a", "b"]}, "two series, x then y"),
        ({"source": " "}, "where its data come from"),
        ({"title": "x" * 161}, "shorten it to 160"),
        ({"labels": ["x" * 81, "b"]}, "shorten it to 80"),
        ({"title": "Sales \U00013000"}, "cannot show \U00013000"),
    ],
)
def test_bad_data_are_refused_with_the_way_to_mend_them(changes, advice):
    with pytest.raises(ValueError, match=advice):
        chart(**changes)


def test_threads_draw_what_one_thread_draws():
    jobs = [{"kind": kind, "title": title} for kind in KINDS for title in ("Sales", "销量")]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda job: chart(**job), jobs)) == [chart(**job) for job in jobs]


def test_matplotlib_is_needed_only_to_draw_and_pyplot_never():
    script = """
import sys
from jiuwen_teammate.charts.chart import Series, draw
arguments = "bar", "Sales", ["a"], [Series(name="a", values=[1])], "Filings"
assert "matplotlib" not in sys.modules
sys.modules["matplotlib"] = None
try:
    draw(*arguments)
except Exception as error:
    print(repr(error))
del sys.modules["matplotlib"]
draw(*arguments)
assert "matplotlib.pyplot" not in sys.modules
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "UsageError" in output and "jiuwen-team[charts]" in output
