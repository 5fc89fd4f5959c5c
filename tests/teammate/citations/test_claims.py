import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jiuwen_teammate.citations.claims import check, mark_unverified
from jiuwen_teammate.citations.numbering import cited_ids, count_unverified, number
from jiuwen_teammate.retrieval.passage import Evidence

SALES = 'Sales were 1,234 units in 2023, up 35%. "We grew fast. We will go on," she said. See https://example.org/more.'
LEDGER = {
    1: Evidence(1, "https://example.org/sales", "page 7", SALES, "2027-01-02"),
    2: Evidence(2, "https://example.cn/2024年报告", "", "销量为120万辆。他说：“技术是企业的立身之本。”", "2027-01-02"),
}
seeded = settings(max_examples=200, derandomize=True, deadline=None, database=None)


def failing(text, known=()):
    return [problem.sentence for problem in check(text, LEDGER, known)]


def marked(text, chinese=False):
    return mark_unverified(text, check(text, LEDGER, ()), chinese)


def holds(claim, passage):
    return not check(f"{claim} [S1]", {1: Evidence(1, "a.pdf", "", passage, "2027-01-02")}, ())


def test_a_problem_names_the_sentence_the_passages_and_the_way_out():
    text = "Fine [S1]. Sales were 4,321 units [S1, S9]. Uncited, 77."
    [problem] = check(text, LEDGER, ())
    assert text[slice(*problem.span)] == problem.sentence == "Sales were 4,321 units [S1, S9]."
    assert problem.ids == (1,)
    assert all(part in problem.message for part in ("S9", "'4,321'", "[calculated]"))


@pytest.mark.parametrize(
    ("claim", "wrong", "passage"),
    [
        ("1200", "1300", "1,200"),
        ("1,200", "1,000", "1234"),
        ("1.2 million", "1.2 billion", "120万"),
        ("120万", "12万", "1.2 million"),
        ("1.2 million", "1.3 million", "1,234,567"),
        ("1.20 million", "1.23 million", "1.2 million"),
        ("１，２００", "１，３００", "1200"),
        ("百分之三十五点八", "百分之三十五点九", "35.8 per cent"),
        ("36%", "35%", "百分之35.8"),
        ("12%", "12 people", "12%"),
        ("2个百分点", "2%", "2 percentage points"),
        ("三千五百万", "三千六百万", "35 million"),
        ("一万零五百人", "一万五千人", "10,500"),
        ("**1.2** million", "**1.2** billion", "120\r\n万"),
        ("over 1 million", "over 2 million", "突破百万辆"),
        ("2 hours", "2 minutes", "120分钟"),
        ("两万五", "两万六", "25,000"),
        ("1亿2000万", "1亿3000万", "120 million"),
        ("1.5万亿", "1.5亿", "1.5 trillion"),
        ("two hundred and five", "two hundred and six", "205"),
        ("two point five million", "two point six million", "2,500,000"),
        ("about 500", "500", "512"),
        ("over 30%", "under 30%", "34%"),
        ("30多万", "40多万", "345,000"),
        ("六成", "七成", "61%"),
        ("two-thirds of them", "one third of them", "67%"),
        ("5 to 7 million", "4 to 7 million", "500万至700万"),
        ("$5m", "€5m", "500万美元"),
        ("5 GW", "5 MW", "500万千瓦"),
        ("three plants", "four plants", "3 plants"),
        ("三座工厂", "四座工厂", "3座工厂"),
        ("302.4万辆", "302.4亿辆", "单位：万辆\n甲 | 302.4"),
        ("$1.2 billion", "$1.2 million", "Revenue ($m)\n1,234"),
        ("31.6%", "36.1%", "name,share (%)\na,31.6"),
        ("450", "540", "year,a,b\n2023,120,450"),
        ("14,000", "15,000", "14 000"),
        ("1,234.5", "1,243.5", "a;1.234,5"),
        ("35%", "3.5%", "share 0.35"),
        ("March 5, 2024", "May 3, 2024", "2024年3月5日"),
        ("二〇二四年三月五日", "二〇二三年三月五日", "2024-03-05"),
        ("5 March 2024", "6 March 2024", "05/03/2024"),
        ("March 2023", "March 2024", "March 2023 and June 2024"),
        ("Q3", "Q4", "第三季度"),
        ("2023", "2022", "2021-23"),
        ("2023", "about 2,000", "in 2023"),
    ],
)
def test_a_figure_may_be_spelled_another_way_but_not_changed(claim, wrong, passage):
    assert holds(claim, passage)
    assert not holds(wrong, passage)


@pytest.mark.parametrize(
    "claim",
    [
        "1. As Table 2 and page 14 show, CO2, 5G and COVID-19 matter",
        "One of the two firms runs `v = 42`",
        "第3章和图2表明，“十四五”期间三星、四川和一些三元电池企业十分重要，千万不能忽视",
        "![Sales](charts/2024-99.png)",
    ],
)
def test_names_idioms_and_labels_are_no_figures(claim):
    assert holds(claim, "Nothing is counted here.")


def test_a_figure_must_stand_in_the_passage_that_is_cited_for_it():
    assert failing("It sold 1.2 million [S2]. It sold 1.2 million [S1].") == ["It sold 1.2 million [S1]."]


def test_a_year_may_stand_in_the_address_but_a_page_number_is_no_figure():
    assert failing("2024年售出120万辆[S2]。There were 7 units [S1].") == ["There were 7 units [S1]."]


@pytest.mark.parametrize(
    "sentence",
    ["It rose 99%. [S1]", "It rose 99%.[S1]", "增长99%。[S1]", "It rose 99% at Acme Inc. in the U.S. Midwest [S1]."],
)
def test_a_marker_belongs_to_its_whole_sentence(sentence):
    assert failing(f"Before, 11. {sentence} After, 22.") == [sentence]


def test_a_marker_can_be_the_subject_of_a_sentence():
    assert failing("We guess 11. [S1] says 99%.") == ["[S1] says 99%."]


def test_a_list_item_cites_as_a_whole():
    assert failing("- It rose 99%. It sold 1,234 [S1].\n- Uncited, 77.") == ["It rose 99%."]


def test_rows_take_units_from_their_header_and_sources_from_the_note():
    table = "| Firm | Sales (million) |\n|---|---|\n| A | 1.2 |\n| B | 1.7 |\n\nSource: [S2]\n"
    assert failing(table) == ["| B | 1.7 |"]
    assert marked(table) == table.replace("1.7", "1.7 [unverified]")


def test_the_calculated_mark_lets_only_its_own_figure_through():
    assert failing("It added 320 units [calculated], or 26–27% more than in 2023 [calculated] [S1].") == []
    assert failing("月均10万辆[计算值][S2]。") == []
    assert failing("It sold 999, or 83 a month [calculated] [S1].")


def test_a_sentence_marked_unverified_passes_unless_it_invents_a_source():
    assert failing("It rose 99% [S1] [unverified]. 增长99%[S1]。[未核实]") == []
    assert marked("It rose [S9] [unverified] at https://example.org/no.") == "It rose [unverified] at."


@pytest.mark.parametrize(
    ("quoted", "good"),
    [
        ("She said: “We grew fast. We will go on.” [S1]", True),
        ('She said "we grew … will go on" [S1].', True),
        ("He said「技术是企业的立身之本」[S2]。", True),
        ('It is a "price war" [S1].', True),
        ("She said: “We shrank fast. We will go on.” [S1]", False),
        ('She said "will go on … we grew" [S1].', False),
        ('She called it "historic" [S1].', False),
        ("他说：“规模是企业的立身之本。”[S2]", False),
    ],
)
def test_a_quotation_must_stand_in_its_passage(quoted, good):
    assert failing(quoted) == ([] if good else [quoted])


def test_bare_numbers_and_invented_ids_are_problems_and_are_removed():
    assert marked("A [3]. B [S9]. C [S1, S9]. `[4]`") == "A [unverified]. B [unverified]. C [S1] [unverified]. `[4]`"
    assert marked("增长99%[S1]。乙【S9】。", chinese=True) == "增长99%[S1][未核实]。乙[未核实]。"


def test_with_an_empty_ledger_no_citation_holds():
    assert [problem.ids for problem in check("It rose 35% [S1].", {}, ())] == [()]


@pytest.mark.parametrize(
    "text",
    [
        "See https://EXAMPLE.org/sales/#top [S1].",
        "See [more](https://example.org/more) [S1].",
        "见https://example.cn/2024年报告中的数据[S2]。",
        "See https://example.cn/2024%E5%B9%B4%E6%8A%A5%E5%91%8A [S2].",
        "(See https://example.net/wiki/A_(b).)",
    ],
)
def test_an_address_that_was_retrieved_passes(text):
    assert failing(text, {"https://example.net/wiki/A_(b)"}) == []


@pytest.mark.parametrize(
    ("text", "delivered"),
    [
        ("See https://example.org/sales2 now [S1].", "See now [S1] [unverified]."),
        ("See https://example.org/sales.", "See [unverified]."),
        ('See [the study](https://example.org/x "Title").', "See the study [unverified]."),
        ("See [https://example.org/x](https://example.org/x) now.", "See  now [unverified]."),
        ("See ![a chart](//example.org/x.png).", "See a chart [unverified]."),
        ("A <https://example.org/x> b (www.example.net), c example.com/y.", "A b, c [unverified]."),
        ("https://example.org/x  https://example.org/y    Read.", "Read [unverified]."),
        ("So [S1](https://example.org/x).", "So [S1] [unverified]."),
        ("见https://example.org/x获取数据。", "见获取数据 [unverified]。"),
    ],
)
def test_an_address_that_was_never_retrieved_is_not_delivered(text, delivered):
    assert marked(text) == delivered


def test_a_long_report_is_checked_to_its_end():
    report = ("Sales were 1,234 units in 2023 [S1]. " + "Words go on. " * 40 + "\n\n") * 1800 + "It rose 99% [S1]."
    assert len(report) > 1e6
    assert failing(report) == ["It rose 99% [S1]."]


@seeded
@given(st.integers(100_000, 10**12), st.sampled_from([("", 1), (" thousand", 1e3), ("万", 1e4)]))
def test_any_amount_holds_in_any_scale_and_fails_when_changed(value, scale):
    word, size = scale
    assert holds(f"{value / size:,.1f}{word}", f"{value}")
    assert not holds(f"{value * 1.2 / size:,.1f}{word}", f"{value}")


PIECES = ["[S1]", "[S2]", "[S9]", "[3]", "[calculated]", "99%", "1,234", "三十五万", " word", " Word", "字", ". ", "。"]
PIECES += ["\n", "\n\n", "\n- ", " | ", " https://fake.test/a ", "[x](https://fake.test/b)", "“", "”", "(", ")"]


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.booleans())
def test_nothing_invented_is_delivered_and_each_failure_is_counted(text, chinese):
    problems = check(text, LEDGER, ())
    delivered = mark_unverified(text, problems, chinese)
    assert "fake.test" not in delivered
    assert set(cited_ids(delivered)) <= set(LEDGER)
    assert count_unverified(delivered) == len(problems)
    assert number(delivered, LEDGER, chinese).count("[3]") == 0


NUMERIC = [*"0159.,-/%零一两十百千万亿点成半年月 ٣²", "分之", " million", "one ", "half a ", "May ", "9" * 400]


@seeded
@given(st.one_of(st.text(), st.lists(st.sampled_from(NUMERIC)).map("".join)))
def test_a_passage_supports_its_own_figures(text):
    row = "| So " + "".join(char for char in text if char not in "[]［］【】`\n") + " |"
    assert holds(row, row)
