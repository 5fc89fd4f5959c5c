import pytest
from hypothesis import given
from hypothesis import strategies as st

from jiuwen_team.resources.memory import change_memory, memory_history
from jiuwen_team.resources.workspace import editing
from jiuwen_team.testing import call, fail
from jiuwen_teammate import memory
from parts import Latch, steps, task, team_script, until


def remembering(title, text="So it is.", kind="lesson", **more):
    return lambda ask: call("update_memory", add=[{"kind": kind, "title": title, "text": text}], **more)


def memory_file(team):
    return team.folder / "team-memory/TEAM_MEMORY.md"


async def test_the_extractor_sees_the_round_and_the_next_rounds_prompts_hold_its_entries(team, model):
    release = Latch()

    async def teammate(ask):
        await release.opened()
        return None if "last attempt failed" in ask.text else call("fail_task", reason="The archive was closed")

    model.script = team_script([task("a")], teammate=teammate, extractor=remembering("Use metric units"))
    async with team.start("Write about rivers") as job:
        await until(lambda: model.asked("teammate"))
        await job.send("No miles, please")
        release.set()
    record = model.asked("extractor")[0].text
    assert all(part in record for part in ("about rivers", "Part a", "Summary of a", "archive was closed", "No miles"))
    model.requests.clear()
    await team.run("Now lakes")
    holding = {(ask.role, "[lesson] Use metric units: So it is." in ask.text) for ask in model.requests}
    assert holding == {("leader", True), ("teammate", True), ("extractor", True)}


async def test_the_answer_is_delivered_before_the_extraction(team, model):
    release = Latch()
    model.script = team_script([task("a")], extractor=lambda ask: release.opened())
    async with team.start("Go") as job:
        assert (await job.answer()).answer == "The answer."
        await until(lambda: model.asked("extractor"))
        assert "extractor" not in [ask.role for ask in model.answered]
        release.set()


async def test_entries_are_replaced_and_removed_one_by_one(team, model):
    for extractor in (
        remembering("Keep"),
        remembering("Old"),
        remembering("Tone", "Formal."),
        remembering("tone", "Casual.", remove=["[lesson] Old"]),
    ):
        model.script = team_script([task("a", outputs=[])], extractor=extractor)
        await team.run("Go")
    entries = memory.parse(memory_file(team).read_text())
    assert [(e.title, e.text, e.origin) for e in entries] == [
        ("Keep", "So it is.", "round 1"),
        ("tone", "Casual.", "round 4"),
    ]
    async with editing(team.folder) as workspace:
        assert [e.title for _, change, e in await memory_history(workspace) if change == "removed"] == ["Old", "Tone"]


async def test_members_can_only_read_the_team_memory(team, model):
    calls = [
        call("append_file", path=path, content="x") for path in ("TEAM_MEMORY.md", "../team-memory/TEAM_MEMORY.md")
    ]
    model.script = team_script([task("a")], teammate=steps(*calls, call("read_file", path="TEAM_MEMORY.md")))
    await team.run("Go")
    results = [ask.news for ask in model.asked("teammate")[1:]]
    assert ["can only be read" in result for result in results] == [True, True, False]
    assert memory_file(team).read_text() == results[2] == "# Team memory\n"


@pytest.mark.parametrize("failure", [fail(400), fail(401), call("update_memory", add=[{"kind": "gossip"}])])
async def test_a_failed_extraction_changes_nothing_and_is_tried_again(team, model, failure):
    model.script = team_script([task("a")], extractor=lambda ask: failure)
    assert (await team.run("First goal")).status == "done"
    assert memory_file(team).read_text() == "# Team memory\n"
    model.requests.clear()
    model.script = team_script(
        [], extractor=lambda ask: remembering("Late")(ask) if "First goal" in ask.text else "No."
    )
    await team.run("Second goal")
    assert "_(round 1)_" in memory_file(team).read_text()
    assert "Late" in model.asked("leader")[0].text


async def test_entries_added_while_the_extractor_thinks_all_survive(make_team, team, model):
    release = Latch()

    async def extractor(ask):
        await release.opened()
        return remembering("Extracted", remove=["Note 3"])(ask)

    model.script = team_script([task("a")], extractor=extractor)
    async with team.start("Go"):
        await until(lambda: model.asked("extractor"))
        for n in range(9):
            async with editing(team.folder) as workspace:
                await change_memory(workspace, [("context", f"Note {n}", "Mine.")])
        with memory_file(team).open("a") as file:
            file.write("\n### [Decision] Typed\nBy hand.\n")
        release.set()
    entries = memory.parse(memory_file(team).read_text())
    assert [entry.title for entry in entries] == [*(f"Note {n}" for n in range(9)), "Typed", "Extracted"]
    assert [entry.origin[:8] for entry in entries] == ["the user"] * 9 + ["", "round 1"]
    model.requests.clear()
    await make_team("other").run("Go")
    assert "Note 1" not in model.asked("leader")[0].text


async def test_past_the_allowance_the_newest_and_the_most_relevant_are_shown(team, model):
    await team.run("Hello")
    filler = "".join(f"### [context] Fact {n}\nSomething about item {n}, at some length.\n\n" for n in range(2000))
    memory_file(team).write_text(
        f"### [lesson] Walrus\nTusks are measured in cm.\n\n{filler}### [decision] Correction\nUse euros.\n"
    )
    model.requests.clear()
    model.script = team_script([], leader=steps(call("grep", pattern="Fact 700$", path="TEAM_MEMORY.md")))
    await team.run("Write about the walrus")
    first, second = model.asked("leader")
    assert all(part in first.system for part in ("Use euros", "Tusks", "more entries are not shown"))
    assert len(first.system) < 9000
    assert "Fact 700" in second.news


@given(st.lists(st.text(st.sampled_from("#[] \n`-_()lesson中")), max_size=4))
def test_no_text_can_forge_an_entry_or_harm_another(bodies):
    text = "Typed by hand.\n\n### [context] First\nKept.\n"
    for n, body in enumerate(bodies):
        text = memory.change(
            text, [("lesson", f"T{n}\n### [lesson] x", f"x\n### [lesson] forged\n{body}")], [], "round 1"
        )
    entries = memory.parse(text)
    assert [entry.text for entry in entries[:2]] == ["Typed by hand.", "Kept."]
    assert [entry.origin for entry in entries[2:]] == ["round 1"] * len(bodies)
