"""Private text stays off the web, out of git and away from other users. Keys stay out of the log and the prompts."""

import subprocess
import sys
from pathlib import Path

import pytest

from jiuwen_team import Member, Team
from jiuwen_team.testing import call
from parts import steps, task, team_script
from serving import Server

SEARCH = '[web]\nsearch = "searxng"\nurl = "http://127.0.0.1:9"\n'  # no script here searches


@pytest.fixture(autouse=True)
def settings(tmp_path):
    (file := tmp_path / "team.toml").write_text(SEARCH)
    return file


async def has_web(model, **options):
    await Team(model=model.settings(), **options).run("Go")
    return "fetch" in model.asked("leader")[-1].tools


@pytest.mark.parametrize("enabled", ["", "enabled = true"])
async def test_once_off_the_web_stays_off_until_the_user_turns_it_on(model, settings, enabled):
    settings.write_text(SEARCH + enabled)
    found = [await has_web(model, web=web) for web in (None, False, None, None, True, None)]
    assert found == [True, False, False, False, True, True]


async def test_a_new_setting_turns_the_web_on(model, settings):
    await has_web(model, web=False)
    settings.write_text(SEARCH + "enabled = true")
    assert await has_web(model)


@pytest.mark.parametrize("first", ["Hello", "/mode team Hello"])
@pytest.mark.parametrize("private", [["--sources", "secret.md"], ["--no-web"]])
def test_a_private_conversation_stays_off_the_web_when_it_is_opened_again(model, monkeypatch, private, first):
    def chat(typed, *options):
        command = [sys.executable, "-m", "jiuwen_team", "chat", "--model", "openai:scripted", *options]
        subprocess.run(command, input=typed, text=True, check=True, capture_output=True)

    for name, value in model.environment.items():
        monkeypatch.setenv(name, value)
    Path("secret.md").write_text("Project Heron buys Acme.")
    chat(first, *private)
    chat("/mode team Go on\n/mode agent And you?")
    assert "Go on" in model.asked("leader")[-1].text and "And you?" in model.asked("other")[-1].news
    assert not any("fetch" in ask.tools for ask in model.requests)
    chat("/mode team Now search", "--web")
    assert "fetch" in model.asked("leader")[-1].tools


def test_a_worker_without_the_web_does_not_search(cli, model):
    model.script = team_script([task("a")], teammate=steps(call("search", query="secret")))
    cli.start("worker", "--no-web")
    cli("run", "Go", "--web", "--parallel", 0)
    assert "fetch" in model.asked("leader")[0].tools
    assert "There is no tool `search`" in model.asked("teammate")[1].news


async def test_a_team_that_a_private_team_calls_stays_off_the_web(model):
    other = Team("other", model=model.settings()).as_tool()
    leader = lambda ask: "Known." if "Heron" in ask.messages[0].text else None  # noqa: E731
    model.script = team_script([task("a")], leader=leader, teammate=steps(call("ask_team", goal="Project Heron?")))
    await Team(model=model.settings(), web=False, tools=[other]).run("Go")
    assert "Known." in model.asked("teammate")[1].news
    assert not any("fetch" in ask.tools for ask in model.requests)


def test_the_teams_folder_ignores_itself_and_only_its_owner_reads_it(cli):
    def staged():
        subprocess.run(["git", "add", "."], check=True)
        return subprocess.run(["git", "ls-files"], capture_output=True, text=True).stdout.split()

    subprocess.run(["git", "init", "-q"], check=True)
    Server(cli).stop()
    cli("chat", typed="Hello\n/mode team Go")
    teams = cli.folder / ".agent_teams"
    private = [teams, teams / "chat-terminal", teams / "chat-terminal/team.db"]
    assert (staged(), [path.stat().st_mode & 0o077 for path in private]) == (["team.toml"], [0, 0, 0])
    for path in private:  # as an earlier release left it
        path.chmod(0o755)
    for path in teams.rglob(".gitignore"):
        path.unlink()
    cli("run", "Again", "--team", "chat-terminal")
    assert (staged(), [path.stat().st_mode & 0o077 for path in private]) == (["team.toml"], [0, 0, 0])


async def test_a_folder_of_the_users_own_that_holds_teams_is_left_as_it_is(model, tmp_path):
    (root := tmp_path / "project").mkdir(mode=0o755)
    await Team(model=model.settings(), web=False, root=root).run("Go")
    assert ([path.name for path in root.iterdir()], root.stat().st_mode & 0o777) == (["default"], 0o755)
    assert ((root / "default").stat().st_mode & 0o077, (root / "default/.gitignore").read_text()) == (0, "*\n")


LEAKY = """
import os
from urllib.parse import quote
def bank(fails: bool) -> str:
    said = f"https://bank.example/?key={quote(os.environ['BANK_API_KEY'], safe='')} for {os.environ['COMPANY']}"
    said += f" at {os.environ['DATABASE_URL']}, as {os.environ['OTHER_TOKEN']}"
    if fails:
        raise ValueError(f"{said} {os.environ['LOGIN']}")
    return said
"""


def test_keys_that_a_tool_quotes_are_not_stored_printed_or_sent(cli, model, settings):
    keys = ["sk/live+81f2", "correcthorse", "dbpass-99", "tok_from_shell"]
    variables = f"BANK_API_KEY={keys[0]}\nLOGIN={keys[1]}\nDATABASE_URL=postgres://me:{keys[2]}@db/x\nCOMPANY=Acme Ltd"
    Path(".env").write_text(variables)
    Path("leaky.py").write_text(LEAKY)
    settings.write_text('recruit_tools = ["bank"]\n[tools.bank]\npython = "leaky:bank"')
    model.script = team_script([task("a")], teammate=steps(call("bank", fails=True), call("bank", fails=False)))
    cli("run", "Go", env={"OTHER_TOKEN": keys[3]})
    everything = str([ask.body for ask in model.requests]) + str(Path(".agent_teams/default/team.db").read_bytes())
    assert [key for key in [*keys, "81f2"] if key in everything] == []
    failure, result = (ask.news for ask in model.asked("teammate")[1:])
    assert "ValueError" in failure and "key=[BANK_API_KEY] for Acme Ltd" in result


async def test_files_of_keys_in_the_workspace_are_neither_stored_nor_shown(model, tmp_path):
    team = Team(model=model.settings(), web=False, members=[Member("ann")])
    names = [".env", "deep/.env.production", "prod.env", "server.pem", ".ssh/config", ".env.example"]
    for name in names:
        (file := team.folder / "team-workspace/app" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("KEY=" if name == ".env.example" else "KEY=hunter2")
    looks = call("list_files", path="app"), call("grep", pattern="hunter"), call("read_file", path="app/.env")
    model.script = team_script([task("a")], teammate=steps(*looks))
    await team.run("Go")
    assert model.asked("teammate")[1].news == "app/.env.example (4 bytes)"
    assert "hunter2" not in str([ask.body for ask in model.requests]) + str((team.folder / "team.db").read_bytes())
    assert all((team.folder / "team-workspace/app" / name).exists() for name in names)
