"""Find the amounts in a text: a number with its scale, its unit and the word that hedges it."""

import re
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

from jiuwen_teammate.citations.numbers.numerals import (
    CHINESE,
    DIGITS,
    ENGLISH,
    GAP,
    LETTERS,
    ORDINALS,
    Number,
    read_number,
)
from jiuwen_teammate.citations.numbers.units import CURRENCY, PERCENT, UNIT, UNITS, Given, Unit
from jiuwen_teammate.citations.prose import Span


class Reading(NamedTuple):
    number: Number
    unit: Unit | None


class Amount(NamedTuple):
    span: Span
    readings: list[Reading]  # 5m may be 5 or 5 million
    hedge: str  # "about", "over", "under" or empty
    form: str  # "figure"; "year"; "count", a small number in words; "loose", which may be a name or an idiom
    counts: str  # the word after it
    bare: bool  # it has neither scale nor unit of its own
    joined: bool = False  # it opens a range with the next amount


_HEDGES = {
    "about": r"about|around|roughly|approximately|approx\.|some|nearly|almost|close to|circa|estimated|~|≈"
    r"|(?<![签合条节违预公])约为?|近|大概",
    "under": r"(?:no|not) more than|less than|fewer than|under|below|up to|at most|shy of|<|≤"
    r"|不到|不足|低于|少于|不超过",
    "over": r"(?:no|not) less than|more than|over|above|at least|exceed(?:s|ed|ing)?|top(?:s|ped|ping)"
    r"|surpass(?:es|ed|ing)?|upwards of|in excess of|>|≥|不低于|不少于|超过?了?|逾|突破了?|高于|至少",
}
_HEDGE_BEFORE = re.compile(
    "(?<![a-z])(?:" + "|".join(f"(?P<{name}>{words})" for name, words in _HEDGES.items()) + r") *(?:us|hk|a )?¥?\Z"
)
_HEDGE_AFTER = re.compile(
    r"(?P<over>[多余+]|-plus| or more|[一-鿿]?以上)|(?P<about>[一-鿿]?(?:左右|上下)| or so)|(?P<under>[一-鿿]?以[下内])"
)
_PARTS = {"half": 2, "quarter": 4} | {word: n for word, n in ORDINALS.items() if n > 2}
_MULTIPLES = {"double": 2, "twice": 2, "triple": 3, "quadruple": 4, "翻倍": 2, "翻番": 2, "翻了一番": 2, "decade": 10}
_FEW = "one|two|three|four|five|six|seven|eight|nine"
_AMOUNT = re.compile(
    # What numbers a part of a document, and digits in a name (CO2, GPT-4, 5G, 3.11.7), are no amounts.
    r"(?P<skip>\b(?:table|figure|fig\.|chart|section|chapter|appendix|pages?|pp?\.|slide) ?\d++(?:[.–-]\d++)*+"
    r"|(?<![代发地试意企])[图表] ?\d\d?+(?:[.-]\d++)*+(?![\d%万亿年])|第 ?[\d一二三四五六七八九十]{1,4} ?[章节页]"
    r"|(?<![a-z])(?!usd|rmb|cny|eur|gbp|jpy|hkd)[a-z]++\d++(?:\.\d++)*+|\b(?:covid|gpt|cov)-\d++(?:\.\d++)?"
    r"|\b[2-6][gd](?![a-z])|(?<![\d.])\d++(?:\.\d++){2,}+)"
    rf"|(?P<den>百|千|万|{CHINESE})分之(?P<num>{CHINESE}|百|[\d.]{{0,9}}\d)"
    rf"|\b(?P<num2>{_FEW}|a)[ -](?P<den2>{'|'.join(_PARTS)})s?\b(?![ -](?:a |largest|biggest))"
    rf"|\b(?P<num3>{_FEW}|[1-9]) (?:in|out of) (?:every )?(?P<den3>{_FEW}|ten|10|[2-9])\b(?![.,]\d)"
    r"|(?<![\d/.])(?P<num4>[1-9])/(?P<den4>10|[2-9])(?![\d/.])"
    r"|(?P<half>\bhalf\b(?![ -](?:a |an |year))|一半|半数|(?<=过)半)"
    r"|(?P<tenths>[一二两三四五六七八九1-9])成(?P<more>[一二三四五六七八九半](?![以的]))?(?![本员为立功不果长熟分交])"
    rf"|\b(?P<ordinal>{'|'.join(ORDINALS)})\b|(?P<multiple>{'|'.join(_MULTIPLES)})"
    rf"|(?:(?P<currency>{CURRENCY}) ?)?(?:(?P<digits>{DIGITS})(?P<letter>(?:mm|[kmbt])(?![a-z]))?"
    rf"|(?P<words>{ENGLISH}|{CHINESE}))"
    rf"(?:[多余+]?{GAP}-?(?P<unit>{UNIT}))?"
)
_MEASURE = re.compile(r"[多余]?[个家座名位人辆台项条款种次倍年天周所件户套艘架只场国省市亩岁例篇张份笔股批类步层分小]")
_COUNTED = re.compile(r"[ -](?:(?:new|more|other|major) )?([a-z]{3,}?)s?\b|(个?[一-鿿])")
_RANKED = re.compile(r"(?:ranked|ranks|ranking|placed|(?:排名|位居|位列|居)(?:全球|世界|全国)?第) ?\Z")
_LARGEST = re.compile(r"(?:st|nd|rd|th)?[ -](?:largest|biggest|highest|place)|大")
_VAGUE = re.compile(
    r"[一二两三四五六七八九]{2}|十[一二三四五]五$"
)  # 三四十 is thirty or forty; 十四五 is a five-year plan
_RANGE = re.compile(r" ?(?:[-–—~至到、和与及]|to|and|or) ?")
_LOWER = str.maketrans(ascii_uppercase + "萬億兩噸餘點\xa0", ascii_lowercase + "万亿两吨余点 ")


def lower(text: str) -> str:
    """Convert to lower case and to simplified numerals. Unlike `str.lower`, this keeps the length."""
    return text.translate(_LOWER)


def find_amounts(text: str) -> list[Amount]:
    """Return the amounts in a lower-case text whose dates are covered."""
    amounts = [_amount(text, found) for found in _AMOUNT.finditer(text) if not found["skip"]]
    for at in range(len(amounts) - 2, -1, -1):  # in "5 to 7 million", the first takes the scale and unit of the second
        this, following = amounts[at], amounts[at + 1]
        if this.form != "year" and _RANGE.fullmatch(text, this.span[1], following.span[0]):
            (value, step), unit = this.readings[0]
            (top, _), shared = following.readings[-1]
            scales = [scale for scale in (1e3, 1e4, 1e6, 1e8, 1e9, 1e12) if top / 30 < value * scale < top * 3]
            scales = [1, *scales] if _is_scaled(text, following) or following.joined else [1]
            more = [Reading(Number(value * scale, step * scale), unit or shared) for scale in scales]
            amounts[at] = this._replace(readings=this.readings + more, joined=True)
    return amounts


def readings(amount: Amount, given: Given) -> list[Reading]:
    """Return the amount as it stands and, if it is bare, in the scales and units that its table gives."""
    if not amount.bare:
        return amount.readings
    (value, step), own = amount.readings[0]
    units = [own] if own else [None, *given.units]
    return amount.readings + [
        Reading(Number(value * scale, step * scale), unit)
        for scale in (1, *given.scales)
        for unit in units
        if scale == 1 or unit != PERCENT
    ]


def _is_scaled(text: str, amount: Amount) -> bool:
    return bool(re.search(r"illion|thousand|[万亿]|\d ?(?:bn|mn|[kmb]\b)", text[slice(*amount.span)]))


def _amount(text: str, found: re.Match[str]) -> Amount:
    start, end = found.span()
    before = _HEDGE_BEFORE.search(text, max(0, start - 20), start)
    hedged = before or _HEDGE_AFTER.match(text, end)
    hedge = "over" if re.search("[多余+]|^半$", found[0]) else (hedged and hedged.lastgroup) or ""
    if share := _share(found):
        exact = found["den"] in ("百", "千", "万")
        idiom = not before and (found["half"] or found["num2"]) and not text.startswith(" of", end)
        form = "loose" if idiom else "figure"
        return Amount((start, end), [Reading(share, PERCENT)], hedge or ("" if exact else "about"), form, "", False)

    ranks = _RANKED.search(text, max(0, start - 9), start) or _LARGEST.match(text, end)
    counted = _COUNTED.match(text, end)
    counts = "rank" if ranks else (counted[1] or counted[2]) if counted else ""
    if word := found["ordinal"] or found["multiple"]:
        number = Number((ORDINALS | _MULTIPLES)[word], 1)
        return Amount(
            (start, end), [Reading(number, None)], "", "count" if ranks else "loose", "rank" if ranks else "", False
        )

    written = found["digits"] or found["words"]
    number, unit = read_number(written), UNITS.get(found["unit"] or found["currency"])
    ways = [Reading(number, unit)]
    if scale := LETTERS.get(found["letter"]):
        ways = [*([] if unit else ways), Reading(Number(number.value * scale, number.step * scale), unit)]
    measured = _MEASURE.match(text, end)
    form = "figure"
    if re.fullmatch(r"(?:19|20)\d\d", found[0]) and (not measured or measured[0] == "年"):
        form = "year"
    elif found["words"]:
        form = _form_of_words(text, found, number, unit, bool(measured or ranks))
    bare = form == "figure" and not found["letter"] and bool(re.fullmatch(r"[\d.,]+", written))
    return Amount((start, end), ways, hedge, form, counts, bare and not found["unit"])


def _form_of_words(text: str, found: re.Match[str], number: Number, unit: Unit | None, measured: bool) -> str:
    words, start = found["words"], found.start()
    if words.isascii():
        return "figure" if unit or number.value > 10 else "count" if number.value > 1 else "loose"
    if _VAGUE.search(words.partition("点")[0]) or text.endswith(("数", "几", "双"), 0, start) or found[0] == "三元":
        return "loose"
    if len(words) > 1:
        return (
            "figure"
            if unit or measured or (len(words) > 2 and "零" not in words[:2]) or words[-1] in "万亿"
            else "loose"
        )
    if unit and unit.kind == "points":
        return "figure"
    return "count" if (unit or measured) and words != "一" and not text.startswith("十分", start) else "loose"


def _share(found: re.Match[str]) -> Number | None:
    """Return a matched fraction in percent, or None if the match is no fraction."""
    if found["half"]:
        return Number(50, 1)
    if tenths := found["tenths"]:
        more = found["more"]
        return Number(read_number(tenths).value * 10 + (read_number(more.replace("半", "五")).value if more else 0), 1)
    for way in ("", "2", "3", "4"):
        if above := found[f"num{way}"]:
            below = _PARTS.get(found[f"den{way}"]) or read_number(found[f"den{way}"]).value or 1
            value, step = Number(1, 1) if above == "a" else read_number(above)
            return Number(value * 100 / below, min(1, step * 100 / below))
    return None
