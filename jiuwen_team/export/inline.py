"""The Markdown that reports are written in, and a line of it as spans."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token

from jiuwen_bus.phrases import Language, Voice
from jiuwen_team.export.document import DocSpan, Role, clean
from jiuwen_teammate.charts.fonts import CJK

WEB = re.compile(r"(?i)https?://[^\s/]\S*|mailto:\S+")
VOICES = [Voice(language) for language in get_args(Language)]  # a report may be in any of the languages
MARKS: dict[str, Role] = {
    **{voice("report_marks.unverified"): "unverified" for voice in VOICES},
    **{voice("report_marks.calculated"): "calculated" for voice in VOICES},
}
_MARKER = re.compile("|".join([r"\[[1-9][0-9]{0,5}\]", r"<[bB][rR] ?/?>", *map(re.escape, MARKS)]))
_YEAR_LINK = re.compile(r"\[(19|20)\d\d\]\(http")
_DEEPEST_BRACKETS = 10
_SPARE_TOKENS = 10_000  # for the cells that short rows leave out


def tokenize(markdown: str) -> list[Token]:
    # With link definitions on, a line such as "[1]: see above" would vanish from the report.
    parser = MarkdownIt("js-default", {"html": False}).disable("reference")
    parser.inline.ruler.before("link", "marker", _marker)
    parser.inline.ruler.at("emphasis", _emphasis)
    parser.block.ruler.at("table", _table, {"alt": ["paragraph", "reference"]})
    parser.core.ruler.before("inline", "limit_brackets", _limit_brackets)
    return parser.parse(clean(markdown))


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Short rows are filled up with cells. Once there are far more cells than characters, further tables stay text."""
    return len(state.tokens) < 3 * len(state.src) + _SPARE_TOKENS and table(state, start, end, silent)


def _limit_brackets(state: StateCore) -> None:
    """Each `[` is searched for a link to the depth that is allowed. Blocks, which are parsed by now, may go deeper."""
    state.md.options["maxNesting"] = _DEEPEST_BRACKETS


def _marker(state: StateInline, silent: bool) -> bool:
    """Take citations and marks before the link rule does, since "[1](2024)" is a citation and a remark."""
    found = None if silent or state.linkLevel else _MARKER.match(state.src, state.pos, state.posMax)
    if not found or _YEAR_LINK.match(state.src, state.pos):
        return False
    state.push("hardbreak" if found[0][0] == "<" else "marker", "", 0).content = found[0]
    state.pos = found.end()
    return True


def _emphasis(state: StateInline, silent: bool) -> bool:
    """Allow emphasis such as `**注意：**` without the space outside it that CommonMark wants and Chinese omits."""
    start = state.pos
    if not emphasis.tokenize(state, silent):
        return False
    before, after = state.src[start - 1 : start] or " ", state.src[state.pos : state.pos + 1] or " "
    stars = state.src[start : state.pos].count("*")
    if stars == 1 and before.isalnum() and before.isascii() and after.isdigit():
        opens = closes = False  # or the three figures of 4720*1850*1440 would run into one
    elif stars and CJK.search(before + after):
        opens = not after.isspace() and after not in "，。、；：！？）》」』】”"
        closes = not before.isspace() and before not in "（《「『【“"
    else:
        return True
    for delimiter in state.delimiters[-stars:]:
        delimiter.open, delimiter.close = opens, closes
    return True


@dataclass
class Targets:
    """What a report's text can point at."""

    headings: Mapping[str, str]  # slug to anchor
    references: Mapping[int, str]  # number to anchor
    passages: Container[int]

    def resolve(self, href: str) -> str:
        """Return where a link leads. One that leads neither to the web nor to a heading becomes plain text."""
        if href.startswith("#"):
            anchor = self.headings.get(unquote(href[1:]).lower())
            return f"#{anchor}" if anchor else ""
        return href if WEB.fullmatch(href) else ""

    def marker(self, text: str) -> DocSpan:
        if text in MARKS:
            return DocSpan(text, MARKS[text])
        number = int(text[1:-1])
        if number in self.references:
            return DocSpan(text, "citation", f"#{self.references[number]}")
        return DocSpan(text, "citation" if number in self.passages else "text")


def read(tokens: Sequence[Token], targets: Targets) -> Iterator[DocSpan | Token]:
    """Yield the spans of a line, with the tokens of its images where they stand."""
    within: Counter[str] = Counter()
    link = ""
    tokens = [token for token in tokens if token.type != "text" or token.content]
    for index, token in enumerate(tokens):
        text = clean(token.content)
        if token.nesting:
            within[token.tag] += token.nesting
            if token.tag == "a":
                link = targets.resolve(str(token.attrs.get("href", "")))
            continue
        if token.type == "softbreak":
            before, after = (
                tokens[index - 1].content[-1:],
                "".join(t.content[:1] for t in tokens[index + 1 : index + 2]),
            )
            text = "" if CJK.match(before) and CJK.match(after) else " "
        elif token.type == "hardbreak":
            text = "\n"
        if token.type == "image":
            yield token
        elif token.type == "marker" and (span := targets.marker(text)).role != "text":
            yield span
        elif text:
            role: Role = "code" if token.type == "code_inline" else "text"
            yield DocSpan(text, role, link, within["strong"] > 0, within["em"] > 0, within["s"] > 0)


def spans(token: Token, targets: Targets) -> list[DocSpan]:
    """Return the spans of a line that cannot hold pictures. An image is replaced by its caption."""
    parts = read(token.children or [], targets)
    return [span for part in parts for span in ([part] if isinstance(part, DocSpan) else spans(part, targets))]
