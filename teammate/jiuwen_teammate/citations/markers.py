"""Find citation markers, in the forms that models type them, and the marks [unverified] and [calculated]."""

import re
from typing import NamedTuple

from jiuwen_bus.phrases import Voice
from jiuwen_teammate.citations.prose import narrow

UNVERIFIED = re.compile(r"[\[【［](?:unverified|未核实)[\]】］]", re.I)
CALCULATED = re.compile(r"[\[【［(（](?:calculated|计算值)[\]】］)）]", re.I)
LONGEST_RANGE = 50  # [S1-S9000] cites its two ends

_DASH = r"[-–—~至到]"
_JOIN = rf" ?(?:[,，;；、/&和及与]|,? ?and|to|{_DASH})? ?"
_ID = r"S[ #]?\d{1,30}+"
_LEAD = r"(?:(?:sources?|see|cf\.|refs?\.?|来源|资料来源|数据来源|参见|见):? ?)?"
_LOCATOR = r"(?:[,，:] ?(?:(?:pp?\.|pages?|table|section|slide) ?[\d.–-]{1,12}|第[\d-]{1,9}页)|†[^\[\]【】\n]{0,40})?"
_IDS = rf"{_ID}{_LOCATOR}(?:{_JOIN}(?:{_ID}{_LOCATOR}|\d{{1,3}}+(?!\d)))*+"
_SMALL = r"0?[1-9]\d{0,2}+"
# Left alone: [0, 1] is an interval, and [2020] is a year, as in the number of a Chinese official document.
_BARE = rf"{_SMALL}(?: ?(?:[,，;；、]|{_DASH}) ?{_SMALL})*+|(?!19|20)[1-9]\d{{3}}"
_MARKER = re.compile(
    rf"(?<!\\)\\*+(?:[\[【〔]\^? ?(?:{_LEAD}(?P<square>{_IDS})|(?:{_BARE}){_LOCATOR}) ?\\?[\]】〕]"
    rf"|\( ?{_LEAD}(?P<round>{_IDS}) ?\\?\))",
    re.I,
)
_LOCATED = re.compile(rf"({_ID}){_LOCATOR}", re.I)
_RANGE = re.compile(rf"(\d+)(?: ?(?:{_DASH}|to) ?(?:S[ #]?)?(\d+))?", re.I)


class Marker(NamedTuple):
    start: int
    end: int
    ids: tuple[int, ...]  # empty for a bare number such as [3], which cites nothing


def unverified_mark(chinese: bool) -> str:
    """Return the mark for a claim that failed its check. It is not in the catalog, since UNVERIFIED reads it back."""
    return Voice("zh" if chinese else "en")("report_marks.unverified")


def find_markers(prose: str) -> list[Marker]:
    """Return the markers in a text whose code is covered."""
    if not any(bracket in prose for bracket in "[(［（【〔"):
        return []
    return [
        Marker(*found.span(), _ids(found["square"] or found["round"] or ""))
        for found in _MARKER.finditer(narrow(prose))
    ]


def _ids(listed: str) -> tuple[int, ...]:
    ids: list[int] = []
    for low, high in _RANGE.findall(_LOCATED.sub(r"\1", listed)):
        first, last = int(low), int(high or low)
        ids += range(first, last + 1) if 0 <= last - first < LONGEST_RANGE else (first, last)
    return tuple(dict.fromkeys(ids))
