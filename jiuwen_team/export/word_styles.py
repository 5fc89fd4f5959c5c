"""The empty Word document that a report is written into: its page, styles and footer."""

from datetime import UTC, datetime

import docx
from docx.document import Document as WordDocument
from docx.enum.text import WD_TAB_ALIGNMENT
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.oxml.xmlchemy import BaseOxmlElement
from docx.shared import Mm, Pt

from jiuwen_team.export.document import Document
from jiuwen_team.export.pictures import WIDTH

INK, ACCENT, GREY, LINE, TINT = "1F2933", "1F4E79", "5F6B7A", "D5DBE3", "F1F4F8"
MONO = '<w:rFonts w:ascii="Consolas" w:hAnsi="Consolas"/>'
KEEP = "<w:keepNext/><w:keepLines/>"


def element(tag: str, inner: str = "", **attributes: object) -> BaseOxmlElement:
    """Make an element that python-docx has no call for. Only our own strings go in, never a report's text."""
    written = "".join(f' w:{name}="{value}"' for name, value in attributes.items())
    return parse_xml(f"<w:{tag} {nsdecls('w')}{written}>{inner}</w:{tag}>")


def _type(size: float, colour: str = INK, bold: bool = False) -> str:
    weight = "<w:b/>" if bold else ""
    return f'{weight}<w:color w:val="{colour}"/><w:sz w:val="{round(size * 2)}"/>'


def _space(before: int, after: int, line: int = 240) -> str:
    return f'<w:spacing w:before="{before * 20}" w:after="{after * 20}" w:line="{line}" w:lineRule="auto"/>'


def _border(side: str, eighths: int, colour: str, space: int = 0) -> str:
    return f'<w:{side} w:val="single" w:sz="{eighths}" w:space="{space}" w:color="{colour}"/>'


def _bar(side: str, eighths: int, colour: str, space: int) -> str:
    return f"<w:pBdr>{_border(side, eighths, colour, space)}</w:pBdr>"


def _fill(colour: str) -> str:
    return f'<w:shd w:val="clear" w:color="auto" w:fill="{colour}"/>'


def _level(level: int) -> str:
    return f'<w:outlineLvl w:val="{level - 1}"/>'


# A style's properties of paragraphs and of text, each in the order that Word's schema demands.
PARAGRAPHS = {
    "Title": (KEEP + _bar("bottom", 16, ACCENT, 10) + _space(12, 18), _type(24, ACCENT, True)),
    "heading 1": (KEEP + _bar("bottom", 4, LINE, 4) + _space(20, 8) + _level(1), _type(15.5, ACCENT, True)),
    "heading 2": (KEEP + _space(14, 5) + _level(2), _type(12.5, ACCENT, True)),
    **{f"heading {level}": (KEEP + _space(12, 4) + _level(level), _type(11, INK, True)) for level in (3, 4, 5)},
    "List Paragraph": (_space(0, 4, 264), ""),
    "Quote": (_bar("left", 16, LINE, 8) + _space(8, 8, 276) + '<w:ind w:left="200"/>', _type(10.5, GREY)),
    "Code": (_fill(TINT) + _space(4, 10), MONO + _type(9)),
    "Figure": (_space(8, 2) + '<w:jc w:val="center"/>', ""),
    "caption": (_space(0, 12) + '<w:jc w:val="center"/>', _type(9, GREY)),
    "Table Text": (_space(3, 3), _type(9.5)),
    "Table Heading": (KEEP + _space(3, 3), _type(9.5, ACCENT, True)),
    "After Table": ('<w:spacing w:after="0" w:line="200" w:lineRule="exact"/>', ""),
    "Rule": (_bar("bottom", 4, LINE, 1), ""),
    "Contents Entry": (_space(0, 4), ""),
    "Reference": (_space(0, 4) + '<w:ind w:left="560" w:hanging="560"/>', _type(9)),
    "footer": (_space(0, 0), _type(8.5, GREY)),
}
CHARACTERS = {
    "Hyperlink": '<w:color w:val="1A62A8"/>',
    "Citation": '<w:color w:val="1A62A8"/><w:vertAlign w:val="superscript"/>',
    "Inline Code": MONO + _type(9) + _fill(TINT),
    "Unverified": _type(8.5, "8A4B00") + _fill("FDF0D5"),
    "Calculated": _type(8.5, GREY),
}
TABLE = (
    f"<w:tblPr><w:tblBorders>{_border('top', 10, ACCENT)}{_border('bottom', 4, LINE)}{_border('insideH', 4, LINE)}"
    '</w:tblBorders><w:tblCellMar><w:left w:w="95" w:type="dxa"/><w:right w:w="95" w:type="dxa"/></w:tblCellMar>'
    f'</w:tblPr><w:tblStylePr w:type="firstRow"><w:tcPr>{_fill(TINT)}</w:tcPr></w:tblStylePr>'
)


def style_id(name: str) -> str:
    return name.title().replace(" ", "")


def blank(report: Document) -> WordDocument:
    document = docx.Document()
    _set_styles(document, report.language == "zh")
    about = document.core_properties
    about.title, about.author, about.comments = report.title[:255], "", ""
    about.created = about.modified = datetime.now(UTC)
    settings = document.settings.element
    settings.find(qn("w:themeFontLang")).set(qn("w:eastAsia"), "zh-CN")
    # Without this, Word opens the file in its compatibility mode.
    settings.xpath("//w:compatSetting[@w:name='compatibilityMode']")[0].set(qn("w:val"), "15")

    page = document.sections[0]
    page.page_width, page.page_height = Mm(210), Mm(297)
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(25)
    footer = page.footer.paragraphs[0]
    footer.paragraph_format.tab_stops.add_tab_stop(Pt(WIDTH), WD_TAB_ALIGNMENT.RIGHT)
    width = 42 if report.language == "zh" else 85
    title = f"{report.title[:width]}…" if len(report.title) > width else report.title
    footer.add_run(f"{title}\t")
    footer._p.append(element("fldSimple", "<w:r><w:t>1</w:t></w:r>", instr="PAGE"))
    return document


def _set_styles(document: WordDocument, chinese: bool) -> None:
    """Replace the template's styles, whose theme fonts would set Chinese in a Japanese face."""
    styles = document.styles.element
    for old in styles.findall(qn("w:style")):
        styles.remove(old)
    # The hint gives quotation marks and dashes their full width in Chinese.
    hint = ' w:hint="eastAsia"' if chinese else ""
    text = f'<w:rFonts{hint} w:ascii="Calibri" w:hAnsi="Calibri" w:eastAsia="Microsoft YaHei" w:cs="Calibri"/>'
    text += _type(10.5) + '<w:lang w:val="en-US" w:eastAsia="zh-CN"/>'
    defaults = f"<w:rPrDefault><w:rPr>{text}</w:rPr></w:rPrDefault>"
    styles.replace(styles.find(qn("w:docDefaults")), element("docDefaults", defaults))

    def add(kind: str, name: str, inner: str, default: int = 0) -> None:
        inner = f'<w:name w:val="{name}"/>{inner}'
        styles.append(element("style", inner, type=kind, default=default, styleId=style_id(name)))

    add("paragraph", "Normal", f"<w:qFormat/><w:pPr><w:widowControl/>{_space(0, 8, 276)}</w:pPr>", default=1)
    for name, (paragraph, text) in PARAGRAPHS.items():
        inner = f'<w:basedOn w:val="Normal"/><w:qFormat/><w:pPr>{paragraph}</w:pPr><w:rPr>{text}</w:rPr>'
        add("paragraph", name, inner)
    for name, text in CHARACTERS.items():
        add("character", name, f"<w:rPr>{text}</w:rPr>")
    add("table", "Report Table", TABLE)
    numbering = document.part.numbering_part.element
    del numbering[:]  # the template's lists belong to its styles
