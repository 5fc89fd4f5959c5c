"""Members, their memory and skills, team skills, and temporary teams."""

import shutil
from pathlib import Path

import pytest

from jiuwen_bus.log.nats.connection import NatsConnection
from jiuwen_team import Member, UsageError
from jiuwen_team.testing import call
from parts import Latch, most_at_once, steps, task, team_script, until


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def price(ticker: str) -> float:
    """A share's price."""
    return 1.5


def secret() -> str:
    return "x"


async def test_a_member_is_defined_by_its_agent_file_and_stays_from_round_to_round(make_team, model):
    team = make_team(tools=[price])
    front = "\ufeff---\r\nRole: Follows markets\r\nmodel: cheap\r\neffort: low\r\ntools: price\r\n---\r\nAlways rhyme."
    put(team.folder / "workspaces/ann_workspace/AGENT.md", front)
    put(Path("team.toml"), f'[models.cheap]\nid = "openai:cheap"\nbase_url = "{model.url}/v1"')
    model.script = team_script([task("a", member="ann", outputs=[])], members=[{"name": "bob", "role": "Counts: well"}])
    await make_team(tools=[price]).run("Go")
    ask = model.asked("teammate")[0]
    assert (ask.body["model"], ask.body["reasoning_effort"], "price" in ask.tools) == ("cheap", "low", True)
    assert "You are ann. Follows markets" in ask.text and "Always rhyme." in ask.text
    await make_team(tools=[price]).run("Again")
    assert "- bob: Counts: well" in model.asked("leader")[-1].text


async def test_a_member_gets_only_its_own_tools_and_the_leader_grants_only_what_it_may(make_team, model):
    recruits = [{"name": "all-in", "role": ""}, {"name": "plain", "role": "", "tools": []}]
    tasks = [task(name, member=name) for name in ("all-in", "plain", "spy")]
    greedy = call("plan", members=[{"name": "x", "role": "", "tools": ["secret"]}], tasks=[task("x")])
    model.script = team_script([], leader=steps(greedy, call("plan", members=recruits, tasks=tasks)))
    await make_team(members=[Member("spy", tools=[secret])], tools=[price]).run("Go")
    assert "no grantable tool `secret`" in model.asked("leader")[1].news
    granted = {ask.task: {"price", "secret"} & ask.tools.keys() for ask in model.asked("teammate")}
    assert granted == {"all-in": {"price"}, "plain": set(), "spy": {"secret"}}
    model.script = team_script([task(name, member=name, outputs=[]) for name in ("all-in", "spy")])
    await make_team().run("With the grants withdrawn")
    granted = {ask.task: {"price", "secret"} & ask.tools.keys() for ask in model.asked("teammate")[3:]}
    assert granted == {"all-in": set(), "spy": set()}


async def test_a_members_memory_and_todo_list_come_back_to_it_alone_also_in_another_team(make_team, model, tmp_path):
    (own := tmp_path / "anns-folder").mkdir()
    put(own / "coding_memory/old.md", "".join(f"- Note {n} on nothing much.\n" for n in range(3000)))
    notes = call("write_file", path="~/memory/MEMORY.md", content="- Walruses need ice.") + call(
        "write_file", path="~/todo/list.md", content="- [ ] Count tusks"
    )
    members = [Member("ann", workspace=own), Member("bob")]
    model.script = team_script([task("a", member="ann")], teammate=steps(notes))
    await make_team("one", members=members).run("Go")
    assert (own / "memory/MEMORY.md").read_text() == "- Walruses need ice."
    model.requests.clear()
    model.script = team_script([task(name, member=name, description="On the walrus") for name in ("ann", "bob")])
    await make_team("two", members=members).run("Go")
    ann, bob = (model.asked(task=name)[0] for name in ("ann", "bob"))
    assert "Walruses need ice" in ann.text and "Count tusks" in ann.text and ann.size < 8000
    assert "Walruses" not in bob.text


async def test_prompts_hold_only_skills_names_and_one_added_in_mid_round_is_picked_up(make_team, model, caplog):
    team = make_team(members=[Member("ann")])
    skills, go = team.folder / "team-workspace/skills", Latch()
    put(skills / "broken/SKILL.md", "---\nname: [\n---")
    put(
        team.folder / "workspaces/ann_workspace/skills/own/SKILL.md",
        "---\nname: own\ndescription: Mine alone\n---\nOWN BODY",
    )

    async def teammate(ask):
        await go.opened()
        return call("read_file", path="skills/late/SKILL.md") if ask.task == "b" and not ask.step else None

    model.script = team_script(
        [task("a", member="ann"), task("b", "a", member="bob")],
        members=[{"name": "bob", "role": ""}],
        teammate=teammate,
    )
    async with team.start("Go") as job:
        await until(lambda: model.asked("teammate"))
        put(skills / "late/SKILL.md", "---\nname: late\ndescription: Came late\n---\nLATE BODY")
        await until(lambda: "file:team-workspace/skills/late/skill.md" in job.board.files)
        go.set()
    a, b, loaded = model.asked("teammate")
    assert "own (~/skills/own/SKILL.md): Mine alone" in a.text and "Mine alone" not in b.text
    assert "Came late" in b.text and "BODY" not in a.text + b.text and "LATE BODY" in loaded.news
    assert "research-report" in model.asked("leader")[0].system and "research-report" not in a.text
    assert "skills/broken/SKILL.md" in caplog.text


@pytest.fixture
def debate(tmp_path):
    roles = "roles:\n- {id: pro, purpose: Argues for, tools: [price, secret]}\n- {id: con, purpose: Argues against}"
    put(
        tmp_path / "debate/SKILL.md",
        f"---\nname: debate\ndescription: Two sides\nkind: swarm-skill\n{roles}\n---\nHold a debate.",
    )
    put(tmp_path / "debate/roles/pro.md", "Be fervent.")
    put(tmp_path / "debate/workflow.md", "Pro speaks first.")
    bind = "| Item | Limit |\n|---|---|\n| `max_parallel_teammates` | 1 |\n"
    bind += "| `total_token_budget` | 6k tokens |\n| total_wall_clock_budget | 1.5 h |"
    put(tmp_path / "debate/bind.md", bind)
    return tmp_path / "debate"


@pytest.mark.parametrize("named_by", ["user", "leader"])
async def test_a_team_skill_brings_its_members_and_its_limits(make_team, model, debate, named_by):
    team = make_team(tools=[price])
    shutil.copytree(debate, team.folder / "team-workspace/skills/debate")
    tasks = [task(f"t{n}", member="pro") for n in range(12)]
    model.script = team_script(tasks, **({"skill": "debate"} if named_by == "leader" else {}))
    async with team.start("Go", skill="debate" if named_by == "user" else None) as job:
        most = most_at_once([event async for event in job.events()])
    result = await job.result()
    ask = model.asked("teammate")[0]
    assert ("Pro speaks first" in model.asked("leader")[0].text) == (named_by == "user")
    assert ("Be fervent." in ask.text, "price" in ask.tools, "secret" in ask.tools) == (True, True, False)
    assert (most, result.status, "6,000 tokens" in result.reason) == (1, "unfinished", True)
    assert (await make_team(tools=[price], limits={"tokens": 10**6}).resume()).status == "done"


async def test_an_unknown_skill_starts_no_round(team):
    with pytest.raises(UsageError, match="research-report"):
        await team.run("Go", skill="nothing")


def test_skills_are_added_and_listed(cli, debate):
    cli("skills", "add", debate)
    assert cli("skills").out.splitlines()[0] == "debate (team skill): Two sides"
    assert (cli.folder / ".agent_teams/default/team-workspace/skills/debate/roles/pro.md").exists()
    assert "no skill" in cli("skills", "add", debate / "roles", status=2).err


async def test_a_temporary_team_can_be_resumed_and_leaves_only_its_deliverables(make_team, model, bus, tmp_path):
    go, name = Latch(), tmp_path.name
    model.script = team_script([task("a")], teammate=lambda ask: go.opened())
    with pytest.raises(InterruptedError):
        async with make_team(name, temporary=True).start("Go"):
            await until(lambda: model.asked("teammate"))
            raise InterruptedError
    go.set()
    result = await make_team(name, temporary=True).resume()
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == result.files
    assert [path.name for path in tmp_path.iterdir()] == [f"{name}-deliverables"]
    assert (result.files[0].read_text(), model.asked("extractor")) == ("Text of a.", [])
    if bus != "embedded":
        server = await NatsConnection.connect(bus)
        assert name not in [team.name for team in await server.teams()]
        await server.close()


def test_a_temporary_team_reads_the_single_agents_memory_and_cannot_write_it(cli, model):
    note = steps(call("write_file", path="~/memory/MEMORY.md", content="The user is vegan."))
    scribble = steps(call("write_file", path="~/memory/MEMORY.md", content="Overwritten"))
    model.script = team_script([task("a")], members=[{"name": "agent", "role": ""}], teammate=scribble, other=note)
    cli("chat", "--temporary", typed="Remember my diet\n/mode team Plan a menu\n")
    assert "The user is vegan." in model.asked("leader")[0].text
    assert [path.read_text() for path in cli.folder.rglob("MEMORY.md")] == ["The user is vegan."]


async def test_front_matter_is_read_as_people_type_it_and_a_slip_in_a_key_is_named(team, model):
    file = team.folder / "workspaces/ann_workspace/AGENT.md"
    put(file, "---\nname: ann\ncolor: red\nrole：比较厂商  # note: in Chinese\n---\nBe brief.")
    put(team.folder / "team-workspace/skills/s/SKILL.md", "---\nname: s\ndescription: Use when: writing\n---\nDo it.")
    await team.run("Go")
    assert all(part in model.asked("leader")[0].text for part in ("ann: 比较厂商 (", "Use when: writing"))
    put(file, "---\nmodle: openai:other\n---")
    with pytest.raises(UsageError, match=r"`modle`. The nearest known key is `model`"):
        await team.run("Again")
