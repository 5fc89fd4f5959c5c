import asyncio
import json
from contextlib import suppress

import nats.errors

from jiuwen_bus.connect import connection_to
from jiuwen_bus.log.nats.connection import stream_name
from jiuwen_team import Team, TeamError
from jiuwen_team.client import TeamClient
from jiuwen_team.config.options import TeamOptions
from jiuwen_team.testing import call
from parts import Cluster, done, task, team_script, until, wait_until


def test_a_round_loses_each_node_of_a_cluster_in_turn_and_nothing_else(cli, model):
    allowed = 0

    async def teammate(ask):
        await until(lambda: int(ask.task[1:]) < allowed, 600)
        return done(ask) if ask.step else call("append_file", path=ask.outputs[0], content="once")

    model.script = team_script([task(f"t{n}", *[f"t{n - 3}"] * (n >= 3)) for n in range(24)], teammate=teammate)
    with Cluster(cli.folder / "cluster") as cluster:
        assert (
            "credentials"
            in cli("run", "Go", "--bus", cluster.url, env={**cluster.environment, "NATS_PASSWORD": "x"}, status=2).err
        )
        assert "certificate" in cli("run", "Go", "--bus", cluster.url, status=1).err
        cli.environment |= cluster.environment
        cli.start("worker", "--bus", cluster.url, "--parallel", 2, folder=cli.folder / "worker")
        run = cli.start("run", "Go", "--bus", cluster.url, "--parallel", 1, "--json")
        for node in cluster.nodes:
            allowed += 3
            wait_until(lambda: model.asked(task=f"t{allowed - 1}"))  # noqa: B023
            node.kill()
            allowed += 3
            wait_until(lambda: model.asked(task=f"t{allowed + 2}"), 100)  # noqa: B023
            node.start()
        allowed = 24
        result = json.loads(cli.finish(run).out)
    assert [(task["status"], task["attempts"]) for task in result["tasks"]] == [("done", 1)] * 24
    assert len([ask for ask in model.answered if ask.role == "teammate"]) == 48
    assert {
        path.read_text() for path in (cli.folder / ".agent_teams/default/team-workspace/artifacts/docs").iterdir()
    } == {"once"}
    assert b"s3cret" not in (cli.folder / ".agent_teams/default/team.db").read_bytes()


async def test_a_pruned_team_outlasts_a_crash_of_each_node(model, tmp_path, monkeypatch):
    async def until_all_are_current(url):
        async def is_current():
            async with connection_to(url) as connection:
                (stored,) = await connection.teams()
                stream = await connection.jetstream.stream_info(stream_name(stored.id))
            return stream.cluster.leader and [replica.current for replica in stream.cluster.replicas] == [True, True]

        async with asyncio.timeout(100):
            while True:
                with suppress(TeamError, nats.errors.Error):
                    if await is_current():
                        return
                await asyncio.sleep(0.1)

    with Cluster(tmp_path / "cluster") as cluster:
        for name, value in cluster.environment.items():
            monkeypatch.setenv(name, value)
        team = Team(model=model.settings(), bus=cluster.url, web=False)
        await team.run("One")
        await team.run("Two")
        assert (await TeamClient("default", TeamOptions()).maintenance.prune(1, lambda plan: True)).rounds == 1
        for node in cluster.nodes:
            await until_all_are_current(cluster.url)
            node.kill()
            node.start()
        await until_all_are_current(cluster.url)
        afar = Team(model=model.settings(), bus=cluster.url, web=False, root=tmp_path / "afar")
        assert (await afar.resume()).goal == "Two"
