"""A team's documents, for reading and for export."""

import posixpath
import re
from contextlib import suppress
from urllib.parse import unquote

from jiuwen_bus.errors import UsageError
from jiuwen_bus.state import Version
from jiuwen_team.contents.workspace import Workspace
from jiuwen_team.export import Format, export
from jiuwen_teammate.concurrency import in_thread
from jiuwen_teammate.language import is_chinese
from jiuwen_teammate.research.checking.citations import cited_ids, number, references, unnumber
from jiuwen_teammate.research.library import Library
from jiuwen_teammate.research.passage import Evidence
from jiuwen_teammate.workspace.paths import Refused, locate, shown


def last_report(workspace: Workspace) -> str:
    rounds = [past.artifacts for past in workspace.board.past] + [
        workspace.board.round.artifacts if workspace.board.round else []
    ]
    for artifacts in reversed(rounds):
        if documents := [path for path in artifacts if path.lower().endswith(".md")]:
            reports = [path for path in documents if path.startswith("artifacts/reports/")] or documents
            assembled = workspace.board.round and workspace.board.round.report and artifacts is rounds[-1]
            return documents[0] if assembled else max(reports, key=lambda path: workspace.find(path).size)
    raise UsageError("The team has delivered no Markdown document yet. Name the file to export.")


async def readable(workspace: Workspace, version: Version) -> tuple[str, dict[int, Evidence], dict[str, bytes]]:
    """A document with its citations numbered, their passages by number, and its pictures by their paths in it."""
    try:
        text = await workspace.files.text(version)
    except Refused as refusal:
        raise UsageError(str(refusal)) from None
    ledger = await Library(workspace.files.bus, None).look_up(cited_ids(unnumber(text)))
    text = number(text, ledger, is_chinese(text))
    pictures = {}
    for source in set(re.findall(r"!\[[^\n]*?\]\(<?([^)>\s]+)", text)):
        for path in (posixpath.join(posixpath.dirname(shown(version.path)), unquote(source)), unquote(source)):
            with suppress(Refused):
                if picture := workspace.files.version(locate(path)):
                    pictures[unquote(source)] = await workspace.files.data(picture)
                    break
    return text, {n: ledger[id] for n, id in references(text).items() if id in ledger}, pictures


async def export_file(workspace: Workspace, path: str, format: Format) -> bytes:
    if not (version := workspace.find(path)).blob:
        raise UsageError(f"{path} has been deleted. `files history` shows the versions that can be restored.")
    text, passages, pictures = await readable(workspace, version)
    return await in_thread(lambda: export(text, format, passages, lambda source: pictures.get(unquote(source))))
