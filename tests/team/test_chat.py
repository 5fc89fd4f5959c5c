import asyncio
from pathlib import Path

import pytest

from jiuwen_bus.discovery import team_folders
from jiuwen_team import Member, tool
from jiuwen_team.chat.commands import COMMANDS, handle
from jiuwen_team.chat.conversation import Conversation
from jiuwen_team.client import Teams
from jiuwen_team.config.options import TeamOptions
from jiuwen_team.testing import call, fail
from parts import Latch, hang, steps, task, team_script, until

SWARM = """
[members.desk]
role = "Greets customers"
[members.refunds]
role = "Pays money back"
[swarm]
entry = "desk"
"""


class Person:
    """Somebody in a conversation, and the surface that they read."""

    def __init__(self, thread, team=None, **options):
        self.heard, self.files = [], []
        self.chat = Conversation(thread, self, Teams(TeamOptions(**options)), "user", team=team)

    async def say(self, text, files=()):
        self.heard.append(text)
        self.files += files

    async def show(self, job, voice):
        pass

    async def tell(self, text):
        """What is said at once."""
        start = len(self.heard)
        await handle(self.chat, text, "user:test")
        return "\n".join(self.heard[start:])

    async def ask(self, text):
        """What is said until all is answered."""
        start = len(self.heard)
        await handle(self.chat, text, "user:test")
        await self.chat.settled()
        return "\n".join(self.heard[start:])

    async def hears(self, part):
        return await until(lambda: next((text for text in self.heard if part in text), None), 40)


@pytest.fixture
async def join(model):
    people = []

    def join(thread="ada", **options):
        people.append(Person(thread, **{"model": model.settings(), "web": False} | options))
        return people[-1]

    yield join
    for person in people:
        await person.chat.cancel()


@pytest.fixture
def ada(join):
    return join()


def handing_off(ask):
    return call("handoff", target="refunds", reason="A refund") if ask.member == "desk" else "Refunded."


def test_piped_lines_are_answered_in_turn_and_the_mode_lasts(cli, model):
    remember = call("update_memory", add=[{"kind": "lesson", "title": "One part", "text": "It sufficed."}])
    model.script = team_script([task("a")], extractor=lambda ask: remember)
    lines = (
        "Hello\n\n/mode team Write it\n/status\n/tasks\n/files\n/memory\n/cost\n/skills list\n/redo a Shorter\n/help"
    )
    out = cli("chat", "--thread", "t", typed=lines).out
    expected = ["OK", "Mode: team", "The answer.", "team-workspace/artifacts/docs/a.md", "Goal: Write it", "- done a ("]
    expected += ["a.md (version 1", "One part", "leader: 2 calls", "research-report", "Round 1 is done", "/mode [agent"]
    rest = out
    for part in expected:
        assert part in rest, out
        rest = rest.partition(part)[2]
    assert "Shorter" in model.asked(task="a")[-1].text
    assert cli("chat", "--thread", "t", typed="/mode").out.startswith("Mode: team")


def test_a_piped_chat_can_use_the_swarm_and_exits_with_1_after_a_failure(cli, model):
    Path("team.toml").write_text(SWARM)
    model.script = lambda ask: fail(401) if "Again" in ask.news else handing_off(ask)
    out = cli("chat", typed="/mode swarm\nRefund O-9\n/cost\n/status\nAgain\n", status=1).out
    assert all(part in out for part in ("refunds: Refunded.", "desk: 1 call", "Goal: Refund O-9"))


@pytest.mark.parametrize(
    ("text", "mode"),
    [
        ("/MODE Team", "team"),
        ("／mode　team", "team"),
        ("@bot /mode team", "team"),
        ("<@U1>: /mode team", "team"),
        ("＠机器人／mode team", "team"),
        ("/mode@jiuwen_bot team", "team"),
        ("/mode code.team", "team"),
        ("/mode agent.plan", "agent"),
        ("/mode agent.fast", "agent"),
        ("/mode code", "agent"),
    ],
)
async def test_a_command_has_many_spellings(ada, model, text, mode):
    ada.chat.store.change(mode="swarm")
    assert (await ada.ask(text)).startswith(f"Mode: {mode}.")
    assert not model.requests


async def test_every_command_answers_in_a_new_conversation_with_no_model(ada, model):
    for name in [*COMMANDS, "new_session", "start"]:
        assert await ada.tell(f"/{name}"), name
    assert "Did you mean /status?" in await ada.tell("/stats")
    assert "no mode `crew`" in await ada.tell("/mode crew")
    assert "needs agents" in await ada.tell("/mode swarm")
    assert (ada.chat.state.mode, model.requests, team_folders(".agent_teams")) == ("agent", [], [])


async def test_what_only_looks_like_a_command_is_a_message(ada):
    assert [await ada.ask(text) for text in ("/etc/hosts is what?", "@a" * 60 + " hello \ud83d")] == ["OK", "OK"]


async def test_the_agent_remembers_across_restarts_until_new_and_has_no_team(join, model):
    await join().ask("My name is Ada")
    await (ada := join()).ask("Who am I?")
    assert "My name is Ada" in model.requests[-1].text
    assert "Team" not in await ada.tell("/status")
    await ada.tell("/new_session")
    await ada.ask("Who am I?")
    assert "My name is Ada" not in model.requests[-1].text
    assert ({ask.role for ask in model.requests}, team_folders(".agent_teams")) == ({"other"}, [])


async def test_a_team_knows_what_the_agent_was_told(ada, model):
    await ada.ask("I study zebras")
    await ada.ask("/mode team Write about them")
    assert "I study zebras" in model.asked("leader")[0].text


async def test_each_conversation_has_its_own_team_unless_one_is_named(join):
    await join("ada").ask("/mode team First")
    assert "No round" in await join("Ada").ask("/status")
    await join("bo", team="ours").ask("/mode team Second")
    assert "Goal: Second" in await join("cy", team="ours").ask("/status")
    assert [folder.name for folder in team_folders(".agent_teams")] == ["chat-ada", "ours"]


async def test_changing_mode_cancels_nothing(ada, model):
    latch = Latch()
    model.script = team_script([task("a")], teammate=lambda ask: latch.opened())
    await ada.tell("/mode team Go")
    await until(lambda: model.asked("teammate"))
    await ada.tell("/mode agent Meanwhile")
    await ada.hears("OK")
    latch.set()
    await ada.hears("Round 1 is done")
    assert [file.name for file in ada.files] == ["a.md"]
    assert len(model.asked("teammate")) == 1


@pytest.mark.parametrize("mode", ["agent", "team", "swarm"])
async def test_commands_answer_while_the_model_hangs(ada, join, model, mode):
    Path("team.toml").write_text(SWARM)
    model.script = lambda ask: hang()
    await ada.tell(f"/mode {mode} Go")
    await until(lambda: model.requests)
    assert "is running" in await ada.tell("/status")
    assert "/stop it first" in await ada.tell("/new")
    for name in ("tasks", "files", "memory", "cost", "skills", "approve", "deny", "resume", "mode", "help"):
        assert await ada.tell(f"/{name}"), name
    assert "stopped" in (await ada.ask("/stop")).lower()
    assert (len(model.requests), ada.chat.state.owed) == (1, {})
    assert await ada.ask("/stop") == "Nothing is running."


async def test_a_message_right_after_the_goal_steers_that_round(ada, model):
    latch = Latch()
    model.script = team_script([task("a")], teammate=lambda ask: latch.opened())
    await ada.tell("/mode team Go")
    await ada.tell("Only zebras")
    await ada.hears("Sent to leader.")
    latch.set()
    await ada.chat.settled()
    assert "Only zebras" in model.asked("leader")[-1].text
    assert "Round 1 is done" in await ada.tell("/status")


async def test_the_leaders_question_is_answered_by_the_next_message(ada, model):
    model.script = team_script([], leader=steps(call("ask_user", question="Which year?")))
    assert "Which year?\nYour next message is the answer." in await ada.ask("/mode team Go")
    await ada.tell("2026")
    await ada.hears("The answer.")
    assert "2026" in model.asked("leader")[-1].news


@pytest.mark.parametrize("verdict", ["/approve", "/deny Too dear"])
async def test_a_call_waits_for_the_users_verdict(join, model, verdict):
    paid = []

    def pay() -> str:
        """Pay the bill."""
        paid.append(True)
        return "Paid."

    model.script = team_script([task("a", member="clerk")], teammate=steps(call("pay")))
    ada = join(members=[Member("clerk", "Pays", tools=[tool(pay, approval="user")])])
    assert "Answer with /approve r-" in await ada.ask("/mode team Go")
    await ada.tell(verdict)
    await ada.hears("The answer.")
    assert bool(paid) == (verdict == "/approve") == ("Too dear" not in model.asked(task="a")[-1].text)


async def test_a_swarms_handoff_waits_for_approval(ada, model):
    Path("team.toml").write_text(SWARM + 'approve = [["desk", "refunds"]]')
    model.script = handing_off
    assert "/approve" in await ada.ask("/mode swarm Refund O-9")
    assert "/approve" in await ada.tell("/status")
    assert await ada.ask("/approve") == "refunds: Refunded."


async def test_messages_that_wait_their_turn_survive_a_restart(join, model):
    model.script = lambda ask: hang()
    await (ada := join()).tell("One")
    await ada.tell("Two")
    await until(lambda: model.requests)
    await ada.chat.cancel()
    model.script = lambda ask: f"Re: {ask.news}"
    (ada := join()).chat.recover()
    await ada.chat.settled()
    assert (ada.heard, ada.chat.state.owed, ada.chat.state.queued) == (["Re: One", "Re: Two"], {}, [])


async def test_an_unfinished_round_is_resumed_on_the_users_word(join, model):
    model.script = lambda ask: hang()
    await (ada := join()).tell("/mode team Go")
    await until(lambda: model.requests)
    await ada.chat.cancel()
    model.script = team_script([])
    ada = join()
    assert "/resume carries it on, and /stop gives it up." in await ada.ask("Something else")
    assert "The answer." in await ada.ask("/resume")


async def test_stop_reaches_a_goal_that_waits_for_the_last_rounds_memory(ada, model):
    model.script = team_script([task("a")], extractor=lambda ask: hang())
    await ada.tell("/mode team One")
    await ada.hears("The answer.")
    await ada.tell("Two")
    await asyncio.sleep(0)
    assert await ada.ask("/stop") == "Stopped."
    assert "Goal: One" in await ada.tell("/status")


async def test_a_spent_budget_is_raised_from_the_conversation(join, model):
    model.script = team_script([task("a"), task("b", "a")])
    ada = join(limits={"tokens": 10}, model=model.settings(price={"input": 1, "output": 1}))
    assert "To go on, raise it: /resume tokens N" in await ada.ask("/mode team Go")
    assert "Write: /resume [tokens N]" in await ada.ask("/resume with more")
    assert "`tokens`: Input should be greater than 0" in await ada.ask("/resume tokens 0")
    assert "The answer." in await ada.ask("/resume —Tokens 1,000,000 cost-usd=2.5")
    assert "budget of 10 tokens is spent" in await ada.ask("Another")


async def test_redo_reaches_a_round_that_is_led_elsewhere(join, model):
    latch = Latch()
    model.script = team_script([task("a"), task("b")], teammate=lambda ask: latch.opened() if ask.task == "b" else None)
    ada, bob = join(team="ev"), join("bob", team="ev")
    await ada.tell("/mode team Go")
    await until(
        lambda: (job := ada.chat.jobs.get("team")) and len(job.board.current.owned) == 1 and model.asked(task="a")
    )
    assert await bob.tell("/redo a Shorter") == "Task a will be done again."
    latch.set()
    await ada.hears("The answer.")
    assert "Shorter" in model.asked(task="a")[-1].text
