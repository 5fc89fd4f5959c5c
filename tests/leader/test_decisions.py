"""A decision applies only to the request that was shown."""

import asyncio
import sys
from pathlib import Path

import pytest

from jiuwen_team import Mcp, Member, Swarm, UsageError, tool
from jiuwen_team.testing import call
from parts import Latch, finish, steps, task, team_script, until, wait_until
from serving import Server

TWO_PAYMENTS = steps(call("pay", amount=5), call("pay", amount=50000))
BANK = """
def pay(amount: int) -> str:
    with open("paid", "a") as file:
        file.write(f"{amount};")
    return "Paid."
"""


@pytest.fixture(autouse=True)
def slow_machine(monkeypatch):
    """However long a test takes, a second answer comes too soon to be for the next request."""
    monkeypatch.setattr("jiuwen_leader.requests.READING_SECONDS", 600)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(amount: int) -> str:
        paid.append(amount)
        return "Paid."

    return pay


@pytest.fixture
def bank(tmp_path):
    """The same tool, for commands. Returns what has been paid."""
    (tmp_path / "bank.py").write_text(BANK)
    settings = '[tools.pay]\npython = "bank:pay"\napproval = "user"\n[members.clerk]\ntools = ["pay"]'
    (tmp_path / "team.toml").write_text(settings)
    (tmp_path / "paid").touch()
    return (tmp_path / "paid").read_text


def waiting(job, text=""):
    return until(lambda: next((asked for asked in job.board.current.unanswered("user") if text in asked.text), None))


@pytest.mark.parametrize("naming", ["nothing", "task", "request"])
async def test_an_approval_that_is_sent_twice_does_not_reach_the_next_call(make_team, model, pay, paid, naming):
    model.script = team_script([task("a")], teammate=TWO_PAYMENTS)
    async with make_team(tools=[tool(pay, approval="user")]).start("Go") as job:
        first = await waiting(job)
        named = {"nothing": {}, "task": {"task": "a"}, "request": {"request": first.request}}[naming]
        await job.approve(**named)
        second = await waiting(job, "50000")
        with pytest.raises(UsageError, match=second.request):
            await job.approve(**named)
        await job.deny(request=second.id)
    assert paid == [5]


async def test_a_program_that_reads_the_events_may_go_on_naming_only_the_task(make_team, model, pay, paid):
    model.script = team_script([task("a")], teammate=TWO_PAYMENTS)
    async with make_team(tools=[tool(pay, approval="user")]).start("Go") as job:
        async for event in job.events():
            if event.kind == "asked":
                await job.approve(task=event.task)
    assert paid == [5, 50000]


async def test_the_name_of_a_task_that_no_longer_waits_is_not_taken_for_a_remark(make_team, model, pay, paid):
    model.script = team_script([task("a"), task("b")], teammate=lambda ask: None if ask.step else call("pay", amount=1))
    async with make_team(tools=[tool(pay, approval="user")]).start("Go") as job:
        await until(lambda: len(job.board.current.unanswered("user")) == 2)
        await job.approve("a")
        with pytest.raises(UsageError, match="not waiting any more"):
            await job.approve("a")
        await job.deny("b")
    assert paid == [1]


async def test_a_late_approval_of_an_expired_request_does_not_reach_the_next(make_team, model, pay, paid):
    model.script = team_script([task("a")], teammate=TWO_PAYMENTS)
    tools = [tool(pay, approval="user")]
    with pytest.raises(InterruptedError):
        async with make_team(tools=tools, limits={"wait_minutes": 0.02}).start("Go") as job:
            await waiting(job, "50000")
            raise InterruptedError
    with pytest.raises(UsageError, match="expired"):
        await make_team().approve()
    assert paid == []


async def test_a_request_of_a_cancelled_task_does_not_come_back_with_the_task(make_team, model, pay, paid):
    def leader(ask):
        if ask.step == 1:
            return call("plan", cancel=["a"])
        return call("plan", tasks=[task("a", description="Anew")]) if ask.step == 2 else None

    def teammate(ask):
        return None if ask.step else call("pay", amount=7 if "Anew" in ask.text else 50000)

    model.script = team_script([task("a")], leader=leader, teammate=teammate)
    async with make_team(tools=[tool(pay, approval="user")]).start("Go") as job:
        old = await waiting(job)
        await job.send("Cancel")
        new = await waiting(job, ": 7")
        assert job.board.current.unanswered("user") == [new]
        with pytest.raises(UsageError, match="not waiting"):
            await job.approve(request=old.id)
        await job.approve()
    assert paid == [7]


async def test_an_answer_that_is_sent_twice_does_not_answer_the_next_question(team, model):
    questions = steps(call("ask_user", question="Include Asia?"), call("ask_user", question="Delete the old report?"))
    model.script = team_script([], leader=questions)
    async with team.start("Go", attended=True) as job:
        await waiting(job)
        await job.send("Yes")
        second = await waiting(job, "Delete")
        with pytest.raises(UsageError, match="repeats"):
            await job.send("Yes")
        await job.send(f"{second.request} No")
    assert [ask.news for ask in model.asked("leader")[1:]] == ["Yes", "No"]


async def test_two_approvals_of_a_swarm_at_once_run_one_call(model, pay, paid):
    model.script = lambda ask: TWO_PAYMENTS(ask) or "Done."
    swarm = Swarm([Member("clerk", tools=[tool(pay, approval="user")])], model=model.settings())
    first = await swarm.reply("Pay")
    second, refusal = await asyncio.gather(swarm.approve(), swarm.approve(), return_exceptions=True)
    assert (paid, second.status, type(refusal)) == ([5], "waiting", UsageError)
    with pytest.raises(UsageError, match="not waiting"):
        await swarm.approve(request=first.request)
    assert ((await swarm.approve()).text, paid) == ("Done.", [5, 50000])


def test_the_command_names_a_request_as_status_shows_it(cli, model, bank):
    model.script = team_script([task("a")], teammate=TWO_PAYMENTS)
    run = cli.start("run", "Go")
    wait_until(lambda: model.asked("teammate"))
    (first,) = wait_until(lambda: cli.json("status")["requests"])
    assert f"approve {first['request']}" in cli("status").out
    cli("approve", first["request"])
    wait_until(lambda: "50000" in cli("status").out)
    assert "not waiting" in cli("approve", first["request"], status=2).err
    assert bank() == "5;"
    cli("approve")  # status has shown it
    cli.finish(run)
    assert bank() == "5;50000;"


def test_the_api_decides_only_the_request_that_is_named(cli, model, bank):
    model.script = team_script([task("a")], teammate=TWO_PAYMENTS)
    server = Server(cli)
    server.begin("t")
    (first,) = server.reaches("t", "waiting")["waiting"]
    server("POST", "/t/approve", {"request": first["id"]})
    wait_until(bank)
    (second,) = server.reaches("t", "waiting")["waiting"]
    for verdict in ("approve", "deny"):
        assert "not waiting" in server("POST", f"/t/{verdict}", {"request": first["id"]}, status=400)["detail"]
    assert (
        "Approve or deny" in server("POST", "/t/send", {"request": second["id"], "text": "Yes"}, status=400)["detail"]
    )
    server("POST", "/t/deny", {"request": second["id"]})
    server.reaches("t", "done")
    assert bank() == "5;"
    server.stop()


@pytest.mark.parametrize("words", ["Approved. That is for task a only: task b must NOT pay", "Approved!"])
async def test_the_leaders_words_approve_nothing(make_team, model, pay, paid, words):
    model.script = team_script(
        [task("a"), task("b")],
        leader=lambda ask: words if "approv" in ask.news else None,
        teammate=steps(call("pay", amount=5)),
    )
    await make_team(tools=[tool(pay, approval="leader")]).run("Go")
    assert paid == []
    results = [model.asked(task=id)[1].news for id in "ab"]
    assert all("did not approve" in result and words not in result for result in results)


async def test_the_leader_cannot_approve_a_request_that_came_while_it_was_thinking(make_team, model, pay, paid):
    b_may_ask, b_has_asked = Latch(), Latch()

    async def teammate(ask):
        if ask.task == "b":
            await b_may_ask.opened()
        return None if ask.step else call("pay", amount={"a": 5, "b": 50000}[ask.task])

    async def leader(ask):
        if ask.step == 1:
            b_may_ask.set()
            await b_has_asked.opened()
            return call("answer", task="a", text="", approved=True) + call("answer", task="b", text="", approved=True)
        return call("answer", task="b", text="", approved=False) if "50000" in ask.news else None

    model.script = team_script([task("a"), task("b")], leader=leader, teammate=teammate)
    async with make_team(tools=[tool(pay, approval="leader")]).start("Go") as job:
        await until(lambda: len(job.board.current.unanswered("leader")) == 2)
        b_has_asked.set()
    assert paid == [5]


async def test_an_approved_call_is_not_an_approved_approach(make_team, model, pay):
    def leader(ask):
        return call("answer", task="a", text="", approved=True) if "approval" in ask.news else None

    teammate = steps(call("pay", amount=5), finish, call("ask_leader", question="So?"))
    model.script = team_script([task("a", approval=True)], leader=leader, teammate=teammate)
    await make_team(tools=[tool(pay, approval="leader")]).run("Go")
    assert "must approve your approach" in model.asked("teammate")[2].news


@pytest.mark.parametrize("kind", ["function", "server"])
async def test_arguments_are_checked_before_a_person_is_asked(make_team, model, pay, kind):
    if kind == "function":
        given, calls = (
            tool(pay, approval="user"),
            [call("pay", amount="lots"), call("pay", '{"amount":1,"amount":"5"}')],
        )
    else:
        command = [sys.executable, Path(__file__).parents[1] / "support/mcp_server.py"]
        given, calls = Mcp("s", command=command, approval="user"), [call("s__add", a=1), call("s__add", a=1, b=5)]
    model.script = team_script([task("a")], teammate=steps(*calls))
    async with make_team(tools=[given]).start("Go") as job:
        asked = await waiting(job)
        await job.deny()
    assert "Wrong arguments" in model.asked("teammate")[1].news
    assert asked.text.endswith('pay({"amount": 5})?' if kind == "function" else '({"a": 1, "b": 5})?')
