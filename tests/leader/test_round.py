import asyncio

import pytest

from jiuwen_team import Member, Task, UsageError
from jiuwen_team.testing import call, say
from parts import Latch, done, finish, most_at_once, read, statuses, steps, task, team_script, until, write

FIVE = [task("a"), task("b"), task("c"), task("d"), task("report", "a", "b", "c", "d")]


async def test_a_goal_becomes_a_plan_files_an_answer_and_a_memory(team, model):
    remember = call("update_memory", add=[{"kind": "lesson", "title": "Four parts", "text": "They sufficed."}])
    model.script = team_script(FIVE, members=[{"name": "分析师", "role": "Analyses"}], extractor=lambda ask: remember)
    result = await team.run("Write about electric cars")
    assert (result.status, result.answer) == ("done", "The answer.")
    assert set(statuses(result).values()) == {"done"}
    assert sorted(result.artifacts) == [f"artifacts/docs/{id}.md" for id in ("a", "b", "c", "d", "report")]
    assert read(team, "artifacts/docs/report.md") == "Text of report."
    assert (result.usage.calls, result.usage.input_tokens) == (8, model.input_tokens)
    assert (
        "### [lesson] Four parts\nThey sufficed.\n\n_(round 1)_"
        in (team.folder / "team-memory/TEAM_MEMORY.md").read_text()
    )
    member = team.folder / "workspaces" / "分析师_workspace"
    assert {path.name for path in member.iterdir()} == {"AGENT.md", "memory", "coding_memory", "skills", "todo"}
    assert {path.name for path in (team.folder / "team-workspace/artifacts").iterdir()} == {"code", "docs", "reports"}


async def test_a_teammate_sees_its_own_task_and_its_dependencies_results_only(team, model):
    model.script = team_script([task("a"), task("b"), task("c", "a")])
    await team.run("The goal")
    prompt = model.asked(task="c")[0].text
    assert all(part in prompt for part in ("The goal", "Describe c.", "Summary of a", "artifacts/docs/a.md"))
    assert not any(part in prompt for part in ("Describe a.", "Describe b.", "Summary of b"))


async def test_a_simple_question_is_answered_with_no_plan(team, model):
    result = await team.run("What is 2 + 2?")
    assert (result.status, result.answer, result.tasks) == ("done", "The answer.", [])


async def test_a_dependent_starts_while_another_branch_still_runs(team, model):
    async def teammate(ask):
        if ask.task == "slow":
            await until(lambda: model.asked(task="next"))

    model.script = team_script([task("slow"), task("quick"), task("next", "quick")], teammate=teammate)
    assert (await team.run("Go")).status == "done"


async def test_no_more_tasks_run_than_there_are_slots_and_the_longest_path_goes_first(make_team, model):
    release = Latch()
    tasks = [*(task(f"t{n}") for n in range(6)), task("head"), task("tail", "head")]
    model.script = team_script(tasks, teammate=lambda ask: release.opened())
    async with make_team(parallel=2).start("Go") as job:
        await until(lambda: len(model.asked("teammate")) >= 2)  # neither can end yet, so they run side by side
        release.set()
        events = [event async for event in job.events()]
    assert ((await job.result()).status, most_at_once(events)) == ("done", 2)
    assert "head" in [ask.task for ask in model.asked("teammate")[:2]]


async def test_an_open_task_goes_to_the_member_whose_role_fits_it(make_team, model):
    members = [Member("cook", "Writes recipes for soup"), Member("analyst", "Compares battery manufacturers")]
    model.script = team_script(
        [task("a", description="Compare the battery makers"), task("b", description="A soup recipe")]
    )
    result = await make_team(members=members).run("Go")
    assert {task.id: task.member for task in result.tasks} == {"a": "analyst", "b": "cook"}


@pytest.mark.parametrize(
    ("tasks", "named"),
    [
        ([task("a", "b"), task("b", "a"), task("fine")], "cycle"),
        ([task("a", "a")], "a -> a"),
        ([task("a", "ghost")], "no task `ghost`"),
        ([task("a", member="nobody")], "no member `nobody`"),
        ([task("a"), task("a")], "Two tasks have the id `a`"),
        ([task("a", outputs=["x/Y.md"]), task("b", outputs=["./x/y.md"])], "`a` and `b` can run together"),
        ([task("a", outputs=["../../etc/x"])], "outside the workspace"),
        ([task("a", isolation="worktree")], "isolation"),
    ],
)
async def test_a_bad_plan_is_refused_whole_and_the_mended_one_runs(team, model, tasks, named):
    model.script = team_script([], leader=steps(call("plan", tasks=tasks), call("plan", tasks=[task("good")])))
    result = await team.run("Go")
    assert named in model.asked("leader")[1].news
    assert statuses(result) == {"good": "done"}


async def test_tasks_in_sequence_may_share_an_output(team, model):
    def teammate(ask):
        if ask.task == "c":
            return call("append_file", path="x.md", content=" More.") + done(ask)
        return None

    model.script = team_script(
        [task("a", outputs=["x.md"]), task("b", "a"), task("c", "b", outputs=["x.md"])], teammate=teammate
    )
    await team.run("Go")
    assert read(team, "x.md") == "Text of a. More."


async def test_a_task_is_not_done_while_an_output_is_missing_or_empty(team, model):
    teammate = steps("I wrote it all.", lambda ask: write(ask, " \n") + done(ask), finish)
    model.script = team_script(
        [task("a"), task("b", "a")], teammate=lambda ask: teammate(ask) if ask.task == "a" else None
    )
    result = await team.run("Go")
    assert ["missing or empty" in ask.news for ask in model.asked(task="a")] == [False, True, True]
    assert [ask.task for ask in model.asked("teammate")] == ["a", "a", "a", "b"]
    assert result.status == "done"


async def test_a_plain_reply_completes_a_task(team, model):
    model.script = team_script([task("a")], teammate=steps(write, "Here is the gist."))
    assert (await team.run("Go")).tasks[0].summary == "Here is the gist."


async def test_a_member_that_only_talks_fails_after_a_bounded_number_of_reminders(make_team, model):
    model.script = team_script([task("a")], teammate=lambda ask: "Done, honestly.")
    result = await make_team(limits={"attempts": 1}).run("Go")
    assert (result.status, len(model.asked("teammate"))) == ("failed", 6)
    assert "missing or empty" in result.answer


async def test_a_failed_write_keeps_the_same_reply_from_completing(team, model):
    broken = call("write_file", path="../out.md", content="x") + call("complete_task", summary="done")
    model.script = team_script([task("a", outputs=[])], teammate=steps(broken))
    await team.run("Go")
    assert "Not run" in model.asked(task="a")[1].news


async def test_the_leader_is_called_once_for_results_that_arrive_together(team, model):
    model.script = team_script([task(f"t{n}") for n in range(5)])
    await team.run("Go")
    _, settled = model.asked("leader")
    assert [settled.text.count(f"Summary of t{n}") for n in range(5)] == [1] * 5


async def test_the_leader_cannot_end_the_round_while_tasks_are_open(team, model):
    release = Latch()
    leader = steps(say("All done!") + call("plan", tasks=[task("a"), task("b")]), "It is finished.", "The real answer.")
    model.script = team_script([], leader=leader, teammate=lambda ask: release.opened())
    async with team.start("Go") as job:
        await until(lambda: len(model.asked("teammate")) == 2)
        await job.send("How is it going?")
        await until(lambda: len(model.answered) == 2)
        release.set()
    assert (await job.result()).answer == "The real answer."
    assert "complete_task" not in model.asked("leader")[0].tools


async def test_a_result_that_arrives_during_the_leaders_turn_gets_a_turn_of_its_own(team, model):
    release = Latch()

    async def while_it_finishes(ask):
        release.set()
        await until(lambda: job.board.current.tasks["a"].status == "done")
        return "Still working."

    model.script = team_script(
        [task("a")], leader=steps(None, while_it_finishes), teammate=lambda ask: release.opened()
    )
    async with team.start("Go") as job:
        await until(lambda: model.asked("teammate"))
        await job.send("Well?")
    assert (await job.result()).answer == "The answer."
    assert model.asked("leader")[-1].text.count("Summary of a") == 1


async def test_the_leader_wakes_after_two_thousand_messages(team, model):
    release = Latch()
    model.script = team_script(
        [task("a")],
        members=[{"name": "w", "role": ""}, {"name": "idle", "role": ""}],
        teammate=lambda ask: release.opened(),
    )
    async with team.start("Go") as job:
        await until(lambda: model.asked("teammate"))
        await asyncio.gather(*(job.send(f"@idle note {n}") for n in range(2000)))
        release.set()
    assert (await job.result()).status == "done"
    assert len(model.asked("leader")) == 2


async def test_a_follow_up_round_knows_the_earlier_goal_answer_and_files(team, model):
    model.script = team_script([task("a")])
    await team.run("Write about volcanoes")
    result = await team.run("Now add a chapter")
    prompt = model.asked("leader")[2].text
    assert all(part in prompt for part in ("Write about volcanoes", "The answer.", "artifacts/docs/a.md"))
    assert result.round == 2


async def test_a_chinese_goal_is_to_be_answered_in_chinese(team, model):
    model.script = team_script([task("a")])
    await team.run("调研新能源汽车行业，重点是 BYD 和 Tesla")
    told = {(ask.role, "Write in Chinese" in ask.system) for ask in model.requests if ask.role != "extractor"}
    assert told == {("leader", True), ("teammate", True)}
    await team.run("Now in English, please")
    assert "Write in Chinese" not in model.asked("leader")[-1].system


async def test_a_program_can_give_the_tasks_itself(team, model):
    result = await team.run("Go", tasks=[Task(**task("a")), Task(**task("b", "a"))])
    assert statuses(result) == {"a": "done", "b": "done"}
    assert len(model.asked("leader")) == 1
    with pytest.raises(UsageError, match="cycle"):
        await team.run("Go", tasks=[Task(**task("a", "a"))])
    assert (await team.status()).round == 1


async def test_a_job_streams_its_events(team, model):
    model.script = team_script([task("a")])
    async with team.start("Go") as job:
        kinds = [event.kind async for event in job.events()]
    wanted = ["started", "planned", "claimed", "completed", "ended", "remembered"]
    assert [kind for kind in kinds if kind in wanted] == wanted


async def test_a_second_run_on_a_busy_team_is_refused(make_team, model):
    release = Latch()
    model.script = team_script([task("a")], teammate=lambda ask: release.opened())
    async with make_team().start("Go") as job:
        for goal in ("Go", "Something else"):
            with pytest.raises(UsageError, match="busy"):
                await make_team().run(goal)
        release.set()
    assert (await job.result()).status == "done"


async def test_two_projects_default_teams_never_meet(make_team, model, tmp_path):
    model.script = team_script([task("a")])
    results = await asyncio.gather(*(make_team(root=tmp_path / name).run(f"Goal {name}") for name in "xy"))
    assert [(result.round, result.goal, result.status) for result in results] == [
        (1, "Goal x", "done"),
        (1, "Goal y", "done"),
    ]
