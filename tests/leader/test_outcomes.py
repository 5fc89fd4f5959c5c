"""A round ends as what it was, and those who judge it are told all."""

import pytest

from jiuwen_team import Member
from jiuwen_team.testing import call
from parts import hang, read, statuses, steps, task, team_script, until

PAIR = [{"name": "ann", "role": ""}, {"name": "bob", "role": ""}]


def price() -> int:
    return 5


def test_the_leader_can_fail_a_round(cli, model):
    model.script = team_script([], leader=steps(call("fail_round", reason="I could not do this. Nothing was changed.")))
    result = cli.json("run", "Go", status=1)
    assert (result["status"], result["answer"]) == ("failed", "I could not do this. Nothing was changed.")


def test_the_leader_can_call_a_round_partial_and_the_report_says_so(cli, model):
    partly = call("fail_round", reason="No figures for Asia.", partial_answer="Europe grew.")
    report = {"title": "Markets", "path": "r.md", "sections": ["artifacts/docs/a.md"]}
    model.script = team_script([task("a")], leader=steps(None, partly), report=report)
    result = cli.json("run", "Go", status=3)
    assert (result["status"], result["tasks"][0]["status"]) == ("partial", "done")
    for text in (result["answer"], cli("files", "r.md").out):
        assert "Europe grew.\n\nThe result is partial. No figures for Asia." in text


async def test_a_failed_round_cancels_its_tasks_and_can_be_mended_by_redo(team, model):
    def leader(ask):
        if "Hopeless" in ask.news:
            return call("fail_round", reason="So", partial_answer="Some")
        return call("fail_round", reason="It is hopeless.") if "still running" in ask.news else None

    model.script = team_script([task("a")], leader=leader, teammate=lambda ask: hang())
    async with team.start("Go") as job:
        await until(lambda: model.asked("teammate"))
        await job.send("Hopeless")
    assert ((result := await job.result()).status, statuses(result)) == ("failed", {"a": "cancelled"})
    model.script = team_script([])
    assert ((await team.redo("a")).status, read(team, "artifacts/docs/a.md")) == ("done", "Text of a.")


async def test_a_plan_changes_the_tools_of_a_member_that_exists_and_they_last(make_team, model):
    team, has_price = make_team(tools=[price]), []
    for tools in ([], ["price"], None, []):
        model.script = team_script([task("a", outputs=[])], members=[{"name": "ann", "role": "", "tools": tools}])
        await team.run("Go")
        has_price.append("price" in model.asked("teammate")[-1].tools)
    assert has_price == [False, True, True, False]


async def test_a_plan_cannot_change_the_tools_that_the_user_has_listed(make_team, model):
    model.script = team_script([task("a")], members=[{"name": "ann", "role": "", "tools": ["price"]}])
    await make_team(tools=[price], members=[Member("ann", tools=[])]).run("Go")
    assert "The user has fixed the tools of ann" in model.asked("leader")[1].news


@pytest.mark.parametrize("given_by", ["plan", "skill"])
async def test_a_team_skills_role_gets_the_tools_that_it_is_given(make_team, model, given_by):
    team = make_team(tools=[price])
    if given_by == "skill":  # to a member that the team has already
        model.script = team_script([task("a")], members=[{"name": "pro", "role": "", "tools": []}])
        await team.run("Before")
    (skill := team.folder / "team-workspace/skills/duo").mkdir(parents=True)
    role = "{id: pro, tools: [price]}" if given_by == "skill" else "{id: pro}"
    (skill / "SKILL.md").write_text(f"---\nname: duo\ndescription: Two\nkind: team-skill\nroles: [{role}]\n---\nGo.")
    members = [{"name": "pro", "role": "", "tools": ["price"]}] if given_by == "plan" else []
    model.script = team_script([task("b", member="pro")], members=members)
    await team.run("Go", skill="duo")
    assert "price" in model.asked(task="b")[0].tools


async def test_a_reviewers_verdict_reaches_the_leader_and_a_rework_starts_from_its_summary(team, model):
    verdicts = [call("review", accepted=True, feedback="The 2023 figure is thin."), call("review", accepted=False)]
    model.script = team_script([task("a", reviewer="bob")], members=PAIR, other=lambda ask: verdicts.pop())
    await team.run("Go")
    first, second = model.asked("teammate")
    assert "earlier attempt" not in first.text and "Summary of a Files: artifacts/docs/a.md" in second.text
    assert "bob, accepted it after 1 rework(s), and says: The 2023 figure is thin." in model.asked("leader")[1].news


async def test_the_leader_is_told_what_its_teammates_can_and_cannot_do(make_team, model, tmp_path):
    await make_team("bare").run("Go")
    assert "You have none to grant" in model.asked("leader")[-1].text
    (tmp_path / "team.toml").write_text('recruit_tools = ["shell"]\n[tools.shell]\napproval = "user"\n[members.ann]')
    await make_team().run("Go")
    told = model.asked("leader")[-1].text
    assert "(extra tools: none)" in told and "git commits do not; each call waits for the user's approval" in told
