"""Which of the machine's fonts set charts and PDFs."""

import re
from collections.abc import Collection

from jiuwen_bus.errors import UsageError

# Ideographs, kana, hangul, and the punctuation and full-width forms that go with them.
CJK = re.compile("[\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\ufe30-\ufe4f\uff00-\uffef\U00020000-\U0003ffff]")

# Best first, from Linux, Windows and macOS.
LATIN = ("Noto Sans", "Calibri", "Carlito", "Arial", "Liberation Sans")
CHINESE = (
    "Noto Sans CJK SC",
    "Source Han Sans SC",
    "Source Han Sans CN",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "Heiti SC",
    "Noto Sans SC",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "SimHei",
    "Noto Serif CJK SC",
    "Songti SC",
    "SimSun",
    "Arial Unicode MS",
)


def choose_fonts(text: str, installed: Collection[str], chinese: bool) -> list[str]:
    """Return the installed families for `text`, that of its language first. Latin text may get none."""
    latin = [family for family in LATIN if family in installed][:1]
    if not CJK.search(text):
        return latin
    wide = [family for family in CHINESE if family in installed][:1]
    if not wide:
        raise UsageError("exporting.no_chinese_font")
    return wide + latin if chinese else latin + wide
