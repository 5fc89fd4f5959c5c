"""Failures, budgets, questions, reviews and steering."""

import asyncio

import pytest

from jiuwen_team import Member, UsageError, tool
from jiuwen_team.testing import call, fail
from parts import Latch, done, finish, hang, read, statuses, steps, task, team_script, until, write

GIVE_UP = call("fail_task", reason="No data")
PAIR = [{"name": "ann", "role": ""}, {"name": "bob", "role": ""}]


def failing(*ids):
    return lambda ask: GIVE_UP if ask.task in ids else None


def when(news, reply):
    return lambda ask: reply if news in ask.news else None


async def test_a_branch_that_fails_for_good_leaves_the_others_and_a_partial_round(team, model):
    model.script = team_script([task("a"), task("b"), task("c"), task("end", "a", "b")], teammate=failing("b"))
    result = await team.run("Go")
    assert (result.status, statuses(result)) == (
        "partial",
        {"a": "done", "b": "failed", "c": "done", "end": "cancelled"},
    )
    assert all(part in result.answer for part in ("partial", "b (Part b): No data", "end (Part end): cancelled"))
    assert [(ask.step, "No data" in ask.text) for ask in model.asked(task="b")] == [(0, False), (0, True), (0, True)]


@pytest.mark.parametrize(
    "replan",
    [
        {"tasks": [task("b", description="Another way")]},
        {"tasks": [task("b2"), task("end", "b2")], "cancel": ["b"]},
    ],
)
async def test_the_leader_can_replan_after_a_failure(team, model, replan):
    def teammate(ask):
        return GIVE_UP if "Describe b." in ask.text else None

    leader = when("failed for good", call("plan", **replan))
    model.script = team_script([task("b"), task("end", "b")], teammate=teammate, leader=leader)
    result = await team.run("Go")
    assert (result.status, statuses(result)["end"]) == ("done", "done")


async def test_cancelling_a_failed_task_does_not_hide_it(team, model):
    model.script = team_script(
        [task("a"), task("b")], teammate=failing("b"), leader=when("for good", call("plan", cancel=["b"]))
    )
    assert (await team.run("Go")).status == "partial"


async def test_a_leader_that_fails_at_the_end_still_leaves_an_answer(team, model):
    model.script = team_script([task("a")], leader=steps(None, fail(400, "Nope")))
    result = await team.run("Go")
    assert (result.status, result.artifacts) == ("partial", ["artifacts/docs/a.md"])
    assert "Nope" in result.answer and "Summary of a" in result.answer


async def test_a_leader_that_fans_out_for_ever_meets_the_default_caps(team, model):
    def leader(ask):
        names = [f"m{ask.step}-{n}" for n in range(5)]
        return call(
            "plan", members=[{"name": n, "role": ""} for n in names], tasks=[task(n, outputs=[]) for n in names]
        )

    model.script = team_script([], leader=leader)
    result = await team.run("Go")
    assert (result.status, len(result.tasks)) == ("partial", 50)


@pytest.mark.parametrize(("limit", "low", "high"), [("tokens", 3000, 10**6), ("cost_usd", 0.003, 10)])
async def test_no_request_starts_once_a_budget_is_spent_and_a_higher_one_goes_on(make_team, model, limit, low, high):
    priced = model.settings(price={"input": 1, "output": 1})
    model.script = team_script([task(f"t{n}", *[f"t{n - 1}"] * bool(n)) for n in range(8)])
    result = await make_team(model=priced, limits={limit: low}).run("Go")
    assert (result.status, result.usage.tokens) == ("unfinished", model.input_tokens + model.output_tokens)
    assert sum(ask.tokens for ask in model.requests[:-1]) < 3000 <= result.usage.tokens
    assert "budget" in result.reason and "artifacts/docs/t0.md" in result.artifacts
    assert (await make_team(model=priced).resume()).usage.calls == len(model.requests) == result.usage.calls
    result = await make_team(model=priced, limits={limit: high}).resume()
    assert (result.status, len(model.asked("teammate"))) == ("done", 8)
    assert sum(usage.input_tokens for usage in result.usage_by_member.values()) == model.input_tokens
    assert result.tasks[3].usage.input_tokens == model.asked(task="t3")[0].tokens


async def test_the_minutes_run_out_even_while_a_call_hangs(make_team, model):
    model.script = team_script([task("a")], teammate=lambda ask: hang())
    result = await make_team(limits={"minutes": 0.01}).run("Go")
    assert (result.status, statuses(result), "minutes are spent" in result.reason) == (
        "unfinished",
        {"a": "ready"},
        True,
    )


async def test_steps_are_capped(make_team, model):
    model.script = team_script([task("a")], teammate=lambda ask: call("grep", pattern=str(ask.step)))
    result = await make_team(limits={"steps": 20, "attempts": 1}).run("Go")
    assert (len(model.asked("teammate")), "limits.steps" in result.answer) == (20, True)


async def test_a_correction_is_in_the_very_next_request_after_the_tool_results(team, model):
    sent = Latch()

    async def teammate(ask):
        if ask.step == 1:
            await sent.opened()
        return call("grep", pattern=str(ask.step)) if ask.step < 9 else None

    model.script = team_script(
        [task("a", member="Data Analyst")], members=[{"name": "Data Analyst", "role": ""}], teammate=teammate
    )
    async with team.start("Go") as job:
        await until(lambda: len(model.asked("teammate")) == 2)
        with pytest.raises(UsageError, match="leader, Data Analyst"):
            await team.send("@nobody Hello")
        await team.send("@data analyst Use euros")
        await job.live.catch_up()
        sent.set()
    result, message = model.asked("teammate")[2].messages[-2:]
    assert (result.role, message.text) == ("tool", "Message from user: Use euros")


async def test_a_task_cannot_end_with_a_correction_unread(team, model):
    sent = Latch()
    model.script = team_script([task("a")], teammate=lambda ask: sent.opened())
    async with team.start("Go") as job:
        await until(lambda: model.asked("teammate"))
        await job.send("@generalist Shorter!")
        sent.set()
    assert "Shorter!" in model.asked("teammate")[1].news


async def test_a_message_waits_for_an_idle_member_and_wakes_nobody(team, model):
    tell = steps(call("send_message", to="carl", text="?"), call("send_message", to="@Bob", text="Mind the units"))
    tasks = [task("a", member="ann"), task("b", "a", member="bob")]
    model.script = team_script(tasks, members=PAIR, teammate=lambda ask: tell(ask) if ask.task == "a" else None)
    await team.run("Go")
    unknown, sent = (ask.news for ask in model.asked(task="a")[1:])
    assert "ann, bob" in unknown and "next task" in sent
    assert model.asked(task="b")[0].text.count("Message from ann: Mind the units") == 1
    assert len(model.asked("leader")) == 2


async def test_members_who_answer_every_message_still_finish(team, model):
    async def teammate(ask):
        if "enough" not in ask.text:  # they keep in step, so that each has always been written to
            await until(lambda: sum(other.step == ask.step for other in model.asked("teammate")) == 2)
            return call("send_message", to="all", text=f"Thanks {ask.step}!")
        return None

    model.script = team_script([task("a", member="ann"), task("b", member="bob")], members=PAIR, teammate=teammate)
    assert (await team.run("Go")).status == "done"
    for id, sender in (("a", "bob"), ("b", "ann")):
        assert all(part in model.asked(task=id)[-1].text for part in (f"Message from {sender}", "enough"))


@pytest.mark.parametrize("answer", [call("answer", task="a", text="Use 2024"), "Use 2024"])
async def test_a_teammate_that_asks_the_leader_waits_without_a_slot(make_team, model, answer):
    async def leader(ask):
        if "Which year?" in ask.news:
            await until(lambda: model.asked(task="b"))
            return answer
        return None

    asking = steps(call("ask_leader", question="Which year?"))
    model.script = team_script(
        [task("a"), task("b")], leader=leader, teammate=lambda ask: asking(ask) if ask.task == "a" else None
    )
    result = await make_team(parallel=1).run("Go")
    assert "Use 2024" in model.asked(task="a")[1].news
    assert (result.status, result.tasks[0].attempts) == ("done", 1)


async def test_a_task_may_need_its_approach_approved_first(team, model):
    def leader(ask):
        if "approval" in ask.news:
            return call("answer", task="a", text="Try tables", approved="tables" in ask.news)
        return None

    teammate = steps(finish, call("ask_leader", question="Prose?"), finish, call("ask_leader", question="With tables?"))
    model.script = team_script([task("a", approval=True)], leader=leader, teammate=teammate)
    assert (await team.run("Go")).status == "done"
    told = [ask.news[:12] for ask in model.asked("teammate")[1:]]
    assert told == ["The leader m", "Not approved", "The leader m", "Approved. Tr"]


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        ("Yes, go ahead.", "The leader gave no verdict."),
        (fail(400, "Nope"), "The leader cannot answer. Decide yourself, or call fail_task."),
    ],
)
async def test_a_teammate_is_told_why_its_request_got_no_verdict(team, model, reply, told):
    def leader(ask):
        return reply if len(model.asked("teammate")) == 1 else None

    teammate = steps(call("ask_leader", question="Tables?", approval=True))
    model.script = team_script([task("a")], leader=leader, teammate=teammate)
    assert (await team.run("Go")).status == "done"
    assert model.asked("teammate")[1].news == f"Not approved. {told}"


@pytest.mark.parametrize(("rejections", "status", "attempts"), [(1, "done", 2), (99, "failed", 3)])
async def test_a_reviewer_sends_work_back_a_bounded_number_of_times(team, model, rejections, status, attempts):
    def reviewer(ask):
        assert ask.member == "bob" and not model.asked(task="next")
        return call("review", accepted=len(model.asked("reviewer")) > rejections, feedback="Add a table")

    model.script = team_script([task("a", reviewer="bob"), task("next", "a")], members=PAIR, other=reviewer)
    a, _ = (await team.run("Go")).tasks
    assert (a.status, a.attempts, a.member) == (status, attempts, "ann")
    assert "Add a table" in model.asked("teammate")[1].text


async def test_the_leader_asks_the_user_or_is_told_to_decide(make_team, model):
    model.script = team_script([], leader=steps(call("ask_user", question="Which market?")))
    await make_team("script").run("Go")
    assert "state your assumption" in model.asked("leader")[-1].news
    async with make_team("attended").start("Go", attended=True) as job:
        await until(lambda: job.board.current.unanswered("user"))
        await job.send("China")
    assert model.asked("leader")[-1].news == "China"
    await make_team("away", limits={"wait_minutes": 0.001}).run("Go", attended=True)
    assert "no answer in" in model.asked("leader")[-1].news


async def test_a_plan_under_review_waits_also_across_a_restart(team, model):
    model.script = team_script(
        [], leader=steps(call("plan", tasks=[task("first")]), call("plan", tasks=[task("second")]))
    )
    with pytest.raises(InterruptedError):
        async with team.start("Go", review_plan=True) as job:
            await until(lambda: job.board.current.unanswered("user"))
            raise InterruptedError
    await team.deny("Too thin")
    async with team.start() as job:
        (asked,) = await until(lambda: job.board.current.unanswered("user"))
        assert "Describe second" in asked.text and not model.asked("teammate")
        await job.approve()
    assert "Too thin" in model.asked("leader")[1].news
    assert statuses(await job.result()) == {"second": "done"}


@pytest.mark.parametrize(("approve", "paid"), [(True, [5]), (False, [])])
async def test_a_tool_can_wait_for_the_users_approval(make_team, model, approve, paid):
    payments = []

    @tool(approval="user")
    def pay(amount: int) -> str:
        payments.append(amount)
        return "Paid."

    model.script = team_script([task("a")], teammate=steps(call("pay", amount=5)))
    async with make_team(tools=[pay]).start("Go") as job:
        await until(lambda: job.board.current.unanswered("user"))
        assert (payments, job.board.current.tasks["a"].status) == ([], "waiting")
        await (job.approve() if approve else job.deny("a Too dear"))
    assert payments == paid
    assert ("Paid." if approve else "Too dear") in model.asked("teammate")[1].news


async def test_stop_closes_the_streams_and_a_new_round_starts_clean(make_team, model):
    team = make_team(parallel=3)
    model.script = team_script([task(id) for id in "abcde"], teammate=lambda ask: hang())
    async with team.start("Go") as job:
        await until(lambda: model.in_flight == 3)
        await job.send("@generalist Old news")
        await make_team().stop()
    result = await job.result()
    await until(lambda: not model.in_flight)
    assert (result.status, set(statuses(result).values()), len(model.requests)) == ("stopped", {"cancelled"}, 4)
    model.script = team_script([task("a")])
    assert (await team.run("Anew")).status == "done"
    assert "Old news" not in model.asked("teammate")[-1].text


async def test_the_leader_can_cancel_a_running_task(team, model):
    leader = when("Drop b", call("plan", cancel=["b"]))
    model.script = team_script(
        [task("a"), task("b"), task("c", "b")], leader=leader, teammate=lambda ask: hang() if ask.task == "b" else None
    )
    async with team.start("Go") as job:
        await until(lambda: model.asked(task="b"))
        await job.send("Drop b")
    result = await job.result()
    assert (result.status, statuses(result)) == ("done", {"a": "done", "b": "cancelled", "c": "cancelled"})


async def test_redo_does_one_task_again_and_then_only_what_depends_on_it(team, model):
    def teammate(ask):
        return write(ask, "Better.") + done(ask) if "More detail" in ask.text else None

    model.script = team_script([task("a"), task("b"), task("c", "a"), task("d", "c", "b")], teammate=teammate)
    await team.run("Go")
    model.requests.clear()
    with pytest.raises(UsageError, match="a, b, c, d"):
        await team.redo("z")
    result = await team.redo("a", "More detail")
    assert [ask.task or ask.role for ask in model.requests] == ["a", "c", "d", "leader", "extractor"]
    assert (result.round, result.status, read(team, "artifacts/docs/a.md")) == (1, "done", "Better.")


async def test_redo_mends_a_partial_round(team, model):
    model.script = team_script([task("a"), task("b"), task("c", "b")], teammate=failing("b"))
    await team.run("Go")
    model.script = team_script([])
    assert set(statuses(await team.redo("b")).values()) == {"done"}


async def test_a_blocking_tool_stalls_nobody_and_a_broken_one_fails_only_its_call(make_team, model):
    blocking, other_done = Latch(), Latch()

    def wait() -> dict:
        blocking.set()
        return {"waited": other_done.wait(20)}

    async def explode(times: int = 1) -> str:
        await blocking.opened()
        other_done.set()
        raise RuntimeError("Boom")

    def teammate(ask):
        return None if ask.step else call({"a": "wait", "b": "explode"}[ask.task])

    model.script = team_script([task("a"), task("b")], teammate=teammate)
    assert (await make_team(members=[Member("m", tools=[wait, explode])]).run("Go")).status == "done"
    assert [model.asked(task=id)[1].news for id in "ab"] == ['{"waited":true}', "The tool failed: RuntimeError: Boom"]


async def test_a_reviewer_that_waits_for_approval_goes_on_reviewing(make_team, model):
    check = tool(lambda: "Fine.", name="check", approval="user")
    model.script = team_script([task("a", reviewer="bob")], other=steps(call("check"), call("review", accepted=True)))
    async with make_team(members=[Member("ann"), Member("bob", tools=[check])]).start("Go") as job:
        await until(lambda: job.board.current.unanswered("user"))
        await job.approve()
    assert ((await job.result()).status, len(model.asked("teammate"))) == ("done", 1)


async def test_a_built_in_tool_can_be_set_to_need_approval(make_team, model, tmp_path):
    (tmp_path / "team.toml").write_text('[tools.write_file]\napproval = "leader"')
    model.script = team_script([task("a")], leader=when("approval", call("answer", task="a", text="", approved=True)))
    assert (await make_team().run("Go")).status == "done"
    assert "May generalist call write_file" in model.asked("leader")[1].news


async def test_a_chat_steers_a_round_that_another_process_leads(team, model, cli):
    go = Latch()
    model.script = team_script([task("a")], teammate=lambda ask: go.opened())
    async with team.start("Go"):
        said = await asyncio.to_thread(cli, "chat", "--team", "default", typed="/mode team\nUse euros\n")
        await until(lambda: "Use euros" in model.asked("leader")[-1].news)
        go.set()
    assert "Sent to leader." in said.out
