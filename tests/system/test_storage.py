"""The log grows by what changed, `prune` frees what is old, and no team fills a server that others share."""

import asyncio
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from jiuwen_bus.connect import connection_to
from jiuwen_bus.log.nats.connection import NatsConnection, stream_name
from jiuwen_team import Member, Swarm, Task, Team, TeamError, UsageError, tool
from jiuwen_team.client import TeamClient
from jiuwen_team.config.options import TeamOptions
from jiuwen_team.resources.workspace import editing
from jiuwen_team.testing import call
from jiuwen_teammate.retrieval.library import Library
from parts import Latch, Nats, done, log_bytes, read, steps, task, team_script, until, write

MB = 1_000_000
SIZES = {"huge.bin": 30 * MB, "one.bin": 4 * MB, "two.bin": 4 * MB, "three.bin": 4 * MB}
ONE = [Task(id="a", title="A", description="Do a.")]


def noise(size, seed=0):
    """Text that does not compress much."""
    return random.Random(seed).randbytes(size // 2).hex(" ", 50)[:size]


def client_of(team):
    return TeamClient(team.name, TeamOptions())


def put(team, path, data):
    (file := team.folder / "team-workspace" / path).parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    return file


async def stream_bytes(bus, folder):
    with closing(sqlite3.connect(folder / "team.db")) as database:
        (id,) = database.execute("SELECT value FROM facts WHERE key = 'id'").fetchone()
    async with connection_to(bus) as connection:
        return (await connection.jetstream.stream_info(stream_name(id))).state.bytes


async def test_appends_to_a_large_file_cost_what_they_add(team, model):
    appends = sum((call("append_file", path="big.txt", content=f"{n:07}\n") for n in range(1, 40)), call("list_files"))
    model.script = team_script([], teammate=steps(appends, done))
    put(team, "big.txt", (start := noise(MB)).encode())
    await team.run("Go", tasks=ONE)
    assert read(team, "big.txt") == start + "".join(f"{n:07}\n" for n in range(1, 40))
    assert MB < log_bytes(team.folder) < 1.2 * MB
    files = client_of(team).files
    assert len(await files.history("big.txt")) == 40
    assert (await files.read("big.txt", 18))[1].decode() == start + "".join(f"{n:07}\n" for n in range(1, 18))


async def test_a_download_into_the_workspace_becomes_one_version(make_team, model):
    team, latch, chunk = make_team(), Latch(), random.Random(1).randbytes

    async def teammate(ask):
        await latch.opened()

    model.script = team_script([], teammate=teammate)
    async with team.start("Go", tasks=ONE) as job:
        put(team, "first.txt", b"Once this is taken in, the folder is being watched.")
        await until(lambda: "file:team-workspace/first.txt" in job.board.files)
        with put(team, "data.bin", chunk(14 * MB)).open("ab", buffering=0) as download:
            for n in range(3):  # each small file shows that the watch has looked at the folder again
                download.write(chunk(MB))
                put(team, f"{n}.txt", b"A note")
                await until(lambda n=n: f"file:team-workspace/{n}.txt" in job.board.files)
        latch.set()
    assert [version.size for version in await client_of(team).files.history("data.bin")] == [17 * MB]


async def test_a_source_keeps_its_original_and_so_does_each_passage_of_it(make_team, model):
    Path("harbour.csv").write_bytes(original := "port;cranes\r\nKöln;12\r\n".encode("cp1252"))
    model.script = team_script([task("a", description="Cranes of the port")])
    await (team := make_team(sources=["harbour.csv"])).run("Go")
    async with editing(team.folder) as workspace:
        live = workspace.files.live
        source = (await Library(live, None).manifest())["harbour.csv"]
        assert await live.log.blobs.get(source.original) == original
        assert [line.passage.original for line in live.board.ledger] == [source.original]


@pytest.fixture
async def old_team(make_team, model):
    """Two rounds. The first one's report cites a source that is gone since, beside a large source that it does not."""
    Path("cited.md").write_text("# Harbour\nThe harbour has 12 cranes.")
    Path("unused.txt").write_text(noise(MB // 5, 1))
    team = make_team(sources=["cited.md", "unused.txt"])
    report = task("report", description="Count the cranes of the harbour")
    model.script = team_script([report], teammate=lambda ask: write(ask, "The harbour has 12 cranes [S1].") + done(ask))
    await team.run("One")
    client = client_of(team)
    for seed, source in ((2, "cited.md"), (3, "unused.txt")):
        put(team, "data.txt", noise(MB, seed).encode())
        await client.sources.forget(source)
    put(team, "data.txt", (noise(MB, 3) + "and more").encode())
    model.script = team_script([task("b")])
    await make_team().run("Two")
    return team


async def test_prune_asks_first_frees_the_space_and_keeps_what_a_report_cites(old_team, make_team, cli, bus, model):
    def command(*arguments, **options):
        return asyncio.to_thread(cli, *arguments, **options)

    folder = old_team.folder
    before = log_bytes(folder)
    assert before > 2.3 * MB
    for answer in ("n\n", ""):
        refused = await command("prune", typed=answer, status=2)
        assert "Go on?" in refused.err and "Nothing was dropped" in refused.err
    assert log_bytes(folder) == before

    assert "Dropped" in (await command("prune", typed="y\n")).out
    assert MB < (folder / "team.db").stat().st_size < 1.3 * MB
    assert bus == "embedded" or await stream_bytes(bus, folder) < 1.3 * MB
    assert "nothing to drop" in (await command("prune")).out
    assert "failed" not in (await command("doctor")).out

    client = client_of(old_team)
    assert [version.number for version in await client.files.history("data.txt")] == [3]
    assert (await client.files.read("data.txt"))[1].decode() == noise(MB, 3) + "and more"
    with pytest.raises(UsageError, match=r"Version 1 of data\.txt was pruned"):
        await client.files.read("data.txt", 1)
    assert (
        "The harbour has 12 cranes."
        in (await client.files.export("report.md", "html"))[1].decode().partition("References")[2]
    )
    assert ((await client.status(1)).goal, (await client.task("b")).attempts[0].number) == ("One", 1)
    assert (await client.task("report", round=1)).attempts == []

    put(old_team, "data.txt", noise(MB, 2).encode())  # what was dropped can be stored again
    assert (await make_team().redo("b")).status == "done"
    assert (await client.files.read("data.txt"))[1].decode() == noise(MB, 2)


async def test_a_pruned_team_moves_between_buses_and_is_copied_by_name(old_team, bus, nats, tmp_path, model):
    await client_of(old_team).maintenance.prune(1, lambda plan: True)
    await old_team.move("embedded")
    with Nats(tmp_path / "other") as other:
        for home in (nats.url, "embedded", other.url):
            await old_team.move(home)
        assert await stream_bytes(other.url, old_team.folder) < 1.3 * MB
        afar = Team(model=model.settings(), bus=other.url, web=False, root=tmp_path / "afar")
        assert (await afar.redo("b")).status == "done"
        assert read(afar, "data.txt") == noise(MB, 3) + "and more"


@pytest.mark.parametrize("bus", ["nats"], indirect=True)
async def test_another_machines_copy_drops_what_was_pruned(old_team, bus, tmp_path, model):
    with closing(sqlite3.connect(old_team.folder / "team.db")) as database:
        (id,) = database.execute("SELECT value FROM facts WHERE key = 'id'").fetchone()

    async def elsewhere(name):
        team = Team(id, model=model.settings(), bus=bus, web=False, root=tmp_path / name)
        assert (await team.resume()).goal == "Two"
        return log_bytes(team.folder)

    assert await elsewhere("early") > 2.3 * MB
    await client_of(old_team).maintenance.prune(1, lambda plan: True)
    assert MB < await elsewhere("early") < 1.3 * MB
    assert MB < await elsewhere("late") < 1.3 * MB


async def test_prune_keeps_as_many_versions_and_rounds_as_it_is_told(old_team):
    client = client_of(old_team)
    plan = await client.maintenance.prune(2, lambda plan: True)
    assert (plan.rounds, [version.number for version in await client.files.history("data.txt")]) == (0, [2, 3])
    assert (await client.task("report", round=1)).attempts


async def test_prune_leaves_a_team_that_is_at_work_or_has_changed_meanwhile(old_team, make_team, model, cli):
    client, before, latch = client_of(old_team), log_bytes(old_team.folder), Latch()

    def after_a_restore(plan):
        return cli("files", "restore", "data.txt", 1)

    with pytest.raises(UsageError, match="changed meanwhile"):
        await client.maintenance.prune(1, after_a_restore)
    model.script = team_script([task("c")], teammate=lambda ask: latch.opened())
    async with make_team().start("Three"):
        with pytest.raises(UsageError, match="is busy"):
            await client.maintenance.prune(1, lambda plan: True)
        latch.set()
    assert log_bytes(old_team.folder) > before
    assert (await client.files.read("data.txt"))[1].decode() == noise(MB, 2)


async def test_a_swarms_thread_goes_on_after_a_prune(model, bus):
    model.script = lambda ask: f"Reply to {len(ask.messages)} messages"
    swarm = Swarm([Member("desk")], model=model.settings(), bus=bus)
    for n in range(3):
        await swarm.reply(f"Message {n}")
    plan = await TeamClient("default", TeamOptions()).maintenance.prune(1, lambda plan: True)
    assert plan.rounds == 2
    assert (await swarm.reply("One more")).text == "Reply to 7 messages"


async def test_a_large_file_does_not_fill_a_server_that_other_teams_share(model, tmp_path, caplog):
    with Nats(tmp_path / "small", storage="20MB") as server:
        greedy, modest = (
            Team(name, model=model.settings(), bus=server.url, web=False) for name in ("greedy", "modest")
        )
        model.script = team_script([task("a")])
        files = {name: put(greedy, name, random.Random(name).randbytes(size)) for name, size in SIZES.items()}
        assert (await greedy.run("Go")).status == "done"
        kept = [file.path for file in await client_of(greedy).files.all() if file.path in SIZES]
        assert len(kept) == 2 and "huge.bin" not in kept
        assert "huge.bin stays on disk" in caplog.text
        assert {name: file.stat().st_size for name, file in files.items()} == SIZES

        put(modest, "data.bin", random.Random(0).randbytes(4 * MB))
        assert (await modest.run("Go")).status == "done"
        assert len(await client_of(modest).files.history("data.bin")) == 1


@pytest.mark.parametrize("citation", ["[S1-S3]", "[S1, 2]", "[s2]", "[Ｓ2]"])
async def test_prune_keeps_what_a_persons_file_cites_however_it_is_spelled(citation, model):
    for name in "abc":
        Path(f"{name}.md").write_text(f"The harbour {name} has cranes.")
    model.script = team_script([task("a", description="Cranes of each harbour")])
    team = Team(model=model.settings(), web=False, sources=["a.md", "b.md", "c.md"])
    await team.run("One")
    client = client_of(team)
    put(team, "mine.md", f"There are cranes {citation}.".encode("utf-16"))
    for name in "abc":
        await client.sources.forget(f"{name}.md")
    model.script = team_script([])
    await Team(model=model.settings(), web=False).run("Two")
    before = await client.files.export("mine.md", "html")
    assert (await client.maintenance.prune(1, lambda plan: True)).drops
    assert b"has cranes" in before[1] and await client.files.export("mine.md", "html") == before


async def test_a_pruned_version_that_is_still_on_a_disk_is_not_taken_for_an_edit(team, model):
    """As on a second machine, whose leader was killed before it had noted what it put there."""
    client = client_of(team)
    put(team, "a.txt", b"One")
    await team.run("Go")
    notes = (notes_file := team.folder / ".run/checkout.json").read_bytes()
    for text in (b"Two", b"Three"):
        put(team, "a.txt", text)
        await team.resume()
    await client.maintenance.prune(1, lambda plan: True)
    file = put(team, "a.txt", b"Two")
    notes_file.write_bytes(notes)
    await team.resume()
    assert (file.read_bytes(), len(await client.files.history("a.txt"))) == (b"Three", 1)


@pytest.mark.parametrize("bus", ["nats"], indirect=True)
@pytest.mark.parametrize("deletions", range(0, 12, 2))
async def test_a_prune_that_is_cut_short_harms_nothing_and_the_next_finishes_it(deletions, team, monkeypatch):
    client, real, left = client_of(team), NatsConnection.delete_record, iter(range(deletions))
    first, other = noise(30_000, 1), noise(30_000, 2)
    versions = [first, first + "a", first + "ab", first + "abc", other]

    async def write_all(texts):
        async with editing(team.folder) as workspace:
            for text in texts:
                await workspace.files.put("team-workspace/a.txt", text.encode(), "user")

    async def delete(*arguments):
        if next(left, None) is None:
            raise TeamError("The connection is lost.")
        await real(*arguments)

    await team.run("One")
    await team.run("Two")
    await write_all([*versions, *(other + "x" * n for n in range(1, 8)), noise(30_000, 3)])
    with monkeypatch.context() as patch, pytest.raises(TeamError, match="is lost"):
        patch.setattr(NatsConnection, "delete_record", delete)
        await client.maintenance.prune(1, lambda plan: True)
    await write_all(later := [*versions[::-1], *(first + "y" * n for n in range(1, 20))])
    await client.maintenance.prune(len(later), lambda plan: True)
    history = await client.files.history("a.txt")
    assert [(await client.files.read("a.txt", version.number))[1].decode() for version in history] == later


async def test_a_swarm_that_is_held_open_can_be_resumed_after_several_prunes(model, bus):
    @tool(approval="user")
    def refund() -> str:
        return "Refunded."

    model.script = lambda ask: call("refund") if ask.news == "Refund" else f"Re: {ask.news}"
    agents, client = [Member("desk", tools=[refund])], TeamClient("default", TeamOptions())
    async with Swarm(agents, model=model.settings(), bus=bus) as swarm:
        await swarm.reply("Hello")
        await swarm.answer("A person says hello.")
        for _ in range(2):
            await client.maintenance.prune(1, lambda plan: True)
        assert (await swarm.reply("Refund")).status == "waiting"
    assert (await Swarm(agents, model=model.settings(), bus=bus).approve()).text == "Re: Refunded."


async def test_what_prune_frees_on_a_server_can_be_used_again(model, tmp_path):
    with Nats(tmp_path / "small", storage="12MB") as server:
        team = Team(model=model.settings(), bus=server.url, web=False)
        client = client_of(team)
        for n in range(8):
            put(team, "big.bin", data := random.Random(n).randbytes(2 * MB))
            await team.run(f"Round {n}")
            await client.maintenance.prune(1, lambda plan: True)
            assert (await client.files.read("big.bin"))[1] == data
        on_disk = sum(file.stat().st_size for file in server.folder.rglob("*.blk"))
        assert 2 * MB < on_disk < 10 * MB, on_disk
