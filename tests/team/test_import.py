import os
from pathlib import Path

import pytest

from jiuwen_team import Team, UsageError
from parts import read, task, team_script
from tool_parts import ONE, put

PLACES = ["team-memory/TEAM_MEMORY.md", "team-workspace/team-memory/TEAM_MEMORY.md", "team-workspace/TEAM_MEMORY.md"]
MEMORY = "\n\n### [decision] Metric units\nUse kWh.\nAlways.\n\n\n---\n\n### [lesson] 先查来源\n引用之前先核对原文。\n"
RECALLED = "- [decision] Metric units: Use kWh.\nAlways.\n- [lesson] 先查来源: 引用之前先核对原文。"
SKILL = """---
name: review
description: |
  Reviews code.
kind: swarm-skill
roles:
  - {id: leader, purpose: Decides}
  - {id: client, kind: human_agent, purpose: Approves the release}
  - {id: tester, kind: ai_agent, purpose: Runs the tests, tools: [python3, pytest], path: stages/test.md}
  - {id: critic, purpose: Finds faults, skills: [], tools: []}
---
# Workflow
"""


def snapshot(folder):
    return {path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


@pytest.fixture
def team(model):
    return Team(model=model.settings(), web=False, tools=["shell"])


async def test_a_team_is_imported_whole_and_the_original_stays_as_it_was(cli, model, tmp_path):
    old = tmp_path / "old/research"
    put(
        tmp_path / "old",
        {
            "research/team.db": "JiuwenSwarm's own",
            f"research/{PLACES[1]}": MEMORY,
            f"research/{PLACES[2]}": "Reports go out on Fridays.",
            "research/team-workspace/artifacts/docs/last.md": "Last report",
            "research/team-workspace/artifacts/docs/LAST.md": "Last report",
            "research/team-workspace/.git/HEAD": "ref",
            "research/workspaces/作家_workspace/memory/MEMORY.md": "- Short sentences.",
            "ann_workspace/AGENT.md": "# Ann\n\nCompares makers.",
            "ann_workspace/memory/MEMORY.md": "# Facts\n- BYD is first.",
            "ann_workspace/memory/daily_memory/2026-05-02.md": "Prices fell.",
            "ann_workspace/memory/daily_memory/2026-05-01.md": "Prices rose.",
            "ann_workspace/coding_memory/style.md": "---\nname: Style\ntype: feedback\n---\nUse pathlib.",
            "library/review/SKILL.md": SKILL,
            "private": "not the team's",
        },
    )
    os.utime(tmp_path / "old/ann_workspace/memory/daily_memory/2026-05-01.md", (1, 1))
    for link, target in {
        "workspaces/ann_workspace": "ann_workspace",
        "workspaces/ann_workspace/.team/research": "research/team-workspace",
        "team-workspace/skills/review": "library/review",
        "team-workspace/link": "private",
    }.items():
        (old / link).parent.mkdir(exist_ok=True)
        (old / link).symlink_to(tmp_path / "old" / target)
    before = snapshot(tmp_path / "old")

    imported = cli.json("import", old)
    assert (imported["team"], imported["members"], imported["entries"]) == ("research", ["ann", "作家"], 3)
    assert "review" in imported["skills"]
    assert sorted(path.lower() for path in imported["left_out"]) == [
        "team-workspace/artifacts/docs/last.md",
        "team-workspace/link",
    ]
    team = Team("research", model=model.settings(), web=False)
    assert (await team.run("Go", tasks=ONE)).status == "done"
    prompt = model.asked(task="a")[0].text
    for part in (RECALLED, "Fridays", "Compares makers.", "Facts: BYD is first.", "Style: Use pathlib."):
        assert part in prompt
    assert prompt.index("Prices rose.") < prompt.index("Prices fell.")
    assert [path.read_text() for path in team.folder.glob("team-workspace/artifacts/docs/*")] == ["Last report"]
    assert snapshot(tmp_path / "old") == before
    assert "another name: --team" in cli("import", old, status=2).err
    assert "The teams in it: research." in cli("import", old.parent, status=2).err


def test_an_import_that_fails_leaves_no_team(cli, tmp_path):
    put(tmp_path / "old", {"workspaces/ann_workspace/AGENT.md": "---\nrole: [\n---\n"})
    assert "ann_workspace/AGENT.md" in cli("import", "old", "--team", "new", status=2).err
    assert not Path(".agent_teams/new").exists()
    put(tmp_path / "old", {"workspaces/ann_workspace/AGENT.md": "Mended."})
    assert "Imported 1 file as team new.\nMembers: ann" in cli("import", "old", "--team", "new").out


@pytest.mark.parametrize("place", PLACES)
async def test_a_folder_with_no_log_opens_with_its_files_and_its_memory(team, model, place):
    put(team.folder, {place: MEMORY, "team-workspace/notes.md": "Mine"})
    await team.run("Go")
    assert RECALLED in model.asked("leader")[0].text
    assert read(team, "notes.md") == "Mine" and (team.folder / place).exists()
    (team.folder / PLACES[0]).unlink()
    await team.run("Again")
    assert "Metric units" not in model.asked("leader")[-1].text


@pytest.mark.parametrize(
    "typed",
    [
        MEMORY.replace("\n", "\r\n").encode("utf-8-sig"),
        MEMORY.encode("utf-16"),
        MEMORY.replace("[lesson]", "[Lesson]").replace("\n", "  \n").encode(),
        MEMORY.replace(" ", "\xa0").encode(),
    ],
    ids=["windows", "utf-16", "capitals and trailing spaces", "no-break spaces"],
)
async def test_a_memory_typed_by_hand_reads_as_a_clean_one(team, model, typed):
    (team.folder / PLACES[2]).parent.mkdir(parents=True)
    (team.folder / PLACES[2]).write_bytes(typed)
    await team.run("Go")
    assert RECALLED in model.asked("leader")[0].text


async def test_a_team_skills_roles_are_read_as_jiuwenswarm_means_them(team, model):
    files = {"SKILL.md": SKILL.replace(" ", "\xa0"), "stages/test.md": "Test twice.", "bind.md": "Never skip a gate."}
    put(team.folder / "team-workspace/skills/review", files)
    model.script = team_script([task("t", member="tester"), task("c", member="critic")])
    async with team.start("Go", skill="review") as job:
        await job.result()
    assert {name: member.tools for name, member in job.board.members.items()} == {"tester": ("shell",), "critic": ()}
    assert "Test twice." in model.asked(task="t")[0].text
    assert all(part in model.asked("leader")[0].text for part in ("client is the user", "Never skip a gate."))


@pytest.mark.parametrize(
    ("tokens", "time", "expected"),
    [
        ("1.2M tokens per batch", "60 min (build), 30 min (feature)", (1_200_000, 60)),
        ("16,000 tokens", "10分钟", (16_000, 10)),
        ("200k-300k", "1 h 30 min", (300_000, 90)),
        ("约 50万", "10–15 minutes", (500_000, 15)),
        ("configured model budget", "one evaluation case budget", (None, None)),
        ("1k", "15", None),
    ],
)
async def test_a_team_skills_limits_are_read_as_people_write_them(team, tokens, time, expected):
    table = f"| `total_token_budget` | {tokens} | 4 stages |\n| `total_wall_clock_budget` | {time} | 2 min each |"
    put(team.folder / "team-workspace/skills/review", {"SKILL.md": SKILL, "bind.md": table})
    if expected is None:
        with pytest.raises(UsageError, match="`total_wall_clock_budget` needs a value"):
            await team.run("Go", skill="review")
    else:
        async with team.start("Go", skill="review") as job:
            assert (job.board.current.bound.tokens, job.board.current.bound.minutes) == expected
