"""Each provider's rules, and each way in which a model can misbehave. The scripted server refuses illegal requests."""

import asyncio
import itertools
import json
import re
import time

import pytest

from jiuwen_bus.phrases import Voice
from jiuwen_team import Member, ModelSettings, Team, TeamError, UsageError
from jiuwen_team.testing import Answer, Fault, ScriptedModel, call, fail, say
from parts import done, finish, free_port, read, statuses, steps, task, team_script, until, write

LOOK = call("list_files")
FIRST_TRY = {"attempts": 1}


@pytest.fixture(params=["chat", "responses", "messages"])
def api(request):
    return request.param


@pytest.fixture
def bus():
    return "embedded"


@pytest.fixture
def team(make_team, model, api):
    return make_team(model=model.settings(api), limits=FIRST_TRY)


def once(reply):
    """This reply to a teammate's first request, and the usual one after that."""
    replies = [reply]
    return lambda ask: replies.pop() if replies else None


def unmarked(value):
    if isinstance(value, dict):
        return {key: unmarked(item) for key, item in value.items() if key != "cache_control"}
    return [unmarked(item) for item in value] if isinstance(value, list) else value


async def test_each_request_extends_the_last_with_its_reasoning_state_and_few_cache_marks(team, model, api):
    def teammate(ask):
        return (
            say("Next.")
            + call("write_file", path=f"{ask.task}{ask.step}.md", content="中")
            + call("grep", pattern=str(ask.step))
            if ask.step < 30
            else None
        )

    model.script = team_script([task("a"), task("b")], teammate=teammate)
    result = await team.run("Go")
    assert (result.status, result.usage.output_tokens) == ("done", model.output_tokens)
    key = "input" if api == "responses" else "messages"
    for asks in (model.asked(task="a"), model.asked("leader")):
        bodies = [unmarked(ask.body) for ask in asks]
        assert len(bodies) > 1
        for before, after in itertools.pairwise(bodies):
            assert after | {key: after[key][: len(before[key])]} == before
    assert model.asked(task="a")[0].system == model.asked(task="b")[0].system
    replies = [message for message in model.asked(task="a")[-1].messages if message.role == "assistant"]
    assert {bool(reply.reasoning) for reply in replies} == {True}
    assert json.dumps(model.asked(task="a")[-1].body).count("cache_control") == (3 if api == "messages" else 0)


async def test_effort_and_limits_are_sent_in_each_apis_own_terms(make_team, model, api):
    await make_team(model=model.settings(api, effort="high", output_tokens=900, extra={"top_k": 3})).run("Hi")
    wanted = {
        "chat": {"reasoning_effort": "high", "max_tokens": 900},
        "responses": {"reasoning": {"effort": "high"}, "max_output_tokens": 900, "store": False},
        "messages": {"output_config": {"effort": "high"}, "thinking": {"type": "adaptive"}, "max_tokens": 900},
    }[api]
    assert model.requests[0].body.items() >= (wanted | {"top_k": 3, "stream": True}).items()


async def test_a_fallback_takes_over_and_gets_none_of_the_others_reasoning(model, api, tmp_path):
    with ScriptedModel(team_script([task("a")])) as spare:
        model.script = team_script([task("a")], teammate=steps(write, fail(402, "Insufficient balance")))
        spare.script = team_script([], teammate=done)
        (tmp_path / "team.toml").write_text(f'[models.spare]\nid = "anthropic:spare"\nbase_url = "{spare.url}"')
        result = await Team(model=model.settings(api, fallback="spare"), web=False).run("Go")
    assert result.status == "done"
    assert [message.role for message in spare.asked(task="a")[0].messages] == ["user", "assistant", "tool"]


@pytest.mark.parametrize(
    "raw", ['{"path": "artifacts/docs/a.md", "content": "Half a', '{"path": "artifacts/docs/a.md", "content": ""}']
)
async def test_a_call_cut_at_the_output_limit_is_not_run(team, model, raw):
    model.script = team_script([task("a")], teammate=lambda ask: call("write_file", raw).but(stop="cut"))
    result = await team.run("Go")
    assert "in parts" in model.asked(task="a")[1].news
    assert (result.status, result.artifacts, len(model.asked(task="a"))) == ("failed", [], 6)


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (call("write_file", '{"path": oops'), "not valid JSON"),
        (call("write_file", "[1]"), "not valid JSON"),
        (call("write_file", path="x.md"), "content: Field required"),
        (call("写 文件!", path="x.md"), "The tools: read_file"),
        (say(""), "empty"),
        (say("Half a thought").but(stop="cut"), "cut off"),
        (say('<function_calls><invoke name="write_file">'), "as text"),
    ],
)
async def test_a_bad_reply_is_explained_and_never_completes_a_task(team, model, reply, told):
    model.script = team_script([task("a", outputs=[])], teammate=steps(reply))
    result = await team.run("Go")
    assert told in model.asked(task="a")[1].news
    assert (result.tasks[0].summary, result.artifacts) == ("Summary of a", [])


@pytest.mark.parametrize(
    "reply",
    [
        call("write_file", file_path="x.md", contents="Hello"),
        call("Write_File", arguments={"path": "x.md", "content": "Hello"}),
        call("write_file", json.dumps(json.dumps({"path": "x.md", "content": "Hello"}))),
        call("write_file", '```json\n{"path": "x.md", "content": "Hello"}\n```'),
        say('<tool_call>{"name": "write_file", "arguments": {"path": "x.md", "content": "Hello"}}</tool_call>'),
    ],
)
async def test_calls_whose_meaning_is_plain_are_run(make_team, model, reply):
    plan = call(
        "plan", tasks=json.dumps([{"id": 1, "title": "T", "description": "D", "member": None, "outputs": "x.md"}])
    )
    model.script = team_script([], leader=steps(plan), teammate=steps(reply, done))
    await (team := make_team()).run("Go")
    assert read(team, "x.md") == "Hello"


def fragments(*parts):
    chunks = [{"choices": [{"delta": {"tool_calls": [part]}}]} for part in parts]
    return Answer(events=[*chunks, {"choices": [{"delta": {}, "finish_reason": "stop"}]}])


def head(**more):
    return {"function": {"name": "write_file", "arguments": '{"content": "x", '}, **more}


def tail(name, **more):
    return {"function": {"arguments": f'"path": "{name}"}}'}, **more}


@pytest.mark.parametrize(
    "reply",
    [
        fragments(head(index=0, id="1"), tail("p", index=0), head(index=0, id="2"), tail("q", index=0)),
        fragments(head(id="1"), tail("p"), head(id="2"), tail("q")),
        fragments(head(index=0), tail("p", index=0), head(index=1), tail("q", index=1)),
        fragments(head(index=0), tail("p", index=0), head(index=0), tail("q", index=0)),
        fragments(head(index=0, id="1"), head(index=1, id="2"), tail("p", index=0), tail("q", index=1)),
        fragments(head(id="1"), head(id="2"), tail("p", id="1"), tail("q", id="2")),
        fragments(head(index=0, id="1"), tail("p", index=0), head(index=1, id="1"), tail("q", index=1)),
    ],
)
async def test_streamed_calls_with_odd_indexes_or_no_ids_stay_apart(make_team, model, reply):
    model.script = team_script([task("a", outputs=[])], teammate=steps(reply))
    assert (await make_team().run("Go")).artifacts == ["p", "q"]


HALF = say("Partial") + call("append_file", path="x.md", content="once")


@pytest.mark.parametrize(
    "fault", [fail(529), fail(500), *(HALF.but(breaks=how) for how in ("error", "drop", "unfinished")), fail(200)]
)
async def test_a_passing_fault_is_retried_and_nothing_of_it_is_kept(team, model, fault):
    model.script = team_script([task("a")], teammate=once(fault))
    result = await team.run("Go")
    assert (result.status, result.artifacts) == ("done", ["artifacts/docs/a.md"])
    first, second = model.asked(task="a")
    assert first.body == second.body


async def test_a_server_that_hangs_is_given_up_on_and_asked_again(make_team, model):
    model.script = team_script([task("a")], teammate=once(asyncio.sleep(60)))
    assert (await make_team(model=model.settings(silence_seconds=0.5)).run("Go")).status == "done"


async def test_a_call_that_makes_no_headway_meets_a_deadline(make_team, model):
    model.script = team_script([task("a")], teammate=once(asyncio.sleep(60)))
    result = await make_team(limits={"step_minutes": 0.02}).run("Go")
    assert (result.status, result.tasks[0].attempts) == ("done", 2)


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (say("No.").but(stop="refusal"), "refused"),
        (fail(400, "content_filter"), "content filter"),
        (fail(400, "Bad"), "400"),
    ],
)
async def test_a_refused_request_fails_only_its_task_by_name(team, model, fault, named):
    model.script = team_script([task("a"), task("b")], teammate=lambda ask: fault if ask.task == "a" else None)
    result = await team.run("Go")
    assert (result.status, statuses(result), len(model.asked(task="a"))) == ("partial", {"a": "failed", "b": "done"}, 1)
    assert named in result.answer


async def test_a_paused_turn_is_continued_with_a_cap(make_team, model):
    model.script = team_script([task("a", outputs=[])], teammate=lambda ask: say("Hm").but(stop="pause"))
    result = await make_team(model=model.settings("messages"), limits=FIRST_TRY).run("Go")
    assert (result.status, len(model.asked(task="a"))) == ("failed", 6)


async def test_500s_for_one_request_fail_its_task_even_when_no_other_is_running(make_team, model):
    model.script = team_script([task("a")], teammate=lambda ask: fail(500))
    result = await make_team(limits=FIRST_TRY).run("Go")
    assert "while other calls succeeded" in result.tasks[0].note
    assert result.usage.calls == len(model.answered)


@pytest.mark.parametrize(
    ("fault", "error", "named"),
    [
        (fail(401, "Incorrect API key"), UsageError, "refused the key"),
        (fail(404, "The model does not exist"), UsageError, "does not serve"),
        (fail(429, "insufficient_quota"), TeamError, "no credit"),
        (fail(503), TeamError, "not answering"),
    ],
)
async def test_a_provider_that_stops_every_call_pauses_the_round(make_team, model, fault, error, named):
    team = make_team(model=model.settings(outage_seconds=0))
    model.script = team_script(
        [task("a"), task("b", "a")], teammate=lambda ask: fault if ask.task == "b" else None, other=lambda ask: fault
    )
    with pytest.raises(error, match=named):
        await team.run("Go")
    assert statuses(await team.status()) == {"a": "done", "b": "ready"}
    model.script = team_script([])
    result = await team.resume()
    assert (result.status, [task.attempts for task in result.tasks]) == ("done", [1, 1])


async def test_a_providers_error_can_be_worded_in_chinese_and_never_holds_the_key(model, api, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-mine")
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "sk-admin")
    model.script = lambda ask: fail(402, f"No credit for {ask.key}")
    with pytest.raises(TeamError) as raised:
        await Team(model=model.settings(api, api_key_env="MY_KEY"), web=False).run("Go")
    assert "账户余额不足（HTTP 402: No credit for ***）" in Voice("zh").say(raised.value)
    assert {ask.key for ask in model.requests} == {"sk-mine"}


async def test_an_unreachable_model_is_named():
    with pytest.raises(TeamError, match=r"127\.0\.0\.1:\d+ is not answering"):
        await Team(model=ModelSettings(id="openai:x", base_url=f"http://127.0.0.1:{free_port()}"), web=False).run("Go")


async def test_members_back_off_together_and_honour_retry_after(make_team, model):
    busy, refused, early = 0, {}, []

    async def teammate(ask):
        nonlocal busy
        early.append(time.monotonic() < refused.get(ask.task, 0))
        if busy == 2:
            refused[ask.task] = time.monotonic() + 0.3
            return fail(429, "Rate limit", retry_after=0.3)
        busy += 1
        await asyncio.sleep(0.05)
        busy -= 1
        return finish(ask)

    model.script = team_script([task(f"t{n}") for n in range(16)], teammate=teammate)
    assert (await make_team(limits=FIRST_TRY).run("Go")).status == "done"
    assert refused and not any(early)
    assert len(early) < 16 + 16


def page(number: int) -> str:
    """A page of Chinese."""
    return f"第{number}页。" + "新能源汽车的销量持续增长。" * 1500


@pytest.mark.parametrize("summary", ["Rubbish.", fail(400)])
@pytest.mark.parametrize("known_window", [16_000, None])
async def test_a_long_history_is_compacted_without_losing_goal_or_task(make_team, model, api, summary, known_window):
    model.window, replies = 16_000, []

    def teammate(ask):
        replies.append(ask)
        pages = [call("page", number=10 * len(replies) + n) for n in range(10)]
        return sum(pages[1:], pages[0]) if len(replies) < 6 else None

    model.script = team_script([task("a")], teammate=teammate, other=lambda ask: summary)
    settings = model.settings(api, context_tokens=known_window)
    result = await make_team(model=settings, members=[Member("m", tools=[page])], limits=FIRST_TRY).run("调研汽车")
    assert result.status == "done"
    assert all("调研汽车" in ask.text and "Describe a." in ask.text for ask in replies)
    assert "older steps were shortened" in replies[-1].text
    overflowed = max(ask.tokens for ask in model.requests) > 16_000
    assert overflowed == (known_window is None)  # only a window that is not known is found by running into it


async def test_the_leader_keeps_goal_roster_and_open_tasks_through_a_compaction(make_team, model):
    def leader(ask):
        return fail(429, "Request too large for this model") if ask.step and "shortened" not in ask.text else None

    script = team_script(
        [task("a"), task("b", "a")], members=[{"name": "ann", "role": "Counts"}], teammate=lambda ask: fail(400)
    )
    model.script = lambda ask: (
        (leader(ask) or ("Sorry." if "shortened" in ask.text else script(ask))) if ask.role == "leader" else script(ask)
    )
    await make_team(limits=FIRST_TRY).run("The goal")
    assert all(part in model.asked("leader")[-1].text for part in ("The goal", "ann: Counts", "b (blocked", "a failed"))


async def test_a_large_result_is_stored_and_paged(make_team, model):
    def read_on(ask):
        path, offset = re.search(r'path="(.*)", offset=(\d+)', ask.news).groups()
        return call("read_file", path=path, offset=int(offset))

    model.script = team_script([task("a")], teammate=steps(call("page", number=1), read_on, read_on))
    await make_team(members=[Member("m", tools=[page])]).run("Go")
    assert "".join(ask.news.partition("\n[Cut")[0] for ask in model.asked(task="a")[1:]) == page(1)


async def test_a_server_that_truncates_silently_is_noticed(make_team, model, caplog):
    def teammate(ask):
        return (
            call("page", number=ask.step).but(input_tokens=min(ask.tokens, 4096))
            if len(model.asked(task="a")) < 5
            else None
        )

    model.script = team_script([task("a")], teammate=teammate)
    await make_team(members=[Member("m", tools=[page])]).run("Go")
    assert "num_ctx" in caplog.text
    assert model.asked(task="a")[-1].tokens < 4096


async def test_the_same_call_for_ever_is_warned_of_and_stopped(make_team, model):
    model.script = team_script([task("a")], teammate=lambda ask: LOOK if ask.step else write(ask))
    result = await make_team(limits=FIRST_TRY).run("Go")
    assert "same call" in model.asked(task="a")[4].news
    assert "repeated the same `list_files` call" in result.tasks[0].note
    assert (len(model.asked(task="a")), result.artifacts) == (9, ["artifacts/docs/a.md"])


async def test_a_model_without_tool_calls_gets_the_same_tools_through_a_schema(make_team, model):
    def script(ask):
        names = [
            option["properties"]["tool"]["const"]
            for option in ask.body["response_format"]["json_schema"]["schema"].get("anyOf", ())
        ]
        if "plan" in names and ask.step == 0:
            return json.dumps({"tool": "plan", "arguments": {"tasks": [task("a")]}})
        if "write_file" in names and ask.step == 0:
            return json.dumps({"tool": "write_file", "arguments": {"path": ask.outputs[0], "content": "Hello"}})
        return json.dumps({"tool": "reply", "arguments": {"text": "Finished."}} if names else {})

    model.script = script
    result = await (team := make_team(model=model.settings(native_tools=False))).run("Go")
    assert (result.answer, read(team, "artifacts/docs/a.md")) == ("Finished.", "Hello")
    assert not any(ask.tools for ask in model.requests)


async def test_cost_comes_from_the_price_list_or_the_settings(make_team, model):
    listed = await make_team("a", model=model.settings(id="openai:gpt-4o")).run("Hi")
    stated = await make_team("b", model=model.settings(price={"input": 1, "output": 2})).run("Hi")
    unknown = await make_team("c").run("Hi")
    assert listed.usage.cost_usd == pytest.approx(
        (listed.usage.input_tokens * 2.5 + listed.usage.output_tokens * 10) / 1e6
    )
    assert stated.usage.cost_usd == pytest.approx((stated.usage.input_tokens + stated.usage.output_tokens * 2) / 1e6)
    assert unknown.usage.cost_usd is None


async def test_the_usual_key_goes_to_no_other_server(make_team, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai")
    monkeypatch.setenv("OTHER_KEY", "sk-other")
    await make_team("a").run("Hi")
    await make_team("b", model=model.settings(api_key_env="OTHER_KEY")).run("Hi")
    assert [ask.key for ask in model.asked("leader")] == ["no-key", "sk-other"]


async def test_a_lone_call_that_was_turned_away_does_not_make_the_team_work_in_single_file(make_team, model):
    async def teammate(ask):
        await until(lambda: len(model.asked("teammate")) == 4, 20)

    def leader(ask):
        return fail(529, "Overloaded") if len(model.requests) == 1 else None

    model.script = team_script([task(f"t{n}") for n in range(4)], teammate=teammate, leader=leader)
    assert (await make_team().run("Go")).status == "done"


def stream(*events):
    return Answer(events=events)


@pytest.mark.parametrize(
    ("api", "reply", "calls"),
    [
        ("chat", Fault(500, "Never", {"x-should-retry": "false"}), 1),
        ("chat", Fault(400, "Once more", {"x-should-retry": "true"}), 2),
        ("responses", stream({"type": "response.failed", "response": {"error": {"code": "bio_policy"}}}), 1),
        (
            "messages",
            stream(
                {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Done."}},
                {"type": "message_delta", "delta": {"stop_reason": "schema_enforcement_failed"}},
                {"type": "message_stop"},
            ),
            2,
        ),
    ],
)
async def test_the_providers_word_on_whether_to_try_again_counts(model, api, reply, calls):
    model.script = team_script(
        [task("a", outputs=[])], teammate=lambda ask: reply if len(model.asked("teammate")) == 1 else None
    )
    result = await Team(model=model.settings(api), web=False, limits=FIRST_TRY).run("Go")
    assert (len(model.asked("teammate")), result.status) == (calls, "done" if calls == 2 else "failed")
