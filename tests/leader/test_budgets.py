"""A budget holds, lasts, and is spent only by work."""

import json
import signal
import time

import pytest

from jiuwen_team import Member, Swarm, UsageError
from parts import Latch, task, team_script, until, wait_until
from serving import Server

CHAIN = [task(f"t{n}", *[f"t{n - 1}"] * bool(n)) for n in range(6)]


@pytest.mark.parametrize("settings", ["", "[limits]\ncost_usd = 1"])
def test_a_dollar_limit_is_refused_for_a_model_with_no_price(cli, model, settings):
    (cli.folder / "team.toml").write_text(settings)
    assert "price = {" in cli("run", "Go", *([] if settings else ["--cost-usd", 1]), status=2).err
    assert (model.requests, (cli.folder / ".agent_teams").exists()) == ([], False)


async def test_a_dollar_limit_needs_the_price_of_every_members_model_and_holds_on_resuming(make_team, model):
    priced = model.settings(price={"input": 1, "output": 1})
    with pytest.raises(UsageError, match="price is unknown"):
        await make_team(model=priced, members=[Member("ann", model=model.settings())], limits={"cost_usd": 1}).run("Go")
    with pytest.raises(UsageError, match="price is unknown"):
        await Swarm([Member("ann")], model=model.settings(), limits={"cost_usd": 1}).reply("Hello")
    assert model.requests == []
    model.script = team_script(CHAIN)
    assert (await make_team(model=priced, limits={"cost_usd": 0.001}).run("Go")).status == "unfinished"
    with pytest.raises(UsageError, match="price is unknown"):
        await make_team().resume()


def test_a_budget_that_is_raised_on_the_page_outlasts_the_server(cli, model):
    go = Latch()
    model.script = team_script(CHAIN, teammate=lambda ask: go.opened() if ask.task == "t4" else None)
    server = Server(cli, "--tokens", 3000)
    server.begin("t")
    server.reaches("t", "paused")
    wait_until(lambda: server.said("t"))
    wait_until(lambda: server.http.post("/teams/t/resume", json={"tokens": 10**6}).is_success)
    wait_until(lambda: model.asked(task="t4"))
    server.kill()
    go.set()
    server = Server(cli, "--tokens", 3000)
    assert server.reaches("t", "done")["limits"]["tokens"] == 10**6
    server.stop()


def test_team_toml_does_not_undo_a_raised_budget_but_a_new_figure_counts(cli, model):
    (cli.folder / "team.toml").write_text("[limits]\ntokens = 3000")
    model.script = team_script(CHAIN)
    cli("run", "Go", status=3)
    assert "of 5,000 tokens" in cli("resume", "--tokens", 5000, status=3).err
    assert "of 5,000 tokens" in cli("resume", status=3).err
    assert "of 3,000 tokens" in cli("resume", "--tokens", 3000, status=3).err
    (cli.folder / "team.toml").write_text("[limits]\ntokens = 900000")
    cli("resume")


@pytest.mark.parametrize("hours", [8, -8])
async def test_a_clock_that_jumps_spends_no_minutes_and_ends_no_wait(make_team, model, monkeypatch, hours):
    model.script = team_script([task("a")])
    async with make_team().start("Go", review_plan=True) as job:
        await until(lambda: job.board.current.unanswered("user"))
        real = time.time
        monkeypatch.setattr(time, "time", lambda: real() + hours * 3600)
        await anext(event async for event in job.events() if event.kind == "timed")
        await job.approve()
    result = await job.result()
    assert (result.status, 0 < result.seconds < 3600) == ("done", True)


def test_a_process_that_is_not_running_spends_no_minutes(cli, model):
    go = Latch()
    model.script = team_script([task("a")], teammate=lambda ask: go.opened())
    run = cli.start("run", "Go")
    wait_until(lambda: model.asked("teammate"))
    run.send_signal(signal.SIGSTOP)
    time.sleep(4)  # the sleep is what is tested
    run.send_signal(signal.SIGCONT)
    wait_until(lambda: '"kind": "timed"' in cli("log", "--json").out)  # the count is put right at once
    go.set()
    cli.finish(run)
    events = [json.loads(line) for line in cli("log", "--json").out.splitlines()]
    started, timed = (next(event for event in events if event["kind"] == kind) for kind in ("started", "timed"))
    assert 0 < timed["worked"] < timed["at"] - started["at"] - 1
