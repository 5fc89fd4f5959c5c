import random
import re
import subprocess
import sys
import zipfile
from datetime import date, datetime, timedelta
from io import BytesIO

import docx
import openpyxl
import pptx
import pytest
import xlsxwriter
import xlwt
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfgen.canvas import Canvas

from jiuwen_teammate.ingest import limits
from jiuwen_teammate.ingest.documents import ENDINGS, MAX_MB, is_clutter, read_document
from jiuwen_teammate.retrieval.passage import Passage
from jiuwen_teammate.text.decoding import Unreadable

TABLE = "| 厂商 | 2023 |\n| --- | --- |\n| 比亚迪 | 1,200 |"


def saved(document):
    document.save(file := BytesIO())
    return file.getvalue()


def pdf(*pages, picture=False, password=None):
    registerFont(UnicodeCIDFont("STSong-Light"))
    canvas = Canvas(BytesIO(), encrypt=password)
    for page in pages:
        if picture:
            canvas.drawImage(ImageReader(Image.new("L", (9, 9))), 0, 0, 500, 700)
        canvas.setFont("Helvetica" if page.isascii() else "STSong-Light", 11)
        for number, line in enumerate(page.splitlines()):
            canvas.drawString(50, 750 - 14 * number, line)
        canvas.showPage()
    return canvas.getpdfdata()


def workbook(rows, number_format=None):
    book = openpyxl.Workbook()
    book.active.title = "Sales"
    for row in rows:
        book.active.append(row)
    if number_format:
        book.active["B2"].number_format = number_format
    book.create_sheet("Empty")
    return saved(book)


def fill(cell_at):
    for row, texts in enumerate([["厂商", "2023"], ["比亚迪", "1,200"]]):
        for column, text in enumerate(texts):
            cell_at(row, column).text = text


def word():
    document = docx.Document()
    document.add_heading("Cars", 0)
    paragraph = document.add_paragraph("Sales_total rose ")
    paragraph.add_run("25%").bold = True
    paragraph.add_run(" to 10")
    paragraph.add_run("6").font.superscript = True
    Image.new("L", (9, 9)).save(picture := BytesIO(), "PNG")
    document.add_picture(picture)
    document.add_heading("销量", 2)
    fill(document.add_table(2, 2).cell)
    return saved(document)


def slides():
    deck = pptx.Presentation()
    first, second, third = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(3))
    first.shapes.title.text = "Cars"
    first.shapes.add_group_shape().shapes.add_textbox(0, 10**6, 9, 9).text = "Grouped"
    first.notes_slide.notes_text_frame.text = "A note"
    fill(second.shapes.add_table(2, 2, 0, 0, 900, 900).table.cell)
    data = CategoryChartData()
    data.categories = [2021, 2022]
    data.add_series("Share", [0.25, None], "0%")
    data.add_series("Cars", [1200000.0, 5.0])
    chart = third.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 900, 900, data).chart
    chart.chart_title.text_frame.text = "Market"
    return saved(deck)


def text_of(name, data):
    return "\n\n".join(text for _, text in read_document(name, data))


def test_a_pdf_is_read_by_page():
    assert read_document("报告.PDF", pdf("# of cars: 1,200", "", "销量增长25%。")) == [
        Passage("page 1", "# of cars: 1,200"),
        Passage("page 3", "销量增长25%。"),
    ]


def test_words_that_a_pdf_wraps_are_whole_again():
    text = text_of(
        "a.pdf", pdf("The manu-\nfacturer grew in 2021-\n2023.", "过去三年国内市场增长最快的是新能\n源汽车。")
    )
    assert "manufacturer" in text
    assert "2021-2023" in text.replace("\n", "")
    assert "新能源汽车" in text


def test_a_raised_digit_in_a_pdf_does_not_join_the_figure():
    canvas = Canvas(BytesIO())
    canvas.drawString(50, 700, "In 2021 it sold 120")
    canvas.setFontSize(8)
    canvas.drawString(50 + canvas.stringWidth("In 2021 it sold 120", "Helvetica", 12), 704, "13")
    canvas.rotate(90)
    canvas.drawString(100, -300, "2011")
    assert text_of("a.pdf", canvas.getpdfdata()).split() == ["In", "2021", "it", "sold", "120^13", "2011"]


def test_word_is_read_by_heading():
    assert read_document("a.Docx", word()) == [
        Passage("Cars", "# Cars\n\nSales_total rose 25% to 10^6"),
        Passage("销量", f"## 销量\n\n{TABLE}"),
    ]


def test_slides_give_their_text_notes_tables_and_charts():
    assert read_document("a.pptx", slides()) == [
        Passage("slide 1", "Cars\n\nGrouped\n\nA note"),
        Passage("slide 2", TABLE),
        Passage(
            "slide 3", "Market\n\n|  | Share | Cars |\n| --- | --- | --- |\n| 2021 | 25% | 1200000 |\n| 2022 |  | 5 |"
        ),
    ]


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (2021.0, "General", "2021"),
        (1.2e6, "0.00E+00", "1200000"),
        (1e-7, "General", "0.0000001"),
        (0.1 + 0.2, "General", "0.3"),
        (0.25, "0%", "25%"),
        (-0.12345, "0.00%", "-12.35%"),
        (25, '0"%"', "25%"),
        (2.675, "0.00", "2.68"),
        (1.5, "0.0##", "1.5"),
        (0.5, ".00", "0.50"),
        (42, "00000", "00042"),
        (1234567.891, '"¥"#,##0.00', "¥1,234,567.89"),
        (1200, "#,##0\\ [$€-407]", "1,200 €"),
        (1234567, '0.0,,"M"', "1.2M"),
        (123456, '0\\.0,"万"', "12.3万"),
        (123456, '0"."0000"万元"', "12.3456万元"),
        (12, 'General"吨"', "12吨"),
        (-1200, "#,##0_);[Red](#,##0)", "(1,200)"),
        (-1200, "0;[Red]0", "-1200"),
        (0, '_(* #,##0_);_(* (#,##0);_(* "-"_);_(@_)', "0"),
        (0, '_(* #,##0.00_);_(* (#,##0.00);_(* "-"??_);_(@_)', "0"),
        (2500, '[>=1000000]0.0,,"M";[>=1000]0.0,"K";0', "2.5K"),
        (1.5, "# ?/?", "1.5"),
        (date(2024, 3, 1), "mm-dd-yy", "2024-03-01"),
        (date(2024, 3, 1), 'yyyy"年"m"月"', "2024-03"),
        (date(2024, 1, 1), "yyyy", "2024"),
        (datetime(2024, 3, 1, 9, 30), "yyyy-mm-dd h:mm", "2024-03-01 09:30"),
        (timedelta(hours=30), "[h]:mm:ss", "30:00:00"),
        (True, "General", "TRUE"),
        ("007", "@", "007"),
    ],
)
def test_a_cell_reads_as_excel_shows_it(value, number_format, shown):
    [(locator, text)] = read_document("a.xlsx", workbook([[None, "a", "b"], ["x", value, 1]], number_format))
    assert (locator, text) == ("sheet Sales", f"|  | a | b |\n| --- | --- | --- |\n| x | {shown} | 1 |")


@pytest.mark.parametrize(("number", "shown"), [(31, "2024-03-01"), (57, "2024-03")])
def test_the_built_in_dates_of_chinese_excel_are_dates(number, shown):
    file = BytesIO()
    with zipfile.ZipFile(BytesIO(workbook([["a", "b"], ["x", 45352]], "0%"))) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'numFmtId="9"', b'numFmtId="%d"' % number))
    assert text_of("a.xlsx", file.getvalue()).endswith(f"| x | {shown} |")


def test_old_excel_files_are_read():
    book = xlwt.Workbook()
    sheet = book.add_sheet("销量")
    for column, (value, style) in enumerate([(2021, "General"), (0.25, "0%"), (date(2024, 3, 1), "M/D/YY")]):
        sheet.write(0, column, "abc"[column])
        sheet.write(1, column, value, xlwt.easyxf(num_format_str=style))
    [(locator, text)] = read_document("a.xls", saved(book))
    assert (locator, text.splitlines()[-1]) == ("sheet 销量", "| 2021 | 25% | 2024-03-01 |")


def test_every_passage_of_a_sheet_has_the_title_and_both_header_rows():
    head = [[], [None, "销量"], [None, "单位：万辆"], [], [None, "厂商", 2022, None], [None, None, "Q1", "Q2"]]
    passages = read_document("a.xlsx", workbook(head + [[None, f"厂{n}", n, 5] for n in range(300)]))
    assert len(passages) > 2
    assert all(text.startswith("销量\n单位：万辆\n\n| 厂商 | 2022 Q1 | 2022 Q2 |\n") for _, text in passages)


def test_a_row_of_units_belongs_to_the_header():
    passages = read_document("a.csv", b"Metal,Weight\n,tonnes\n" + b"Zinc,5\n" * 300)
    assert len(passages) > 1 and all(text.startswith("| Metal | Weight tonnes |") for _, text in passages)


def test_a_second_table_has_its_own_header():
    rows = [["Maker", "Cars"], ["A", 1], [], ["B", 2], [], ["Prices"], ["Metal", "Yuan"], *[["Zinc", 5]] * 300]
    first, *rest = read_document("a.xlsx", workbook(rows))
    assert first.text == "| Maker | Cars |\n| --- | --- |\n| A | 1 |\n| B | 2 |"
    assert len(rest) > 1 and all(text.startswith("Prices\n\n| Metal | Yuan |") for _, text in rest)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        '厂商,2023\r\n比亚迪,"1,200"\r\n',
        "厂商;2023\n\n;\n比亚迪;1,200",
        "厂商\t2023\t\n比亚迪\t1,200\t\n",
        "厂商 | 2023\n比亚迪 | 1,200\n",
        "sep=:\n厂商:2023\n比亚迪:1,200\n",
    ],
)
def test_csv_is_read_however_it_was_saved(text, encoding):
    assert text_of("a.CSV", text.encode(encoding)) == TABLE


def test_a_title_does_not_hide_the_separator():
    assert text_of("a.csv", "Cars, by maker\n\n厂商;2023\n比亚迪;1,200".encode()) == f"Cars, by maker\n\n{TABLE}"


def test_html_gives_what_a_reader_sees():
    html = """<meta charset="gb2312"><title>Tab</title><style>p {}</style><nav>Home</nav><!-- 99 -->
    <table><tr><td><h2>销量</h2><p>Up&nbsp;<b>25%</b>, <a href="/2019">they say</a>.<script>track(7)</script>
    <table><tr><th>厂商<th>2023<tr><td>比亚迪<td>1,200</table></table>"""
    assert read_document("a.htm", html.encode("gbk")) == [Passage("销量", f"## 销量\n\nUp 25%, they say.\n\n{TABLE}")]


def test_cells_that_span_keep_the_others_in_their_columns():
    html = """<table><tr><th rowspan=2>Maker<th colspan=2>2023<tr><th>Q1<th>Q2
    <tr><td rowspan=2>BYD<td>1<br>2<td>3<tr><td>4<td>5</table>"""
    assert text_of("a.html", html.encode()) == (
        "| Maker | 2023 Q1 | 2023 Q2 |\n| --- | --- | --- |\n| BYD | 1 2 | 3 |\n| BYD | 4 | 5 |"
    )


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<ol start=3><li>a<ul><li><p>b</p><li>c<br>d</ul><li>e</ol>f", "3. a\n   - b\n   - c\n     d\n4. e\n\nf"),
        ("a<br>\nb<br><br>c<blockquote>d</blockquote>e", "a\nb\n\nc\n\nd\n\ne"),
        ("<pre>\nif a:\n  <b>b</b> &lt; 1\n</pre>", "```\nif a:\n  b < 1\n```"),
        ("<dl><dt>Term<dd>Meaning</dl>", "Term\n:   Meaning"),
        ("<del>$9</del> <q>$5</q> 10<sup>3</sup> 1<sup>st</sup> 2<sup>[1]</sup>", '~~$9~~ "$5" 10^3 1st 2[1]'),
        ("<h2>A<br><i>B</i></h2><nav><table><tr><td>Home</table></nav>c", "## A B\n\nc"),
        ("<table><caption>Cars</caption><tr><th>厂商<th>2023<tr><td><p>比亚迪<td>1,200</table>", f"Cars\n\n{TABLE}"),
    ],
)
def test_html_keeps_the_marks_that_carry_meaning(html, text):
    assert text_of("a.html", html.encode()) == text


@pytest.mark.parametrize(
    ("start", "repeated", "times"),
    [
        ("", "<table><tr><td>word", 4000),
        ("<table><tr><td>", "a line with a word<br>", 40_000),
        ("<table><tr><td>", "<p>word</p>", 40_000),
        ("<table><tr><th>Header", "<tr><td><div>word", 4000),
        ("<ol>", "<li>word", 40_000),
        ("", "<ul><li>word", 4000),
        ("", "<sup>word", 10_000),
    ],
)
def test_deep_or_long_html_gives_each_word_once(start, repeated, times):
    assert text_of("a.html", (start + repeated * times).encode()).count("word") == times


def test_tags_that_are_never_closed_lose_no_text():
    assert text_of("a.html", b"<font>word " * 2000).count("word") == 2000


@pytest.mark.parametrize(
    "text", ["<table><tr><td>厂商<td>2023<tr><td>比亚迪<td>1,200</table>", "厂商\t2023\n比亚迪\t1,200"]
)
def test_text_under_an_excel_ending_is_read(text):
    assert text_of("export.xls", text.encode()) == TABLE


def rewritten(data, part, pattern, replacement):
    """An Office file with a replacement made in one of its parts."""
    with zipfile.ZipFile(BytesIO(data)) as old, zipfile.ZipFile(file := BytesIO(), "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, re.sub(pattern, replacement, old.read(name)) if part in name else old.read(name))
    return file.getvalue()


def xlsx_of_one_string(rows):
    book = xlsxwriter.Workbook(file := BytesIO(), {"in_memory": True})  # openpyxl shares no strings
    sheet = book.add_worksheet()
    for row in range(rows):
        sheet.write_row(row, 0, ["word " * 6000] * 10)
    book.close()
    return file.getvalue()


def xls_of_one_string():
    book = xlwt.Workbook()
    for number in range(40):  # each sheet alone is within the limit
        sheet = book.add_sheet(str(number))
        for row in range(10):
            sheet.write(row, 0, "word " * 6000)
    return saved(book)


def deck_of_one_slide():
    deck = rewritten(slides(), "slide1.xml", rb"Cars", b"word " * 100_000)
    return rewritten(deck, "presentation.xml", rb"<p:sldId [^>]*>", lambda found: found[0] * 3000)


def chart_of_many_series():
    series = b"".join(b'<c:ser><c:val><c:pt idx="%d"><c:v>1</c:v></c:pt></c:val></c:ser>' % n for n in range(20_000))
    return rewritten(slides(), "charts/chart", rb"(?s)<c:ser>.*</c:ser>", series)


def test_a_string_that_many_cells_share_is_read_in_each():
    assert text_of("a.xlsx", xlsx_of_one_string(3)).count("word") == 30 * 6000


def test_a_long_table_on_a_slide_is_read_whole():
    deck = rewritten(slides(), "slide2.xml", rb"<a:tr .*</a:tr>", lambda found: found[0] * 2000)
    assert text_of("a.pptx", deck).count("| 比亚迪 | 1,200 |") == 2000


def test_too_many_passages_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PASSAGES", 100)
    assert len(read_document("a.md", b"# Title\nText\n" * 100)) == 100
    with pytest.raises(Unreadable, match="more than 100 passages"):
        read_document("a.md", b"# Title\nText\n" * 101)


def archive(megabytes):
    with zipfile.ZipFile(file := BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:  # noqa: SIM117
        with packed.open("word/document.xml", "w") as member:
            for _ in range(megabytes):
                member.write(bytes(2**20))
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "make", "reason"),
    [
        ("a.pdf", lambda: pdf("1", "2", picture=True), "scanned"),
        ("a.pdf", lambda: pdf("Secret", password="key"), "encrypted"),
        ("a.pdf", lambda: pdf("Cut short")[:300], "damaged"),
        ("a.docx", lambda: b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
        ("a.docx", lambda: word()[:2000], "damaged"),
        ("a.pptx", word, "not a .pptx file"),
        ("a.xlsx", lambda: archive(201), "unpacks to more than 200 MB"),
        ("a.docx", lambda: archive(21), "larger than 20 MB"),
        ("a.csv", lambda: b"a," * 5000 + b"\nb" * 2000, "more than 5,000,000 cells"),
        ("a.xlsx", lambda: xlsx_of_one_string(200), "more than 10,000,000 characters"),
        ("a.xls", xls_of_one_string, "more than 10,000,000 characters"),
        ("a.pptx", deck_of_one_slide, "more than 10,000,000 characters"),
        ("a.html", lambda: b"<table><tr>" + b"<td colspan=50>x" * 5000 + b"<tr><td>y" * 5000, "5,000,000 cells"),
        ("a.pptx", chart_of_many_series, "a chart has more than 5,000,000 cells"),
        ("a.xlsx", lambda: rewritten(workbook([[1]]), "sheet1", b'row r="1"', b'row r="2000000000"'), "1,048,576 rows"),
        ("a.txt", lambda: bytes(MAX_MB * 2**20 + 1), "larger than 50 MB"),
        ("a.csv", lambda: b'a,b\n"x,1\n' + b"y,2\n" * 50_000, "never closed"),
        ("a.txt", word, "not text"),
        ("a.md", lambda: b"", "empty"),
        ("a.xlsx", lambda: workbook([]), "no text"),
        ("a.doc", word, "save it as .docx"),
    ],
)
def test_an_unreadable_file_gives_the_reason(name, make, reason):
    with pytest.raises(Unreadable, match=reason):
        read_document(name, make())


@pytest.mark.parametrize("ending", sorted(ENDINGS))
def test_any_bytes_are_read_or_refused(ending):
    chance = random.Random(1)
    for whole in (pdf("Text"), workbook([["a", 1]]), b'<p>a,"b\n1;2\n|-|\n<table><td colspan=x>'):
        for _ in range(5):
            data = bytearray(whole)
            data[chance.randrange(len(data))] = chance.randrange(256)
            try:
                assert all(text.strip() for _, text in read_document(f"a{ending}", bytes(data)))
            except Unreadable as error:
                assert "\n" not in str(error)


def test_clutter_is_told_from_documents():
    assert all(map(is_clutter, ["~$a.docx", "docs/.DS_Store", "._a.pdf", ".~lock.a.xlsx#", "Thumbs.db"]))
    assert not any(map(is_clutter, ["a.docx", "../报告.pdf", "~draft.md"]))


def test_text_needs_no_extra_and_other_formats_name_it():
    script = """
import sys
sys.modules.update(dict.fromkeys(["pypdfium2", "mammoth", "pptx", "openpyxl", "xlrd", "lxml"]))
from jiuwen_teammate.ingest.documents import read_document
for name in ("a.txt", "a.md", "a.csv", "a.pdf"):
    print(name, len(read_document(name, b"Text")))
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "a.txt 1\na.md 1\na.csv 1\n"
    assert "UsageError: Reading .pdf files needs the `documents` extra" in run.stderr


def test_scanned_pages_among_others_are_named(caplog):
    passages = read_document(
        "a.pdf", pdf("", "The plant made twelve tonnes of steel in its first week.", "", picture=True)
    )
    assert [passage.locator for passage in passages] == ["page 2"]
    assert "In a.pdf, these are pictures, which are not read: page 1, page 3." in caplog.text
