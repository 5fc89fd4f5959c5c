import random

import pytest

from jiuwen_teammate.text.decoding import Unreadable, decode, detect

CHINESE = [
    "你好",
    "你好！",
    "结论：可行。",
    "销售报告",
    "比亚迪2023年销量302万辆。",
    "名称,数量\n苹果,3\n",
    "备注：下周一开会！",
]
ENGLISH = [
    "Hi",
    "“Yes”",
    "I don’t know.",
    "Café costs £5",
    "It’s a “good” year – sales rose 5%.",
    "Müller;Größe;12,5 €",
]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(text, encoding) for text in CHINESE + ENGLISH for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32")]
    + [(text, "gbk") for text in CHINESE]
    + [(text, "cp1252") for text in ENGLISH]
    + [("名稱,數量\n蘋果,3\n", "big5"), ("名前,数量\nりんご,3\n", "cp932"), ("Продажи выросли за год.", "cp1251")],
)
def test_short_files_are_decoded(text, encoding):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize(("text", "encoding"), [("比亚迪2023年销量302万辆。", "gbk"), ("I don’t know.", "cp1252")])
def test_one_line_far_down_tells_the_encoding(text, encoding):
    text = "12,34\n" * 1000 + text + "and so on\n" * 10
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ["a\r\nb\r\n", "x", "\x1b[1mbold\x1b[0m", "<?xml version='1.0' encoding='gbk'?>销量"])
def test_utf8_is_never_taken_for_anything_else(text):
    assert detect(text.encode()) == (text, "utf-8")


def test_line_ends_become_newlines():
    assert decode(b"one\r\ntwo\rthree\n") == "one\ntwo\nthree\n"
    assert decode(b"") == ""


def test_a_stray_zero_byte_does_not_make_text_binary():
    assert decode(b"Sales rose\0last year.") == "Sales rose last year."


@pytest.mark.parametrize(
    "data",
    [
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
        bytes(100),
        b"BM" + bytes(52) + b"\xff" * 9000,
        random.Random(1).randbytes(5000),
    ],
)
def test_binary_data_is_refused(data):
    with pytest.raises(Unreadable, match="not text"):
        decode(data)
