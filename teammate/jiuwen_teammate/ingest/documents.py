"""A file's bytes as passages that know their page, sheet, slide or heading."""

import logging
import zipfile
from collections.abc import Callable, Iterable
from io import BytesIO
from pathlib import PurePath

from jiuwen_bus.errors import TeamError
from jiuwen_bus.extras import needs_extra
from jiuwen_bus.phrases import Phrase, phrase
from jiuwen_teammate.ingest.chunking import cut
from jiuwen_teammate.ingest.limits import TextLimit, check_passages
from jiuwen_teammate.ingest.readers import markup, pdf, sheets, slides
from jiuwen_teammate.retrieval.passage import Passage
from jiuwen_teammate.text.decoding import Unreadable, decode

logger = logging.getLogger("jiuwen_team")

MAX_MB = 50
MAX_UNPACKED_MB = 200
_TEXT_ENDINGS = (".txt", ".md", ".markdown")
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def _read_text(data: bytes, limit: TextLimit) -> Iterable[Passage]:
    return cut(decode(data))


def _read_excel(data: bytes, limit: TextLimit) -> Iterable[Passage]:
    """Web sites hand out workbooks, web pages and CSV alike under Excel's endings, and Excel opens them all."""
    if data.startswith(_ZIP):
        return sheets.read_xlsx(data, limit)
    if data.startswith(_OLD_OFFICE):
        return sheets.read_xls(data, limit)
    return markup.read_html(data, limit) if decode(data).lstrip().startswith("<") else sheets.read_csv(data, limit)


_READERS: dict[str, Callable[[bytes, TextLimit], Iterable[Passage]]] = {
    ".pdf": pdf.read_pdf,
    ".docx": markup.read_word,
    ".pptx": slides.read_slides,
    **dict.fromkeys((".xlsx", ".xlsm", ".xls"), _read_excel),
    **dict.fromkeys((".csv", ".tsv"), sheets.read_csv),
    **dict.fromkeys((".html", ".htm"), markup.read_html),
    **dict.fromkeys(_TEXT_ENDINGS, _read_text),
}
ENDINGS = frozenset(_READERS)
_SAVE_AS = {".doc": ".docx", ".rtf": ".docx", ".odt": ".docx", ".wps": ".docx", ".ppt": ".pptx", ".ods": ".xlsx"}


def is_clutter(name: str) -> bool:
    """Whether a file is one that programs leave beside documents: hidden, a lock or a thumbnail cache."""
    base = PurePath(name).name.lower()
    return base.startswith((".", "~$")) or base in {"thumbs.db", "desktop.ini"}


def is_short_text(name: str, data: bytes) -> bool:
    """Whether a file is sure to be read quickly: it meets no parser, and cutting takes linear time."""
    return PurePath(name).suffix.lower() in _TEXT_ENDINGS and len(data) <= 2**20 and not data.startswith(_ZIP)


def first_few(names: list[str]) -> Phrase:
    """List ten names at most, and count the rest."""
    if len(names) > 10:
        return phrase("reading.names_and_more", names=names[:10], more=len(names) - 10)
    return phrase("reading.names", names=names)


def read_document(name: str, data: bytes) -> list[Passage]:
    """Return the passages of a file, at least one. Its name tells its format."""
    ending = PurePath(name).suffix.lower()
    if ending in _SAVE_AS:
        raise Unreadable("unreadable.save_as", ending=_SAVE_AS[ending])
    if ending not in ENDINGS:
        raise Unreadable("unreadable.unsupported")
    if not data:
        raise Unreadable("unreadable.empty")
    if len(data) > MAX_MB * 2**20:
        raise Unreadable("unreadable.too_large", mb=MAX_MB)
    try:
        _check_container(data)
        with needs_extra("documents", phrase("reading.purpose", ending=ending)):
            passages = _collect(_READERS[ending](data, TextLimit(len(data))), TextLimit(len(data)))
    except (Unreadable, TeamError, MemoryError):
        raise
    except Exception as error:  # the parsers fail on damaged files in every way there is
        detail = " ".join(str(error).split())[:120] or type(error).__name__
        raise Unreadable("unreadable.damaged", ending=ending, cause=detail) from error
    if pictures := [passage.locator for passage in passages if not passage.text]:
        logger.warning(phrase("reading.pictures_skipped", name=name, locators=first_few(pictures)))
    if len(pictures) == len(passages):
        raise Unreadable("unreadable.no_text")
    return [passage for passage in passages if passage.text]


def _collect(passages: Iterable[Passage], limit: TextLimit) -> list[Passage]:
    """Gather passages within the limits. They repeat locators and table headers, which a reader counts only once."""
    collected = []
    for passage in passages:
        collected.append(passage)
        limit.count(len(passage.locator) + len(passage.text))
        check_passages(len(collected))
    return collected


def _check_container(data: bytes) -> None:
    """Refuse an encrypted Office file, which is wrapped in the old container, and a zip that unpacks too large."""
    if data.startswith(_OLD_OFFICE) and "EncryptedPackage".encode("utf-16-le") in data:
        raise Unreadable("unreadable.encrypted")
    if not data.startswith(_ZIP):
        return
    bytes_left = MAX_UNPACKED_MB * 2**20
    with zipfile.ZipFile(BytesIO(data)) as archive:
        for member in archive.infolist():
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise Unreadable("unreadable.odd_packing")  # other methods cannot be read bit by bit
            member.file_size = bytes_left + 1  # count what comes out, as the stated size may be false
            with archive.open(member) as stream:
                while chunk := stream.read(min(2**20, bytes_left)):
                    if (bytes_left := bytes_left - len(chunk)) <= 0:
                        raise Unreadable("unreadable.unpacks_too_large", mb=MAX_UNPACKED_MB)
