import asyncio
import json
import subprocess

import pytest
from pydantic import BaseModel

from jiuwen_team import Member, Swarm, UsageError, tool
from jiuwen_team.testing import call, fail
from parts import hang, read, task, team_script, until, wait_until


@tool(scopes=["orders:read"], repeatable=True)
def look_up(order: str) -> str:
    return f"Order {order} was paid with card 4242, ticket T-3."


@tool(scopes=["orders:write"])
def refund(order: str) -> str:
    return f"Refunded {order}."


DESK = [
    Member("desk", "Greets", tools=[look_up]),
    Member("refunds", "Refunds", tools=[look_up, refund]),
    Member("tech", "Fixes logins", instructions="Never ask for a password."),
]


def to(target, reason="Theirs", **note):
    return call("handoff", target=target, reason=reason, **note)


def agents(**replies):
    """Each agent's replies, in order. After them it says its name."""
    queues = {name: list(queue) for name, queue in replies.items()}
    return lambda ask: queues[ask.member].pop(0) if queues.get(ask.member) else f"This is {ask.member}."


def last_of(model, member):
    return [ask for ask in model.requests if ask.member == member][-1]


@pytest.fixture
def make_swarm(model, bus):
    return lambda members=DESK, **options: Swarm(members, **{"model": model.settings(), "bus": bus} | options)


async def test_the_active_agent_and_the_history_last_and_threads_stay_apart(make_swarm, model):
    model.script = agents(desk=[to("tech", "Cannot log in", completed=["User is u42"], open_questions=["Since when?"])])
    first = await make_swarm().reply("I cannot log in", "u42")
    assert (first.text, first.agent, [part.handoff.target for part in first.handoffs]) == (
        "This is tech.",
        "tech",
        ["tech"],
    )
    assert (await make_swarm().reply("Since Monday", "u42")).agent == "tech"
    prompt = last_of(model, "tech").text
    assert all(
        part in prompt for part in ("I cannot log in", "User is u42", "Since when?", "This is tech.", "password")
    )
    assert (await make_swarm().reply("Hello", "u43")).agent == "desk"
    assert "log in" not in last_of(model, "desk").text


async def test_messages_that_come_together_are_taken_in_order_also_across_processes(make_swarm, model):
    async def echo(ask):
        await asyncio.sleep(0.02)
        return f"{ask.step}: {ask.news}"

    model.script, swarm = echo, make_swarm()
    replies = await asyncio.gather(*(swarm.reply(f"m{n}") for n in range(4)))
    assert [reply.text for reply in replies] == [f"{n}: m{n}" for n in range(4)]
    replies = await asyncio.gather(*(make_swarm().reply("more") for _ in range(3)))
    assert sorted(reply.text for reply in replies) == ["4: more", "5: more", "6: more"]


@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        (to("tech"), "Choose one of: refunds"),
        (call("transfer_to_refunds"), "The tools: look_up, handoff"),
        (to("refunds", evidence_ids=["ticket:T-4"]), "evidence ticket:T-4"),
        (to("refunds", return_to="tech"), "`return_to` must be"),
    ],
)
async def test_a_handoff_outside_the_rules_is_refused_with_the_valid_choices(make_swarm, model, wrong, told):
    model.script = agents(desk=[call("look_up", order="O-9"), wrong, to("Refunds", evidence_ids=["ticket:T-3"])])
    reply = await make_swarm(edges=[("desk", "refunds")]).reply("Refund O-9")
    assert model.requests[0].tools["handoff"]["properties"]["target"]["enum"] == ["refunds"]
    assert told in model.requests[2].news
    assert (reply.agent, len(reply.handoffs), "handoff" in model.requests[-1].tools) == ("refunds", 1, False)


async def test_a_handoff_in_words_moves_nothing(make_swarm, model):
    model.script = agents(desk=["I am transferring you to refunds."])
    assert (await make_swarm().reply("Refund")).handoffs == []
    assert (await make_swarm().reply("Well?")).agent == "desk"


async def test_the_first_of_two_handoffs_wins_and_the_receiver_sees_that_replys_lookup(make_swarm, model):
    model.script = agents(desk=[to("tech") + call("look_up", order="O-9") + to("refunds")])
    reply = await make_swarm().reply("Help")
    assert (reply.agent, len(reply.handoffs), "card 4242" in last_of(model, "tech").text) == ("tech", 1, True)


@pytest.mark.parametrize(
    ("share", "sees"),
    [("conversation", [True, True, False]), ("everything", [True] * 3), ("note", [True, False, False])],
)
async def test_what_the_receiver_sees(make_swarm, model, share, sees):
    model.script = agents(desk=[call("look_up", order="O-9"), to("tech", "THE NOTE")])
    await make_swarm(share=share).reply("MY WORDS")
    assert [part in last_of(model, "tech").text for part in ("THE NOTE", "MY WORDS", "card 4242")] == sees


async def test_scopes_narrow_the_receivers_own_tools_and_a_detour_does_not_widen_them(make_swarm, model):
    model.script = agents(
        desk=[to("refunds", allowed_scopes=["orders:read"])],
        refunds=[call("refund", order="O-9"), to("tech", allowed_scopes=["orders:write"])],
        tech=[to("refunds", allowed_scopes=["orders:read", "orders:write"])],
    )
    await make_swarm().reply("Refund O-9")
    assert [list(ask.tools) for ask in model.requests[1:]] == [["look_up", "handoff"]] * 2 + [
        ["handoff"],
        ["look_up", "handoff"],
    ]
    assert "no tool `refund`" in model.requests[2].news


async def test_return_to_brings_control_back_once_the_receiver_has_finished(make_swarm, model):
    model.script = agents(desk=[to("refunds", return_to="desk")], refunds=["Which order?", "Refunded."])
    swarm = make_swarm(edges=[("desk", "refunds")])
    assert [(await swarm.reply(text)).agent for text in ("Refund", "O-9", "Thanks")] == ["refunds", "refunds", "desk"]


@pytest.mark.parametrize(("varies", "handoffs", "reason"), [(False, 2, "circles"), (True, 8, "8 handoffs")])
async def test_endless_handoffs_end_in_a_reply_and_a_person_who_can_answer(make_swarm, model, varies, handoffs, reason):
    model.script = lambda ask: to("tech" if ask.member == "desk" else "desk", f"Yours {len(model.requests) * varies}")
    told = []
    swarm = make_swarm(on_person=told.append)
    reply = await swarm.reply("帮帮我")
    assert (reply.status, len(reply.handoffs), told) == ("needs_person", handoffs, [reply])
    assert "人工" in reply.text and reason in reply.reason
    await swarm.answer("I have reset your account.")
    model.script = agents()
    assert (await swarm.reply("Thanks")).status == "done"
    assert "reset your account" in model.requests[-1].text


@pytest.mark.parametrize("options", [{"limits": {"tokens": 10}}, {}])
async def test_a_spent_budget_or_a_refused_request_still_gives_a_reply(make_swarm, model, options):
    model.script = agents(desk=[to("tech")], tech=[fail(400)])
    assert (await make_swarm(**options).reply("Help")).status == "needs_person"
    assert len(model.requests) == (1 if options else 2)


async def test_agents_with_chinese_names_of_one_length_can_each_be_reached(make_swarm, model):
    model.script = agents(前台=[to("退款")], 退款=[to("物流")])
    reply = await make_swarm([Member(name) for name in ("前台", "退款", "物流")]).reply("你好")
    assert [part.handoff.target for part in reply.handoffs] == ["退款", "物流"]


async def test_a_run_with_no_user_ends_on_the_whole_word_or_at_max_turns(make_swarm, model):
    model.script = agents(desk=["UNFINISHED", "FINISHED_SOON", "任务FINISHED。"])
    assert ((await make_swarm().run("Do it")).status, len(model.requests)) == ("done", 3)
    assert ((await make_swarm(max_turns=2).run("Do it")).status, len(model.requests)) == ("needs_person", 5)


class Basket(BaseModel):
    items: list[str] = []


def add(item: str, basket: Basket) -> int:
    basket.items.append(item)
    return len(basket.items)


async def test_tools_read_and_change_the_threads_typed_state(make_swarm, model):
    model.script = lambda ask: (
        "Added." if ask.messages[-1].role == "tool" else call("add", item=ask.news) + call("add", item="bag")
    )
    for thread, item in [("a", "tea"), ("b", "rice"), ("a", "milk")]:
        reply = await make_swarm([Member("shop", tools=[add])], state=Basket).reply(item, thread)
    assert reply.state == Basket(items=["tea", "bag", "milk", "bag"])
    assert list(model.requests[0].tools["add"]["properties"]) == ["item"]


@pytest.mark.parametrize(("verdict", "paid"), [({}, [500]), ({"arguments": {"amount": 50}}, [50]), (None, [])])
async def test_a_tool_waits_for_a_person_who_approves_changes_or_refuses_it_after_a_restart(
    make_swarm, model, verdict, paid
):
    payments = []

    @tool(approval="user")
    def pay(amount: int) -> None:
        payments.append(amount)

    model.script, clerk = agents(clerk=[call("pay", amount=500)]), [Member("clerk", tools=[pay])]
    waiting = await make_swarm(clerk).reply("Pay me")
    assert (waiting.status, "500" in waiting.reason, payments) == ("waiting", True, [])
    assert (await make_swarm(clerk).reply("Hurry up")).status == "waiting"
    reply = await (make_swarm(clerk).deny(reason="No") if verdict is None else make_swarm(clerk).approve(**verdict))
    assert (reply.text, payments, len(model.requests)) == ("This is clerk.", paid, 2)
    assert "Hurry up" in model.requests[1].news


async def test_a_handoff_can_wait_for_a_person(make_swarm, model):
    model.script = agents(desk=[to("refunds")])
    swarm = make_swarm(approve=[("desk", "refunds")])
    assert (await swarm.reply("Refund")).status == "waiting"
    assert (await swarm.approve(arguments={"target": "tech"})).agent == "tech"


@pytest.mark.parametrize(
    ("members", "options", "named"),
    [
        (DESK, {"entry": "boss"}, "no agent `boss`"),
        (DESK, {"edges": [("desk", "ghost")]}, "desk -> ghost"),
        ([Member("a"), Member("A")], {}, "Two members are called `A`"),
        (DESK, {"max_turns": 0}, "`max_turns`"),
        ([], {}, "needs agents"),
    ],
)
def test_settings_that_cannot_work_are_refused_by_name(members, options, named):
    with pytest.raises(UsageError, match=named):
        Swarm(members, model="openai:x", **options)


async def test_a_task_can_be_given_to_a_swarm_on_the_teams_budget(make_team, model):
    refunds = Member("refunds", tools=[tool(refund.function, approval="user")])
    model.script = team_script(
        [task("a", member="support")], other=agents(desk=[to("refunds")], refunds=[call("refund", order="O-9")])
    )
    team = make_team(members=[Member("support", swarm=Swarm([DESK[0], refunds]))])
    async with team.start("Go") as job:
        await until(lambda: job.board.current.unanswered("user"))
        await job.approve()
    result = await job.result()
    assert (result.status, read(team, "artifacts/docs/a.md")) == ("done", "This is refunds.\n")
    assert (result.usage.calls, result.tasks[0].usage.calls) == (len(model.requests), 3)


async def test_a_swarm_agent_can_give_a_goal_to_a_team(make_swarm, make_team, model):
    model.script = team_script(
        [task("a")], other=lambda ask: ask.news if ask.step else call("ask_team", goal="Research it")
    )
    reply = await make_swarm([Member("desk", tools=[make_team("research").as_tool()])]).reply("Why?")
    assert "The answer." in reply.text and "artifacts/docs/a.md" in reply.text


def test_a_turn_survives_a_kill_and_the_log_shows_its_trail(cli, model, bus):
    (cli.folder / "team.toml").write_text('[members.desk]\n[members.tech]\n[swarm]\nentry = "desk"')
    model.script = lambda ask: (
        to("tech", "Login trouble", completed=["Checked u42"]) if ask.member == "desk" else hang()
    )
    chat = cli.start("chat", "--thread", "u42", "--bus", bus, stdin=subprocess.PIPE)
    chat.stdin.write("/mode swarm\nI cannot log in\n")
    chat.stdin.flush()
    wait_until(lambda: len(model.requests) == 2)
    chat.kill()
    chat.wait()
    model.script = agents()
    assert "This is tech." in cli("chat", "--thread", "u42", typed="I cannot log in\n").out
    assert [ask.member for ask in model.answered] == ["desk", "tech"]
    assert "desk -> tech: Login trouble; completed: ['Checked u42']" in cli("log", "--thread", "u42").out


async def test_a_small_model_looks_up_first_has_each_tool_once_and_cannot_hand_back(model):
    def script(ask):
        schema = json.dumps(ask.body.get("response_format"))
        offered.append([name for name in ("look_up", "refund", "handoff") if f'"const": "{name}"' in schema])
        return [
            '{"tool": "handoff", "arguments": {"target": "refunds", "reason": "Money"}}',
            '{"order": "O-9"}',
            '{"tool": "refund", "arguments": {"order": "O-9"}}',
            "It is refunded.",
        ][len(offered) - 1]

    model.script, offered = script, []
    reply = await Swarm(DESK, model=model.settings(small=True)).reply("Refund O-9")
    assert (reply.agent, reply.text) == ("refunds", "It is refunded.")
    assert offered == [["look_up", "handoff"], [], ["refund"], []]
    assert all(part in model.requests[-1].news for part in ("card 4242", "Refunded O-9."))
