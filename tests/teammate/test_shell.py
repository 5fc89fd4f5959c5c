import fcntl
import socket
import sys
from pathlib import Path

import pytest

from jiuwen_team import Member, Swarm, Task, Team
from jiuwen_team.testing import call
from jiuwen_teammate.tools import sandbox
from parts import done, read, steps, team_script, until
from tool_parts import ONE, put, results, team_with, use


def sh(*commands):
    return sum((call("shell", command=command) for command in commands[1:]), call("shell", command=commands[0]))


def running(mark):
    """The folders of the processes whose command line holds `mark`."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            found += [folder] * (mark.encode() in (folder / "cmdline").read_bytes())
        except OSError:
            continue
    return found


@pytest.fixture
def team(model):
    return team_with(model, "shell")


@pytest.fixture(params=["missing", "broken"])
def no_sandbox(request, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    if request.param == "broken":
        (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1")
        (tmp_path / "bwrap").chmod(0o755)


async def test_the_shell_is_off_until_granted(model):
    assert "There is no tool `shell`" in (await use(team_with(model), model, sh("true")))[0]


async def test_a_command_works_on_the_teams_files_and_its_changes_become_versions(make_team, model, cli):
    team = make_team(members=[Member("ann", tools=["shell"])])
    put(
        team.folder,
        {
            "team-workspace/data": "1\n2\n",
            "team-workspace/old": "old",
            "team-workspace/skills/sum/scripts/sum.py": "#!/usr/bin/env python3\nprint(sum(map(int, open('data'))))",
            "workspaces/ann_workspace/memory/mine.md": "mine",
        },
    )
    first = "rm old; mkdir old; skills/sum/scripts/sum.py > old/总数.txt; echo ' too' >> ~/memory/mine.md; echo hi"
    made, failed, library = await use(
        team, model, sh(first, "cat old/*; echo oh >&2; exit 3", "python3 -c 'import pydantic, sqlite3, ssl'")
    )
    assert made == "Exit status 0.\nDeleted old.\nSaved old/总数.txt.\nSaved ~/memory/mine.md.\nhi"
    assert failed.endswith("Exit status 3.\n3\noh")
    assert library == "Exit status 0."
    assert read(team, "old/总数.txt") == "3\n"
    assert (team.folder / "workspaces/ann_workspace/memory/mine.md").read_text() == "mine too\n"
    assert "by ann for task a" in cli("files", "history", "old/总数.txt").out


async def test_a_command_has_none_of_the_users_keys_files_or_network(team, model, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "hunter2")
    (tmp_path / ".env").write_text("hunter2")
    put(team.folder, {"workspaces/bob_workspace/memory/his.md": "hunter2"})
    with socket.create_server(("127.0.0.1", 0)) as server:
        env, file, others, network, system = await use(
            team,
            model,
            sh(
                "env; cat /proc/[0-9]*/environ",
                f"cat {tmp_path}/.env",
                "ls ~/..",
                f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}",
                "for p in / /usr/bin /etc /dev /python/lib; do test -w $p && echo $p; done; true",
            ),
        )
    assert "PATH=" in env and "hunter2" not in env
    assert "No such file" in file
    assert others == "Exit status 0.\nann_workspace"
    assert "refused" in network
    assert system == "Exit status 0."


async def test_a_project_in_a_system_folder_is_hidden_but_for_its_python(model, tmp_path, monkeypatch):
    system, project = tmp_path / "usr", tmp_path / "usr/app"
    (project / "lib").mkdir(parents=True)
    for path in (system / "public", project / ".env", project / "lib/package"):
        path.write_text(path.name)
    monkeypatch.setattr(sandbox, "SYSTEM", (*sandbox.SYSTEM, str(system)))
    monkeypatch.setattr(sys, "prefix", str(project))  # as after `python -m venv .`
    monkeypatch.chdir(project)
    [listed] = await use(team_with(model, "shell"), model, sh(f"find {system} /python -type f; python3 -c 'print(7)'"))
    assert listed.splitlines()[1:] == [f"{system}/public", "/python/lib/package", "7"]


async def test_changes_obey_the_rules_of_the_write_tools(team, model, tmp_path):
    (secret := tmp_path / "secret").write_text("hunter2")
    put(team.folder, {"team-workspace/docs/kept.md": "kept"})
    command = f"""echo x | tee held.md fine.md ~/AGENT.md TEAM_MEMORY.md 'ab?' ../outside $'\\xff'
        ln -s {secret} link; mkfifo pipe; rm -r docs; ln -s {tmp_path} docs; mkdir __pycache__; touch __pycache__/x"""

    async def teammate(ask):
        if ask.task == "b":
            await until(lambda: len(model.asked(task="a")) > 1)
            return None
        await until(lambda: model.asked(task="b"))
        return done(ask) if ask.step else sh(command)

    model.script = team_script([], teammate=teammate)
    await team.run("Go", tasks=[*ONE, Task(id="b", title="B", description="B", outputs=["held.md"])])
    [told] = results(model)
    for refusal in ("held.md is held by", "~/AGENT.md can only be read", "`ab?` cannot", "Not saved: outside"):
        assert refusal in told
    assert all(f"{name}: it is a link or a special file" in told for name in ("link", "pipe", "docs"))
    names = {path.name for path in (team.folder / "team-workspace").iterdir()}
    assert names == {"artifacts", "skills", "docs", "fine.md", "held.md"}
    assert (read(team, "held.md"), read(team, "docs/kept.md")) == ("Text of b.", "kept")


async def test_a_file_that_somebody_changed_meanwhile_stays_theirs(team, model, tmp_path):
    put(team.folder, {"team-workspace/plan.md": "first"})
    command = f"echo mine | tee plan.md other.md; bash -c 'until [ -e /tmp/go ]; do sleep 0.01; done' {tmp_path}/mark"
    model.script = team_script([], teammate=steps(sh(command)))
    async with team.start("Go", tasks=ONE):
        [process, *_] = await until(lambda: running(f"{tmp_path}/mark"))
        put(team.folder, {"team-workspace/plan.md": "the user's"})
        (process / "root/tmp/go").touch()
    assert "Not saved: plan.md: user changed it while the command ran" in results(model)[0]
    assert (read(team, "plan.md"), read(team, "other.md")) == ("the user's", "mine\n")


async def test_limits_hold_on_memory_output_and_files(model):
    Path("team.toml").write_text("[tools.shell]\nmemory_mb = 64\n[limits]\nfile_mb = 10")
    cases = {
        "python3 -c 'bytearray(200_000_000)'": "MemoryError",
        "yes": "it printed more than 1,000,000 bytes",
        "head -c 11000000 /dev/zero > big": "big: it is larger than 10 MB",
        "touch {1..300}": "a command may write 200 files",
        "for n in {1..9}; do truncate -s 9M $n; done": "too large together",
        "for n in {1..9}; do head -c 9M /dev/zero > $n; done; rm ?": "No space left",
    }
    team = team_with(model, "shell")
    for told, expected in zip(await use(team, model, sh(*cases)), cases.values(), strict=True):
        assert expected in told
    assert {path.name for path in (team.folder / "team-workspace").iterdir()} == {"artifacts", "skills"}


async def test_a_command_that_runs_too_long_is_stopped_and_saves_nothing(model):
    Path("team.toml").write_text("[tools.shell]\nseconds = 0.3")
    team = team_with(model, "shell")
    assert "more than 0.3 seconds" in (await use(team, model, sh("echo half > half.md; sleep 600")))[0]
    assert not (team.folder / "team-workspace/half.md").exists()


async def test_a_stop_kills_the_command_and_all_that_it_started(team, model, tmp_path):
    sleep = f"bash -c 'sleep 600; true' {tmp_path}/mark"
    model.script = team_script([], teammate=steps(sh(f"setsid {sleep} & {sleep}")))
    async with team.start("Go", tasks=ONE) as job:
        await until(lambda: len(running(f"{tmp_path}/mark")) >= 2)
        await job.stop()
    await until(lambda: not running(f"{tmp_path}/mark"))


async def test_a_reviewer_runs_the_work_but_cannot_change_it(model):
    team = Team(model=model.settings(), web=False, members=[Member("ann"), Member("bob", tools=["shell"])])
    model.script = team_script([], other=steps(sh("cat a.md; echo no > a.md"), call("review", accepted=True)))
    await team.run("Go", tasks=[ONE[0].model_copy(update={"outputs": ["a.md"], "reviewer": "bob"})])
    assert "a reviewer changes no shared file.\nText of a." in model.asked("reviewer")[1].news
    assert read(team, "a.md") == "Text of a."


async def test_a_swarms_agent_keeps_its_files_within_the_thread(model):
    model.script = steps(sh("echo 42 > n", "cat n"), lambda ask: ask.messages[-1].text)
    assert (await Swarm([Member("ann", tools=["shell"])], model=model.settings()).reply("Go")).text.endswith("42")


async def test_with_no_sandbox_each_command_waits_for_the_user(no_sandbox, model, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("MY_KEY", "hunter2")
    Path("team.toml").write_text('[tools.shell]\napproval = "leader"')
    approved = f"env > env.txt; exec 9> {tmp_path}/lock; flock 9; sleep 600 &"
    model.script = team_script([], teammate=steps(sh(f"touch {tmp_path}/denied"), sh(approved)))
    async with (team := team_with(model, "shell")).start("Go", tasks=ONE) as job:
        for decide in (job.deny, job.approve):
            await until(lambda: job.board.current.unanswered("user"))
            await decide()
    assert not (tmp_path / "denied").exists()
    assert "PATH=" in read(team, "env.txt") and "hunter2" not in read(team, "env.txt")
    assert "The shell has no sandbox" in caplog.text
    with (tmp_path / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # the background process holds it for as long as it lives


def test_doctor_says_whether_there_is_a_sandbox(cli, tmp_path):
    Path("team.toml").write_text('recruit_tools = ["shell"]')
    assert "tool shell: sandboxed" in cli("doctor").out
    assert "no sandbox (bubblewrap is not installed)" in cli("doctor", env={"PATH": str(tmp_path)}).out
