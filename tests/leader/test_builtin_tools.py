"""A built-in tool is added in one place, and reaches only the agents that it names."""

import pytest

from jiuwen_leader.tool_names import reserved_tool_names
from jiuwen_team import Member, Swarm
from jiuwen_team.testing import call
from jiuwen_teammate.tools import registry
from parts import steps, task, team_script

READING = ["read_file", "list_files", "grep"]
WRITING = ["write_file", "append_file", "edit_file"]
PAIR = [{"name": "ann", "role": ""}, {"name": "bob", "role": ""}]


@pytest.fixture
def builtin(monkeypatch):
    """The decorator, on a copy of the registry."""
    registry.builtin_names()  # so that the real tools are registered in the original
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))
    monkeypatch.setattr(registry, "_reserved", set(registry._reserved))
    return registry.builtin


async def test_a_registered_tool_comes_last_and_only_to_its_roles_and_when_its_condition_holds(team, model, builtin):
    @builtin(roles=("teammate",))
    async def dice(work, sides: int) -> str:
        """Throw a die."""
        return f"{work.member} threw {sides}."

    @builtin(roles=("teammate", "reviewer"), when=lambda work: work.member == "bob")
    async def coin(work) -> str:
        return "Heads."

    model.script = team_script(
        [task("a", member="ann", reviewer="bob")],
        members=PAIR,
        teammate=steps(call("dice", sides=6)),
        other=steps(call("review", accepted=True)),
    )
    assert (await team.run("Go")).status == "done"
    assert {ask.role: list(ask.tools) for ask in model.requests} == {
        "leader": ["plan", "answer", "fail_round", "send_message", "ask_user", *READING],
        "teammate": [*READING, *WRITING, "complete_task", "fail_task", "send_message", "ask_leader", "chart", "dice"],
        "reviewer": [*READING, "coin", "review"],
        "extractor": ["update_memory"],
    }
    assert model.asked("teammate")[1].news == "ann threw 6."
    assert {"dice", "coin"} <= reserved_tool_names()


def test_two_built_in_tools_cannot_share_a_name(builtin):
    async def grep(work) -> str:
        return ""

    with pytest.raises(ValueError, match="grep"):
        builtin()(grep)


def test_the_reserved_names_are_those_of_the_last_release():
    assert reserved_tool_names() == {
        *READING,
        *WRITING,
        *("search", "fetch", "chart", "complete_task", "fail_task", "review", "send_message", "ask_leader"),
        *("plan", "answer", "fail_round", "ask_user", "handoff", "update_memory", "shell"),
    }


@pytest.mark.parametrize(
    ("result", "can_read_on"), [("word " * 20_000, True), ('read_file(path="stored:0")', False)], ids=["cut", "alike"]
)
async def test_a_swarm_agent_gets_read_file_only_once_a_text_was_cut(model, result, can_read_on):
    def dump() -> str:
        return result

    model.script = lambda ask: "Done." if ask.step else call("dump")
    await Swarm([Member("desk", "Greets", tools=[dump])], model=model.settings()).reply("Go")
    assert ["read_file" in ask.tools for ask in model.requests] == [False, can_read_on]
