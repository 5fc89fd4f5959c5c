"""Folders that are moved, copied and restored, servers that lose records, and disks that cannot be written."""

import json
import shutil
import subprocess
import sys

import pytest

from jiuwen_team import Member, Team, TeamError
from jiuwen_team.testing import call
from parts import Latch, Nats, done, read, task, team_script, until, wait_until, write

TEAM = ".agent_teams/default"
DOCS = f"{TEAM}/team-workspace/artifacts/docs"
CHAIN = [task("a"), task("b", "a"), task("c", "b"), task("d", "c")]


def holding(**latches):
    return lambda ask: latches[ask.task].opened() if ask.task in latches else None


def deleted_files(cli, **options):
    events = map(json.loads, cli("log", "--json", **options).out.splitlines())
    written = [event for event in events if event["kind"] == "written"]
    assert written
    return [event["path"] for event in written if not event["blob"]]


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_project_that_is_renamed_during_a_round_pauses_and_deletes_nothing(cli, model, bus):
    go, old, new = Latch(), cli.folder / "old", cli.folder / "new"
    model.script = team_script(CHAIN, teammate=holding(c=go))
    run = cli.start("run", "Go", "--bus", bus, folder=old)
    wait_until(lambda: model.asked(task="c") and (old / DOCS / "b.md").exists())
    old.rename(new)
    go.set()
    assert "has been moved" in cli.finish(run, 1).err
    assert not old.exists()
    assert cli.json("status", folder=new)["status"] == "unfinished"
    assert cli.json("resume", folder=new)["status"] == "done"
    assert deleted_files(cli, folder=new) == []
    assert names_in(new / DOCS) == ["a.md", "b.md", "c.md", "d.md"]


async def test_a_workspace_that_is_gone_as_a_whole_is_put_back(team, model, tmp_path):
    go = Latch()
    model.script = team_script(CHAIN, teammate=holding(c=go))
    with pytest.raises(TeamError, match="has been moved"):
        async with team.start("Go"):
            await until(lambda: model.asked(task="c") and (tmp_path / DOCS / "b.md").exists())
            (team.folder / "team-workspace").rename(tmp_path / "aside")
            go.set()
    await team.resume()
    assert read(team, "artifacts/docs/a.md") == "Text of a."


async def test_a_linked_folder_on_a_disk_that_is_away_loses_no_file(model, tmp_path, cli):
    (disk := tmp_path / "disk/memory").mkdir(parents=True)
    (disk / "notes.md").write_text("Mine.")
    await Team(model=model.settings(), web=False, members=[Member("ann", workspace="disk")]).run("Go")
    disk.parent.rename(tmp_path / "away")
    assert "leads nowhere" in cli("files", status=1).err
    (tmp_path / "away").rename(disk.parent)
    assert "Mine." in cli("memory", "--member", "ann").out
    assert deleted_files(cli) == []


def test_a_copy_of_a_teams_folder_becomes_a_team_of_its_own(cli, model, nats):
    original, copy = cli.folder / "original", cli.folder / "copy"
    model.script = team_script([task("a")])
    cli("run", "Go", "--bus", nats.url, folder=original)
    cli("memory", "add", "context", "Units", "Metric", folder=original)
    shutil.copytree(original, copy)
    (copy / DOCS / "a.md").unlink()
    (copy / TEAM / "team-memory/TEAM_MEMORY.md").write_text("")
    model.script = team_script([])
    assert "a team of its own" in cli("run", "In the copy", folder=copy).err
    original = original.rename(cli.folder / "renamed")
    again = cli("run", "In the original", "--json", folder=original)
    assert (json.loads(again.out)["round"], "copy" in again.err) == (2, False)
    assert (names_in(original / DOCS), "Metric" in cli("memory", folder=original).out) == (["a.md"], True)
    assert cli("files", "a.md", "1", folder=copy).out == "Text of a."


def roll_back(server, backup):
    shutil.rmtree(server.folder / "jetstream")
    shutil.copytree(backup, server.folder / "jetstream")
    server.start()


@pytest.mark.parametrize("parallel", [8, 0], ids=["alone", "with a worker"])
def test_a_stream_that_is_rolled_back_under_a_living_leader_is_refilled(cli, model, parallel):
    early, late, backup = Latch(), Latch(), cli.folder / "backup"
    model.script = team_script(CHAIN, teammate=holding(b=early, d=late))
    with Nats(cli.folder / "nats") as server:
        if not parallel:
            cli.start("worker", "--bus", server.url, folder=cli.folder / "worker")
        run = cli.start("run", "Go", "--bus", server.url, "--parallel", parallel)
        wait_until(lambda: model.asked(task="b"))
        server.kill()
        shutil.copytree(server.folder / "jetstream", backup)
        server.start()
        early.set()
        wait_until(lambda: model.asked(task="d") and "d: generalist starts" in cli("log").out)
        server.kill()
        cli("status")  # it needs no server, and meanwhile the leader's watch meets the outage
        roll_back(server, backup)
        late.set()
        assert "put back from team.db" in cli.finish(run).err
        assert "failed" not in cli("doctor").out
        elsewhere = cli.folder / "elsewhere"
        assert cli.json("resume", "--bus", server.url, folder=elsewhere)["status"] == "done"
    assert names_in(elsewhere / DOCS) == ["a.md", "b.md", "c.md", "d.md"]
    assert len(model.asked(task="c")) == 1


@pytest.mark.parametrize("written_to", [False, True])
def test_a_stream_that_lost_records_between_rounds_is_noticed_and_mended(cli, model, written_to):
    backup = cli.folder / "backup"
    with Nats(cli.folder / "nats") as server:
        cli("run", "One", "--bus", server.url)
        server.kill()
        shutil.copytree(server.folder / "jetstream", backup)
        server.start()
        cli("run", "Two")
        server.kill()
        roll_back(server, backup)
        if written_to:
            cli("resume", "--bus", server.url, folder=cli.folder / "unaware")
            assert "--from-copy" in cli("run", "Three", status=2).err
        assert ("diverged" if written_to else "lacks") in cli("doctor", status=None).out
        cli("move", "--bus", server.url, "--from-copy")
        assert "failed" not in cli("doctor").out
        assert cli.json("resume", "--bus", server.url, folder=cli.folder / "elsewhere")["goal"] == "Two"


def crash_a_round(cli, model):
    model.script = team_script(CHAIN, teammate=holding(c=Latch()))
    model.requests.clear()
    run = cli.start("run", "Crashing")
    wait_until(lambda: model.asked(task="c"))
    run.kill()
    run.wait()
    model.script = team_script([])


def test_a_backup_that_is_copied_over_a_crashed_team_opens(cli, model):
    cli("run", "First")
    shutil.copytree(cli.folder / TEAM, cli.folder / "backup")
    model.script = team_script([task("x")], teammate=lambda ask: write(ask, "word " * 50_000) + done(ask))
    cli("run", "Second")
    crash_a_round(cli, model)
    shutil.copytree(cli.folder / "backup", cli.folder / TEAM, dirs_exist_ok=True)
    assert cli.json("status")["goal"] == "First"
    assert cli.json("run", "Anew")["round"] == 2


def test_a_crashed_team_keeps_its_journal_when_it_is_copied(cli, model):
    crash_a_round(cli, model)
    shutil.copytree(cli.folder / TEAM, cli.folder / "copy" / TEAM)
    assert [task["status"] for task in cli.json("status", folder=cli.folder / "copy")["tasks"]][:2] == ["done"] * 2


@pytest.mark.parametrize("crashed", [False, True])
@pytest.mark.parametrize("disk", ["read-only", "full"])
def test_a_team_can_be_read_where_nothing_can_be_written(cli, model, disk, crashed):
    model.script = team_script([task("x")])
    cli("run", "Go")
    if crashed:
        crash_a_round(cli, model)
    teams = cli.folder / ".agent_teams"
    if disk == "full":
        teams.rename(kept := cli.folder / "kept")
        mount = ["--size", str(2**22), "--tmpfs", teams]
        prepare = f"cp -a '{kept}/.' '{teams}'; rm -f '{teams}'/*/*-shm; cat /dev/zero > '{teams}/filler' 2>/dev/null;"
    else:
        mount, prepare = ["--ro-bind", teams, teams], ""
    commands = ["status", "teams", "files", "files x.md", "log", "memory", "export x.md"]
    script = prepare + " && ".join(f"'{sys.executable}' -m jiuwen_team {command}" for command in commands)
    ran = subprocess.run(["bwrap", "--dev-bind", "/", "/", *mount, "sh", "-c", script], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert ("Crashing" in ran.stdout, "Text of x." in (cli.folder / "x.html").read_text()) == (crashed, True)


async def test_a_temporary_team_keeps_all_that_a_person_put_in_its_folder(make_team, model, tmp_path):
    (own := tmp_path / "ann").mkdir()
    (own / "old.md").write_text("Stays where it is.")
    go, team = Latch(), make_team(tmp_path.name, temporary=True, members=[Member("ann", workspace=own)])
    model.script = team_script([task("a")], teammate=holding(a=go))
    added = ["team-workspace/mine.md", "team-workspace/.env", "workspaces/ann_workspace/new.md", "beside.txt"]
    async with team.start("Go") as job:
        await until(lambda: model.asked("teammate"))
        for path in added:
            (team.folder / path).write_text("Mine.")
        go.set()
    kept = (await job.result()).workspace
    found = {path.relative_to(kept).as_posix() for path in kept.rglob("*") if path.is_file()}
    assert found == {"artifacts/docs/a.md", *(path.removeprefix("team-workspace/") for path in added)}
    assert not team.folder.exists()


async def test_the_shell_says_what_it_did_not_keep_and_the_task_cannot_end_on_it(model):
    commit = call("shell", command="mkdir -p .git __pycache__; echo x > .git/HEAD; echo y > kept.txt")
    replies = [commit + call("complete_task", summary="Committed")]
    model.script = team_script([task("a", outputs=[])], teammate=lambda ask: replies.pop() if replies else None)
    result = await Team(model=model.settings(), web=False, tools=["shell"]).run("Go")
    told = model.asked("teammate")[1].news
    assert all(part in told for part in ("Not saved: .git", "Saved kept.txt", "not kept: __pycache__"))
    assert result.tasks[0].summary == "Summary of a"
