import random
import re

import pytest

from jiuwen_teammate.ingest.chunking import MAX_BYTES, cut
from jiuwen_teammate.retrieval.passage import Passage
from jiuwen_teammate.text.decoding import decode


def test_english_is_cut_between_sentences():
    passages = cut(" ".join(f"In week {week} the plant made 1,200.5 tonnes of steel." for week in range(300)))
    assert sum(text.count("In week") for _, text in passages) == 300 and len(passages) > 1
    assert all(150 <= len(text.split()) <= 290 for _, text in passages[:-1])
    assert all(text.startswith("In week") and text.endswith("steel.") for _, text in passages)


def test_chinese_is_cut_between_sentences():
    passages = cut("他说：“新能源汽车的销量持续增长，电池的成本不断下降。”" * 200)
    assert sum(text.count("他说") for _, text in passages) == 200 and len(passages) > 1
    assert all(300 <= len(text) <= 450 for _, text in passages[:-1])
    assert all(text.startswith("他说") and text.endswith("。”") for _, text in passages)


def test_paragraphs_stay_whole():
    paragraph = " ".join(["Short words fill this line."] * 18)
    assert {text for _, text in cut("\n\n".join([paragraph] * 6))} == {f"{paragraph}\n\n{paragraph}"}


def test_headings_are_places():
    text = "Preface\n\n# Report\n## **Sales** ##\nUp.\n\nCosts\n=====\nDown.\n\n# C#\n```sh\n# a comment\n```"
    assert [locator for locator, _ in cut(text)] == ["", "Sales", "Costs", "C#"]
    assert cut("# 2023\nUp.", "page 3") == [Passage("page 3, 2023", "# 2023\n\nUp.")]


def test_front_matter_is_no_heading():
    assert [locator for locator, _ in cut("---\ntitle: Sales\n---\nUp.")] == [""]


def test_rows_keep_their_own_header_and_caption():
    def table(name):
        return f"{name}, in tonnes\n| {name} | Weight |\n|---|--:|\n" + "".join(
            f"| {name} {n} | 5 |\n" for n in range(200)
        )

    passages = cut(f"{table('Lead')}\n{table('Zinc')}")
    assert len(passages) > 2
    for _, text in passages:
        name = text[:4]
        assert text.startswith(f"{name}, in tonnes\n\n| {name} | Weight |\n|---|--:|\n| {name} ")
        assert not ("Lead" in text and "Zinc" in text)
    assert sum(text.count("| 5 |") for _, text in passages) == 400


def test_a_figure_is_never_cut_in_two():
    passages = cut("1,234.5吨" * 1000)
    assert len(passages) > 1 and all(re.fullmatch("(1,234.5吨)+", text) for _, text in passages)


@pytest.mark.parametrize("unit", ["x", "字", "1", ". ", "|-", "#", "`", "😀"])
def test_one_huge_line_is_cut(unit):
    passages = cut(unit * 300_000)
    assert max(len(text.encode()) for _, text in passages) <= MAX_BYTES
    assert sum(text.count(unit[0]) for _, text in passages) == 300_000


@pytest.mark.parametrize("text", ["", " \n\t\n", "\u3000"])
def test_blank_text_has_no_passages(text):
    assert cut(text) == []


@pytest.mark.parametrize("seed", range(40))
def test_no_word_is_lost_or_moved(seed):
    chance = random.Random(seed)
    marks = [" ", ". ", "。", "\n", "\n\n", "\n# ", "\n```\n", " | ", " |\n|---|---|\n| ", " |\n| ", "\n===\n"]
    weights = [chance.random() ** 4 * (30 if mark == " " else 1) for mark in marks]
    words = [f"w{number}w" for number in range(2000)]
    passages = cut("".join(word + chance.choices(marks, weights)[0] for word in words))
    assert list(dict.fromkeys(re.findall(r"w\d+w", " ".join(text for _, text in passages)))) == words
    assert all(text and text == text.strip() for _, text in passages)


@pytest.mark.parametrize("text", ["£5", "好！", "a → b", "It was 20°C.", "😀", "# Team memory\n\né", "‘’“”…—" * 3])
def test_short_and_odd_utf8_is_read_as_utf8(text):
    assert decode(text.encode()) == text
