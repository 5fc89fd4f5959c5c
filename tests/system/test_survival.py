"""Real processes are killed and frozen."""

import json
import os
import resource
import signal
import sqlite3
from collections import Counter
from contextlib import ExitStack, closing

import pytest
from filelock import FileLock
from nats import connect

from jiuwen_team.testing import call, fail
from parts import Latch, Nats, done, hang, steps, task, team_script, wait_until, write

CHAIN = [task("a"), task("b", "a"), task("c", "b"), task("d", "b"), task("e", "c", "d")]
WORKSPACE = ".agent_teams/default/team-workspace"


def asked_twice(model):
    counts = Counter((ask.role, ask.task, ask.step) for ask in model.answered)
    return [key for key, count in counts.items() if count > 1]


def held_at_step_one(latch, *tasks):
    """Each task appends to its file; those named then wait."""

    async def teammate(ask):
        if ask.step == 0:
            return call("append_file", path=ask.outputs[0], content=f"Line of {ask.task}.")
        if ask.task in tasks:
            await latch.opened()
        return done(ask)

    return teammate


@pytest.mark.parametrize(("how", "api"), [(signal.SIGKILL, "anthropic"), (signal.SIGINT, "openai")])
def test_a_round_goes_on_after_a_kill_and_repeats_nothing(cli, model, bus, how, api):
    go, named = Latch(), f"{api}:scripted"
    model.script = team_script(CHAIN, teammate=held_at_step_one(go, "c", "d"))
    first = cli.start("run", "Go", "--bus", bus, model=named)
    wait_until(lambda: len(model.asked(task="c")) == len(model.asked(task="d")) == 2)
    cli("send", "@generalist Mind the gap")
    first.send_signal(how)
    assert cli.finish(first, 130 if how == signal.SIGINT else -how).out == ""
    wait_until(lambda: not model.in_flight)
    go.set()
    assert "resume" in cli("run", "Another goal", status=2).err
    result = cli.json("resume", model=None) if how == signal.SIGINT else cli.json("run", "Go", model=named)
    assert (result["round"], result["status"], result["answer"]) == (1, "done", "The answer.")
    assert [task["attempts"] for task in result["tasks"]] == [1] * 5
    assert asked_twice(model) == []
    assert model.asked(task="c")[-1].text.count("Mind the gap") == 1
    assert (cli.folder / WORKSPACE / "artifacts/docs/c.md").read_text() == "Line of c."
    assert result["usage"]["input_tokens"] == model.input_tokens


def test_a_kill_during_the_extraction_still_gives_one_answer_and_the_memory(cli, model, bus):
    model.script = team_script([task("a")], extractor=lambda ask: hang())
    first = cli.start("run", "Go", "--bus", bus, "--json")
    wait_until(lambda: model.asked("extractor"))
    first.kill()
    entry = {"kind": "lesson", "title": "Kept", "text": "After all."}
    model.script = team_script([], extractor=lambda ask: call("update_memory", add=[entry]))
    assert cli.json("run", "Go")["round"] == 1
    assert (asked_twice(model), "Kept" in cli("memory").out) == ([], True)


TOOLS = """
import pathlib, time
def pay(amount: int) -> str:
    "Pays."
    with open("paid", "a") as file:
        file.write("x")
    while not pathlib.Path("go").exists():
        time.sleep(0.02)
    return "Paid."
"""


@pytest.mark.parametrize(("repeatable", "told", "runs"), [("false", "Outcome unknown", "x"), ("true", "Paid.", "xx")])
def test_a_tool_that_was_cut_off_runs_again_only_if_that_is_safe(cli, model, bus, repeatable, told, runs):
    (cli.folder / "bank.py").write_text(TOOLS)
    settings = f'[tools.pay]\npython = "bank:pay"\nrepeatable = {repeatable}\n[members.clerk]\ntools = ["pay"]'
    (cli.folder / "team.toml").write_text(settings)
    model.script = team_script([task("a")], teammate=steps(call("pay", amount=5)))
    first = cli.start("run", "Go", "--bus", bus)
    wait_until(lambda: (cli.folder / "paid").exists() and (cli.folder / "paid").read_text())
    first.kill()
    first.wait()
    (cli.folder / "go").touch()
    cli("resume")
    assert told in model.asked(task="a")[1].news
    assert (cli.folder / "paid").read_text() == runs


def freeze_between_commits(cli, process):
    """A process that froze while it held the lock on a team's files or on team.db would stall all the others.

    So the test holds those locks itself until the process has stopped.
    """
    with ExitStack() as stack:
        for file in cli.folder.rglob("team.db"):
            stack.enter_context(FileLock(file.parent / ".run" / "checkout.lock", timeout=60))
            stack.enter_context(closing(sqlite3.connect(file, timeout=60))).execute("BEGIN IMMEDIATE")
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)


async def pinged(url, times):
    """Wait until a leader has asked that many times whether its worker is alive."""
    async with await connect(url) as client:
        pings = await client.subscribe("jiuwen.*.ping.*")
        for _ in range(times):
            await pings.next_msg(timeout=60)


def worker(cli, bus, name, team="default"):
    """On NATS it shares no folder with the leader."""
    folder = cli.folder if bus == "embedded" else cli.folder / name
    return cli.start("worker", "--bus", bus, "--team", team, folder=folder, env={"OPENAI_API_KEY": name}, model=None)


@pytest.fixture
def name(tmp_path):
    """The shared server holds other tests' teams too."""
    return tmp_path.name


def test_workers_get_files_sources_and_members_through_the_bus_and_use_their_own_keys(cli, model, bus, name):
    (cli.folder / "notes.md").write_text("Part b: the harbour handled 4,200 ships.")
    (cli.folder / "team.toml").write_text('[members.pilot]\nrole = "Knows harbours"\ninstructions = "Be terse."')
    reads = steps(
        call("read_file", path="artifacts/docs/a.md"), lambda ask: write(ask, "4,200 ships [S1].") + done(ask)
    )
    model.script = team_script(
        [task("a"), task("b", "a")], teammate=lambda ask: reads(ask) if ask.task == "b" else None
    )
    own = worker(cli, bus, "w1", name)
    result = cli.json("run", "Go", "--team", name, "--bus", bus, "--parallel", 0, "--sources", "notes.md")
    assert result["status"] == "done"
    assert {ask.key for ask in model.asked("teammate")} == {"w1"}
    assert all(part in model.asked(task="b")[-1].text for part in ("4,200 ships", "Be terse.", "Text of a."))
    assert "- [1] notes.md" in cli("files", "b.md", "--team", name).out
    own.terminate()
    assert f"Team {name}, a: finished" in cli.finish(own, 130).err


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_workers_task_goes_on_elsewhere_and_its_late_writes_are_refused(cli, model, bus, name, how):
    thaw, end = Latch(), Latch()

    async def teammate(ask):
        if ask.step == 0:
            return call("append_file", path="x.md", content="first;")
        if ask.key == "w1":
            await thaw.opened()
            return call("append_file", path="x.md", content="stale;") + call("complete_task", summary="stale")
        await end.opened()
        return call("append_file", path="x.md", content="second;") + done(ask)

    model.script = team_script([task("a", outputs=["x.md"])], teammate=teammate)
    leader = cli.start("run", "Go", "--team", name, "--bus", bus, "--parallel", 0, "--json")
    first = worker(cli, bus, "w1", name)
    wait_until(lambda: len(model.asked("teammate")) == 2)
    freeze_between_commits(cli, first) if how == signal.SIGSTOP else first.kill()
    worker(cli, bus, "w2", name)
    thaw.set()
    wait_until(lambda: len(model.asked("teammate")) == 3)
    if how == signal.SIGSTOP:
        first.send_signal(signal.SIGCONT)
        assert cli("files", "x.md", "--team", name).out == "first;"
    end.set()
    (a,) = json.loads(cli.finish(leader).out)["tasks"]
    assert (a["summary"], a["attempts"]) == ("Summary of a", 1)
    assert cli("files", "x.md", "--team", name).out == "first;second;"


def test_a_slow_call_is_no_death_and_a_worker_takes_only_tasks_whose_tools_it_has(cli, model, nats, name):
    (cli.folder / "bank.py").write_text(TOOLS)
    (cli.folder / "team.toml").write_text(
        '[tools.pay]\npython = "bank:pay"\n[members.clerk]\ntools = ["pay"]\n[members.ann]'
    )

    async def teammate(ask):
        if ask.task == "slow":
            await pinged(nats.url, 15)  # a worker loses its task after 5 pings if it is gone, or 10 if it is silent

    model.script = team_script([task("slow", member="ann"), task("paying", member="clerk")], teammate=teammate)
    worker(cli, nats.url, "w1", name)
    leader = cli.start("run", "Go", "--team", name, "--bus", nats.url, "--parallel", 0)
    wait_until(lambda: model.asked(task="slow"))
    cli.start("worker", "--bus", nats.url, "--team", name, env={"OPENAI_API_KEY": "equipped"})
    cli.finish(leader)
    assert [(ask.task, ask.key) for ask in model.asked("teammate")] == [("slow", "w1"), ("paying", "equipped")]


def test_another_machine_takes_a_dead_leaders_round_over(cli, model, nats, name):
    go = Latch()
    model.script = team_script(CHAIN, teammate=held_at_step_one(go, "c"))
    first = cli.start("run", "Go", "--team", name, "--bus", nats.url)
    wait_until(lambda: len(model.asked(task="c")) == 2 and any(a.task == "d" and a.step for a in model.answered))
    elsewhere = cli.folder / "elsewhere"
    assert "busy" in cli("resume", "--team", name, "--bus", nats.url, folder=elsewhere, status=2).err
    first.kill()
    wait_until(lambda: not model.in_flight)
    go.set()
    assert cli.json("resume", "--team", name, "--bus", nats.url, folder=elsewhere)["status"] == "done"
    assert (elsewhere / f".agent_teams/{name}/team-workspace/artifacts/docs/a.md").read_text() == "Line of a."
    assert asked_twice(model) == []


def test_a_frozen_leader_is_replaced_on_the_users_word_and_fenced_out(cli, model, bus):
    go = Latch()

    async def leader(ask):
        if ask.step and ask.key == "old":
            await go.opened()
            return "A stale answer."
        return None

    model.script = team_script([task("a")], leader=leader)
    old = cli.start("run", "Go", "--bus", bus, env={"OPENAI_API_KEY": "old"})
    wait_until(lambda: len(model.asked("leader")) == 2)
    freeze_between_commits(cli, old)
    go.set()
    assert "--take-over" in cli("resume", status=2).err
    assert cli.json("resume", "--take-over")["answer"] == "The answer."
    old.send_signal(signal.SIGCONT)
    assert "taken the lead" in cli.finish(old, 1).err
    assert (old.out, cli.json("status")["answer"]) == ("", "The answer.")


def test_a_round_rides_out_a_restart_of_its_server(cli, model):
    go = Latch()
    model.script = team_script(CHAIN, teammate=held_at_step_one(go, "b"))
    with Nats(cli.folder / "nats") as server:
        run = cli.start("run", "Go", "--bus", server.url, "--json")
        wait_until(lambda: len(model.asked(task="b")) == 2)
        server.kill()
        go.set()
        wait_until(lambda: not model.in_flight)
        server.start()
        assert json.loads(cli.finish(run).out)["status"] == "done"
    assert asked_twice(model) == []
    assert cli.json("status")["status"] == "done"
    assert cli("files", "e.md").out == "Line of e."


def test_a_team_moves_to_nats_and_back(cli, model, nats):
    model.script = team_script(
        [task("a", outputs=[])], teammate=lambda ask: call("append_file", path="x.md", content="+") + done(ask)
    )
    cli("run", "One")
    assert "jiuwen-team move" in cli("run", "Two", "--bus", nats.url, status=2).err
    for home in (nats.url, "embedded", nats.url):
        cli("move", "--bus", home)
        cli("run", "Again")
    assert (cli.json("status")["round"], cli("files", "x.md").out) == (4, "++++")


def test_histories_that_have_diverged_are_not_merged(cli, model, nats, name):
    other, team = cli.folder / "other", ("--team", name)
    cli("run", "One", *team, "--bus", nats.url)
    cli("resume", *team, "--bus", nats.url, folder=other)
    cli("move", *team, "--bus", "embedded")
    cli("run", "Here", *team)
    cli("run", "There", *team, folder=other)
    assert "diverged" in cli("move", *team, "--bus", nats.url, status=2).err
    assert cli.json("status", *team)["goal"] == "Here"


def test_a_full_disk_is_named_and_the_round_goes_on_once_there_is_room(cli, model):
    go = Latch()

    async def teammate(ask):
        if ask.task == "b":
            await go.opened()
            return write(ask, "word " * 400_000) + done(ask)
        return None

    model.script = team_script([task("a"), task("b", "a")], teammate=teammate)
    run = cli.start("run", "Go")
    wait_until(lambda: model.asked(task="b"))
    resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))
    go.set()
    assert "disk is full" in cli.finish(run, 1).err
    assert cli.json("resume")["status"] == "done"
    assert len(model.asked(task="a")) == 1


@pytest.mark.parametrize("damage", ["empty", "cut", "garbage", "record", "newer"])
def test_a_damaged_log_is_named_and_left_alone(cli, model, damage):
    model.script = team_script([task("a")])
    cli("run", "Go")
    file = cli.folder / ".agent_teams/default/team.db"
    if damage in ("record", "newer"):
        with closing(sqlite3.connect(file)) as db, db:
            db.execute(
                "UPDATE records SET data = x'7b' WHERE topic = 'board'"
                if damage == "record"
                else "UPDATE facts SET value = 99 WHERE key = 'format'"
            )
    else:
        file.write_bytes({"empty": b"", "cut": file.read_bytes()[:9000], "garbage": b"nonsense" * 2000}[damage])
    before = file.read_bytes()
    for command in (["status"], ["run", "Again"]):
        assert ("Upgrade" if damage == "newer" else "damaged") in cli(*command, status=1).err
    assert file.read_bytes() == before
    assert (cli.folder / WORKSPACE / "artifacts/docs/a.md").read_text() == "Text of a."


def test_a_worker_with_a_wrong_key_leaves_its_task_to_others(cli, model, nats, name):
    model.script = team_script([task("a")], teammate=lambda ask: fail(401) if ask.key == "bad" else None)
    leader = cli.start("run", "Go", "--team", name, "--bus", nats.url, "--parallel", 0, "--json")
    assert "refused the key" in cli.finish(worker(cli, nats.url, "bad", name), 2).err
    worker(cli, nats.url, "good", name)
    assert json.loads(cli.finish(leader).out)["tasks"][0]["attempts"] == 1
