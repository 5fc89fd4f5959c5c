"""From Markdown to a report: blocks, anchors, contents, references and pictures."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import count, groupby
from urllib.parse import unquote

from markdown_it.common.normalize_url import normalizeLink
from markdown_it.token import Token

from jiuwen_leader.report import slug
from jiuwen_team.export import document as doc
from jiuwen_team.export.inline import VOICES, WEB, Targets, read, spans, tokenize
from jiuwen_teammate.retrieval.passage import Evidence
from jiuwen_teammate.text.language import is_chinese

CONTENTS = {voice("report_marks.contents").lower() for voice in VOICES}
REFERENCES = {voice("report_marks.references").lower() for voice in VOICES}
DEEPEST = 6  # lists and quotes nested further are set at this depth, where a page still has space for text
_PICTURE = re.compile(rb"(?s)(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF....WEBP)")
_FIGURE = re.compile(r"[-+−–~≈约<>]?[$€£¥￥]?\d[\d,.]*\s?[%％万亿kKMBx]?|[-–—]|n/a|")


def parse(markdown: str, passages: Mapping[int, Evidence], image: doc.ImageSource) -> doc.Document:
    tokens = tokenize(markdown)
    blocks = _Reader(tokens, passages, image).blocks(0)
    headings = [block for block in blocks if isinstance(block, doc.Heading)]
    title = next((doc.plain(heading.spans) for heading in headings if heading.level == 1), "")
    prose = " ".join(token.content for token in tokens if token.type == "inline" and "reference" not in token.meta)
    return doc.Document(title, "zh" if is_chinese(prose) else "en", blocks)


def _find_targets(tokens: list[Token], passages: Mapping[int, Evidence]) -> Targets:
    """Note anchors and special lines on their tokens. Anchors are ours, so no text chooses an id or a bookmark."""
    headings: dict[str, str] = {}
    references: dict[int, Token] = {}
    suffixes: dict[str, Iterator[int]] = defaultdict(count)  # by slug, those that have not been tried
    section = ""
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            section = doc.plain(spans(tokens[index + 1], Targets({}, {}, ()))).lower()
            stem = slug(section)
            free = next(name for n in suffixes[stem] if (name := f"{stem}-{n}" if n else stem) not in headings)
            headings[free] = token.meta["anchor"] = f"section_{len(headings) + 1}"
        elif token.type == "bullet_list_open" and token.level == 0:
            token.meta["section"] = section
        elif section in REFERENCES and token.type == "paragraph_open" and tokens[index - 1].type == "list_item_open":
            line = tokens[index + 1]
            if token.level == 2 and (found := re.match(r"\[([1-9][0-9]{0,5})\] ", line.content)):
                references[int(found[1])] = line  # the last one counts, since code writes the report's end
    for number, token in references.items():
        token.meta["reference"] = number
    return Targets(headings, {number: f"reference_{number}" for number in references}, passages)


class _Reader:
    def __init__(self, tokens: list[Token], passages: Mapping[int, Evidence], image: doc.ImageSource) -> None:
        self.targets = _find_targets(tokens, passages)
        self.tokens = iter(tokens)
        self.passages = passages
        self.image = cache(image)

    def inside(self) -> Iterator[Token]:
        """Yield the tokens up to the end of the open container. The caller must read any nested container too."""
        for token in self.tokens:
            if token.nesting < 0:
                return
            yield token

    def blocks(self, depth: int) -> list[doc.Block]:
        return [block for token in self.inside() for block in self.block(token, depth)]

    def block(self, token: Token, depth: int) -> list[doc.Block]:
        match token.type.removesuffix("_open"):
            case "heading":
                return [doc.Heading(int(token.tag[1]), self.line(), token.meta["anchor"])]
            case "paragraph":
                [line] = self.inside()
                return [self.reference(line)] if "reference" in line.meta else list(self.paragraph(line))
            case "blockquote":
                blocks = self.blocks(depth + 1)
                return [doc.Quote(blocks)] if depth < DEEPEST else blocks
            case "bullet_list" | "ordered_list":
                return self.listing(token, depth)
            case "table":
                return [self.table()]
            case "hr":
                return [doc.Rule()]
        return [doc.Code(token.content.rstrip("\n").expandtabs(4))]

    def line(self) -> list[doc.DocSpan]:
        [line] = self.inside()
        return spans(line, self.targets)

    def paragraph(self, line: Token) -> Iterator[doc.Block]:
        """A picture stands on its own, so it splits the paragraph that holds it."""
        parts: list[doc.DocSpan | doc.DocFigure] = []
        for part in read(line.children or [], self.targets):
            parts += [part] if isinstance(part, doc.DocSpan) else self.figure(part)
        for _, group in groupby(parts, type):
            run = list(group)
            yield from (part for part in run if isinstance(part, doc.DocFigure))
            if doc.plain(text := [part for part in run if isinstance(part, doc.DocSpan)]).strip():
                yield doc.Paragraph(text)

    def figure(self, token: Token) -> list[doc.DocFigure] | list[doc.DocSpan]:
        """Only a workspace's bitmaps are shown: an SVG can hold script and name other files."""
        source, caption = doc.clean(unquote(str(token.attrs["src"]))), spans(token, self.targets)
        remote = re.match(r"(?i)[a-z][a-z0-9+.-]*:|[/\\]{2}", source)
        picture = self.image(source) if source and not remote else None
        if picture and (kind := _PICTURE.match(picture)):
            return [doc.DocFigure(picture, f"image/{kind.lastgroup}", caption)]
        return caption or [doc.DocSpan(source)]

    def reference(self, line: Token) -> doc.Reference:
        number: int = line.meta["reference"]
        written = line.content.partition(" ")[2]
        passage = self.passages.get(number)
        origin = passage.origin if passage else written.split()[0].rstrip(",，")
        if written.startswith(origin) and (passage or WEB.fullmatch(origin)):
            # As it was written, since the stars and underscores in a name or an address are no Markdown.
            link = normalizeLink(origin) if WEB.fullmatch(origin) else ""
            text = [doc.DocSpan(origin, link=link), doc.DocSpan(written.removeprefix(origin).replace("\n", " "))]
        else:
            text = spans(line, self.targets)[1:]
            text[:1] = [replace(span, text=span.text.lstrip()) for span in text[:1]]
        return doc.Reference(number, text, self.targets.references[number])

    def listing(self, token: Token, depth: int) -> list[doc.Block]:
        items = [self.blocks(depth + 1) for _ in self.inside()]
        blocks = [block for item in items for block in item]
        if depth >= DEEPEST or any(isinstance(block, doc.Reference) for block in blocks):
            return blocks
        if token.meta.get("section") in CONTENTS and (entries := self.entries(blocks, 0)):
            return [doc.Contents(entries)]
        return [doc.Listing(int(token.attrs.get("start", 1)) if token.tag == "ol" else None, items)]

    def entries(self, blocks: list[doc.Block], depth: int) -> list[doc.DocReference]:
        """Return the lines of a table of contents, or none if the list holds anything else."""
        entries = []
        for block in blocks:
            if isinstance(block, doc.Paragraph) and all(s.link[:1] in ("", "#") for s in block.spans):
                text = doc.plain(block.spans)
                anchor = block.spans[0].link[1:] or self.targets.headings.get(slug(text), "")
                entries.append(doc.DocReference(depth, text, anchor))
            elif isinstance(block, doc.Listing) and (
                nested := self.entries([inner for item in block.items for inner in item], depth + 1)
            ):
                entries += nested
            else:
                return []
        return entries

    def table(self) -> doc.Table:
        cells = [
            [(str(cell.attrs.get("style", "")), self.line()) for cell in self.inside()]
            for _part in self.inside()
            for _row in self.inside()
        ]
        aligns = [_align(column[0][0], [text for _, text in column[1:]]) for column in zip(*cells, strict=True)]
        return doc.Table([[text for _, text in row] for row in cells], aligns)


def _align(style: str, cells: list[list[doc.DocSpan]]) -> doc.Align:
    """Return the alignment that the table states. If it states none, a column of figures is aligned right."""
    texts = [doc.plain([span for span in cell if span.role == "text"]).strip() for cell in cells]
    if not style and not all(re.fullmatch(r"(19|20)\d\d|", text) for text in texts):
        return "right" if all(map(_FIGURE.fullmatch, texts)) else "left"
    return "right" if "right" in style else "center" if "center" in style else "left"
