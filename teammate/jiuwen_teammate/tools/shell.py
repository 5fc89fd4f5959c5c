"""The `shell` tool: a command runs in a copy of the workspace, and what it changes comes back as versions."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from jiuwen_bus.board.state import Version
from jiuwen_bus.phrases import Phrase, phrase
from jiuwen_bus.types import USER, name_key
from jiuwen_teammate.agent.tool import Approver, Tool, TryAgain
from jiuwen_teammate.agent.toolbox import SHELL
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.concurrency import in_thread
from jiuwen_teammate.tools.files import require_approval, store
from jiuwen_teammate.tools.registry import reserve, tool_from
from jiuwen_teammate.tools.sandbox import Cell, prepared, sandbox_fault
from jiuwen_teammate.workspace.checkout import Checkout
from jiuwen_teammate.workspace.paths import SHARED, FileRefused, display_path, locate, member_dir
from jiuwen_teammate.workspace.working_copy import Changes, materialize

_NAME = reserve(SHELL)
_PAGE = 2**16  # the most that a file takes beyond its size


@dataclass
class Shell:
    folder: Path  # the folder of team.toml
    seconds: float
    memory_mb: int
    approval: Approver | None = None
    scopes: frozenset[str] = frozenset()
    fault: Phrase | None = field(default=None, init=False)  # why there is no sandbox
    _tool: Tool | None = field(default=None, init=False)

    async def tools(self) -> Sequence[Tool]:
        if not self._tool:
            known, self.fault = self.fault, await sandbox_fault()
            if self.fault and not known:
                logging.getLogger("jiuwen_team").warning(phrase("attempt.no_sandbox", cause=self.fault))
            self._tool = replace(
                tool_from(self.run),
                name=_NAME,
                repeatable=False,
                approval="user" if self.fault else self.approval,
                scopes=self.scopes,
            )
        return [self._tool]

    async def close(self) -> None:
        pass

    async def run(self, work: Work, command: str) -> str:
        """Run a bash command in a fresh copy of the workspace; ~ is your own folder. The plain files that it changes
        there are saved. Nothing else lasts: no .git or commit, .venv, node_modules, .env, link or file mode. It has
        python3. Do not count on a network."""
        require_approval(work)
        if self.fault and not _user_was_asked(work):  # the leader approved it for a process that had a sandbox
            raise TryAgain(
                "Not run: there is no sandbox here, so the user must approve it. Call it again.", reason="skipped"
            )
        versions, limits = await _visible(work), work.board.setup.limits
        cell = self._cell(work, list(versions.values()))
        try:
            async with prepared(cell) as shell:
                for path, version in versions.items():
                    materialize(shell.folder, path, await work.files.data(version))
                    await asyncio.sleep(0)  # a large workspace must not stall the other tasks
                status = await shell.run(command, min(self.seconds, limits.step_minutes * 60))
                if isinstance(status, str):
                    raise TryAgain(f"The command was stopped, and no change was saved: {status}.\n{shell.output}")
                try:
                    found = await in_thread(lambda: Changes(shell.folder, versions, cell.file_bytes, cell.memory_bytes))
                    saved, refused = await _save_changes(work, versions, found)
                except FileRefused as refusal:
                    saved, refused = [], [f"No change was saved: {refusal}."]
        except OSError as error:
            raise TryAgain(f"The shell failed: {error}") from error
        # The output comes last, since a long result is cut at its end.
        text = "\n".join([f"Exit status {status}.", *refused, *saved, shell.output]).strip()
        if status or refused:
            raise TryAgain(text)
        return text

    def _cell(self, work: Work, versions: list[Version]) -> Cell:
        team = [work.files.folder.root] if isinstance(work.files.folder, Checkout) else []
        members = [path for root in team for path in root.glob(member_dir("*"))]  # they may be links to elsewhere
        return Cell(
            sandboxed=not self.fault,
            start=SHARED,
            home=member_dir(work.member),
            private=[Path.home(), Path.cwd(), self.folder, *(root.parent for root in team), *members],
            memory_bytes=self.memory_mb * 2**20,
            file_bytes=max([int(work.board.setup.limits.file_mb * 1e6), *(version.size for version in versions)]),
            folder_bytes=self.memory_mb * 2**20 + sum(version.size + _PAGE for version in versions),
        )


def _user_was_asked(work: Work) -> bool:
    question = work.round.questions.get(f"{work.idempotency_key}?")
    return bool(question and question.asked.to == USER)


async def _visible(work: Work) -> dict[str, Version]:
    """Return the files that a command may see, by their paths in the copy."""
    tops = (SHARED, member_dir(work.member))
    for top in tops:
        if work.files.folder:
            await work.files.folder.scan(top)
    return {"/".join([top, *v.path.split("/")[top.count("/") + 1 :]]): v for top in tops for v in work.files.below(top)}


async def _save_changes(work: Work, originals: dict[str, Version], changes: Changes) -> tuple[list[str], list[str]]:
    """Save what a command changed. Return the model's notes on what was saved, and on what was not."""
    saved, refused = [], dict(changes.skipped)
    for n, path in enumerate([*changes.deleted, *sorted(changes.written)]):
        try:
            await _save(
                replace(work, idempotency_key=f"{work.idempotency_key}.{n}"),
                path,
                originals.get(path),
                changes.written.get(path),
            )
            saved.append(f"{'Saved' if path in changes.written else 'Deleted'} {display_path(path, work.member)}.")
        except (TryAgain, FileRefused) as refusal:
            refused[path] = str(refusal).removesuffix(".")
    if changes.caches:
        saved.append(f"Caches are not kept: {', '.join(changes.caches)}.")
    return saved, [f"Not saved: {display_path(path, work.member)}: {cause}." for path, cause in refused.items()]


async def _save(work: Work, path: str, before: Version | None, data: bytes | None) -> None:
    name = display_path(path, work.member)
    if name_key(locate(name, work.member)) != name_key(path):
        raise FileRefused("no file of the workspace or of ~ can have that path")
    if work.task and work.task.status == "review" and not name.startswith("~/"):
        raise FileRefused("a reviewer changes no shared file")

    async def change(current: Version | None) -> bytes | None:
        if (current and current.blob) != (before and before.blob):
            raise FileRefused(f"{current.author if current else 'somebody'} changed it while the command ran")
        return data

    await store(work, name, change)
    if data is None and work.files.folder:
        await work.files.folder.flush()  # takes it off the disk now: a folder may be about to take its name
