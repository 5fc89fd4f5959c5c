import json
import shutil
from itertools import takewhile
from urllib.parse import quote

import httpx

from jiuwen_team import Team
from jiuwen_team.chat.state import ChatState
from jiuwen_team.testing import call
from parts import Latch, done, hang, steps, task, team_script, wait_until, write
from serving import Server


def held(latch):
    return lambda ask: latch.opened()


def test_a_request_needs_the_token_our_host_our_origin_and_a_small_body(cli, tmp_path):
    (tmp_path / "team.toml").write_text("[limits]\nfile_mb = 2")
    server = Server(cli, "--allow-host", "team.example")
    assert server.address.startswith("http://127.0.0.1:")
    assert (tmp_path / ".agent_teams/.web/token").stat().st_mode & 0o077 == 0
    described = server.http.get("/openapi.json").json()
    assert described["paths"]["/api/teams"]["get"]["security"]
    with httpx.Client(base_url=server.address, trust_env=False) as stranger:
        for path, methods in {**described["paths"], "/api/openapi.json": ["get"]}.items():
            assert {stranger.request(method, path).status_code for method in methods} == {401}
        assert stranger.get("/api/teams", params={"token": "错"}).status_code == 401
        assert stranger.get("/api/teams", params={"token": server.token}).json() == []
        policy = stranger.get("/").headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert stranger.get("/page/..%2Fguard.py").status_code == 404
    for header in ({"Host": "other.example"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}):
        server("GET", "", status=403, headers=header)
    server("GET", "", headers={"Host": "team.example", "Origin": "https://team.example"})
    server("POST", "/t/messages", {"text": "x" * 1_000_001}, status=413)
    server("POST", "/t/messages", status=413, content=iter([b" " * 600_000] * 2))
    server("PUT", "/t/sources/big.txt", content=b"x" * 1_500_000)
    server("PUT", "/t/sources/big.txt", status=413, content=iter([b"x" * 1_500_000] * 2))
    for body in ({"text": " "}, {"text": 1}, {"words": "x"}):
        assert "text" in server("POST", "/t/messages", body, status=422)["detail"]
    server("POST", "/t/messages", status=422, content=b"{", headers={"Content-Type": "application/json"})
    assert "cannot be called" in server("POST", "/.chats/messages", {"text": "x"}, status=400)["detail"]
    assert "needs agents" in server("PUT", "/t/mode", {"mode": "swarm"}, status=400)["detail"]
    server("GET", "/nobody", status=404)
    assert server.stop().err.startswith("Interrupted")


def test_a_round_can_be_followed_from_any_position_and_done_again(cli, model, nats):
    model.script = team_script([task("a"), task("部分 b", "a", outputs=["artifacts/docs/b.md"])])
    server = Server(cli, "--bus", nats.url)
    server.begin("团队")
    round = server.reaches("团队", "done")
    assert (round["answer"], [task["status"] for task in round["tasks"]]) == ("The answer.", ["done", "done"])
    events = list(takewhile(lambda event: event["kind"] != "left", server.events("团队")))
    middle = events[len(events) // 2]["position"]
    assert events[0]["position"] < middle < events[-1]["position"]
    for resuming in ({"params": {"after": middle}}, {"headers": {"Last-Event-ID": str(middle)}}):
        rest = takewhile(lambda event: event["kind"] != "left", server.events("团队", **resuming))
        assert list(rest) == [event for event in events if event["position"] > middle]
    details = server("GET", "/团队/tasks/部分 b")
    assert details["written"] == ["artifacts/docs/b.md"]
    assert details["attempts"][0]["steps"][1]["calls"][0]["name"] == "write_file"
    assert "no task" in server("POST", "/团队/redo", {"task": "c"}, status=400)["detail"]
    server("POST", "/团队/redo", {"task": "部分 b", "feedback": "Shorter"})
    wait_until(lambda: len(server.said("团队")) == 2)
    assert "Shorter" in model.asked(task="部分 b")[-1].text
    model.script = team_script([])
    server.say("团队", "Another goal")
    wait_until(lambda: len(server.said("团队")) == 3)
    assert [round["goal"] for round in server("GET", "/团队/rounds")] == ["Another goal", "Go"]
    assert [task["attempts"] for task in server("GET", "/团队?round=1")["tasks"]] == [1, 2]
    assert len(server("GET", "/团队/tasks/部分 b?round=1")["attempts"]) == 2
    here = [team for team in server("GET", "") if team["status"] != "on the bus"]  # other tests share that
    assert [(team["team"], team["round"]) for team in here] == [("团队", 2)]
    server.stop()


def test_files_have_versions_and_none_outside_the_workspace_is_served(cli, model, tmp_path):
    page = call("write_file", path="artifacts/code/x.html", content="<script>alert(1)</script>")
    model.script = team_script([task("a")], teammate=steps(lambda ask: write(ask, "# One") + page + done(ask)))
    Team(model=model.settings(), web=False).run_sync("Go")
    server, workspace = Server(cli), tmp_path / ".agent_teams/default/team-workspace"
    (tmp_path / "secret.txt").write_text("secret")
    (workspace / "link.txt").symlink_to(tmp_path / "secret.txt")
    (workspace / "artifacts/docs/a.md").write_text("# Two <script>")
    listed = {file["path"]: file for file in server("GET", "/default/files")}
    assert (listed["artifacts/docs/a.md"]["version"], listed["artifacts/docs/a.md"]["author"]) == (2, "user")
    assert "Two &lt;script&gt;" in server("GET", "/default/preview/artifacts/docs/a.md")["html"]
    assert "-# One\n+# Two" in server("GET", "/default/diff/artifacts/docs/a.md")["diff"]
    assert server("POST", "/default/restore/artifacts/docs/a.md", {"version": 1})["version"] == 3
    assert (workspace / "artifacts/docs/a.md").read_text() == "# One"
    assert server("GET", "/default/files/artifacts/docs/a.md?version=2") == b"# Two <script>"
    assert server("GET", "/default/export/artifacts/docs/a.md?format=docx").startswith(b"PK")
    headers = server.http.get("/teams/default/files/artifacts/code/x.html").headers
    assert headers["content-type"] == "application/octet-stream"
    assert headers["content-disposition"].startswith("attachment") and "sandbox" in headers["content-security-policy"]
    for path in ("../team.db", "../../../secret.txt", tmp_path / "secret.txt", "..\\team.db", "link.txt", "AGENT.md"):
        for way in ("files", "preview", "diff", "export"):
            assert server.http.get(f"/teams/default/{way}/{quote(str(path), safe='')}").status_code in (400, 404)
    server("PUT", "/default/sources/..%5C..%5Cnotes.txt", content=b"x")
    assert [path.parent.name for path in tmp_path.rglob("notes.txt")] == ["uploads"]
    server.stop()


def test_commands_are_answered_while_the_model_hangs_and_a_second_server_is_refused(cli, model):
    model.script = lambda ask: hang()
    server = Server(cli)
    second = cli.start("serve", "--port", server.port)
    server.begin("t")
    wait_until(lambda: model.requests)
    assert "is running" in server.say("t", "／STATUS")[0]
    assert "Mode: agent" in server.say("t", "/mode agent")[0]
    assert server("POST", "/t/resume", status=400)["detail"] == "The round is running."
    server.say("t", "/stop")
    server.reaches("t", "stopped")
    assert len(model.requests) == 1
    assert "Choose another --host or --port" in cli.finish(second, 2).err
    server.stop()


def test_a_start_resumes_only_the_rounds_that_are_nobody_elses(cli, model, tmp_path):
    latch = Latch()
    model.script = team_script([task("a")], teammate=held(latch), other=held(latch))
    leader = cli.start("run", "Goal alive", "--team", "alive")
    server = Server(cli)
    for name in ("web", "dead", "channel"):
        server.begin(name, f"Goal {name}")
    server.say("solo", "A question")
    Team("spent", model=model.settings(), web=False, limits={"tokens": 1}).run_sync("Goal spent")
    wait_until(lambda: len(model.asked("teammate")) == 4 and model.asked("other"))
    server.kill()
    for name in ("dead", "channel"):  # as if they had been begun elsewhere
        shutil.rmtree(ChatState(thread=f"web:{name}").folder(tmp_path / ".agent_teams"))
    ChatState(thread="telegram:1", team="channel", owed={"team": "Goal channel"}).save(tmp_path / ".agent_teams")

    again = Server(cli)
    assert again.token == server.token
    wait_until(lambda: len(model.asked("teammate")) == 6)
    assert again.say("alive", "Be brief") == ["Sent to leader."]
    latch.set()
    for name in ("dead", "web"):
        assert wait_until(lambda name=name: again.said(name))[0].startswith("The answer.")
    assert wait_until(lambda: again.said("solo")) == ["OK"]
    cli.finish(leader)
    states = {team["team"]: team["state"] for team in again("GET", "")}
    assert (states["channel"], states["spent"], again.said("spent")) == ("paused", "paused", [])
    again("POST", "/spent/resume", {"tokens": 100_000})
    assert again.reaches("spent", "done")["limits"]["tokens"] == 100_000
    again.stop()


def test_a_round_that_another_machine_leads_is_shown_and_steered(cli, model, nats, tmp_path):
    model.script = team_script([task("a")])
    leader = cli.start("run", "Go", "--team", "far", "--bus", nats.url, "--review-plan", folder=tmp_path / "other")
    server = Server(cli, "--bus", nats.url, folder=tmp_path / "here")
    assert server.reaches("far", "waiting")["waiting"][0]["approval"]
    assert "far" in [team["team"] for team in server("GET", "")]
    with server.http.stream("GET", "/teams/far/live") as response:
        changes = (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: "))
        server("POST", "/far/approve")
        next(change for change in changes if (change.get("round") or {}).get("state") == "done")
    cli.finish(leader)
    assert server("GET", "/far/files/artifacts/docs/a.md") == b"Text of a."
    server.stop()


def test_a_stream_goes_on_from_before_or_after_a_snapshot(cli, model):
    model.script = team_script([task(f"t{n}", outputs=[]) for n in range(80)])
    cli("run", "Go")
    cli("run", "Again")
    events = [json.loads(line) for line in cli("log", "--json").out.splitlines()]
    server = Server(cli)
    for skipped in (10, len(events) - 2, len(events) - 1, len(events)):
        rest = server.events("default", params={"after": events[skipped - 1]["position"], "follow": False})
        assert list(rest) == events[skipped:]
