"""Team skills: folders that describe a whole team, in JiuwenSwarm's layout."""

import logging
import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from jiuwen_bus.events import SkillApplied
from jiuwen_bus.phrases import phrase
from jiuwen_bus.types import LEADER, name_key
from jiuwen_leader.plan import Recruit
from jiuwen_leader.roster import listed
from jiuwen_teammate.agent.toolbox import SHELL
from jiuwen_teammate.prompts import sections
from jiuwen_teammate.skills import SHARED_SKILLS, DefinitionError, Skill, skills_in
from jiuwen_teammate.text.names import match_name, no_such
from jiuwen_teammate.workspace.files import Files

_AMOUNT = r"(\d+(?:[,_ ]\d{3}(?!\d))*(?:\.\d+)?) ?([a-z]+|[千万秒]|分钟?|小时)?"
_SCALES = {"": 1, "k": 1e3, "千": 1e3, "万": 1e4, "m": 1e6, "million": 1e6, "token": 1, "tokens": 1}
_MINUTES = {"s": 1 / 60, "秒": 1 / 60, "m": 1, "分": 1, "h": 60, "小": 60}


class TeamSkill(NamedTuple):
    text: str  # what the leader follows
    recruits: list[Recruit]
    instructions: dict[str, str]  # by member
    bound: SkillApplied


async def load_team_skill(files: Files, name: str) -> TeamSkill:
    """Load a team skill, or raise DefinitionError. A plain skill counts as one with no roles and no limits."""
    skills = {skill.name: skill for skill in await skills_in(files, SHARED_SKILLS)}
    if not (found := match_name(name, skills)):
        raise DefinitionError(no_such("skill", name, skills))
    skill = skills[found]

    async def read(path: str) -> str:
        return await files.text(version) if (version := files.version(f"{skill.folder}/{path}")) else ""

    recruits, instructions, others = [], {}, []
    for role in _roles(skill):
        id, skill_names = str(role["id"]), listed(role.get("skills"))
        purpose, own = str(role.get("purpose") or id), await read(str(role.get("path") or f"roles/{id}.md"))
        if role.get("kind") == "human_agent":
            others.append(f"- {id} is the user, whom you ask with ask_user: {purpose}")
        elif name_key(id) == LEADER:
            others.append(sections(f"- {id} is you: {purpose}", own))
        else:
            recruits.append(Recruit(name=id, role=purpose, tools=_tools(role, files.live.board.setup.tools)))
            instructions[id] = sections(own, f"Use these skills: {', '.join(skill_names)}." if skill_names else "")
    rules = await read("bind.md")
    text = sections(
        skill.body,
        ("Its members, who join when you plan", "\n".join(f"- {r.name}: {r.role}" for r in recruits)),
        ("Its other roles", "\n".join(others)),
        await read("workflow.md"),
        rules,  # besides the limits, it says how to behave and what to do on a failure
    )
    return TeamSkill(text, recruits, instructions, read_bounds(skill.name, rules))


def _tools(role: dict[str, object], grantable: Collection[str]) -> list[str]:
    """Return a role's tools. JiuwenSwarm's roles list programs such as python3 and git, which the shell runs here."""
    wanted = (name if name in grantable else SHELL for name in listed(role.get("tools")))
    return [name for name in dict.fromkeys(wanted) if name in grantable]


def _roles(skill: Skill) -> list[dict[str, object]]:
    roles = skill.fields.get("roles") or []
    if not isinstance(roles, list) or not all(isinstance(role, dict) and role.get("id") for role in roles):
        raise DefinitionError("definition.bad_roles", skill=skill.name)
    return roles


def read_bounds(skill: str, text: str) -> SkillApplied:
    """Read a skill's limits from bind.md.

    They stand in a table or a list: `| total_token_budget | 200k |` or `total_wall_clock_budget: 1.5 h`.
    """
    text = unicodedata.normalize("NFKC", text)

    def find(key: str, units: dict[str, float], by_initial: bool = False) -> float | None:
        if not (line := re.search(rf"^[\s|*`_-]*{key}\b(.*)", text, re.I | re.M)):
            return None
        cell = line[1].lstrip(" \t|*`:=").partition("|")[0]
        if not re.search(r"\d", cell):  # JiuwenSwarm's own generator writes "configured model budget"
            _note_no_figure(skill, key)
            return None
        # Of a range, the upper end counts.
        figure = re.sub(rf"^\D*(?:{_AMOUNT} ?(?:[-–~至到]|to) ?(?=\d))?", "", cell, count=1, flags=re.I)
        value = 0.0
        while found := re.match(rf" ?{_AMOUNT}", figure, re.I):  # as in 1 h 30 min
            unit = (found[2] or "").lower()
            scale = units.get(unit[:1] if by_initial else unit, 0 if by_initial else 1)
            value += float(re.sub("[,_ ]", "", found[1])) * scale
            figure = figure[found.end() :] if by_initial and scale else ""
        if not value:
            raise DefinitionError("definition.bad_limit", skill=skill, key=key)
        return value

    parallel, tokens = find("max_parallel_teammates", {}), find("total_token_budget", _SCALES)
    minutes = find("total_wall_clock_budget", _MINUTES, by_initial=True)
    return SkillApplied(
        skill=skill,
        parallel=(parallel and int(parallel)) or None,
        tokens=(tokens and int(tokens)) or None,
        minutes=minutes,
    )


@lru_cache(maxsize=256)
def _note_no_figure(skill: str, key: str) -> None:
    logging.getLogger("jiuwen_team").warning(phrase("definition.no_figure", skill=skill, key=key))
