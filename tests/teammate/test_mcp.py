import json
import os
import signal
import socket
import subprocess
import sys
from base64 import b64encode
from contextlib import contextmanager
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

import mcp_wire
from jiuwen_team import Mcp, Member, Team, UsageError
from jiuwen_team.resources.workspace import editing
from jiuwen_team.testing import Answer, call
from jiuwen_teammate.agent.steps import ToolResultStep, read_steps
from jiuwen_teammate.models.messages import PicturePart
from jiuwen_teammate.task.attempt import task_topic
from parts import free_port, steps, team_script, until, wait_until
from tool_parts import ONE, results, team_with, use

SERVER = [sys.executable, str(Path(__file__).parents[1] / "support/mcp_server.py")]


def wire(version="2025-06-18"):
    return Mcp("s", command=[sys.executable, mcp_wire.__file__, version])


def give(*content, **more):
    parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]
    return call("s__give", reply={"result": {"content": parts, "resultType": "complete"} | more})


def started(folder="."):
    return [int(pid) for pid in Path(folder, "pids").read_text().split()]


def alive(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def ended(pids):
    """How many, once all have. A process outlives its SIGKILL by a moment."""
    wait_until(lambda: not any(map(alive, pids)), 20)
    return len(pids)


@contextmanager
def serving(port):
    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*SERVER, str(port), "open-sesame"]) as process:
        try:
            wait_until(listens)
            yield
        finally:
            process.kill()


async def test_a_server_of_team_toml_runs_in_its_folder_with_the_named_variables_only(model, tmp_path, monkeypatch):
    monkeypatch.setenv("GIVEN", "for the server")
    monkeypatch.setenv("OTHER_KEY", "not for the server")
    (folder := tmp_path / "project").mkdir()
    tables = f'[tools.s]\ncommand = {json.dumps(SERVER)}\nenv = ["GIVEN"]\n[tools.unused]\ncommand = ["touch", "ran"]'
    (folder / "team.toml").write_text(tables)
    calls = call("s__about") + call("s__add", a=2, b=3) + call("s__add", a="x") + call("s__refuse") + call("s__picture")
    about, added, wrong, refused, picture = await use(team_with(model, "s", config=folder / "team.toml"), model, calls)
    assert f"in {folder} " in about and "for the server" in about and "OTHER_KEY" not in about
    assert added == "5"
    assert "The tool failed" in wrong and "not on Sundays" in refused
    assert picture == "A dot:\n(image/png is not text, and is not shown)"
    assert not (folder / "ran").exists()
    assert ended(started(folder)) == 1


async def test_tools_on_every_page_are_reachable_whatever_their_names(model):
    def s__add() -> str:
        """Called python"""
        return "this is python"

    def call_all(ask):
        names = [name for name in ask.tools if name.startswith("s_") and not ask.tools[name].get("required")]
        return sum((call(name) for name in names if not name.endswith(("die", "about"))), Answer())

    team = team_with(model, s__add, Mcp("s", command=SERVER), Mcp("s__b", command=SERVER))
    given = await use(team, model, call_all)
    for name in ("查询", "计算", "a.b", "a/b", "read_file", "x" * 100, "b__add"):
        assert given.count(f"this is {name}") == 2
    assert "this is python" in given
    tools = model.asked(task="a")[0].tools
    assert sum(schema.get("required") == ["a", "b"] for schema in tools.values()) == 2
    assert tools["read_file"]["required"] == ["path"]


@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", mcp_wire.MODERN])
async def test_a_server_that_speaks_only_one_protocol_version_is_used(model, version):
    assert await use(team_with(model, wire(version)), model, give("Hello")) == ["Hello"]


async def test_every_kind_of_result_reaches_the_model_though_it_strays_from_its_schema(model):
    sound = {"type": "audio", "data": "AA==", "mimeType": "audio/wav"}
    link = {"type": "resource_link", "name": "Notes", "uri": "notes://1"}
    text, blob = ({"type": "resource", "resource": {"uri": "notes://2", key: "AA=="}} for key in ("text", "blob"))
    calls = give(link, text, blob) + give(sound, structuredContent={"count": "many"})
    assert await use(team_with(model, wire()), model, calls) == [
        "Notes: notes://1\nAA==\n(notes://2 is not text, and is not shown)",
        '{"count":"many"}\n(audio/wav is not text, and is not shown)',
    ]


async def test_a_picture_is_kept_in_its_step_and_the_model_gets_only_text(model):
    dot = b"\x89PNG\r\n\x1a\n\0"
    picture, damaged = (
        {"type": "image", "data": data, "mimeType": "image/png"} for data in (b64encode(dot).decode(), "A")
    )
    team = team_with(model, wire())
    assert await use(team, model, give("A dot:", picture, damaged)) == [
        "A dot:" + "\n(image/png is not text, and is not shown)" * 2
    ]
    async with editing(team.folder) as workspace:
        log = workspace.files.live.log
        records = await read_steps(log, task_topic(1, "a", 1, reviewing=False))
        result = next(record.step for record in records if isinstance(record.step, ToolResultStep))
        [kept] = [part for part in result.parts if isinstance(part, PicturePart)]
        assert (kept.media_type, await log.blobs.get(kept.blob)) == ("image/png", dot)


async def test_alternatives_at_the_top_of_a_schema_become_one_object(model):
    await use(team_with(model, wire()), model)
    schema = model.asked(task="a")[0].tools["s__attach"]
    assert not {"oneOf", "required"} & set(schema)
    assert schema["properties"] == {
        "kind": {"anyOf": [{"const": "file"}, {"const": "page"}]},
        "path": {"type": "string"},
        "url": {"type": "string"},
    }


@pytest.mark.parametrize(("status", "outcome"), [(404, "second"), (400, "Outcome unknown")])
async def test_a_forgotten_session_is_replaced_and_a_refused_call_keeps_its_session(model, status, outcome):
    sessions = []

    async def handle(request):
        if request.method != "POST":
            return web.Response(status=405)
        if (message := await request.json())["method"] == "initialize":
            sessions.append(str(len(sessions)))
        elif request.headers["Mcp-Session-Id"] != sessions[-1]:
            return web.Response(status=status, text="No such session")
        if "id" not in message:
            return web.Response(status=202)
        return web.json_response(mcp_wire.answer(message, "2025-06-18"), headers={"Mcp-Session-Id": sessions[-1]})

    async def after_a_restart(ask):
        sessions.append("restarted")
        return give("second") + give("third")

    wrong = call("s__give", reply={"error": {"code": -32602, "message": "No such page"}})
    async with RawTestServer(handle) as server:
        team = team_with(model, Mcp("s", url=str(server.make_url("/mcp"))))
        refused, first, second, third = await use(team, model, wrong + give("first"), after_a_restart)
    assert "No such page" in refused and outcome in second
    assert (first, third, sessions) == ("first", "third", ["0", "restarted", "2"])


async def test_a_server_that_hangs_or_dies_fails_that_call_and_is_started_again(model):
    async def after_it_froze(ask):
        os.kill(started()[-1], signal.SIGSTOP)
        return call("s__add", a=1, b=1)

    async def after_it_was_killed(ask):
        group = os.getpgid(pid := started()[-1])
        os.kill(pid, signal.SIGKILL)
        await until(lambda: not alive(group))
        return call("s__add", a=3, b=3)

    team = team_with(model, Mcp("s", command=SERVER, seconds=2))
    die, add = call("s__die") + call("s__add", a=0, b=0), call("s__add", a=2, b=2)
    died, second, hung, third, fourth = await use(team, model, die, after_it_froze, add, after_it_was_killed)
    assert "Outcome unknown: the connection to the server was lost" in died
    assert "Outcome unknown: the server gave no answer in 2 seconds" in hung
    assert (second, third, fourth) == ("0", "4", "6")
    assert ended(started()) == 4
    assert ended([Path("orphan").read_text()])


async def test_a_call_waits_for_approval_and_a_stop_during_it_ends_the_server(model):
    model.script = team_script([], teammate=steps(call("s__wait_for", path="never")))
    async with team_with(model, Mcp("s", command=SERVER, approval="user")).start("Go", tasks=ONE) as job:
        await until(lambda: job.board.current.unanswered("user"))
        assert not Path("waiting").exists()
        await job.approve()
        await until(Path("waiting").exists)
        await job.stop()
    assert ended(started()) == 1


async def test_a_server_on_http_gets_its_token_and_is_reached_again_after_its_death(model, monkeypatch):
    monkeypatch.setenv("TOKEN", "open-sesame")
    monkeypatch.setenv("WRONG", "let-me-in")
    url, back = f"http://127.0.0.1:{(port := free_port())}/mcp", Path("back")

    async def when_it_is_back(ask):
        await until(back.exists)
        return call("s__wait_for", path="never") + call("s__add", a=2, b=2)

    model.script = team_script([], teammate=steps(call("s__add", a=1, b=1) + call("s__die"), when_it_is_back))
    with serving(port):
        refused = await team_with(model, Mcp("s", url=url, token_env="WRONG"), root="other").run("Go", tasks=ONE)
        assert "`s` is not available" in refused.tasks[0].note and "let-me-in" not in refused.tasks[0].note
        assert "Check `token_env`" in refused.tasks[0].note
        async with team_with(model, Mcp("s", url=url, token_env="TOKEN", seconds=2)).start("Go", tasks=ONE) as job:
            await until(lambda: len(model.asked(task="a")) == 2)
            with serving(port):
                back.touch()
                await job.result()
    first, died, hung, last = results(model)
    assert (first, last) == ("2", "4")
    assert "was lost" in died and "no answer in 2 seconds" in hung


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"command": ["./no-such-server"]}, "./no-such-server"),
        ({"command": ["sh", "-c", "echo bad key $KEY >&2; echo +--- >&2"], "env": ["KEY"]}, "it said: bad key $KEY"),
        ({"command": SERVER, "env": ["UNSET_KEY"]}, "UNSET_KEY is not set"),
    ],
)
async def test_a_server_that_cannot_start_fails_only_the_tasks_that_need_it(model, monkeypatch, options, cause):
    monkeypatch.setenv("KEY", "hunter2")
    team = Team(model=model.settings(), web=False, members=[Member("ann", tools=[Mcp("s", **options)]), Member("bob")])
    result = await team.run("Go", tasks=[*ONE, ONE[0].model_copy(update={"id": "b", "member": "bob"})])
    assert [task.status for task in result.tasks] == ["failed", "done"]
    assert "the MCP server `s` is not available" in result.tasks[0].note and cause in result.tasks[0].note


def test_doctor_tries_every_server(cli):
    Path("team.toml").write_text(f'[tools.good]\ncommand = {json.dumps(SERVER)}\n[tools.bad]\ncommand = ["./gone"]')
    findings = {finding["subject"]: finding for finding in cli.json("doctor", status=1)}
    assert "good__add" in findings["tool good"]["detail"]
    assert findings["tool bad"]["state"] == "failed" and "gone" in findings["tool bad"]["detail"]


@pytest.mark.parametrize(
    "tools",
    [
        lambda: [Mcp("s")],
        lambda: [Mcp("s", command="a string")],
        lambda: [Mcp("s", command=["a"], seconds=0)],
        lambda: [Mcp("s", command=["a"]), Mcp("s", command=["b"])],
        lambda: [Mcp("shell", command=["a"])],
    ],
)
def test_a_badly_stated_server_is_refused_at_once(model, tools):
    with pytest.raises(UsageError, match="MCP server"):
        team_with(model, *tools())
