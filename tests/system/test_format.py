"""What users stored opens whole in every later release. Nothing in format_1/ is ever made again.

Release 2e29617 made `project.tar.xz`, and `printed.jsonl` is what its commands printed there. The project holds:

- the team `harbour`. Round 1 delivered a report with a chart, from two sources and a fetched page. One task failed
  once, and one was sent back in review. Round 2 was interrupted: `berth` is half done, and `dues` waits for approval.
- in the same team, the swarm threads `u7`, which was handed off, and `u9`, which waits for approval.
- the team `budget`, which paused on its token budget, and the conversation `ada`.
- team.toml and the tools in shop.py, each of which notes its calls in calls.txt.
"""

import asyncio
import json
import runpy
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import lxml.html
import nats
import pytest

from jiuwen_team import Member, Swarm, tool
from jiuwen_team.testing import call
from parts import Nats, done, finish, team_script

STORED = Path(__file__).parent / "format_1"
WORKSPACE = ".agent_teams/stored/team-workspace"
TEAMS = ("harbour", "budget")
everywhere = pytest.mark.parametrize("project", ["embedded", "nats", "by name"], indirect=True)


class Project:
    """The stored project, unpacked into the test's folder. With `url`, its teams live on that server."""

    def __init__(self, cli, url=None, by_name=False):
        self.cli, self.url, self.options = cli, url, ["--bus", url] if by_name else []
        with tarfile.open(STORED / "project.tar.xz") as archive:
            archive.extractall(cli.folder, filter="data")
        self.ids = {team: self.fact(team, "id") for team in TEAMS}
        self.records = {team: self.sql(team, "SELECT position, topic, data FROM records ORDER BY 1") for team in TEAMS}
        if url:
            for team in TEAMS:
                self.on_server(self._make_stream, team)
                self.sql(team, "UPDATE facts SET value = ? WHERE key = 'bus'", url)
        if by_name:
            shutil.rmtree(cli.folder / ".agent_teams")

    def __call__(self, *arguments, team="harbour", **options):
        return self.cli(*arguments, "--team", team, *self.options, **options)

    def database(self, team):
        return self.cli.folder / ".agent_teams" / team / "team.db"

    def sql(self, team, statement, *values):
        with closing(sqlite3.connect(self.database(team))) as database, database:
            return database.execute(statement, values).fetchall()

    def fact(self, team, key):
        return self.sql(team, "SELECT value FROM facts WHERE key = ?", key)[0][0]

    def on_server(self, action, *arguments):
        async def connected():
            async with await nats.connect(self.url) as client:
                return await action(client.jetstream(), *arguments)

        return asyncio.run(connected())

    async def _make_stream(self, jetstream, team):
        """Make the team's stream exactly as that release did."""
        id = self.ids[team]
        await jetstream.add_stream(
            name=f"JIUWEN_{id}", description=f"format 1, team {team}", subjects=[f"jiuwen.{id}.log.>"], storage="file"
        )
        for position, topic, data in self.records[team]:
            assert (await jetstream.publish(f"jiuwen.{id}.log.{topic}", data)).seq == position

    def formats(self, team="harbour"):
        """Return the formats that team.db and the stream declare."""
        found = {self.fact(team, "format")} if self.database(team).exists() else set()
        if self.url:
            stream = self.on_server(lambda jetstream: jetstream.stream_info(f"JIUWEN_{self.ids[team]}"))
            found.add(stream.config.description.removeprefix("format ").removesuffix(f", team {team}"))
        return found

    def append(self, topic, data):
        """Add a record to the log of `harbour`, as another release would."""
        if self.url:
            self.on_server(lambda jetstream: jetstream.publish(f"jiuwen.{self.ids['harbour']}.log.{topic}", data))
        else:
            self.sql("harbour", "INSERT INTO records (topic, data) VALUES (?, ?)", topic, data)

    def calls(self):
        """Return the calls that the tools have run since the project was stored."""
        return (self.cli.folder / "calls.txt").read_text().splitlines()[3:]


@pytest.fixture
def project(request, cli, tmp_path_factory):
    """The teams are `embedded`, or on `nats` with their folders, or on NATS alone and found `by name`."""
    if request.param == "embedded":
        yield Project(cli)
    else:
        with Nats(tmp_path_factory.mktemp("nats")) as server:  # its own, so that a name means one team
            yield Project(cli, server.url, by_name=request.param == "by name")


def differences(old, new, path):
    """Yield each place where `new` does not say what `old` said. It may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from differences(value, new.get(key, "(missing)"), f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for n, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path}[{n}]")
    elif old != new:
        yield f"{path}: {old!r:.80} is now {new!r:.80}"


def test_a_team_of_format_1_opens_whole_and_its_unfinished_round_goes_on(cli, model):
    (folder := cli.folder / ".agent_teams/stored").mkdir(parents=True)
    shutil.copy(STORED / "team.db", folder)

    def stored(*arguments):
        return cli(*arguments, "--team", "stored").out

    events = [json.loads(line) for line in stored("log", "--json").splitlines()]
    assert json.dumps([event["kind"] for event in events]) == (STORED / "kinds.json").read_text()
    assert stored("files", "a.md", "1") == "The harbour has 12 cranes [S1]."
    assert "- [1] harbour.md, Harbour (S1, 2027-01-03)" in (cli.folder / WORKSPACE / "artifacts/docs/a.md").read_text()
    assert "[lesson] 港口 (round 1)" in stored("memory")
    assert "desk -> tech: Login" in stored("log", "--thread", "u42")

    model.script = team_script([], teammate=done)
    result = json.loads(stored("resume", "--json"))
    assert (result["round"], result["status"], [task["attempts"] for task in result["tasks"]]) == (2, "done", [1, 1])
    assert [(ask.task, ask.step) for ask in model.asked("teammate")] == [("c", 1)]
    assert "Mind the tide" in model.asked("teammate")[0].news
    assert (cli.folder / WORKSPACE / "artifacts/docs/c.md").read_text() == "Half."


@everywhere
def test_the_commands_print_what_that_release_printed_and_reading_keeps_the_format(cli, project):
    lines = (STORED / "printed.jsonl").read_text("utf-8").replace("/var/tmp/example/.agent", f"{cli.folder}/.agent")
    cases = [json.loads(line) for line in lines.splitlines()]
    assert len(cases) == 15
    changed = []
    for case in cases:
        if case["command"] == "status":  # these two are advice, which may be worded anew
            del case["printed"][0]["waiting"], case["printed"][0]["leader"]
        if case["command"] == "log" and project.options:  # only a folder lists the swarm's threads, after the board
            board = {position for position, topic, _ in project.records[case["team"]] if topic == "board"}
            case["printed"] = [event for event in case["printed"] if event["position"] in board]
        out = project(*case["command"].split(), "--json", team=case["team"]).out
        printed = [json.loads(line) for line in out.splitlines()]
        changed += differences(case["printed"], printed, f"{case['team']}: {case['command']}")
    assert project("files", "show", "artifacts/docs/ships.md", 1).out == "A draft."

    project("export", "artifacts/reports/harbour.md", "--format", "html", "--output", "report.html")
    page = lxml.html.fromstring((cli.folder / "report.html").read_text("utf-8"))
    passages = [passage.text_content() for passage in page.xpath("//*[@class='passage']")]
    cited = ["The harbour has 12 cranes", "港口的货物吞吐量为860万吨", "Ships with a deep draught"]
    assert [words in passage for words, passage in zip(cited, passages, strict=True)] == [True] * 3
    assert [source[:15] for source in page.xpath("//img/@src")] == ["data:image/png;"]
    assert [project.formats(team) for team in TEAMS] == [{"1"}, {"1"}]
    assert not changed, "\n".join(changed)


@everywhere
def test_the_waiting_call_is_approved_and_the_round_goes_on_without_repeating_a_call(cli, model, project):
    def teammate(ask):
        if ask.task == "letter" and ask.step == 0:
            return call("search", query="货物吞吐量")
        return done(ask) if ask.task == "berth" else finish(ask)

    model.script = team_script([], teammate=teammate)
    project("approve")
    result = json.loads(project("resume", "--json").out)
    assert (result["round"], result["status"], result["answer"]) == (2, "done", "The answer.")
    assert [(task["status"], task["attempts"]) for task in result["tasks"]] == [("done", 1)] * 4
    asked = sorted((ask.task, ask.step) for ask in model.asked("teammate"))
    assert asked == [("berth", 1), ("dues", 1), ("letter", 0), ("letter", 1)]
    assert project.calls() == ["pay 30"]
    assert "Booked berth 4." in model.asked(task="berth")[0].news
    assert "Paid 30." in model.asked(task="dues")[0].news
    assert "[S2] papers/港口.md" in model.asked(task="letter")[1].news
    assert "Check the tide tables first." in model.asked(task="letter")[0].text
    assert [ask.step for ask in model.asked("leader")] == [1]
    assert (Path(result["workspace"]) / "artifacts/docs/berth.md").read_text() == "Half."


@everywhere
def test_a_round_that_paused_on_its_budget_goes_on_once_that_is_raised(model, project):
    assert "3,000 tokens" in project("resume", team="budget", status=3).err
    assert model.requests == []
    result = json.loads(project("resume", "--tokens", 100_000, "--json", team="budget").out)
    assert (result["status"], [ask.task for ask in model.asked("teammate")]) == ("done", ["t3"])
    assert result["usage"]["calls"] == 4 + len(model.requests)


@pytest.mark.parametrize("project", ["embedded", "nats"], indirect=True)
def test_the_swarms_threads_go_on_with_their_agent_and_their_state(model, project):
    shop = runpy.run_path("shop.py")
    agents = [Member("desk", tools=[shop["look_up"]]), Member("refunds", tools=[tool(shop["refund"], approval="user")])]
    swarm = Swarm(agents, name="harbour", state=shop["Case"], model=model.settings())
    model.script = lambda ask: f"I heard: {ask.news}"

    reply = swarm.reply_sync("No, thanks", thread="u7")
    assert (reply.agent, reply.text, reply.state.seen) == ("refunds", "I heard: No, thanks", ["O-7"])
    assert all(part in model.requests[0].text for part in ("Where is order O-7?", "要退款", "Shall I refund O-7?"))

    reply = asyncio.run(swarm.approve("u9"))
    assert (reply.agent, reply.text) == ("refunds", "I heard: Refunded O-9.")
    assert reply.state.model_dump() == {"seen": ["O-9"], "refunded": ["O-9"]}
    assert (project.calls(), len(model.requests)) == (["refund O-9"], 2)


@pytest.mark.parametrize("project", ["embedded", "nats"], indirect=True)
def test_the_conversation_keeps_its_mode_and_its_history(model, project):
    out = project("chat", "--thread", "ada", typed="/mode\n/status\n/mode agent Who am I?\n").out
    assert "Mode: team" in out and "Prepare the next call" in out
    (ask,) = model.requests
    assert all(part in ask.text for part in ("My name is Ada", "Hello, Ada.", "Who am I?"))


@everywhere
def test_the_first_write_raises_the_format_so_that_the_old_release_asks_for_an_upgrade(project):
    project("approve")
    assert (project.formats("harbour"), project.formats("budget")) == ({"2"}, {"1"})


@pytest.mark.parametrize("project", ["embedded", "by name"], indirect=True)
@pytest.mark.parametrize(
    ("record", "change", "verdict"),
    [
        ("event", lambda event: json.dumps(event | {"id": "new", "colour": "red"}), "newer"),
        ("event", lambda event: json.dumps(event | {"id": "new", "kind": "painted"}), "newer"),
        ("step", lambda link: json.dumps(link | {"step": link["step"] | {"colour": "red"}}), "newer"),
        ("event", lambda event: "\0\x7f{garbage", "damaged"),
        ("step", lambda link: "\0\x7f{garbage", "damaged"),
    ],
    ids=["event field", "event kind", "step field", "event garbage", "step garbage"],
)
def test_a_newer_releases_record_is_told_from_a_damaged_one(project, record, change, verdict):
    marker = {"event": b'"kind":"asked"', "step": b"Booked berth 4."}[record]
    topic, data = [(topic, data) for _, topic, data in project.records["harbour"] if marker in data][-1]
    project.append(topic, change(json.loads(data)).encode())
    said = project("log", "--task", "berth", status=1).err
    assert [word for word in ("newer", "damaged") if word in said] == [verdict]
