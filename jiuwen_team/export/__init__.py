"""A report in Markdown as one HTML, Word or PDF file."""

from collections.abc import Mapping
from typing import Literal, get_args
from urllib.parse import unquote

from jiuwen_bus.errors import UsageError
from jiuwen_bus.extras import needs_extra
from jiuwen_bus.phrases import phrase
from jiuwen_team.export import html
from jiuwen_team.export.document import ImageSource
from jiuwen_team.export.parse import parse
from jiuwen_teammate.retrieval.passage import Evidence

Format = Literal["html", "docx", "pdf"]


def export(
    markdown: str, format: Format, passages: Mapping[int, Evidence], image: ImageSource, scratch: str | None = None
) -> bytes:
    """Return the report as a file of the given format.

    `passages` maps a citation's number to its passage. `image` gives a workspace file's bytes, or None.
    Temporary files go into the folder `scratch`, if one is named.
    """
    if format == "html":
        return html.page(parse(markdown, passages, image), passages).encode()
    if format == "docx":
        with needs_extra("export", phrase("exporting.word_purpose")):
            from jiuwen_team.export import pictures, word
        return word.write(parse(markdown, passages, pictures.printable(image)))
    if format == "pdf":
        with needs_extra("export", phrase("exporting.pdf_purpose")):
            from jiuwen_team.export import pdf, pictures
        return pdf.write(parse(markdown, passages, pictures.printable(image)), scratch)
    raise UsageError("exporting.unknown_format", format=repr(format), formats=get_args(Format))


def export_with_pictures(
    markdown: str, format: Format, passages: Mapping[int, Evidence], pictures: Mapping[str, bytes], scratch: str | None
) -> bytes:
    """Call `export` with arguments that can be sent to a child process. `pictures` maps a path to its bytes."""
    return export(markdown, format, passages, lambda source: pictures.get(unquote(source)), scratch)


def html_body(markdown: str, passages: Mapping[int, Evidence], image: ImageSource) -> str:
    """Return the report as one `<article class="report">`, safe to put into a page that includes `stylesheet()`."""
    return html.article(parse(markdown, passages, image), passages)


def stylesheet() -> str:
    """Return the CSS of `html_body`. It touches nothing outside the article."""
    return html.stylesheet()
