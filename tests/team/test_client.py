"""Every front end works through one client: they decide alike, say who acted, and each words an error its own way."""

import asyncio
import inspect
import json
from typing import Any, get_type_hints

import pytest

import jiuwen_team
import jiuwen_team.testing
from jiuwen_team import Member, Swarm, Team, UsageError, tool
from jiuwen_team.testing import call
from parts import Latch, Nats, free_port, task, team_script, until, wait_until
from serving import Server


def public_names():
    for module in (jiuwen_team, jiuwen_team.testing):
        for name in set(module.__all__) - {"Event"}:  # a union
            yield name, (thing := getattr(module, name))
            for owner in thing.__mro__ if inspect.isclass(thing) else ():
                members = vars(owner).items() if owner.__module__.startswith("jiuwen_") else ()
                yield from (
                    (f"{name}.{attribute}", member)
                    for attribute, member in members
                    if not attribute.startswith(("_", "model_")) and (callable(member) or isinstance(member, property))
                )


def test_each_public_name_has_a_docstring_and_takes_no_untyped_options():
    names = dict(public_names())
    assert {"Team.run_sync", "Job.send", "Swarm.reply", "ScriptedModel.settings"} < names.keys()
    assert [name for name, thing in names.items() if not thing.__doc__] == []
    functions = {name: thing.__init__ if inspect.isclass(thing) else thing for name, thing in names.items()}
    untyped = [
        name
        for name, function in functions.items()
        if inspect.isfunction(function) and function.__module__.startswith("jiuwen_")
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind is parameter.VAR_KEYWORD and get_type_hints(function).get(parameter.name, Any) is Any
    ]
    assert untyped == []


def test_each_front_end_hands_a_redo_to_the_process_that_leads_and_the_log_says_who_asked(cli, model):
    latch = Latch()

    async def teammate(ask):
        if ask.task == "slow":
            await latch.opened()

    def has_finished(times):
        tasks = cli.json("status")["tasks"]
        return tasks and (tasks[0]["status"], tasks[0]["attempts"]) == ("done", times)

    async def from_python():
        redone = asyncio.create_task(Team(model=model.settings(), web=False).redo("a", "By Python"))
        await until(lambda: len(model.asked(task="a")) == 5)
        latch.set()
        return await redone

    model.script = team_script([task("a"), task("slow")], teammate=teammate)
    leader = cli.start("run", "Go")
    wait_until(lambda: model.asked(task="a") and has_finished(1))
    assert "will be done again" in cli("redo", "a", "By the command").out
    wait_until(lambda: has_finished(2))
    assert "will be done again" in cli("chat", "--team", "default", typed="/redo a By the chat\n").out
    wait_until(lambda: has_finished(3))
    server = Server(cli)
    assert "will be done again" in server("POST", "/default/redo", {"task": "a", "feedback": "By the API"})["message"]
    assert server("POST", "/default/resume", status=400)["code"] == "team.busy"
    wait_until(lambda: has_finished(4))
    result = asyncio.run(from_python())
    cli.finish(leader)

    assert (result.status, result.tasks[0].attempts) == ("done", 5)
    events = [json.loads(line) for line in cli("log", "--json").out.splitlines()]
    assert [event["kind"] for event in events].count("led") == 1
    assert [e["actor"] for e in events if e["kind"] == "redone"] == ["user:cli", "user:cli", "user:web", "user:python"]
    actors = {(event["kind"], event["actor"]) for event in events}
    assert {("started", "user:cli"), ("planned", "leader"), ("completed", "generalist"), ("left", "system")} < actors
    assert [kind for kind, actor in actors if not actor] == []
    steps = json.loads(cli("log", "--task", "slow", "--json").out)["steps"]
    assert events[0]["at"] < steps[0]["at"] < steps[-1]["at"] < events[-1]["at"]


def test_one_stored_cause_is_worded_by_each_front_end_in_its_readers_language(cli, model):
    model.script = team_script([task("a"), task("b", "a")])
    assert "resume with a higher --tokens" in cli("run", "Go", "--tokens", 10, status=3).err
    assert "请用更高的 --tokens" in cli("status", env={"LANG": "zh_CN.UTF-8", "LC_ALL": ""}).out
    assert "/resume tokens N" in cli("chat", "--team", "default", typed="/status\n").out

    server = Server(cli)
    round = server("GET", "/default")
    assert round["reason"] == "The round's budget of 10 tokens is spent. To go on, resume with a higher budget."
    assert (round["cause"]["code"], round["cause"]["remedy"]) == ("budget.tokens_spent", "raise_budget")
    chinese = {"Accept-Language": "zh-CN,zh;q=0.9,en;q=0.8"}
    assert server("GET", "/default", headers=chinese)["reason"].startswith("本轮 10 Token 的预算已用完")
    refusal = server("POST", "/default/redo", {"task": "zz"}, status=400, headers=chinese)
    assert refusal == {"detail": "没有名为 `zz` 的任务。现有的任务：a、b。", "code": "names.no_task", "remedy": None}

    with pytest.raises(UsageError) as raised:
        Team(model=model.settings(), web=False).run_sync("Another goal")
    assert (raised.value.code, raised.value.remedy) == ("round.unfinished", "resume_or_stop")
    assert str(raised.value).endswith("Resume it, or stop it.")


def test_a_chinese_goal_is_answered_in_chinese_unless_the_user_has_chosen_english(cli, model):
    model.script = team_script([task("a")], leader=lambda ask: "答案。" if ask.step else None)
    assert "第 1 轮已完成（任务：已完成 1；" in cli("run", "写一份报告").err
    assert "Round 1 is done" in cli("status", env={"JIUWEN_TEAM_LANGUAGE": "en"}).out
    said = cli("chat", typed="/mode team 再写一份报告\nok\n/stop\n/nonsense\n").out
    assert "模式：team。每个目标都交给团队。" in said
    assert "没有正在进行的工作。\n没有 /nonsense 这个命令。" in said
    assert "完成一个目标" in cli("--help", model=None, env={"JIUWEN_TEAM_LANGUAGE": "zh"}).out


def test_the_api_redoes_with_the_files_and_the_privacy_of_the_teams_conversation(cli, model):
    model.script = team_script([task("a", description="Count the cranes")])
    server = Server(cli)
    server.begin("t")
    server.reaches("t", "done")
    server("PUT", "/t/sources/port.md", content=b"The port has 12 cranes.")
    wait_until(lambda: model.asked("extractor"))
    server("POST", "/t/redo", {"task": "a"})
    wait_until(lambda: len(model.asked(task="a")) == 2)
    assert "The port has 12 cranes." in model.asked(task="a")[1].text


def test_a_page_that_was_opened_while_the_bus_was_away_goes_on_when_it_is_back(cli, tmp_path):
    with Nats(tmp_path / "nats") as nats:
        cli("run", "One", "--bus", nats.url)
        nats.kill()
        server = Server(cli)
        with server.http.stream("GET", "/teams/default/live") as stream:
            changes = (json.loads(line[6:]) for line in stream.iter_lines() if line.startswith("data: "))
            goals = (change["round"]["goal"] for change in changes if change.get("round"))
            assert next(goals) == "One"
            nats.start()
            cli("run", "Two")
            assert "Two" in goals
            assert server("GET", "")[0]["round"] == 2


def test_the_single_agents_request_is_decided_while_the_bus_for_teams_is_away(cli, model):
    (cli.folder / "shop.py").write_text('def pay() -> str:\n    "Pay."\n    return "Paid."')
    (cli.folder / "team.toml").write_text(
        'recruit_tools = ["pay"]\n[tools.pay]\npython = "shop:pay"\napproval = "user"'
    )
    model.script = lambda ask: ask.news if ask.step else call("pay")
    assert "Paid." in cli("chat", "--bus", f"nats://127.0.0.1:{free_port()}", typed="Pay\n/approve\n/status\n").out


def test_a_piped_chat_ends_with_an_error_if_a_redo_is_refused(cli, model):
    cli("run", "Go")
    assert "No round is unfinished" in cli("chat", "--team", "default", typed="/resume\n").out
    assert "There is no task `zz`" in cli("chat", "--team", "default", typed="/redo zz\n", status=1).out


async def test_an_approval_is_not_used_up_by_a_swarm_that_lacks_the_agent(model):
    @tool(approval="user")
    def refund() -> str:
        return "Refunded."

    model.script = lambda ask: ask.news if ask.step else call("refund")
    swarm = Swarm([Member("refunds", tools=[refund])], model=model.settings())
    assert (await swarm.reply("Refund")).status == "waiting"
    with pytest.raises(UsageError, match="waits in the agent `refunds`"):
        await Swarm([Member("ann")], model=model.settings()).approve()
    assert (await swarm.approve()).text == "Refunded."
