"""English and Chinese text as search terms. A term holds only letters, digits and a decimal point."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache
from operator import add

import Stemmer

# Whatever is stored under other terms than today's has to be indexed again.
VERSION = f"1 {Stemmer.version()} {unicodedata.unidata_version}"

_CJK = "\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af"
_RUN = re.compile(f"[{_CJK}]+")
_WORD = re.compile(rf"[^\W\d_{_CJK}]+|\d+(?:,\d\d\d(?!\d))*(?:\.\d+)?")
_PARTICLE = re.compile("[的了和与及或是在吗呢]")
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about also an and any are as at be been but by can could did do does for from had has have he her his how
        i if in into is it its me my no not of on or our s she should so such t than that the their them then there
        these they this those to was we were what when where which while why will with would you your""",
    )
)


def terms(text: str) -> list[str]:
    """Return a text's search terms: its word stems, its numbers, and its Chinese characters, alone and in pairs."""
    words, runs = _parts(text)
    found = list(map(_stem, words))
    for run in runs:
        found += run
        found += map(add, run, run[1:])
    return found


def query_terms(query: str) -> Counter[str]:
    """Count a query's search terms. A lone character counts only where it is a word, as 锂 in 锂的价格."""
    words, runs = _parts(query)
    found = [_stem(word) for word in words if word not in _STOP_WORDS]
    for run in runs:
        found += map(add, run, run[1:])
        found += (part for part in _PARTICLE.split(run) if len(part) == 1)
    return Counter(found or terms(query))


def _parts(text: str) -> tuple[list[str], list[str]]:
    """Return a text's words and its runs of Chinese, without case or full-width forms."""
    if text.isascii():
        return _WORD.findall(text.lower()), []
    # Left to NFKC, the comma in "2023，120家" would join two numbers.
    text = unicodedata.normalize("NFKC", text.replace("，", " ").replace("\xad", "")).casefold()
    return _WORD.findall(text), _RUN.findall(text)


@lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    plain = "".join(filter(lambda c: c.isalnum() or c == ".", unicodedata.normalize("NFD", word)))  # no accents
    stem: str = Stemmer.Stemmer("english", 0).stemWord(plain)  # a stemmer may not be shared between threads
    return stem
