"""Tools for the workspace."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from jiuwen_bus.board.board import file_key
from jiuwen_bus.board.state import Version
from jiuwen_bus.errors import TeamError
from jiuwen_bus.types import LEADER, USER, name_key
from jiuwen_teammate.agent.compaction import STORED, read_on
from jiuwen_teammate.agent.tool import TryAgain
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.citations.numbering import unnumber
from jiuwen_teammate.citations.verification import is_prose, trust_urls
from jiuwen_teammate.isolation import OverLimit, run_isolated
from jiuwen_teammate.text.decoding import plain_lines
from jiuwen_teammate.text.line_search import matching_lines
from jiuwen_teammate.text.tokens import head
from jiuwen_teammate.text.unicode import fix_surrogates
from jiuwen_teammate.tools.registry import Role, builtin
from jiuwen_teammate.workspace.files import Change
from jiuwen_teammate.workspace.paths import TEAM_MEMORY, FileRefused, display_path, locate, member_dir

MAX_MATCHES = 200
GREP_SECONDS, GREP_MB = 3, 512
_BATCH_BYTES = 4_000_000
_READERS: tuple[Role, ...] = ("leader", "teammate", "reviewer", "agent")
_WRITERS: tuple[Role, ...] = ("teammate", "agent")


async def text_of(work: Work, version: Version | None) -> str:
    """Return a file's text as agents see it: a delivered document has its [S12] labels back."""
    if not version:
        return ""
    text = await work.files.text(version)
    if version.author == USER:
        trust_urls(work.live, text)
    return _with_labels(version, text)


def _with_labels(version: Version | None, text: str) -> str:
    return unnumber(text) if version and is_prose(display_path(version.path)) and "\n- [1] " in text else text


async def edited(work: Work, version: Version | None, change: Callable[[str], str]) -> bytes:
    """Return a file's bytes once `change` is made to its text as agents see it."""

    def changed(text: str) -> str:
        if version and version.author == USER:
            trust_urls(work.live, text)
        return change(_with_labels(version, text))

    return await work.files.edited(changed, version)


def require_approval(work: Work) -> None:
    """Raise TryAgain if the task's approach needs the leader's approval and does not have it yet."""
    if (task := work.task) and task.spec.approval:
        asked = (q for q in work.round.questions.values() if q.asked.task == task.id and q.asked.to == LEADER)
        if not any(q.answer and q.answer.approved and not q.asked.tool for q in asked):  # a call is not the approach
            raise TryAgain("The leader must approve your approach first. Describe it with ask_leader.")


def _knows(work: Work, version: Version | None) -> bool:
    """Whether the agent has seen the file as it is now. A task knows what its own earlier attempts left."""
    if not version:
        return True
    if (key := file_key(version.path)) in work.history.read:
        return work.history.read[key] == version.position
    return bool(work.task and version.task == work.task.id and version.path in work.task.written)


async def store(work: Work, path: str, change: Change) -> None:
    """Change a file for an agent, and note whether the agent has now seen all of it."""
    target = locate(path, work.member)
    if target == TEAM_MEMORY or name_key(target) == name_key(f"{member_dir(work.member)}/AGENT.md"):
        raise TryAgain(f"{path} can only be read. Keep your own notes in ~/memory/.")
    require_approval(work)
    knew = True

    async def noting(current: Version | None) -> bytes | None:
        nonlocal knew
        knew = _knows(work, current)  # an edit or an append leaves unseen text unseen
        return await change(current)

    await work.files.write(
        target, noting, work.member, task=work.task, fence=work.fence, idempotency_key=work.idempotency_key
    )
    version = work.files.version(target)
    is_own = version and (version.author, version.task) == (work.member, work.task and work.task.id)
    work.read[file_key(target)] = version.position if version and knew and is_own else 0


def _missing(work: Work, path: str) -> TryAgain:
    name = name_key(path.rpartition("/")[2])
    alike = [display_path(v.path) for v in work.files.below(locate("")) if name_key(v.path).endswith(f"/{name}")]
    return TryAgain(f"There is no file {path}." + (f" Did you mean {alike[0]}?" if alike else " Try list_files."))


@builtin(roles=_READERS, concurrent=True)
async def read_file(work: Work, path: str, offset: int = 0) -> str:
    """Read a text file."""
    if re.fullmatch(f"{STORED}[0-9a-f]{{64}}", path):
        try:
            text = (await work.live.log.blobs.get(path.removeprefix(STORED))).decode(errors="replace")
        except TeamError:
            raise TryAgain("Nothing is stored under that name. Copy it exactly.") from None
    elif version := await work.files.latest(locate(path, work.member)):
        text = await text_of(work, version)
        if offset <= 0 or file_key(version.path) not in work.history.read:
            work.read[file_key(version.path)] = version.position
    else:
        raise _missing(work, path)
    page = head(text[(offset := max(offset, 0)) : offset + work.max_result_tokens * 4], work.max_result_tokens)
    end = offset + len(page)
    return (page or "(empty)") + (read_on(path, end, len(text)) if end < len(text) else "")


async def _below(work: Work, path: str) -> list[Version]:
    target = locate(path, work.member)
    return [version] if (version := await work.files.latest(target)) else work.files.below(target)


@builtin(roles=_READERS, concurrent=True)
async def list_files(work: Work, path: str = "") -> str:
    """List the files below a folder."""
    lines = []
    for version in await _below(work, path):
        holding = f", held by {holder.member}" if (holder := work.files.holder(version.path)) else ""
        lines.append(f"{display_path(version.path, work.member)} ({version.size} bytes{holding})")
    return "\n".join(lines) or "There are no files."


@builtin(roles=_READERS, concurrent=True)
async def grep(work: Work, pattern: str, path: str = "") -> str:
    """Find the lines that match a regular expression, in any letter case."""
    found: list[str] = []
    async for texts in _batches(work, await _below(work, path)):
        try:
            found += await run_isolated(
                matching_lines, pattern, texts, MAX_MATCHES - len(found), seconds=GREP_SECONDS, memory_mb=GREP_MB
            )
        except OverLimit as cause:
            raise TryAgain(f"The search was stopped: {cause}. Use a simpler pattern, or a narrower path.") from None
        except (ValueError, KeyError, OverflowError, RecursionError) as error:
            raise TryAgain(f"That pattern cannot be used ({error}). Use a simpler one.") from None
        if len(found) == MAX_MATCHES:
            return "\n".join([*found, "(There may be more. Narrow the search.)"])
    return "\n".join(found) or "No line matches."


async def _batches(work: Work, versions: list[Version]) -> AsyncIterator[dict[str, str]]:
    """Yield the text files among the versions, by name, a few megabytes at a time. There is at least one batch."""
    texts: dict[str, str] = {}
    size = 0
    for version in versions:
        if size > _BATCH_BYTES:
            yield texts
            texts, size = {}, 0
        with suppress(FileRefused):
            texts[display_path(version.path, work.member)] = await text_of(work, version)
            size += version.size
    yield texts


@builtin(roles=_WRITERS)
async def write_file(work: Work, path: str, content: str) -> str:
    """Create a file, or replace one that you have read."""

    async def replace(current: Version | None) -> bytes:
        _require_known(work, current, path)
        return fix_surrogates(content).encode()

    await store(work, path, replace)
    return f"Wrote {path}."


def _require_known(work: Work, current: Version | None, path: str) -> None:
    if current and not _knows(work, current):
        raise TryAgain(f"{path} holds text by {current.author} that you have not seen: read it first, then write.")


@builtin(roles=_WRITERS)
async def append_file(work: Work, path: str, content: str) -> str:
    """Add text to the end of a file."""

    async def append(current: Version | None) -> bytes:
        return await edited(work, current, lambda text: text + fix_surrogates(content))

    await store(work, path, append)
    return f"Appended to {path}."


@builtin(roles=_WRITERS)
async def edit_file(work: Work, path: str, old: str, new: str) -> str:
    """Replace the one place where `old` stands in a file."""

    def replaced(text: str) -> str:
        if (count := text.count(quoted := plain_lines(old))) != 1 or not old:
            raise TryAgain(f"`old` stands {count} times in {path}; quote a passage that stands once.")
        return text.replace(quoted, fix_surrogates(new))

    async def edit(current: Version | None) -> bytes:
        if not current:
            raise _missing(work, path)
        return await edited(work, current, replaced)

    await store(work, path, edit)
    return f"Edited {path}."
