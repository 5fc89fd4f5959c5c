import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from jiuwen_teammate.citations.numbering import cited_ids, count_unverified, number, references, unnumber
from jiuwen_teammate.retrieval.passage import Evidence

LEDGER = {
    1: Evidence(1, "a.pdf", "page 3", "One.", "2027-01-02"),
    2: Evidence(2, "https://example.org/b_c?x=1&y=2", "", "Two.", "2027-01-02"),
    3: Evidence(3, "年报.docx", "概述", "三。", "2027-01-03"),
    12: Evidence(12, "d.xlsx", "sheet Sales", "Twelve.", "2027-01-02"),
}
seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def numbered(text):
    return number(text, LEDGER, chinese=False)


def body(text):
    return numbered(text).rpartition("\n\n## References\n")[0]


def test_markers_are_numbered_by_first_appearance_and_listed():
    assert numbered("A [S12]. B [S2][S12].\n") == (
        "A [1]. B [2][1].\n\n## References\n\n"
        "- [1] d.xlsx, sheet Sales (S12, 2027-01-02)\n"
        "- [2] https://example.org/b_c?x=1&y=2 (S2, 2027-01-02)\n"
    )


def test_a_chinese_report_gets_a_chinese_heading_and_mark():
    assert number("甲【S3】，乙[S9]。", LEDGER, chinese=True) == (
        "甲[1]，乙[未核实]。\n\n## 参考资料\n\n- [1] 年报.docx, 概述 (S3, 2027-01-03)"
    )


@pytest.mark.parametrize(
    "typed",
    [
        *("[S1, S2, S3]", "[S1][S2] [S3]", "[S1-S3]", "[S1–3]", "[s1; s2 and s3]", "[S1, 2, 3]", "(S1, S2)(S3)"),
        *(
            "【S1、S2、S3】",
            "［Ｓ１，Ｓ２］（Ｓ３）",
            "[^S1][S2]\\[S3\\]",
            "[Source: S1, p. 7][来源：S2]【S3†source】",
        ),
    ],
)
def test_markers_are_read_as_models_type_them(typed):
    assert cited_ids(f"So {typed}.") == [1, 2, 3]
    assert body(f"So {typed}.").replace("] [", "][") == "So [1][2][3]."


def test_a_huge_or_backward_range_cites_its_ends():
    assert cited_ids("[S1-S999999999] [S7-S5]") == [1, 999999999, 7, 5]


@pytest.mark.parametrize(
    "code",
    [
        *("`x[S2] y[1]`", "``a ` [S2]``", "```\n[S2] [1]\n```", "~~~py\n[S2]\n```\n[1]\n~~~", "    x[S2] = y[1]"),
        *("````\n```\n[S2]\n```\n````", "- item\n\n  ```\n  [S2]\n  ```", "> ```\n> [S2]\n> ```"),
        "```\n## References\n\n- [1] a (S2, 2027-01-02)\n```",
    ],
)
def test_code_is_never_touched(code):
    text = f"A [S1].\n\n{code}\n\nB [S1]."
    assert body(text) == f"A [1].\n\n{code}\n\nB [1]."
    assert unnumber(numbered(text)) == text


@pytest.mark.parametrize("text", ["A ` b\n\nc [S1] ` d", "\\`[S1]\\`", "- a\n\n    b [S1]", "- a `\n- b [S1] `"])
def test_what_only_looks_like_code_is_prose(text):
    assert cited_ids(text) == [1]


def test_the_references_stay_outside_a_code_block_that_was_cut_off():
    assert references(numbered("A [S1].\n\n```python\nx = 1\n")) == {1: 1}


@pytest.mark.parametrize("text", ["", "Plain.\n", "See [1].\n\n## References\n\n[1] A book.\n", "`[S1]`"])
def test_text_that_cites_nothing_comes_back_unchanged(text):
    assert numbered(text) == unnumber(text) == text
    assert references(text) == {}


def test_an_invented_id_becomes_the_mark():
    assert numbered("A [S8][S9].") == "A [unverified]."
    assert body("A [S1, S8, S9]. B [S9] [S1].") == "A [1][unverified]. B [unverified] [1]."


@pytest.mark.parametrize("bare", ["[1]", "[99]", "[1, 2]", "【1】", "［１］", "[^1]", "\\[1\\]", "\\\\[1]"])
def test_a_bare_number_never_points_at_our_references(bare):
    assert body(f"A [S1]. B {bare}.") == "A [1]. B [unverified]."


def test_years_intervals_and_check_boxes_are_no_markers():
    assert body("- [x] 国发[2020]39号, in [0, 1] [S1]") == "- [x] 国发[2020]39号, in [0, 1] [1]"


def test_merged_sections_that_each_use_1_keep_their_own_sources():
    merged = numbered("\n".join([numbered("A [S12].\n"), numbered("B [S2].\n"), "C [99] [1].\n"]))
    assert merged.startswith("A [1].\n\nB [2].\n\nC [unverified] [unverified].\n\n## References")
    assert references(merged) == {1: 12, 2: 2}


@pytest.mark.parametrize(
    "own",
    [
        "## References\n\n- [1] Invented, page 1 (S2, 2027-01-02)",
        "## References\n\n1. Invented (2020). A title.\n2. Invented too.",
        "**Sources:**\n[S1] Invented\n[2] Invented",
        "### 五、参考文献\n\n[1] Invented. https://example.org/x",
        "References\nInvented [unverified].",
        "[1]: https://example.org/Invented",
    ],
)
def test_a_list_that_the_writer_typed_is_not_passed_off_as_ours(own):
    report = numbered(f"A [S1]. B [1].\n\n{own}\n\n## Next\n\nC.\n")
    assert "Invented" not in report
    assert "B [unverified]." in report
    assert "## Next\n\nC.\n\n## References" in report
    assert references(report) == {1: 1}


def test_a_forged_list_is_removed_even_if_nothing_else_cites():
    assert numbered("A [1].\n\n## References\n\n- [1] Invented (S1, 2027-01-02)\n") == "A [unverified].\n"


def test_sources_named_only_in_the_writers_list_are_kept():
    assert body("A.\n\n## References\n- [S2] Something\n") == "A.\n\nSources: [1]"


def test_a_section_that_is_no_list_of_references_is_kept():
    assert body("## Sources\n\n- Coal gives most [S1].") == "## Sources\n\n- Coal gives most [1]."
    assert body("## References\n\n- They borrow [S1].") == "## References (the writer's own)\n\n- They borrow [1]."


def test_a_number_never_becomes_a_link():
    report = numbered("A [S1](https://example.org/x). B [S1](2024).\n\n[S1]: word\n")
    assert "<a " not in MarkdownIt().render(report)
    assert "(2024)" in report


def test_only_marks_outside_code_are_counted():
    assert count_unverified("A [unverified]. 乙[未核实]。`[unverified]` C [calculated].") == 2


def test_a_delivered_report_can_be_edited_and_numbered_again():
    delivered = numbered("A [S12]. B [S2].\n").replace("\n", "\r\n")
    assert references(numbered("New [S3]. " + unnumber(delivered))) == {1: 3, 2: 12, 3: 2}


@seeded
@given(st.lists(st.sampled_from([*"`*_[]<>()!#&;\\|~ \n\ra1", "[1]", "[S2]", "&lt;", "[unverified]"])).map("".join))
def test_origin_and_place_stay_text(name):
    ledger = {1: Evidence(1, f"{name}x", f"y{name}", "", "2027-01-02")}
    report = number("A [S1].", ledger, chinese=False)
    entry = [token for token in MarkdownIt("gfm-like", {"linkify": False}).parse(report) if token.type == "inline"][2:]
    shown = f"[1] {' '.join(f'{name}x'.split())}, {' '.join(f'y{name}'.split())} (S1, 2027-01-02)"
    assert [(child.type, child.content) for token in entry for child in token.children] == [("text", shown)]
    assert (references(report), count_unverified(report), unnumber(report)) == ({1: 1}, 0, "A [S1].")


PIECES = ["[S1]", "[S2, S12]", "(S3)", "[S9]", "[1]", "[2]", "[unverified]", "word", "字。", " ", "\n", "\n\n", "- "]
PIECES += ["`", "```", "    ", "[", "]", "(", ")", ":", "\\", "## References\n", "- [1] a (S2, 2027-01-02)\n"]


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.booleans())
def test_numbering_is_idempotent_and_can_be_undone(text, chinese):
    report = number(text, LEDGER, chinese)
    assert number(report, LEDGER, chinese) == report
    assert number(unnumber(report), LEDGER, chinese) == report
    assert cited_ids(report) == []
    assert cited_ids(unnumber(report)) == list(references(report).values())


@seeded
@given(st.lists(st.one_of(st.integers(1, 14).map("S{}".format), st.integers(1, 5).map(str)), min_size=1))
def test_each_number_leads_to_the_passage_that_was_cited_there(typed):
    report = numbered("Start [S3].\n" + "".join(f"Claim [{each}].\n" for each in typed))
    listed = references(report)
    delivered = [f"S{listed[int(n)]}" if n.isdigit() else None for n in re.findall(r"Claim \[(\w+)\]", report)]
    assert delivered == [each if each in ("S1", "S2", "S3", "S12") else None for each in typed]
