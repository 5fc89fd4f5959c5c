"""A team's memory, skills, sources and members."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from jiuwen_bus.phrases import as_phrase
from jiuwen_team.client.access import Access
from jiuwen_team.views.files import EntryView, MemberView, MemoryChange, SkillView, SourceView
from jiuwen_teammate.workspace.paths import FileRefused, display_path, member_dir

if TYPE_CHECKING:
    from jiuwen_team.resources.memory import Stated
    from jiuwen_teammate.memory import Entry

_MAX_FOUND = 20


class Handover(NamedTuple):
    background: str
    private: bool  # it must stay off the web


class TeamMemory:
    def __init__(self, access: Access) -> None:
        self._access = access

    async def entries(self, query: str = "", member: str | None = None) -> list[EntryView]:
        """Return the team's entries or a member's notes, the oldest first; or those that best match a query."""
        from jiuwen_team.resources.memory import memory_in, memory_of
        from jiuwen_teammate.memory import notes_of, search

        # The team's file is enough where there is one, and a large log takes longer to open.
        if member or (entries := memory_in(self._access.folder)) is None:
            async with self._access.workspace(fresh=bool(member)) as workspace:
                entries = await (
                    notes_of(workspace.files, workspace.member(member)) if member else memory_of(workspace)
                )
        return [
            _entry_view(entry)
            for entry in ([entries[n] for n in search(entries, query, _MAX_FOUND)] if query else entries)
        ]

    async def history(self) -> list[MemoryChange]:
        """Return each entry that was added or removed, the oldest change first."""
        from jiuwen_team.resources.memory import memory_history

        async with self._access.workspace(fresh=True) as workspace:
            changes = await memory_history(workspace)
        return [MemoryChange(change == "added", _entry_view(entry), v.author, v.at) for v, change, entry in changes]

    async def change(self, add: Sequence["Stated"] = (), remove: Sequence["str | Stated"] = ()) -> None:
        """Add and remove entries. Each is its kind, title and text; to remove one, its title is enough."""
        from jiuwen_team.resources.memory import change_memory

        async with self._access.editing() as workspace:
            await change_memory(workspace, add, remove)

    async def displaced_by(self, kind: str, title: str) -> EntryView | None:
        """Return the entry that a new one of this kind and title would take the place of."""
        from jiuwen_teammate.memory import key_of

        key = key_of(kind.strip("[] ").lower(), title)
        return next((entry for entry in await self.entries() if key_of(entry.kind, entry.title) == key), None)

    async def for_team(self) -> Handover:
        """Return what a conversation's single agent has heard and kept, for a team to read."""
        from jiuwen_leader.single_agent import AGENT
        from jiuwen_teammate.prompts import sections

        async with self._access.workspace() as workspace:
            board, notes = workspace.board, []
            for version in workspace.files.below(f"{member_dir(AGENT)}/memory"):
                with suppress(FileRefused):
                    notes.append(await workspace.files.text(version))
        said = [(past.goal, past.answer) for past in board.past[-5:]]
        if board.round:
            said.append((board.round.goal, board.round.answer))
        talk = "\n".join(f"User: {goal[:1000]}\nAssistant: {answer[:1000]}" for goal, answer in said)
        known = sections(("The assistant's memory", "\n".join(notes)[-6000:]), ("The conversation so far", talk))
        return Handover(known, not board.setup.web or bool(board.sources and not board.setup.web_setting))


class TeamSkills:
    def __init__(self, access: Access) -> None:
        self._access = access

    async def all(self, member: str | None = None, *, fresh: bool = True) -> list[SkillView]:
        """Return the team's skills, or a member's own."""
        from jiuwen_team.resources.skills import skills_folder
        from jiuwen_teammate.skills import skills_in

        async with self._access.workspace(fresh=fresh) as workspace:
            skills = await skills_in(workspace.files, skills_folder(workspace, member))
        return [SkillView(skill.name, skill.description, display_path(skill.path), skill.for_teams) for skill in skills]

    async def add(self, folder: Path, member: str | None = None) -> str:
        """Copy a skill's folder in, and return the skill's name. A team that does not exist yet is made."""
        from jiuwen_team.resources.skills import add_skill

        if folder.exists():
            self._access.folder.mkdir(parents=True, exist_ok=True)
        async with self._access.editing() as workspace:
            return await add_skill(workspace, folder, member)


class TeamSources:
    def __init__(self, access: Access) -> None:
        self._access = access

    async def all(self) -> list[SourceView]:
        """Return each document that the team searches, or could not read."""
        from jiuwen_teammate.retrieval.library import Library

        async with self._access.workspace() as workspace:
            manifest = await Library(workspace.files.live, None).manifest()
        return [
            SourceView(origin, source.root, as_phrase(source.fault) if source.fault else None)
            for origin, source in manifest.items()
        ]

    async def forget(self, source: str) -> None:
        """Take a source out, named as it was given. Passages that were cited stay."""
        from jiuwen_teammate.ingest.sources import forget_source
        from jiuwen_teammate.retrieval.library import Library

        async with self._access.editing() as workspace:
            await forget_source(Library(workspace.files.live, None), source, self._access.actor)


class TeamMembers:
    def __init__(self, access: Access) -> None:
        self._access = access

    async def all(self) -> list[MemberView]:
        """Return the roster, with each member's AGENT.md, skills and memory."""
        from jiuwen_team.resources.skills import skills_folder
        from jiuwen_teammate.memory import notes_of
        from jiuwen_teammate.skills import skills_in

        members = []
        async with self._access.workspace(fresh=True) as workspace:
            files = workspace.files
            for name, member in list(workspace.board.members.items()):
                agent_md = (await files.data(files.version(f"{member_dir(name)}/AGENT.md"))).decode(errors="replace")
                skills = {
                    skill.name: skill.description for skill in await skills_in(files, skills_folder(workspace, name))
                }
                notes = [_entry_view(entry) for entry in await notes_of(files, name)]
                members.append(MemberView(name, member.role, member.model, list(member.tools), agent_md, skills, notes))
        return members


def _entry_view(entry: "Entry") -> EntryView:
    round, date = re.fullmatch(r"round (\d+)", entry.origin), re.search(r"\d{4}-\d\d-\d\d", entry.origin)
    return EntryView(*entry[:4], int(round[1]) if round else None, date[0] if date else None)
