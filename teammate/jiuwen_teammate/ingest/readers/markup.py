"""HTML, and Word by way of HTML."""

import zipfile
from collections.abc import Iterable
from io import BytesIO

from jiuwen_teammate.ingest.chunking import cut
from jiuwen_teammate.ingest.limits import TextLimit
from jiuwen_teammate.ingest.readers.html_text import html_to_markdown
from jiuwen_teammate.retrieval.passage import Passage
from jiuwen_teammate.text.decoding import Unreadable, decode

MAX_MARKUP_MB = 20  # the tree of a Word file takes some 50 times as much memory


def read_html(data: bytes, limit: TextLimit) -> Iterable[Passage]:
    _check_size(len(data))
    return cut(html_to_markdown(decode(data), limit))


def read_word(data: bytes, limit: TextLimit) -> Iterable[Passage]:
    import mammoth

    with zipfile.ZipFile(BytesIO(data)) as archive:
        _check_size(sum(member.file_size for member in archive.infolist() if member.filename.endswith(".xml")))
    html = mammoth.convert_to_html(
        BytesIO(data),
        style_map="p[style-name='Title'] => h1:fresh",
        include_embedded_style_map=False,
        convert_image=lambda image: [],
    ).value
    # Notes are gathered at the end, where they would seem to belong to the last heading.
    html = html.replace('<ol><li id="footnote-', '<h1>Footnotes</h1><ol><li id="footnote-', 1)
    return cut(html_to_markdown(html, limit))


def _check_size(size: int) -> None:
    if size > MAX_MARKUP_MB * 2**20:
        raise Unreadable("unreadable.markup_too_large", mb=MAX_MARKUP_MB)
