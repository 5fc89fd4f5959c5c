"""Team skills: folders that describe a whole team, in JiuwenSwarm's layout."""

import re
import unicodedata
from typing import NamedTuple

from jiuwen_bus.events import Bound
from jiuwen_leader.plan import Recruit
from jiuwen_leader.roster import listed
from jiuwen_teammate.names import meant, no_such
from jiuwen_teammate.prompts import sections
from jiuwen_teammate.skills import SHARED_SKILLS, Skill, skills_in
from jiuwen_teammate.workspace.files import Files

_SCALES = {"": 1, "k": 1e3, "千": 1e3, "万": 1e4, "m": 1e6, "million": 1e6, "token": 1, "tokens": 1}
_MINUTES = {"s": 1 / 60, "秒": 1 / 60, "m": 1, "分": 1, "h": 60, "小": 60}


class TeamSkill(NamedTuple):
    text: str  # what the leader follows
    recruits: list[Recruit]
    instructions: dict[str, str]  # by member
    bound: Bound


async def load_team_skill(files: Files, name: str) -> TeamSkill:
    """Raises ValueError, with the cause. A plain skill counts as one that has no roles and no limits."""
    skills = {skill.name: skill for skill in await skills_in(files, SHARED_SKILLS)}
    if not (found := meant(name, skills)):
        raise ValueError(no_such("skill", name, skills))
    skill = skills[found]

    async def read(path: str) -> str:
        return await files.text(version) if (version := files.version(f"{skill.folder}/{path}")) else ""

    recruits, instructions = [], {}
    for role in _roles(skill):
        id, skill_names = str(role["id"]), listed(role.get("skills"))
        granted = [tool for tool in listed(role.get("tools")) if tool in files.bus.board.setup.tools]
        recruits.append(Recruit(name=id, role=str(role.get("purpose") or id), tools=granted))
        uses = f"Use these skills: {', '.join(skill_names)}." if skill_names else ""
        instructions[id] = sections(await read(f"roles/{id}.md"), uses)
    roles = "\n".join(f"- {recruit.name}: {recruit.role}" for recruit in recruits)
    text = sections(skill.body, ("Its members, who join when you plan", roles), await read("workflow.md"))
    return TeamSkill(text, recruits, instructions, read_bounds(skill.name, await read("bind.md")))


def _roles(skill: Skill) -> list[dict[str, object]]:
    roles = skill.fields.get("roles") or []
    if not isinstance(roles, list) or not all(isinstance(role, dict) and role.get("id") for role in roles):
        raise ValueError(f"The `roles` of the skill {skill.name} must be a list, each with an `id`.")
    return roles


def read_bounds(skill: str, text: str) -> Bound:
    """Limits stand in a table or a list: `| total_token_budget | 200k |` or `total_wall_clock_budget: 1.5 h`."""
    text = unicodedata.normalize("NFKC", text)

    def find(key: str, units: dict[str, float], by_initial: bool = False) -> float | None:
        if not (line := re.search(rf"^[\s|*`_-]*{key}\b(.*)", text, re.I | re.M)):
            return None
        found = re.match(r"[\s|*`:=~≤<]*(\d[\d,_]*(?:\.\d+)?) ?([a-z]+|[千万秒分小])?", line[1], re.I)
        unit = ((found and found[2]) or "").lower()
        scale = units.get(unit[:1] if by_initial else unit, None if by_initial else 1)
        if not found or not scale or not (value := float(re.sub("[,_]", "", found[1])) * scale):
            raise ValueError(f"bind.md of the skill {skill}: `{key}` needs a value such as 4, 200k tokens or 15 min.")
        return value

    parallel, tokens = find("max_parallel_teammates", {}), find("total_token_budget", _SCALES)
    minutes = find("total_wall_clock_budget", _MINUTES, by_initial=True)
    return Bound(
        skill=skill,
        parallel=(parallel and int(parallel)) or None,
        tokens=(tokens and int(tokens)) or None,
        minutes=minutes,
    )
