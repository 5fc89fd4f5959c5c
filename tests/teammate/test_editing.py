"""An edit changes only the bytes that it names, and an entry of the memory goes only when that is asked for."""

import codecs
import runpy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jiuwen_team import Team, UsageError
from jiuwen_team.resources.memory import change_memory, memory_of
from jiuwen_team.resources.workspace import editing
from jiuwen_team.testing import call
from jiuwen_teammate import memory
from jiuwen_teammate.workspace.splicing import splice
from parts import Latch, steps, task, team_script, until

GBK = "# -*- coding: gbk -*-\n# 这是一个计算销售总额的程序\nname = '销售报告'\ntotal = 1\n"


@pytest.fixture
def team(model):
    return Team(model=model.settings(), web=False)


async def after(team, model, name, data, *calls):
    """The file, once a person has added it and a teammate has made these calls."""
    (file := team.folder / "team-workspace" / name).parent.mkdir(parents=True)
    file.write_bytes(data)
    model.script = team_script([task("a", outputs=[name])], teammate=steps(*calls, call("complete_task", summary="So")))
    assert (await team.run("Go")).status == "done"
    return file


@pytest.mark.parametrize("name", ["x.py", "x.txt"])
@pytest.mark.parametrize(
    ("text", "encoding", "mark", "line_end"),
    [
        (GBK, "gbk", b"", "\r\n"),
        ("café\ntotal = 1\n", "cp1252", b"", "\n"),
        ("a\ntotal = 1\n", "ascii", b"", "\r\n"),
        ("naïve 中\ntotal = 1\n", "utf-8", codecs.BOM_UTF8, "\r\n"),
        ("naïve 中\ntotal = 1\n", "utf-16-be", codecs.BOM_UTF16_BE, "\r\n"),
        ("old Mac\ntotal = 1\n", "utf-8", b"", "\r"),
    ],
)
async def test_edits_and_appends_keep_the_encoding_and_the_line_ends(team, model, name, text, encoding, mark, line_end):
    def saved(text):
        return mark + text.replace("\n", line_end).encode(encoding)

    file = await after(
        team,
        model,
        name,
        saved(text),
        call("edit_file", path=name, old="\ntotal = 1", new="\ntotal = 2\nmore = 3"),
        call("append_file", path=name, content="last = 4\n"),
        call("edit_file", path=name, old="2\nmore", new="2\n\nmore"),
    )
    assert file.read_bytes() == saved(text.replace("total = 1\n", "total = 2\n\nmore = 3\nlast = 4\n"))


async def test_a_gbk_program_still_runs_and_takes_no_character_that_gbk_lacks(team, model):
    edits = [call("edit_file", path="x.py", old="销售报告", new=new) for new in ("报告🙂", "年度报告")]
    file = await after(team, model, "x.py", GBK.encode("gbk"), *edits, call("read_file", path="x.py"))
    assert runpy.run_path(file)["name"] == "年度报告"
    refusal, _, text = (ask.news for ask in model.asked("teammate")[1:])
    assert "cannot hold '🙂'" in refusal and "年度报告" in text


async def test_a_plain_ascii_file_takes_any_character(team, model):
    file = await after(team, model, "x.txt", b"Hello\n", call("append_file", path="x.txt", content="你好 é"))
    assert file.read_bytes() == "Hello\n你好 é".encode()


async def test_a_persons_short_windows_file_is_text(team, model):
    await after(team, model, "x.txt", b"a\r\nb\r\n", call("read_file", path="x.txt"))
    assert "a\nb" in model.asked("teammate")[1].news


async def test_a_picture_is_neither_read_nor_edited(team, model):
    picture = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
    calls = call("read_file", path="x.png"), call("edit_file", path="x.png", old="PNG", new="GIF")
    assert (await after(team, model, "x.png", picture, *calls)).read_bytes() == picture
    assert ["not a text file" in ask.news for ask in model.asked("teammate")[1:3]] == [True, True]


@pytest.mark.parametrize("text", ["a\r\nb\r", "Ã©\0\x01\x1b", "谢谢"])
async def test_what_an_agent_wrote_reads_back_exactly(team, text):
    await team.run("Go")
    async with editing(team.folder) as workspace:
        text += " and so on" * 20
        await workspace.files.put("team-workspace/x.txt", text.encode(), "writer")
        assert await workspace.files.text(workspace.files.version("team-workspace/x.txt")) == text


LINES = st.lists(st.sampled_from([b"a", b"\r\n", b"\n", b"\xff", "中".encode(), b"\0"])).map(b"".join)


@given(LINES, LINES)
def test_no_byte_outside_an_edit_changes(before, behind):
    edited = splice(before + b"<old>" + behind, "utf-8", lambda text: text.replace("<old>", "[新]"))
    assert edited == before + "[新]".encode() + behind


def entries(cli):
    return [(entry["kind"], entry["title"], entry["text"]) for entry in cli.json("memory")]


def test_a_new_entry_replaces_none_unless_the_person_says_so(cli):
    cli("run", "Go")
    added = [
        ("context", "[EU] Prices", "Euros"),
        ("context", "[US] Prices", "Dollars"),
        ("context", "Audience", "Boards"),
        ("lesson", "audience", "Be brief"),
    ]
    for entry in added:
        cli("memory", "add", *entry)
    assert "--replace" in cli("memory", "add", "context", "AUDIENCE", "Children", status=2).err
    assert "`[lesson] audience`" in cli("memory", "forget", "audience", status=2).err
    assert entries(cli) == added
    cli("memory", "add", "context", "Audience", "Children", "--replace")
    cli("memory", "forget", "[lesson] audience")
    assert entries(cli) == [*added[:2], ("context", "Audience", "Children")]


async def test_an_entry_is_changed_only_as_it_was_seen_and_typed_lines_stay(team):
    await team.run("Go")
    file, (one, two) = team.folder / "team-memory/TEAM_MEMORY.md", [("lesson", name, "Text.") for name in "AB"]

    async def change(**changes):
        async with editing(team.folder) as workspace:
            await change_memory(workspace, **changes)
            return [entry[:3] for entry in await memory_of(workspace)]

    await change(add=[one, two])
    with pytest.raises(UsageError, match="already"):
        await change(add=[("lesson", "B", "Renamed.")], remove=[one])
    typed = file.read_text().replace("Text.", "Text. More.", 1) + "A line of my own.\n"
    file.write_bytes(typed.replace("\n", "\r\n").encode())
    with pytest.raises(UsageError, match="has changed"):
        await change(add=[("lesson", "A", "From the page.")], remove=[one])
    assert await change(remove=[two]) == [("lesson", "A", "Text. More."), ("", "", "A line of my own.")]
    assert file.read_bytes().count(b"\n") == file.read_bytes().count(b"\r\n")


PIECES = ["#", "### [lesson] x", "---", "***", "```", "\\", "\n", "\n\n", "  ", "_(round 1)_", "word", "中"]


@given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join), max_size=3))
def test_an_entrys_text_comes_back_as_it_was_given(bodies):
    bodies = ["\n".join(line.rstrip() for line in body.strip().split("\n")) for body in bodies]
    text = memory.change("", [("lesson", f"T{n}", body) for n, body in enumerate(bodies)], [], "round 1")
    assert [entry.text for entry in memory.parse(text)] == bodies


async def test_the_extractor_replaces_only_an_entry_of_the_same_kind(team, model):
    for kind, title in [("context", "Audience"), ("lesson", "audience"), ("lesson", "[US] x"), ("lesson", "[EU] x")]:
        added = call("update_memory", add=[{"kind": kind, "title": title, "text": "So."}])
        model.script = team_script([], extractor=lambda ask, added=added: added)
        await team.run("Go")
    assert len(memory.parse((team.folder / "team-memory/TEAM_MEMORY.md").read_text())) == 4


@pytest.mark.parametrize("interrupted", [False, True])
async def test_an_entry_that_is_forgotten_during_an_extraction_stays_forgotten(team, model, interrupted):
    await team.run("Hello")
    async with editing(team.folder) as workspace:
        await change_memory(workspace, [("context", "Salary", "Private.")])
    go, again = Latch(), [{"kind": "lesson", "title": title, "text": "So."} for title in ("salary", "Other")]

    async def extractor(ask):
        await go.opened()
        return call("update_memory", add=again)

    model.requests.clear()
    model.script = team_script([], extractor=extractor)
    with pytest.raises(InterruptedError):
        async with team.start("Go") as job:
            await until(lambda: model.asked("extractor"))
            async with editing(team.folder) as workspace:
                await change_memory(workspace, remove=["Salary"])
            if not interrupted:
                go.set()
                await job.result()
            raise InterruptedError
    go.set()
    await team.resume()
    assert [e.title for e in memory.parse((team.folder / "team-memory/TEAM_MEMORY.md").read_text())] == ["Other"]
