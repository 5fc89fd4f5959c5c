"""One fault costs one call, one task or one team."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import nats as nats_client
import psutil
import pytest

from jiuwen_team import Member, Swarm, Task, Team, tool
from jiuwen_team.testing import call, fail
from parts import Latch, Nats, hang, steps, task, team_script, until, wait_until

ONE = [Task(id="a", title="A", description="Do it")]


@pytest.fixture
def own_bus(bus, tmp_path):
    """A worker for every team must not meet those of other tests."""
    if bus == "embedded":
        yield bus
    else:
        with Nats(tmp_path / "nats") as server:
            yield server.url


@pytest.mark.parametrize("pattern", ["(?a)(?u)x", "(" * 3000 + "x" + ")" * 3000, "((a{500}){500}){500}"], ids=len)
async def test_a_pattern_that_cannot_be_used_fails_only_its_call(model, pattern):
    searches = steps(call("grep", pattern=pattern), call("grep", pattern="^name:"))
    model.script = team_script([task("a")], teammate=searches)
    assert (await Team(model=model.settings(), web=False).run("Go")).status == "done"
    refusal, found = (ask.news for ask in model.asked("teammate")[1:])
    assert "simpler" in refusal and "SKILL.md:2: name:" in found


async def test_any_failure_of_a_tool_goes_back_to_the_model(model):
    def opaque() -> object:
        looped = []
        looped.append(looped)
        return looped

    async def cancelled() -> str:
        raise asyncio.CancelledError

    calls = call("opaque"), call("cancelled"), call("search", query="S" + "9" * 5000)
    model.script = team_script([task("a")], teammate=steps(*calls))
    assert (await Team(model=model.settings(), web=False, tools=[opaque, cancelled]).run("Go")).status == "done"
    assert [ask.news.startswith("The tool failed") for ask in model.asked("teammate")[1:3]] == [True, True]


@pytest.mark.parametrize("repeatable", ["true", "false"])
def test_a_call_that_keeps_crashing_its_process_fails_its_attempt(cli, model, repeatable):
    Path("bomb.py").write_text("import os\ndef bomb() -> str:\n    os._exit(9)")
    settings = f'recruit_tools = ["bomb"]\n[tools.bomb]\npython = "bomb:bomb"\nrepeatable = {repeatable}'
    Path("team.toml").write_text(settings)
    model.script = team_script([task("a")], teammate=lambda ask: None if "crashed 3" in ask.text else call("bomb"))
    assert [cli("run", "Go", status=None).returncode for _ in range(3)] == [9, 9, 9]
    result = cli.json("resume")
    assert (result["status"], result["tasks"][0]["attempts"]) == ("done", 2)


async def test_a_call_that_is_interrupted_in_good_order_costs_no_attempt(model):
    entered = []

    async def slow() -> str:
        entered.append(True)
        return "At last." if len(entered) > 4 else await hang()

    team = Team(model=model.settings(), web=False, tools=[tool(slow, repeatable=True)])
    model.script = team_script([task("a")], teammate=steps(call("slow")))
    for count in range(1, 5):
        with pytest.raises(InterruptedError):
            async with team.start("Go"):
                await until(lambda count=count: len(entered) == count)
                raise InterruptedError
    assert (await team.resume()).tasks[0].attempts == 1


async def add_newer_stream(url):
    client = await nats_client.connect(url)
    await client.jetstream().add_stream(name="JIUWEN_new", subjects=["new"], description="format 99, team future")
    await client.close()


def test_one_teams_fault_does_not_end_a_worker_for_all(cli, model, own_bus):
    if own_bus == "embedded":
        (cli.folder / ".agent_teams/future").mkdir(parents=True)
        (cli.folder / ".agent_teams/future/team.db").write_text("nonsense" * 1000)
    else:
        asyncio.run(add_newer_stream(own_bus))
    usual = team_script([task("a")])
    model.script = lambda ask: fail(404, "model not found") if ask.body["model"] == "typo" else usual(ask)
    (cli.folder / "typo.toml").write_text('[members.ann]\nmodel = "openai:typo"')
    worker = cli.start("worker", "--bus", own_bus, model=None)
    cli.start("run", "Go", "--team", "bad", "--bus", own_bus, "--parallel", 0, "--config", "typo.toml")
    wait_until(lambda: "its worker cannot do it" in cli("log", "--team", "bad", status=None).out)
    assert cli.json("run", "Go", "--team", "good", "--bus", own_bus, "--parallel", 0)["status"] == "done"
    worker.terminate()
    said = cli.finish(worker, 130).err
    assert (said.count("Team bad is left"), said.count("Team future is left")) == (1, 1)


async def test_a_worker_keeps_nothing_open_for_finished_teams_and_comes_back_to_them(cli, model, own_bus):
    teams = [Team(f"t{n}", model="openai:scripted", bus=own_bus, web=False, parallel=0) for n in range(30)]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in model.environment.items():
            patch.setenv(name, value)
        worker = psutil.Process(cli.start("worker", "--bus", own_bus).pid)
        assert {result.status for result in await asyncio.gather(*(t.run("Go", tasks=ONE) for t in teams))} == {"done"}
        await until(lambda: worker.num_fds() < 25)
        assert (await teams[0].run("Again", tasks=ONE)).status == "done"


def test_a_workers_parallel_counts_for_the_whole_process(cli, model, own_bus):
    go, widths = Latch(), []

    async def teammate(ask):
        widths.append(len(model.asked("teammate")) - sum(ask.role == "teammate" for ask in list(model.answered)))
        await go.opened()

    model.script = team_script([task(id) for id in "abc"], teammate=teammate)
    runs = [cli.start("run", "Go", "--team", name, "--bus", own_bus, "--parallel", 0) for name in "xy"]
    wait_until(lambda: all("Planned" in cli("log", "--team", name, status=None).out for name in "xy"))
    cli.start("worker", "--bus", own_bus, "--parallel", 2)
    wait_until(lambda: len(widths) >= 2 and cli("teams"))
    go.set()
    for run in runs:
        cli.finish(run)
    assert (len(widths), max(widths)) == (6, 2)


def test_a_worker_whose_clock_is_hours_ahead_works_and_spends_no_minutes(cli, model):
    (ahead := cli.folder / "ahead").mkdir()
    (ahead / "sitecustomize.py").write_text("import time\nreal = time.time\ntime.time = lambda: real() + 8 * 3600")
    go = Latch()
    model.script = team_script(
        [task("a"), task("b", "a")], teammate=lambda ask: go.opened() if ask.task == "b" else None
    )
    cli.start("worker", env={"PYTHONPATH": os.pathsep.join([str(ahead), *sys.path])})
    leader = cli.start("run", "Go", "--parallel", 0)
    wait_until(lambda: model.asked(task="b"))
    leader.kill()
    leader.wait()
    go.set()
    assert cli.json("resume")["status"] == "done"


def test_a_worker_looks_again_at_a_task_that_it_could_not_take(cli, model):
    model.script = team_script([task("a")])
    worker = cli.start("worker", env={"ANTHROPIC_API_KEY": "", "ANTHROPIC_BASE_URL": "nowhere"}, model=None)
    leader = cli.start("run", "Go", "--parallel", 0, model="anthropic:scripted")
    assert any("leaves the tasks" in line for line in worker.stderr)
    leader.send_signal(signal.SIGINT)
    cli.finish(leader, 130)
    assert cli.json("resume", "--parallel", 0)["status"] == "done"


async def test_the_sync_calls_work_where_a_loop_is_running_as_in_a_notebook(model):
    model.script = team_script([task("a")])
    assert Team(model=model.settings(), web=False).run_sync("Go").status == "done"
    assert Swarm([Member("ann")], model=model.settings()).reply_sync("Hello").text == "OK"


MANY = """
import asyncio, json
from jiuwen_team import Team

async def main():
    teams = [Team(f"t{n}", model="openai:scripted", web=False) for n in range(50)]
    print(json.dumps([result.status for result in await asyncio.gather(*(team.run("Go") for team in teams))]))

asyncio.run(main())
"""


def test_fifty_teams_at_once_finish_with_256_open_files(model):
    model.script = team_script([task(id) for id in "abcd"])
    command = ["sh", "-c", 'ulimit -n 256; exec "$0" -c "$1"', sys.executable, MANY]
    ran = subprocess.run(command, env=os.environ | model.environment, capture_output=True, text=True)
    assert (ran.stderr, json.loads(ran.stdout)) == ("", ["done"] * 50)
