"""Exports, read back as a reader's program would. Needs a Chinese font, such as Debian's fonts-noto-cjk."""

import io
import re
import subprocess
import sys
import zipfile
from itertools import pairwise
from typing import NamedTuple

import lxml.etree
import lxml.html
import pypdf
import pypdfium2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from jiuwen_bus.errors import UsageError
from jiuwen_team.export import export, html_body, stylesheet
from jiuwen_teammate.charts import fonts
from jiuwen_teammate.retrieval.passage import Evidence

each_format = pytest.mark.parametrize("format", ["html", "docx", "pdf"])
ADDRESS = "https://example.com/sales?year=2024&kind=_all_"
PASSAGES = {
    1: Evidence(12, ADDRESS, "", "Sales reached 12.9 million.", "2027-01-02"),
    2: Evidence(3, "__survey__.pdf", "page 3", "电池价格下降。", "2027-01-02"),
}
REFERENCES = f"- [1] {ADDRESS} (S12, 2027-01-02)\n- [2] __survey__.pdf, page 3 (S3, 2027-01-02)\n"
REFERENCES_SHOWN = f"[1] {ADDRESS} (S12, 2027-01-02) [2] __survey__.pdf, page 3 (S3, 2027-01-02)"
ENGLISH = f"""# Electric cars

Sales **doubled** [1][2], by 98% [calculated], and may *fall* [unverified].

## Contents

- [Size & share](#size--share)
- [Size & share](#size--share-1)

## Size & share

| Maker | Sales |
|---|---|
| BYD | 3,718 [1] |

![Yearly sales](charts/a.png)

## Size & share

- first `a[1]`
  - inner

> quoted

```python
print("x < y")
```

## References

{REFERENCES}"""
ENGLISH_SHOWN = f"""Electric cars Sales doubled [1][2], by 98% [calculated], and may fall [unverified].
Contents Size & share Size & share Size & share Maker Sales BYD 3,718 [1] Yearly sales
Size & share first a[1] inner quoted print("x < y") References {REFERENCES_SHOWN}"""
CHINESE = f"""# 新能源汽车

**结论：**销量翻番[1][2]，增长98%[计算值]，进入**“淘汰赛”**阶段[未核实]。

## 目录

- [一、市场规模](#一市场规模)

## 一、市场规模

| 厂商 | 销量 |
|---|---|
| 比亚迪 | 371.8万[1] |

![年度销量](图表/销量.png)

```
打印("你好")
```

## 参考资料

{REFERENCES}"""
CHINESE_SHOWN = f"""新能源汽车 结论：销量翻番[1][2]，增长98%[计算值]，进入“淘汰赛”阶段[未核实]。
目录 一、市场规模 一、市场规模 厂商 销量 比亚迪 371.8万[1] 年度销量 打印("你好") 参考资料 {REFERENCES_SHOWN}"""


def picture(format="PNG"):
    saved = io.BytesIO()
    Image.new("RGB", (300, 200), "teal").save(saved, format)
    return saved.getvalue()


FILES = {"charts/a.png": picture(), "图表/销量.png": picture()}


class Shown(NamedTuple):
    text: str  # without white space, which each format sets in its own way
    pictures: int
    addresses: set[str]
    jumps: int  # links to places in the document, all of which exist


def squeeze(text):
    return "".join(text.split())


def read_html(data):
    page = lxml.html.fromstring(data.decode())
    assert not page.xpath("//script | //iframe | //svg | //link | //object | //@*[starts-with(name(), 'on')]")
    assert all(source.startswith("data:image/") for source in page.xpath("//@src"))
    for hidden in page.xpath("//*[@class='passage'] | //details/blockquote"):
        hidden.drop_tree()
    links = page.xpath("//@href")
    jumps = [page.get_element_by_id(link[1:]) for link in links if link.startswith("#")]
    addresses = {link for link in links if not link.startswith("#")}
    return Shown(squeeze(page.body.text_content()), len(page.xpath("//img")), addresses, len(jumps))


def word_part(data, name="word/document.xml"):
    root = lxml.etree.fromstring(zipfile.ZipFile(io.BytesIO(data)).read(name))
    return lambda path: root.xpath(path, namespaces={key: url for key, url in root.nsmap.items() if key})


def read_docx(data):
    find = word_part(data)
    jumps = find("//w:hyperlink/@w:anchor")
    assert set(jumps) <= set(find("//w:bookmarkStart/@w:name"))
    assert set(find("//w:pStyle/@w:val | //w:rStyle/@w:val")) <= set(word_part(data, "word/styles.xml")("//@w:styleId"))
    addresses = word_part(data, "word/_rels/document.xml.rels")("//*[@TargetMode='External']/@Target")
    return Shown(squeeze("".join(find("//w:t/text()"))), len(find("//w:drawing")), set(addresses), len(jumps))


def read_pdf(data):
    pages = pypdf.PdfReader(io.BytesIO(data)).pages
    links = [link.get_object() for page in pages for link in page.get("/Annots", [])]
    addresses = [link["/A"]["/URI"] for link in links if "/URI" in link.get("/A", {})]
    # Less the footer, the bullets, and the dots and page numbers of the contents.
    text = "\n".join(page.extract_text().rpartition("\n")[0] for page in pages)
    text = re.sub(r"(?m)(\. ?){8,}\s*\d+|^ ?[•–]", "", text)
    return Shown(squeeze(text), sum(len(page.images) for page in pages), set(addresses), len(links) - len(addresses))


def shown(markdown, format, image=FILES.get, passages=PASSAGES):
    return {"html": read_html, "docx": read_docx, "pdf": read_pdf}[format](export(markdown, format, passages, image))


def body(markdown):
    return lxml.html.fromstring(html_body(markdown, PASSAGES, FILES.get))


@each_format
@pytest.mark.parametrize(
    ("markdown", "text", "jumps"), [(ENGLISH, ENGLISH_SHOWN, 5), (CHINESE, CHINESE_SHOWN, 4)], ids=["en", "zh"]
)
def test_an_export_holds_the_whole_text_the_chart_and_the_links(format, markdown, text, jumps):
    assert shown(markdown, format) == Shown(squeeze(text), 1, {ADDRESS}, jumps)


@each_format
def test_markup_of_any_other_language_stays_text(format):
    text = '<script>alert(1)</script> <img src="a.png" onerror="b()"> #read("a.txt") $x^2$ @key \\input{a} [#panic()]'
    markdown = f"# {text}\n\n{text}\n\n| {text} |\n|-|\n\n![{text}](charts/a.png)\n\n```{{=typst}}\n{text}\n```"
    result = shown(markdown, format)
    assert (result.text.count(squeeze(text)), result.pictures) == (5, 1)


def test_a_passage_stays_text():
    text = '</span></blockquote><script>alert("x")</script>'
    page = export(ENGLISH, "html", {1: Evidence(1, text, text, f"{text}\x00\ud800", text)}, FILES.get)
    read_html(page)
    assert lxml.html.fromstring(page.decode()).find_class("passage")[0].text_content().count(text) == 4


@each_format
def test_links_lead_only_to_the_web_or_to_a_heading(format):
    targets = ["javascript:b()", "JaVa&#83;cript:b()", "file:///a.txt", "data:text/html,a", "a.exe", "//a/b", "#none"]
    result = shown(" ".join(f"[word]({target})" for target in [*targets, "https://example.com/"]), format)
    assert (result.text.count("word"), result.addresses, result.jumps) == (8, {"https://example.com/"}, 0)


@each_format
def test_a_picture_that_is_remote_missing_or_no_bitmap_leaves_its_caption(format, tmp_path):
    (local := tmp_path / "private.png").write_bytes(picture())
    asked = []

    def image(source):
        asked.append(source)
        return b'<svg xmlns="http://www.w3.org/2000/svg"><script>b()</script></svg>' if source == "svg.png" else None

    sources = ["https://example.com/a.png", "//example.com/a.png", local.as_posix(), "svg.png"]
    result = shown("\n\n".join(f"![caption {n}]({source})" for n, source in enumerate(sources)), format, image)
    assert result == Shown("caption0caption1caption2caption3", 0, set(), 0)
    assert "svg.png" in asked and not any("example.com" in source for source in asked)


@each_format
@pytest.mark.parametrize("kind", ["JPEG", "GIF", "WEBP"])
def test_other_bitmaps_are_shown_where_they_stand(format, kind):
    assert shown("before ![a](a) after", format, lambda _: picture(kind))[:2] == ("beforeaafter", 1)


@pytest.mark.parametrize("format", ["docx", "pdf"])
def test_a_damaged_picture_costs_only_its_figure(format):
    assert shown("![caption](a.png)", format, lambda _: picture()[:80])[:2] == ("caption", 0)


def test_each_citation_carries_its_passage_and_leads_to_its_reference():
    page = body(ENGLISH)
    link, card = page.find_class("citation")[1]
    assert card.text_content() == "__survey__.pdf · page 3 · 2027-01-02 电池价格下降。"
    assert page.get_element_by_id(link.get("href")[1:]).text_content().startswith("[2] __survey__.pdf")
    assert ".citation:is(:hover, :focus-within) > .passage" in stylesheet()


def test_headings_of_one_name_are_told_apart():
    page = body(ENGLISH)
    assert [page.get_element_by_id(link[1:]) for link in page.xpath("//nav//@href")] == page.xpath("//h2")[1:3]


@pytest.mark.parametrize(
    ("markdown", "text", "citations"),
    [
        ("up [1](2024)", "up [1](2024)", 1),
        ("[1]: note", "[1]: note", 1),
        (r"`[1]` \[1\] [9] [2024](https://example.com)", "[1] [1] [9] 2024", 0),
        ("4720*1850*1440 mm", "4720*1850*1440 mm", 0),
        ("销量\n翻番 and\nmore", "销量翻番 and more", 0),
    ],
)
def test_what_only_looks_like_markup_is_kept(markdown, text, citations):
    page = body(markdown)
    for card in page.find_class("passage"):
        card.drop_tree()
    assert (page.text_content().strip(), len(page.find_class("citation"))) == (text, citations)


@pytest.mark.parametrize("bold", ["注意：", "“淘汰赛”", "《报告》", "35.5%", "（一）", "$5"])
@pytest.mark.parametrize("line", ["{}正文", "正文{}正文{}。", "正文，{}，正文", "（{}）"])
def test_bold_next_to_chinese_punctuation_is_bold(bold, line):
    page = body(line.replace("{}", f"**{bold}**"))
    assert page.xpath("//strong/text()") == [bold] * line.count("{}")


def test_word_has_real_headings_tables_lists_and_page_numbers():
    data = export(ENGLISH + "\n3. third\n4. fourth\n", "docx", PASSAGES, FILES.get)
    find = word_part(data)
    assert find("//w:p[.//w:pStyle/@w:val='Heading1']//w:t/text()")[0] == "Contents"
    assert find("//w:tr[.//w:tblHeader]//w:t/text()") == ["Maker", "Sales"]
    assert find("//w:r[w:rPr/w:b]/w:t/text()") == ["doubled"]
    assert word_part(data, "word/numbering.xml")("//w:lvl[w:numFmt/@w:val='decimal']/w:start/@w:val") == ["3"]
    assert word_part(data, "word/footer1.xml")("//w:fldSimple/@w:instr") == ["PAGE"]


def test_a_pdf_numbers_its_pages_and_repeats_the_header_of_a_long_table():
    markdown = "# T\n\n## Contents\n\n- [End](#end)\n\n## Data\n\n|Maker|\n|-|\n" + "|BYD|\n" * 80 + "\n## End\n\nDone."
    pdf = pypdf.PdfReader(io.BytesIO(export(markdown, "pdf", {}, FILES.get)))
    pages = [squeeze(page.extract_text()) for page in pdf.pages]
    assert len(pages) > 1 and all(text.endswith(f"{n}/{len(pages)}") for n, text in enumerate(pages, 1))
    assert "Maker" in pages[1] and f"....{len(pages)}Data" in pages[0]
    assert [item.title for item in pdf.outline] == ["Contents", "Data", "End"]


def test_a_table_row_taller_than_a_page_goes_on_to_the_next():
    pdf = pypdf.PdfReader(io.BytesIO(export("|a|\n|-|\n|" + "word " * 3000 + "|", "pdf", {}, FILES.get)))
    counts = [page.extract_text().count("word") for page in pdf.pages]
    assert sum(counts) == 3000 and max(counts) < 1500


def test_without_a_chinese_font_the_error_names_one_and_english_still_works(monkeypatch):
    monkeypatch.setattr(fonts, "CHINESE", ())
    monkeypatch.setattr(fonts, "LATIN", ())
    with pytest.raises(UsageError, match="fonts-noto-cjk"):
        export(CHINESE, "pdf", PASSAGES, FILES.get)
    assert shown(ENGLISH, "pdf").text == squeeze(ENGLISH_SHOWN)


@each_format
@pytest.mark.parametrize(
    "markdown",
    [
        "> " * 40 + "end",
        "- " * 30 + "end",
        "*" * 3000 + "end" + "*" * 3000,
        "\x00\x0b\ud800&#12;end\r\n",
        "#\n-\n\nend",
    ],
    ids=["quotes", "lists", "stars", "controls", "empty"],
)
def test_odd_markdown_keeps_its_text(format, markdown):
    assert "end" in shown(markdown, format).text


PIECES = [*"\n#*`|[]()<>\\ a中", "\n\n", "\n- ", "\n0. ", "\n> ", "\n# ", "\n|a|b|\n|-|-|\n", "[1]", "[未核实]", "<br>"]
PIECES += ["\n## References\n- [1] ", "\n## Contents\n- ", "![](charts/a.png)", "[a](#a)", "\n---\n", "\n```\n", "\t"]


@each_format
@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_markdown_gives_a_file_that_opens(format, markdown):
    shown(markdown, format)


def test_an_unknown_format_is_refused():
    with pytest.raises(UsageError, match="html, docx, pdf"):
        export(ENGLISH, "odt", PASSAGES, FILES.get)


def test_html_needs_no_extra_and_the_others_name_theirs():
    script = """
import sys
sys.modules.update(dict.fromkeys(["docx", "typst", "PIL", "lxml", "matplotlib"]))
from jiuwen_team.export import export
export("# Title", "html", {}, {}.get)
for format in ("docx", "pdf"):
    try:
        export("# Title", format, {}, {}.get)
    except Exception as error:
        print(repr(error))
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.count("UsageError") == output.count("jiuwen-team[export]") == 2


@each_format
def test_a_table_of_thousands_of_rows_is_exported_whole(format):
    data = export("|Maker|Sales|\n|-|-|\n" + "".join(f"|M{n}|{n}.5|\n" for n in range(4000)), format, {}, FILES.get)
    if format == "pdf":
        text = squeeze("".join(page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(data)))
    else:
        text = {"html": read_html, "docx": read_docx}[format](data).text
    assert re.findall(r"M(\d+)\1\.5", text) == [str(n) for n in range(4000)]


def test_long_code_in_a_pdf_keeps_its_lines_evenly_spaced():
    data = export("```\n" + "".join(f"line{n}\n" for n in range(450)) + "```", "pdf", {}, FILES.get)
    assert read_pdf(data).text == "".join(f"line{n}" for n in range(450))
    steps = set()
    for page in pypdfium2.PdfDocument(data):
        text = page.get_textpage()
        heights = [text.get_charbox(found.start())[1] for found in re.finditer("line", text.get_text_range())]
        steps |= {round(above - below, 1) for above, below in pairwise(heights)}
    assert len(steps) == 1


def test_word_keeps_many_links_tables_and_pictures_in_order():
    parts = (f"[a{n}](https://example.com/{n % 50})\n\n|t{n}|\n|-|\n\n![](charts/a.png)\n\n" for n in range(100))
    data = export("".join(parts), "docx", {}, FILES.get)
    addresses = {f"https://example.com/{n}" for n in range(50)}
    assert read_docx(data) == Shown("".join(f"a{n}t{n}" for n in range(100)), 100, addresses, 0)
    assert len(set(word_part(data)("//*[local-name()='docPr']/@id"))) == 100


def test_thousands_of_headings_of_one_name_can_be_linked():
    page = body("[last](#a-4999)\n\n" + "## A\n" * 5000)
    assert page.get_element_by_id(page.xpath("//@href")[0][1:]) is page.xpath("//h2")[-1]


def test_tables_of_left_out_cells_do_not_grow_without_end():
    page = html_body(("|a" * 100 + "|\n" + "|-" * 100 + "|\n" + "|b\n" * 100 + "\n") * 20, {}, FILES.get)
    assert page.count("<table>") == 2 and page.count("|b") == 18 * 100


def test_html_that_would_repeat_a_picture_beyond_the_limit_is_refused():
    with pytest.raises(UsageError, match="repeat more than 100 MB"):
        export("![a](a.png)" * 1000, "html", {}, lambda _: picture() + bytes(2**20))
