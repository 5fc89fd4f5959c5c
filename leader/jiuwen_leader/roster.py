"""Who is on the team: from the settings, from AGENT.md files, and from earlier rounds."""

import asyncio
import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches

from jiuwen_bus.errors import UsageError
from jiuwen_bus.phrases import Phrase, phrase
from jiuwen_bus.types import LEADER, USER, MemberProfile, name_key
from jiuwen_teammate.skills import DefinitionError, front_matter
from jiuwen_teammate.workspace.files import Files
from jiuwen_teammate.workspace.paths import MEMBERS, FileRefused, member_dir, name_fault
from jiuwen_teammate.workspace.template import agent_file

EXTRACTOR = "extractor"
_KEYS = ("role", "description", "model", "effort", "tools")
_AGENT_FILE = re.compile(rf"{MEMBERS}/([^/]+)_workspace/AGENT\.md", re.I)


def member_name_fault(name: str) -> Phrase | None:
    """Say why a member cannot have this name, if it cannot."""
    if name_key(name) in (LEADER, USER, EXTRACTOR, "all"):
        return phrase("definition.reserved_name")
    if not name.strip(". ") or name != name.strip():
        return phrase("definition.blank_name")
    return phrase("file_path.long_name") if len(name) > 50 else name_fault(f"{name}_workspace")


def listed(value: object) -> tuple[str, ...]:
    """Return the names in a YAML list, or in a text with commas between them."""
    items = value if isinstance(value, list) else re.split("[,，]", str(value or ""))
    return tuple(name for item in items if (name := str(item).strip()))


def _check_keys(keys: Collection[str]) -> None:
    """Refuse a key that is nearly one of ours, as a typo. Any other may belong to another program."""
    for key in keys:
        if key not in _KEYS and (near := get_close_matches(key, _KEYS, 1, 0.75)):
            raise DefinitionError("definition.unknown_key", key=key, nearest=near[0])


async def gather_roster(
    files: Files, configured: Collection[MemberProfile], grantable: Collection[str]
) -> list[MemberProfile]:
    """Return the team's members.

    The settings overrule AGENT.md. A recruit of an earlier round keeps only those tools that the leader may still
    grant.
    """
    roster = {
        name_key(name): MemberProfile(name=name, role=known.role, tools=tuple(t for t in known.tools if t in grantable))
        for name, known in files.live.board.members.items()
    }
    for version in files.below(MEMBERS):
        if (found := _AGENT_FILE.fullmatch(version.path)) and not member_name_fault(found[1]):
            try:
                fields, body = front_matter(await files.text(version))
                _check_keys(fields)
            except (ValueError, FileRefused) as error:
                raise UsageError("definition.unreadable", path=version.path, cause=error) from None
            known = roster.get(name_key(found[1]))
            summary = next((line.strip() for line in body.splitlines() if line.strip(" ")[:1] not in "#"), "")
            roster[name_key(found[1])] = MemberProfile(
                name=known.name if known else found[1],
                role=str(fields.get("role") or fields.get("description") or (known and known.role) or summary[:200]),
                model=str(fields["model"]) if fields.get("model") else None,
                effort=str(fields["effort"]) if fields.get("effort") else None,
                tools=listed(fields["tools"]) if "tools" in fields else known.tools if known else (),
                fixed_tools="tools" in fields,
            )
    for profile in configured:
        known = roster.get(key := name_key(profile.name), profile)
        given = profile.model_dump(exclude_unset=True)
        fixed = known.fixed_tools or "tools" in given or profile.swarm
        roster[key] = known.model_copy(update={**given, "name": known.name, "fixed_tools": fixed})
    return list(roster.values())


async def create_member_dirs(
    files: Files, members: Collection[MemberProfile], instructions: Mapping[str, str] | None = None
) -> None:
    """Give each member that has no AGENT.md one, and with it a folder."""
    wanted = {
        f"{member_dir(m.name)}/AGENT.md": agent_file(m.role, (instructions or {}).get(m.name, "")) for m in members
    }
    await asyncio.gather(*(files.put(path, text, LEADER) for path, text in wanted.items() if not files.version(path)))
