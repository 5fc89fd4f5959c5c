"""A report as HTML that needs no script and no other file."""

from base64 import b64encode
from collections.abc import Mapping
from html import escape
from importlib.resources import files
from typing import assert_never

from jiuwen_bus.errors import UsageError
from jiuwen_team.export import document as doc
from jiuwen_teammate.retrieval.passage import Evidence

# All text is escaped. The policy is a second defence, which the browser enforces.
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
LONGEST_CARD = 2000  # characters of a passage repeated at each citation; its reference holds all of it
MAX_REPEATED_MB = 100  # of passages and pictures that a page holds more than once


def stylesheet() -> str:
    return files(__package__).joinpath("report.css").read_text("utf-8")


def page(report: doc.Document, passages: Mapping[int, Evidence]) -> str:
    return f"""<!doctype html>
<html lang="{_language(report)}">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(report.title)}</title>
<style>
{stylesheet()}</style>
</head>
<body>
{article(report, passages)}
</body>
</html>
"""


def article(report: doc.Document, passages: Mapping[int, Evidence]) -> str:
    return f'<article class="report" lang="{_language(report)}">\n{_Writer(passages).blocks(report.blocks)}\n</article>'


def _language(report: doc.Document) -> str:
    return "zh-CN" if report.language == "zh" else "en"


def _link(target: str, content: str) -> str:
    rel = "" if target.startswith("#") else ' rel="noopener noreferrer"'
    return f'<a href="{escape(target)}"{rel}>{content}</a>' if target else content


def _text(text: str) -> str:
    return escape(doc.clean(text))


class _Writer:
    def __init__(self, passages: Mapping[int, Evidence]) -> None:
        self.passages = passages
        self.embedded: set[str] = set()
        self.repeated = 0

    def embed(self, content: str) -> str:
        """A few characters of Markdown repeat a whole passage or picture, so the repeats are counted."""
        if content in self.embedded:
            self.repeated += len(content)
        self.embedded.add(content)
        if self.repeated > MAX_REPEATED_MB * 2**20:
            raise UsageError("exporting.html_too_large", mb=MAX_REPEATED_MB)
        return content

    def blocks(self, blocks: list[doc.Block]) -> str:
        return "\n".join(map(self.block, blocks))

    def block(self, block: doc.Block) -> str:
        match block:
            case doc.Heading(level, spans, anchor):
                return f'<h{level} id="{anchor}">{self.spans(spans)}</h{level}>'
            case doc.Paragraph(spans):
                return f"<p>{self.spans(spans)}</p>"
            case doc.DocFigure(picture, media_type, caption):
                source = self.embed(f"data:{media_type};base64,{b64encode(picture).decode()}")
                image = f'<img src="{source}" alt="{escape(doc.plain(caption))}">'
                return f"<figure>{image}<figcaption>{self.spans(caption)}</figcaption></figure>"
            case doc.Code(text):
                return f"<pre><code>{escape(text)}</code></pre>"
            case doc.Quote(blocks):
                return f"<blockquote>{self.blocks(blocks)}</blockquote>"
            case doc.Listing(start, items):
                lines = "".join(f"<li>{self.blocks(item)}</li>\n" for item in items)
                return f"<ul>\n{lines}</ul>" if start is None else f'<ol start="{start}">\n{lines}</ol>'
            case doc.Table(rows, aligns):
                head, body = self.row("th", rows[0], aligns), "".join(self.row("td", row, aligns) for row in rows[1:])
                return f'<div class="table"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'
            case doc.Rule():
                return "<hr>"
            case doc.Contents(entries):
                return f"<nav><ul>\n{''.join(map(self.entry, entries))}</ul></nav>"
            case doc.Reference(number, spans, anchor):
                line = f"<span>[{number}]</span> {self.spans(spans)}"
                if passage := self.passages.get(number):
                    line = f"<details><summary>{line}</summary><blockquote>{_text(passage.text)}</blockquote></details>"
                return f'<div class="reference" id="{anchor}">{line}</div>'
        assert_never(block)

    def entry(self, entry: doc.DocReference) -> str:
        link = _link(entry.anchor and f"#{entry.anchor}", escape(entry.text))
        return f'<li class="{"nested" if entry.depth else "section"}">{link}</li>\n'

    def row(self, tag: str, cells: list[list[doc.DocSpan]], aligns: list[doc.Align]) -> str:
        html = ""
        for cell, side in zip(cells, aligns, strict=True):
            # Chinese may break anywhere, so a browser would squeeze a short name to make space for a long cell.
            short = " short" if len(doc.plain(cell)) <= 8 else ""
            html += f'<{tag} class="{side}{short}">{self.spans(cell)}</{tag}>'
        return f"<tr>{html}</tr>\n"

    def spans(self, spans: list[doc.DocSpan]) -> str:
        return "".join(map(self.span, spans))

    def span(self, span: doc.DocSpan) -> str:
        html = escape(span.text).replace("\n", "<br>")
        if span.role == "citation":
            link = _link(span.link, html) if span.link else f'<a tabindex="0">{html}</a>'
            return f'<span class="citation">{link}{self.card(int(span.text[1:-1]))}</span>'
        if span.role in ("unverified", "calculated"):
            return f'<span class="{span.role}">{html}</span>'
        for tag, on in (("code", span.role == "code"), ("s", span.struck), ("em", span.italic), ("strong", span.bold)):
            html = f"<{tag}>{html}</{tag}>" if on else html
        return _link(span.link, html)

    def card(self, number: int) -> str:
        if not (passage := self.passages.get(number)):
            return ""
        source = " · ".join(filter(None, (passage.origin, passage.locator, passage.date)))
        text = passage.text[:LONGEST_CARD] + ("…" if len(passage.text) > LONGEST_CARD else "")
        return self.embed(f'<span class="passage" role="tooltip"><b>{_text(source)}</b> {_text(text)}</span>')
