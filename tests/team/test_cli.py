import contextlib
import json
import os
import pty
import re
import subprocess
import sys
import tomllib

import pytest

from jiuwen_team.config.settings import Settings
from jiuwen_team.testing import call, fail
from parts import Latch, done, free_port, hang, steps, task, team_script, wait_until, write


def test_results_go_to_stdout_progress_to_stderr_and_inspection_needs_no_model(cli, model, bus):
    entry = {"kind": "decision", "title": "Tone", "text": "Plain."}
    model.script = team_script(
        [task("a")],
        teammate=steps(write, lambda ask: write(ask, "Better \x1b[2Jtext.") + done(ask)),
        leader=steps(None, "The \x1b]0;title\x07answer."),
        extractor=lambda ask: call("update_memory", add=[entry]),
    )
    cli.environment["JIUWEN_TEAM_LANGUAGE"] = "en"
    run = cli("run", "-", "--team", "调研", "--bus", bus, typed="\ufeff写一份关于电动汽车的报告\r\n")
    assert run.out == "The ]0;titleanswer.\n\nFiles:\n  .agent_teams/调研/team-workspace/artifacts/docs/a.md\n"
    assert "a: generalist starts" in run.err and "Round 1 is done (tasks: 1 done; 5 calls" in run.err
    cli.environment.clear()

    def show(*arguments):
        return cli(*arguments, "--team", "调研", model=None).out

    assert "调研" in show("teams") and "写一份关于电动汽车的报告" in show("status")
    assert "generalist wrote artifacts/docs/a.md" in show("log")
    assert "complete_task" in show("log", "--task", "a")
    assert "[decision] Tone (round 1)\nPlain." in show("memory")
    assert "artifacts/docs/a.md  (version 2, 16 bytes, by generalist for task a" in show("files")
    assert "-Text of a.\n+Better" in show("files", "diff", "a.md")
    show("files", "restore", "a.md", "1")
    assert show("files", "history", "a.md").splitlines()[2].startswith("version 3, 10 bytes, by user")
    assert (
        (cli.folder / ".agent_teams/调研/team-workspace/artifacts/docs/a.md").read_text()
        == show("files", "a.md")
        == "Text of a."
    )
    assert not any(b"sk-scripted" in path.read_bytes() for path in cli.folder.rglob("*") if path.is_file())


def test_json_is_one_object_whose_usage_includes_the_extraction(cli, model):
    model.script = team_script([task("a"), task("b")], teammate=lambda ask: fail(400) if ask.task == "b" else None)
    result = cli.json("run", "Go", status=3)
    assert (
        result.items()
        >= {"team": "default", "round": 1, "status": "partial", "artifacts": ["artifacts/docs/a.md"]}.items()
    )
    assert result["tasks"][1].items() >= {"id": "b", "status": "failed", "member": "generalist", "attempts": 3}.items()
    tokens = {"input_tokens": model.input_tokens, "cached_tokens": 0, "output_tokens": model.output_tokens}
    assert result["usage"] == {"calls": 4, **tokens, "estimated_tokens": 0, "cost_usd": None}


@pytest.mark.parametrize(
    ("arguments", "settings", "status", "named"),
    [
        (["run", "  "], None, 2, "goal is empty"),
        (["run", "Go", "--team", "../x"], None, 2, "cannot be called"),
        (["run", "Go", "--model", "gpt"], None, 2, "anthropic:ID"),
        (["run", "Go", "--sources", "nowhere"], None, 2, "does not exist"),
        (["run", "Go", "--parallel", "-1"], None, 2, "parallel"),
        (["run", "Go", "--bus", "http://x"], None, 2, "nats://"),
        (["run", "Go", "--bus", "nats://me:hunter2@127.0.0.1:{port}"], None, 1, "Cannot reach the bus at nats://127"),
        (["run", "Go", "--config", "none.toml"], None, 2, "none.toml"),
        (["run", "Go", "--bus", "nats:/127.0.0.1:{port}"], None, 2, "such as nats://"),
        (["export", "--format", "pdf", "-o", "a.docx"], None, 2, "does not fit the name a.docx"),
        (["run", "Go"], "model = ", 2, "not valid TOML"),
        (["run", "Go"], "```toml\n[limits]\n```", 2, "Remove the ``` lines"),
        (["run", "Go"], 'sources = ["C:\\Users"]', 2, "in single quotes"),
        (["run", "Go"], "sources = [“a”]", 2, "plain ASCII"),
        (["run", "Go"], "[limits]\nparalel = 2", 2, "`limits.paralel`. The nearest known key is `parallel`"),
        (["run", "Go"], '[models.x]\nid = "openai:x"\napi_key = "hunter2"', 2, "`api_key_env`"),
        (["run", "Go"], '[members.a]\ntools = ["nothing"]', 2, "no tool `nothing`"),
        (["run", "Go"], "[members.leader]", 2, "reserved"),
        (["resume"], None, 2, "no team `default`"),
        (["status", "--team", "ev"], None, 2, "no team `ev`"),
        (["stop"], None, 2, "no team"),
    ],
)
def test_bad_input_gets_one_clear_line_and_leaves_nothing(cli, arguments, settings, status, named):
    if settings:
        (cli.folder / "team.toml").write_text(settings)
    refused = cli(*(argument.format(port=free_port()) for argument in arguments), status=status)
    assert (refused.out, refused.err.count("\n")) == ("", 1)
    assert named in refused.err and "hunter2" not in refused.err
    assert not (cli.folder / ".agent_teams").exists()


def test_a_wrong_key_is_not_printed_and_the_goal_is_kept(cli, model):
    model.script = lambda ask: fail(401, f"Incorrect API key provided: {ask.key}")
    refused = cli("run", "Go", status=2)
    assert "OPENAI_API_KEY" in refused.err and "sk-" not in refused.err
    model.script = team_script([])
    assert cli.json("resume")["goal"] == "Go"


def test_with_no_model_named_the_provider_whose_key_is_set_is_used(cli, model):
    keys, cli.environment = cli.environment, {}
    assert "local:" in cli("run", "Go", model=None, status=2).err
    (cli.folder / ".env").write_text("".join(f"{k}={v}\r\n" for k, v in keys.items() if "ANTHROPIC" in k), "utf-8-sig")
    cli("run", "Go", model=None)
    assert (model.requests[0].api, model.requests[0].body["model"][:7]) == ("messages", "claude-")


def test_a_round_is_steered_from_another_terminal(cli, model, bus):
    model.script = team_script([task("a"), task("b")], teammate=lambda ask: hang() if ask.task == "b" else None)
    run = cli.start("run", "Go", "--bus", bus, "--review-plan", "--json")
    wait_until(lambda: model.answered)
    wait_until(lambda: "asks you: The plan" in cli("status").out)
    cli("approve")
    wait_until(lambda: "held by generalist" not in cli("files").out and "done      a" in cli("status").out)
    assert "will be done again" in cli("redo", "a", "Longer").out
    wait_until(lambda: len(model.asked(task="a")) == 2)
    assert "busy" in cli("run", "Go", status=2).err
    cli("stop")
    assert json.loads(cli.finish(run, 1).out)["status"] == "stopped"
    assert "No round is under way" in cli("send", "Hello", status=2).err


def test_a_terminal_gets_a_live_board(cli, model):
    screen, go = bytearray(), Latch()
    model.script = team_script([task("makers", title="[red]Makers")], teammate=lambda ask: go.opened())
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "jiuwen_team", "run", "Go", "--model", "openai:scripted", "--no-web"]
    environment = {**os.environ, **cli.environment, "TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=theirs
    ) as run:
        os.close(theirs)
        while not re.search(
            r"makers.*running.*generalist.*\[red\]Makers.*0 of 1 tasks done · 1 call",
            screen.decode(errors="ignore"),
            re.S,
        ):
            screen += os.read(ours, 4096)
        go.set()
        with contextlib.suppress(OSError):
            while os.read(ours, 4096):
                pass
        assert run.stdout.read().startswith(b"The answer.")
    os.close(ours)


def test_init_writes_settings_whose_every_example_is_valid(cli):
    cli("init")
    text = (cli.folder / "team.toml").read_text()
    assert tomllib.loads(text) == {}
    settings = Settings.model_validate(tomllib.loads(re.sub(r"^# (?=\[|\w+ = )", "", text, flags=re.M)))
    assert settings.limits.model_dump() == Settings().limits.model_dump()
    assert "exists already" in cli("init", status=2).err


def test_doctor_checks_the_model_and_the_bus(cli, model, nats):
    assert re.search(r"ok +model: openai:scripted answers.*\nok +bus: nats://", cli("doctor", "--bus", nats.url).out)
    model.script = lambda ask: fail(401)
    assert re.search(
        r"failed +model.*key.*\nfailed +bus", cli("doctor", "--bus", f"127.0.0.1:{free_port()}", status=2).out
    )


def test_memory_is_added_searched_and_forgotten(cli):
    cli("run", "Hi")
    cli("memory", "add", "Context", "客户", "客户在上海，偏好简短的报告")
    cli("memory", "add", "lesson", "Units", "Use metric units")
    assert [entry["title"] for entry in cli.json("memory", "search", "上海")] == ["客户"]
    assert "Did you mean `Units`" in cli("memory", "forget", "Unit", status=2).err
    cli("memory", "forget", "units")
    assert [entry["title"] for entry in cli.json("memory")] == ["客户"]
    assert "user removed [lesson] Units" in cli("memory", "history").out


def test_doctor_goes_on_past_a_tool_that_cannot_be_loaded(cli, tmp_path):
    (tmp_path / "team.toml").write_text('[tools.a]\npython\xa0= "nowhere:a"\n[tools.b]\npython = "os:getcwd"', "utf-8")
    assert re.search(r"ok +model.*failed +tool a.*nowhere.*ok +tool b.*extra serve", cli("doctor", status=2).out, re.S)


def test_a_run_with_no_key_leaves_no_team(cli, tmp_path):
    keyless = {"OPENAI_BASE_URL": "", "OPENAI_API_KEY": ""}
    assert "needs a key" in cli("run", "Go", env=keyless, status=2).err
    assert not (tmp_path / ".agent_teams").exists()
