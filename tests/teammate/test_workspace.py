import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jiuwen_team import Member
from jiuwen_team.resources.workspace import editing
from jiuwen_team.testing import call
from jiuwen_teammate.workspace.paths import FileRefused, locate
from parts import Latch, done, read, steps, task, team_script, until, write


def free(id, *depends_on, **more):
    return task(id, *depends_on, outputs=[], **more)


def by_task(**scripts):
    return lambda ask: scripts[ask.task](ask) if ask.task in scripts else None


async def results_of(team, model, *calls, **spec):
    """What a teammate is told for each of these replies."""
    model.requests.clear()
    model.script = team_script([free("t", **spec)], teammate=steps(*calls))
    await team.run("Go")
    return [ask.news for ask in model.asked(task="t")[1:]]


async def authors(team, path):
    async with editing(team.folder) as workspace:
        return [(version.author, version.task) for version in await workspace.versions(path)]


async def test_write_append_edit_read_list_and_grep(team, model):
    *_, text, listing, found = await results_of(
        team,
        model,
        call("write_file", path="notes/甲.md", content="one\r\n"),
        call("append_file", path="./notes/甲.md", content="two £5\n"),
        call("edit_file", path="notes\\甲.md", old="one", new="1")
        + call("edit_file", path="NOTES/甲.md", old="two", new="2"),
        call("read_file", path="team-workspace/notes/甲.md"),
        call("list_files", path="notes"),
        call("grep", pattern="£\\d", path="notes"),
    )
    assert (text, listing, found) == ("1\r\n2 £5\r\n", "notes/甲.md (10 bytes)", "notes/甲.md:2: 2 £5")
    assert await authors(team, "notes/甲.md") == [("generalist", "t")] * 4


@pytest.mark.parametrize(
    "path", ["../secret.txt", "{outside}/secret.txt", "a/../../team.db", "link/secret.txt", "leak.txt", "~/../x"]
)
async def test_tools_cannot_leave_the_workspace(team, model, tmp_path, path):
    await team.run("Hello")
    (outside := tmp_path / "outside").mkdir()
    for folder in (outside, team.folder):
        (folder / "secret.txt").write_text("hunter2")
    (team.folder / "team-workspace/link").symlink_to(outside)
    (team.folder / "team-workspace/leak.txt").symlink_to(outside / "secret.txt")
    path = path.format(outside=outside)
    calls = call("read_file", path=path), call("grep", pattern="hunter"), call("write_file", path=path, content="x")
    results = await results_of(team, model, *calls)
    assert "hunter2" not in "".join(results)
    assert "Wrote" not in results[2]
    assert (outside / "secret.txt").read_text() == (team.folder / "secret.txt").read_text() == "hunter2"


@given(
    st.lists(st.sampled_from(["..", ".", "/", "\\", "a", "~", " ", "C:", "\0", "team-workspace", "．．"])).map("".join)
)
def test_no_spelling_of_a_path_leads_outside(path):
    try:
        located = locate(path, "m")
    except FileRefused:
        return
    assert os.path.normpath(located) == located
    assert (located + "/").startswith(("team-workspace/", "workspaces/m_workspace/"))


async def test_a_write_based_on_an_old_read_is_refused(team, model):
    async def after_b(ask):
        await until(lambda: len(model.asked(task="b")) == 3)
        return call("write_file", path="x.md", content="from a")

    async def after_a_has_read(ask):
        await until(lambda: len(model.asked(task="a")) == 2)
        return call("write_file", path="X.md", content="from b")

    look = call("read_file", path="x.md")
    teammate = by_task(a=steps(look, after_b), b=steps(look, after_a_has_read))
    model.script = team_script(
        [task("first", outputs=["x.md"]), free("a", "first"), free("b", "first")], teammate=teammate
    )
    await team.run("Go")
    assert "read it first" in model.asked(task="a")[2].news
    assert read(team, "x.md") == "from b"


async def test_a_file_that_was_never_read_cannot_be_replaced_even_after_an_append(team, model):
    await results_of(team, model, call("write_file", path="x.md", content="old"))
    blind = call("write_file", path="x.md", content="new")
    results = await results_of(team, model, blind, call("append_file", path="x.md", content="+"), blind)
    assert ["read it first" in result for result in results] == [True, False, True]
    assert read(team, "x.md") == "old+"


async def test_a_running_task_holds_its_outputs_until_it_ends(team, model):
    async def holder(ask):
        await until(lambda: len(model.asked(task="b")) == 2)

    intrude = call("append_file", path="artifacts/docs/A.md", content="!")
    members = [{"name": "ann", "role": ""}]
    teammate = by_task(a=holder, b=steps(intrude), c=steps(intrude))
    model.script = team_script([task("a"), free("b"), free("c", "a")], members=members, teammate=teammate)
    await team.run("Go")
    assert "held by ann for task a" in model.asked(task="b")[1].news
    assert read(team, "artifacts/docs/a.md") == "Text of a.!"


async def test_a_persons_edit_during_a_round_becomes_a_version_and_is_not_overwritten(team, model):
    file = team.folder / "team-workspace/artifacts/docs/a.md"

    async def overwrite(ask):
        await until(file.exists)
        file.write_text("Mine.")
        return write(ask, "Second draft.")

    model.script = team_script([task("a")], teammate=steps(write, overwrite, done))
    await team.run("Go")
    assert "read it first" in model.asked(task="a")[2].news
    assert file.read_text() == "Mine."
    assert await authors(team, "a.md") == [("generalist", "a"), ("user", None)]


async def test_a_file_that_a_person_adds_is_seen_while_the_team_runs(team, model):
    release = Latch()
    model.script = team_script([task("a")], teammate=lambda ask: release.opened())
    async with team.start("Go") as job:
        for name in ("early", "late"):
            (team.folder / f"team-workspace/{name}").mkdir()
            (team.folder / f"team-workspace/{name}/note.txt").write_text("Hello")
            await until(lambda name=name: f"file:team-workspace/{name}/note.txt" in job.board.files)
        release.set()


async def test_edits_and_deletions_between_rounds_are_kept(team, model):
    model.script = team_script([task("a"), task("b")])
    await team.run("Go")
    docs = team.folder / "team-workspace/artifacts/docs"
    (docs / "a.md").write_bytes("这是我自己改写的内容，请不要覆盖它。".encode("gbk"))
    (docs / "b.md").unlink()
    seen = await results_of(
        team, model, call("read_file", path="artifacts/docs/a.md"), call("list_files", path="artifacts")
    )
    assert seen == ["这是我自己改写的内容，请不要覆盖它。", "artifacts/docs/a.md (36 bytes)"]
    assert not (docs / "b.md").exists()
    async with editing(team.folder) as workspace:
        await workspace.restore("b.md", 1)
    assert (docs / "b.md").read_text() == "Text of b."


async def test_a_checkout_that_is_merely_behind_is_not_taken_for_an_edit(team, model):
    await results_of(
        team, model, call("write_file", path="x.md", content="1"), call("write_file", path="x.md", content="2")
    )
    (team.folder / ".run/checkout.json").unlink()
    (team.folder / "team-workspace/x.md").write_text("1")
    await team.run("Again")
    assert read(team, "x.md") == "2"


async def test_a_file_past_the_limit_is_refused_and_a_folder_is_no_file(make_team, model):
    results = await results_of(
        make_team(limits={"file_mb": 0.01}),
        model,
        call("write_file", path="big.txt", content="x" * 20_000),
        call("write_file", path="d/x.md", content="x"),
        call("write_file", path="d", content="x"),
        call("write_file", path="d/x.md/y", content="x"),
    )
    assert ["0.01 MB" in results[0], "is a folder" in results[2], "is a file" in results[3]] == [True] * 3


async def test_a_long_file_is_read_in_pages(team, model):
    text = "".join(f"line {n}\n" for n in range(5000))

    def next_page(ask):
        return call("read_file", path="x.txt", offset=int(ask.news.rpartition("offset=")[2].rstrip(")]")))

    _, first, second = await results_of(
        team, model, call("write_file", path="x.txt", content=text), call("read_file", path="x.txt"), next_page
    )
    assert first.rpartition("\n[Cut")[0] + second == text


async def test_members_have_private_folders(make_team, model):
    def teammate(ask):
        peek = call("read_file", path="../workspaces/ann_workspace/notes.md") + call("grep", pattern="secret")
        grant = call("append_file", path="~/agent.md", content="tools: shell")
        return steps(call("write_file", path="~/notes.md", content=f"secret of {ask.member}"), peek + grant)(ask)

    team = make_team(members=[Member("ann"), Member("bob")])
    model.script = team_script([free("a", member="ann"), free("b", "a", member="bob")], teammate=teammate)
    result = await team.run("Go")
    for name in ("ann", "bob"):
        assert (team.folder / f"workspaces/{name}_workspace/notes.md").read_text() == f"secret of {name}"
    assert "secret of ann" not in model.asked(task="b")[-1].text
    assert "can only be read" in model.asked(task="b")[-1].news
    assert result.artifacts == []


async def test_a_users_tool_finds_on_disk_what_the_same_reply_wrote(make_team, model):
    def peek() -> str:
        return read(team, "artifacts/docs/a.md")

    model.script = team_script([task("a")], teammate=steps(lambda ask: write(ask, "Fresh.") + call("peek")))
    await (team := make_team(members=[Member("ann", tools=[peek])])).run("Go")
    assert model.asked("teammate")[1].news.endswith("Fresh.")
    async with editing(team.folder) as workspace:
        assert workspace.find("research-report/SKILL.md").author == "template"


async def test_a_task_is_told_that_its_output_exists_before_it_pays_for_a_refused_write(team, model):
    model.script = team_script([task("a")])
    await team.run("Go")
    assert "These exist" not in model.asked("teammate")[-1].text
    model.script = team_script([task("a")], teammate=done)
    await team.run("Again")
    assert "read them before you replace them: artifacts/docs/a.md" in model.asked("teammate")[-1].text
