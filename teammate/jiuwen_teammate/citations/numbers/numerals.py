"""Read numbers as English and Chinese spell them. The patterns are for text in lower case."""

import re
from typing import NamedTuple


class Number(NamedTuple):
    value: float
    step: float  # what the last written digit is worth: 100,000 in "1.2 million"


_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_WORDS = {word: n for n, word in enumerate(f"{_ONES} seventeen eighteen nineteen".split())}
_WORDS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_HAN = {digit: n for n, digit in enumerate("零一二三四五六七八九")} | {"〇": 0, "两": 2}

ORDINALS = {word: n for n, word in enumerate(_ORDINALS.split(), 1)}
SCALES = {"dozen": 12, "hundred": 1e2, "thousand": 1e3, "lakh": 1e5, "million": 1e6, "crore": 1e7, "billion": 1e9}
SCALES |= {"trillion": 1e12, "mn": 1e6, "mln": 1e6, "bn": 1e9, "bln": 1e9, "tn": 1e12, "trn": 1e12}
SCALES |= {"十": 10, "百": 1e2, "千": 1e3, "万": 1e4, "亿": 1e8}
LETTERS = {"k": 1e3, "m": 1e6, "mm": 1e6, "b": 1e9, "t": 1e12}  # scales, unless they are metres or tonnes

HAN_DIGIT = f"[{''.join(_HAN)}]"
HAN_SCALE = "(?:[十万亿]|百(?!分)|千(?![瓦克米卡伏焦帕兆]))"
SCALE_WORD = f"(?:{'|'.join(word for word in SCALES if word.isascii())})"
_WORD = rf"(?:{'|'.join(sorted(_WORDS, key=len, reverse=True))})\b"
_TEN_AND_ONE = rf"(?:(?:{_TENS.replace(' ', '|')})[ -])?{_WORD}"
_SCALED = rf"(?:[ -]{SCALE_WORD}\b){{1,2}}"

GAP = r"[ \r\n]{0,4}"  # a line may break, or bold type end, between a number and its scale or unit
DIGITS = (
    r"(?:\d{1,3}(?:[,\u2009\u202f]\d{3}(?!\d))++|\d++|(?<![\w.])(?=\.\d))(?:\.\d++)?"
    rf"(?:(?:{GAP}[多余]?{HAN_SCALE}{{1,3}})(?:\d{{1,4}}{HAN_SCALE}{{1,2}}){{0,2}}"
    rf"|(?:\+?{GAP}-?{SCALE_WORD}s?(?![a-z])){{1,2}})?"
)
ENGLISH = (
    rf"\b(?:(?:half )?a{_SCALED}|{_TEN_AND_ONE}(?: and a half| point(?: {_WORD}){{1,3}})?"
    rf"(?:{_SCALED}(?:(?: and)? {_TEN_AND_ONE}{_SCALED}){{0,4}}(?:(?<=hundred)(?: and)? {_TEN_AND_ONE})?)?)"
)
CHINESE = (
    rf"(?:(?:{HAN_DIGIT}|十)(?:{HAN_DIGIT}|{HAN_SCALE}|点(?={HAN_DIGIT})|[多余](?=[万亿])){{0,24}}"
    rf"|(?<=[破超过近逾达])(?<!不过){HAN_SCALE}{{1,2}})"  # 突破百万 is a number, 千万不要 is none
)

_TOKEN = re.compile(rf"[\d.]+|[a-z]+|(?:{HAN_DIGIT}|点)+|[十百千万亿]")
_HAN_TO_DIGITS = str.maketrans({digit: str(n) for digit, n in _HAN.items()} | {"点": "."})
_COLLOQUIAL = re.compile(rf"([百千万]){HAN_DIGIT}$")


def read_number(written: str) -> Number:
    """Return the value of what DIGITS, ENGLISH or CHINESE matched."""
    written = re.sub(r"[,\u2009\u202f]", "", written).replace("half a", "0.5").replace("and a half", ".5")
    if short := _COLLOQUIAL.search(written):  # 两万五 is 两万五千
        written += {"万": "千", "千": "百", "百": "十"}[short[1]]
    terms: list[float] = []
    step, locator = 1.0, 0.0
    for token in _TOKEN.findall(written):
        if scale := SCALES.get(token.removesuffix("s")):
            smaller: list[float] = []  # a scale multiplies all that is smaller before it, as in 三千五百万
            while terms and (not smaller or terms[-1] < scale):
                smaller.append(terms.pop())
            terms.append((sum(smaller) if smaller else 1) * scale)
            step, locator = step * (scale if scale > 1e3 or token.isascii() or step < 1 else 1), 0
        elif token == "point":
            locator = 1.0
        elif token in _WORDS:
            step = locator = locator / 10
            step = step or 1
            terms.append(_WORDS[token] * step)
        elif not token.isalpha() or not token.isascii():
            whole, _, decimals = token.translate(_HAN_TO_DIGITS).partition(".")
            decimals = decimals.replace(".", "")[:30]
            terms.append(float(f"{whole[:100] or 0}.{decimals}"))
            step = 10.0 ** -len(decimals)
    return Number(sum(terms), step)
