"""The units that tell one figure from another, and the units that a table gives once for all its figures."""

import re
from typing import NamedTuple

from jiuwen_teammate.citations.numbers.numerals import HAN_SCALE, LETTERS, SCALE_WORD, read_number


class Unit(NamedTuple):
    kind: str
    size: float


PERCENT = Unit("%", 1)
_NAMES = {
    PERCENT: "%|percent|per cent|pct",
    Unit("%", 0.1): "‰|per mille",
    Unit("points", 1): "percentage point|percentage-point|pp|ppt|个百分点|百分点",
    Unit("points", 0.01): "basis point|basis-point|bp|个基点|基点",
    Unit("dollar", 1): "$|usd|dollar|us dollar|u.s. dollar|美元|美金|港元|港币|hkd",
    Unit("dollar", 0.01): "cent|美分",
    Unit("yuan", 1): "rmb|cny|yuan|renminbi|元|人民币",
    Unit("euro", 1): "€|eur|euro|欧元",
    Unit("pound", 1): "£|gbp|英镑",
    Unit("yen", 1): "jpy|yen|日元",
    Unit("watt", 1): "watt|瓦",
    Unit("watt", 1e3): "kw|kilowatt|千瓦",
    Unit("watt", 1e6): "mw|megawatt|兆瓦",
    Unit("watt", 1e9): "gw|gigawatt|吉瓦",
    Unit("watt", 1e12): "tw|terawatt|太瓦",
    Unit("watt-hour", 1): "wh|watt-hour|watt hour|瓦时",
    Unit("watt-hour", 1e3): "kwh|kilowatt-hour|kilowatt hour|千瓦时|度电",
    Unit("watt-hour", 1e6): "mwh|megawatt-hour|megawatt hour|兆瓦时",
    Unit("watt-hour", 1e9): "gwh|gigawatt-hour|gigawatt hour|吉瓦时",
    Unit("watt-hour", 1e12): "twh|terawatt-hour|terawatt hour|太瓦时",
    Unit("gram", 1e-3): "mg|milligram|毫克",
    Unit("gram", 1): "gram|克",
    Unit("gram", 500): "斤",
    Unit("gram", 1e3): "kg|kilogram|千克|公斤",
    Unit("gram", 1e6): "tonne|ton|metric ton|吨",
    Unit("gram", 1e12): "mt|megatonne",
    Unit("gram", 1e15): "gt|gigatonne|gigaton",
    Unit("metre", 1): "metre|meter|米",
    Unit("metre", 1e3): "km|kilometre|kilometer|千米|公里",
    Unit("metre", 1609.344): "mile|英里",
    Unit("minute", 1): "minute|分钟",
    Unit("minute", 60): "hour|小时|个小时",
}
UNITS = {name: unit for unit, names in _NAMES.items() for name in names.split("|")}
UNIT = "|".join(
    re.escape(name) + (r"(?=s?(?![a-z]))" if name.isascii() and name[-1].isalpha() else "")
    for name in sorted(UNITS, key=len, reverse=True)
)
CURRENCY = r"[$€£]|(?<![a-z])(?:usd|rmb|cny|eur|gbp|jpy|hkd)|人民币"

_GIVEN = re.compile(
    rf"(?<![a-z])(?P<word>{SCALE_WORD})s?(?![a-z])|(?P<thousands>['’(]000|\b000s)"
    rf"|(?:[(_]|(?:{CURRENCY}) ?)(?P<letter>[kmb])(?![a-z0-9])"
    rf"|(?<![数几上成])(?P<han>(?<=[(/]){HAN_SCALE}{{1,3}}|(?<=单位:){HAN_SCALE}{{1,3}}"
    rf"|{HAN_SCALE}{{1,3}}(?=[)元美欧日港吨辆人台户件千平公立亩股桶个次只家套部片斤]))"
    rf"|(?:(?<![a-z])|(?=%))(?P<unit>{UNIT})"
)


class Given(NamedTuple):
    """Scales and units that stand apart from any number, as in "Sales (million)" or 单位：万吨."""

    scales: frozenset[float] = frozenset()
    units: frozenset[Unit] = frozenset()

    def plus(self, other: "Given") -> "Given":
        return Given(self.scales | other.scales, self.units | other.units)


def given_in(text: str) -> Given:
    """Return the scales and units that are given in a lower-case text whose figures are covered."""
    scales, units = set(), set()
    for found in _GIVEN.finditer(text):
        if found["unit"]:
            units.add(UNITS[found["unit"]])
        elif found["letter"] or found["thousands"]:
            scales.add(LETTERS[found["letter"] or "k"])
        else:
            scales.add(read_number(found["word"] or found["han"]).value)
    return Given(frozenset(scales), frozenset(units))
