"""People read a round in its language and models in English, and its events say who acted."""

import pytest

from jiuwen_bus.board.board import Board
from jiuwen_bus.phrases import Voice
from jiuwen_bus.types import Task
from jiuwen_leader.plan import BadPlan, check_plan
from jiuwen_team import Member, Swarm, tool
from jiuwen_team.testing import call
from parts import steps, task, team_script, until


def pay(amount: int) -> str:
    return "Paid."


@pytest.mark.parametrize(
    ("approver", "question"),
    [("user", '是否允许 ann 调用 pay({"amount": 5})？'), ("leader", 'May ann call pay({"amount": 5})?')],
)
async def test_a_person_is_asked_in_the_rounds_language_and_a_model_in_english(make_team, model, approver, question):
    model.script = team_script(
        [task("a")], members=[{"name": "ann", "role": ""}], teammate=steps(call("pay", amount=5))
    )
    async with make_team(tools=[tool(pay, approval=approver)]).start("请付款") as job:
        [asked] = await until(lambda: [each.asked for each in job.board.current.questions.values()])
        if approver == "user":
            await job.approve()
    assert (asked.text, asked.actor) == (question, "ann")


async def test_a_stuck_task_is_explained_in_the_rounds_language_and_to_the_leader_in_english(make_team, model):
    model.script = team_script([task("a")], teammate=lambda ask: call("list_files"))
    result = await make_team(limits={"steps": 4, "attempts": 1}).run("写一份说明")
    assert "4 步内未能完成" in result.answer
    assert "it did not finish in 4 steps" in model.asked("leader")[1].news


async def test_a_thread_that_runs_out_of_budget_is_told_of_no_resume(model):
    model.script = lambda ask: call("pay", amount=5)
    swarm = Swarm([Member("desk", "Greets", tools=[pay])], model=model.settings(), limits={"tokens": 1})
    reply = await swarm.reply("请付款")
    assert (reply.status, reply.reason) == ("needs_person", "The round's budget of 1 tokens is spent.")
    assert "已转交人工处理" in reply.text


def test_a_refused_plan_lists_its_faults_in_either_language():
    tasks = [Task(id="a", title="", description="", outputs=["../x"]), Task(id="a", title="", description="")]
    with pytest.raises(BadPlan) as refused:
        check_plan(Board(), {}, [], tasks)
    assert str(refused.value).splitlines()[1] == "- Two tasks have the id `a`."
    first, second = Voice("zh").say(refused.value).splitlines()
    assert first.startswith("- ../x 不在工作区内。")
    assert second == "- 有两个任务的 id 都是 `a`。"


async def test_events_say_who_acted_and_a_models_own_reason_has_no_cause(make_team, model):
    giving_up = steps(call("fail_task", reason="No data."))
    model.script = team_script([task("a")], members=[{"name": "ann", "role": ""}], teammate=giving_up)
    async with make_team(limits={"attempts": 1}).start("Go") as job:
        events = {event.kind: event async for event in job.events()}
    actors = {kind: events[kind].actor for kind in ("planned", "claimed", "failed", "ended")}
    assert actors == {"planned": "leader", "claimed": "ann", "failed": "ann", "ended": "leader"}
    assert (events["failed"].reason, events["failed"].cause) == ("No data.", None)
