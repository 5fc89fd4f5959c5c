"""A report as a Word document."""

import io
from itertools import count
from typing import Any, assert_never

from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml.ns import qn
from docx.oxml.shape import CT_Inline
from docx.oxml.table import CT_Tbl
from docx.shared import Pt
from docx.table import Table
from docx.text.paragraph import Paragraph

from jiuwen_team.export import columns, pictures
from jiuwen_team.export import document as doc
from jiuwen_team.export.word_styles import blank, element, style_id

INDENT = 20  # points for each level of a list
ROLES = {"code": "Inline Code", "citation": "Citation", "unverified": "Unverified", "calculated": "Calculated"}


def write(report: doc.Document) -> bytes:
    writer = _Writer(report)
    for block in report.blocks:
        writer.block(block, "Normal", 0)
    writer.document.element.body.remove(writer.end._p)
    saved = io.BytesIO()
    writer.document.save(saved)
    return saved.getvalue()


class _Writer:
    """python-docx searches the whole document to append a block or to choose an id, so this class does both itself."""

    def __init__(self, report: doc.Document) -> None:
        self.document = blank(report)
        self.end = self.document.add_paragraph()  # blocks go in before it
        self.ids = count(1)
        self.links: dict[str, str] = {}  # the id of each address

    def block(self, block: doc.Block, style: str, depth: int) -> None:
        """Add a block, inside `depth` lists. Its plain paragraphs take `style`."""
        match block:
            case doc.Heading(level, spans, anchor):
                self.bookmark(self.paragraph(spans, f"heading {level - 1}" if level > 1 else "Title", depth), anchor)
            case doc.Paragraph(spans):
                self.paragraph(spans, style, depth)
            case doc.DocFigure(picture, _, caption):
                paragraph = self.paragraph([], "Figure", depth)
                width = min(pictures.printed_width(picture), pictures.WIDTH - depth * INDENT)
                picture_id, image = self.document.part.get_or_add_image(io.BytesIO(picture))
                size = image.scaled_dimensions(Pt(width))
                shape = CT_Inline.new_pic_inline(next(self.ids), picture_id, image.filename, *size)
                paragraph.add_run()._r.add_drawing(shape)
                shape.docPr.set("descr", doc.plain(caption))
                shape.attrib.update({"distL": "0", "distR": "0"})  # or LibreOffice pushes it off centre
                if caption:
                    paragraph.paragraph_format.keep_with_next = True
                    self.paragraph(caption, "caption", depth)
            case doc.Code(text):
                self.paragraph([doc.DocSpan(text)], "Code", depth)
            case doc.Quote(blocks):
                for inner in blocks:
                    self.block(inner, "Quote", depth)
            case doc.Listing():
                self.listing(block, style if style == "Quote" else "List Paragraph", depth)
            case doc.Table():
                self.table(block)
            case doc.Rule():
                self.paragraph([], "Rule", depth)
            case doc.Contents(entries):
                for entry in entries:
                    link = entry.anchor and f"#{entry.anchor}"
                    self.paragraph([doc.DocSpan(entry.text, link=link)], "Contents Entry", entry.depth)
            case doc.Reference(number, spans, anchor):
                self.bookmark(self.paragraph([doc.DocSpan(f"[{number}]\t"), *spans], "Reference", 0), anchor)
            case _:
                assert_never(block)

    def paragraph(self, spans: list[doc.DocSpan], style: str, depth: int) -> Paragraph:
        paragraph = self.end.insert_paragraph_before()
        self.fill(paragraph, spans, style)
        if depth:
            paragraph.paragraph_format.left_indent = Pt(depth * INDENT)
        return paragraph

    def fill(self, paragraph: Paragraph, spans: list[doc.DocSpan], style: str) -> None:
        # Styles are set by id, since python-docx searches all of them each time that it is given a name.
        paragraph._p.style = style_id(style)
        for span in spans:
            run = paragraph.add_run(span.text)
            if name := ROLES.get(span.role, span.link and "Hyperlink"):
                run._r.style = style_id(name)
            if span.bold or span.italic or span.struck:
                run.bold, run.italic, run.font.strike = span.bold or None, span.italic or None, span.struck or None
            if span.link:
                link = element("hyperlink")
                if span.link.startswith("#"):
                    link.set(qn("w:anchor"), span.link[1:])
                else:
                    link.set(qn("r:id"), self.link_id(span.link))
                paragraph._p.append(link)
                link.append(run._r)

    def link_id(self, address: str) -> str:
        if address not in self.links:
            self.links[address] = f"link{len(self.links)}"
            self.document.part.rels.add_relationship(RELATIONSHIP_TYPE.HYPERLINK, address, self.links[address], True)
        return self.links[address]

    def bookmark(self, paragraph: Paragraph, anchor: str) -> None:
        number = next(self.ids)
        paragraph._p.insert(1, element("bookmarkStart", id=number, name=anchor))  # after the paragraph's properties
        paragraph._p.append(element("bookmarkEnd", id=number))

    def listing(self, listing: doc.Listing, style: str, depth: int) -> None:
        """Each list gets a numbering of its own, or Word would count on from the list before it."""
        number = next(self.ids)
        form, marker = ("bullet", "•–"[depth % 2]) if listing.start is None else ("decimal", "%1.")
        level = (
            f'<w:lvl w:ilvl="0"><w:start w:val="{listing.start or 0}"/><w:numFmt w:val="{form}"/>'
            f'<w:lvlText w:val="{marker}"/><w:pPr><w:ind w:left="{(depth + 1) * INDENT * 20}" w:hanging="340"/></w:pPr>'
            '<w:rPr><w:rFonts w:hint="default"/></w:rPr></w:lvl>'
        )
        numbering = self.document.part.numbering_part.element
        numbering.insert(0, element("abstractNum", level, abstractNumId=number))
        numbering.append(element("num", f'<w:abstractNumId w:val="{number}"/>', numId=number))
        for item in listing.items:
            lead = item[0] if item and isinstance(item[0], doc.Paragraph) else None
            paragraph = self.paragraph(lead.spans if lead else [], style, 0)
            marked = paragraph._p.get_or_add_pPr().get_or_add_numPr()
            marked.extend([element("ilvl", val=0), element("numId", val=number)])
            for block in item[1:] if lead else item:
                self.block(block, style, depth + 1)

    def table(self, table: doc.Table) -> None:
        size, widths = columns.fit(table, pictures.WIDTH)
        grid: Any = Table(CT_Tbl.new_tbl(0, len(widths), Pt(pictures.WIDTH)), self.document)
        self.end._p.addprevious(grid._tbl)
        grid._tbl.tblStyle_val = style_id("Report Table")
        grid.autofit = False
        for column, width in zip(grid.columns, widths, strict=True):
            column.width = Pt(width)
        for index, cells in enumerate(table.rows):
            row = grid.add_row()
            if sum(len(doc.plain(cell)) for cell in cells) < 600:  # Word cuts off an unsplit row that outgrows a page
                row._tr.get_or_add_trPr().append(element("cantSplit"))
            if index == 0:
                row._tr.get_or_add_trPr().append(element("tblHeader"))
            for cell, spans, side in zip(row.cells, cells, table.aligns, strict=True):
                [paragraph] = cell.paragraphs
                self.fill(paragraph, spans, "Table Text" if index else "Table Heading")
                if side != "left":
                    paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if side == "right" else WD_ALIGN_PARAGRAPH.CENTER
                for run in paragraph._p.xpath(".//w:r") if size < columns.SIZE else []:
                    run.get_or_add_rPr().sz_val = Pt(size)
        self.paragraph([], "After Table", 0)  # or two tables in a row would merge
