"""A team's documents, for reading and for export."""

import posixpath
import re
from contextlib import nullcontext, suppress
from tempfile import TemporaryDirectory
from urllib.parse import unquote

from jiuwen_bus.board.state import Version
from jiuwen_bus.errors import UsageError
from jiuwen_team.export import Format, export_with_pictures
from jiuwen_team.resources.workspace import Workspace
from jiuwen_teammate.citations.numbering import cited_ids, number, references, unnumber
from jiuwen_teammate.isolation import OverLimit, run_isolated
from jiuwen_teammate.retrieval.library import Library
from jiuwen_teammate.retrieval.passage import Evidence
from jiuwen_teammate.text.language import is_chinese
from jiuwen_teammate.workspace.paths import FileRefused, display_path, locate

EXPORT_SECONDS, EXPORT_MEMORY_MB = 120, 3072
# A caption ends before the next picture starts, or a line full of "![" would be searched once for each.
_PICTURE = re.compile(r"!\[(?:(?!!\[).)*?\]\(<?([^)>\s]+)")


def last_report(workspace: Workspace) -> str:
    rounds = [past.artifacts for past in workspace.board.past] + [
        workspace.board.round.artifacts if workspace.board.round else []
    ]
    for artifacts in reversed(rounds):
        if documents := [path for path in artifacts if path.lower().endswith(".md")]:
            reports = [path for path in documents if path.startswith("artifacts/reports/")] or documents
            assembled = workspace.board.round and workspace.board.round.report and artifacts is rounds[-1]
            return documents[0] if assembled else max(reports, key=lambda path: workspace.find(path).size)
    raise UsageError("files.no_report")


async def readable(workspace: Workspace, version: Version) -> tuple[str, dict[int, Evidence], dict[str, bytes]]:
    """Return a document with its citations numbered, their passages by number, and its pictures by path."""
    text = await workspace.files.text(version)
    ledger = await Library(workspace.files.live, None).look_up(cited_ids(unnumber(text)))
    text = number(text, ledger, is_chinese(text))
    pictures = {}
    loaded: dict[str, bytes] = {}  # by path in the workspace, which a document may spell in many ways
    for source in set(_PICTURE.findall(text)):
        for path in (posixpath.join(posixpath.dirname(display_path(version.path)), unquote(source)), unquote(source)):
            with suppress(FileRefused):
                if picture := workspace.files.version(locate(path)):
                    if picture.path not in loaded:
                        loaded[picture.path] = await workspace.files.data(picture)
                    pictures[unquote(source)] = loaded[picture.path]
                    break
    return text, {n: ledger[id] for n, id in references(text).items() if id in ledger}, pictures


def _scratch_folder() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="jiuwen-export-", ignore_cleanup_errors=True)


async def export_file(workspace: Workspace, path: str, format: Format) -> bytes:
    if not (version := workspace.find(path)).blob:
        raise UsageError("files.has_been_deleted", path=path)
    text, passages, pictures = await readable(workspace, version)
    try:
        # The folder is ours to remove, since a child that is stopped cannot tidy up.
        with _scratch_folder() if format == "pdf" else nullcontext() as scratch:
            arguments = (text, format, passages, pictures, scratch)
            return await run_isolated(
                export_with_pictures, *arguments, seconds=EXPORT_SECONDS, memory_mb=EXPORT_MEMORY_MB
            )
    except OverLimit as cause:
        raise UsageError("files.not_exported", path=path, cause=cause) from None
