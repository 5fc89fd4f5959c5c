import asyncio
import logging
import sys
from contextlib import asynccontextmanager
from importlib import import_module

import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from jiuwen_team import UsageError
from jiuwen_team.channels import surface
from jiuwen_team.channels.channel import run_channels
from jiuwen_team.channels.markup import plain, spans_of
from jiuwen_team.channels.splitting import MAX_SPANS, split, utf16_length
from jiuwen_team.client import Teams
from jiuwen_team.config.options import TeamOptions
from jiuwen_team.config.settings import Settings, validated
from parts import Latch, hang, task, team_script, until
from platforms.feishu import Feishu
from platforms.slack import Slack
from platforms.stand_in import SPEED
from platforms.telegram import Telegram

everywhere = pytest.mark.parametrize("platform", [Telegram, Slack, Feishu], indirect=True)
FAMILY = "👨‍👩‍👧‍👦"


@pytest.fixture
async def platform(request, monkeypatch):
    kind = getattr(request, "param", Telegram)
    ours = getattr(import_module(f"jiuwen_team.channels.{kind.name}"), kind.__name__)
    for owner, gap in ((ours, "send_gap"), (ours, "edit_gap"), (surface, "PROGRESS_SECONDS")):
        monkeypatch.setattr(owner, gap, getattr(owner, gap) / SPEED)
    async with kind() as platform:
        for variable, secret in platform.secrets.items():
            monkeypatch.setenv(variable, secret)
        yield platform
    assert not platform.refused
    assert not platform.pings


@pytest.fixture
def options(platform, model):
    def options(**table):
        table = {"allow": [platform.owner], "base_url": platform.url} | table
        settings = validated(Settings, {"channels": {platform.name: table}}, "team.toml")
        return Teams(TeamOptions(model=model.settings(), web=False, config=settings))

    return options


@pytest.fixture
def serving(options):
    @asynccontextmanager
    async def serving(**table):
        server = asyncio.create_task(run_channels(options(**table)))
        try:
            yield
        finally:
            server.cancel()
            with pytest.raises(asyncio.CancelledError):
                await server

    return serving


def long_report():
    rows = "".join(f"| row {n} | 比亚迪 {FAMILY} | {n * 7} |\n" for n in range(60))
    tables = [f"## Part {n}\n\n| maker {n} | name | cars |\n|---|---|---|\n{rows}" for n in range(8)]
    code = "\n".join(f"    print({n}, '<b>&')" for n in range(340))
    prose = " ".join(f"Sentence {n} has **weight** {FAMILY}." for n in range(200))
    return "\n".join([*tables, f"```python\n{code}\n```", prose, "\nThe end."]), code


async def test_with_no_channel_it_returns_at_once(tmp_path):
    await run_channels(Teams(TeamOptions(config=Settings())))
    assert not list(tmp_path.iterdir())


@everywhere
async def test_a_goal_gets_one_progress_message_the_answer_and_the_report(platform, serving, model):
    latch = Latch()
    model.script = team_script(
        [task("a"), task("report", "a", title="For @everyone")], teammate=lambda _: latch.opened()
    )
    async with serving():
        await platform.write("/mode team Write <b> & more")
        await platform.shows("running a")
        latch.set()
        await platform.shows("The answer.")
        await platform.shows("Round 1 is done · 2 of 2 tasks")
        await until(lambda: len(platform.files()) == 2)
    assert platform.files()["report.md"] == b"Text of report."
    assert [post.edits > 0 for post in platform.posted.values() if "tasks done" in post.text] == [True]
    assert "Write <b> & more" in model.asked("leader")[0].text


@everywhere
async def test_n1_a_long_answer_arrives_whole_and_in_order(platform, serving, model, monkeypatch):
    monkeypatch.setattr(surface, "MAX_MESSAGES", 30)
    report, code = long_report()
    assert len(report) > 30_000
    model.script = lambda ask: report
    async with serving():
        await platform.write("Report")
        await platform.shows("The end.")
    texts = [text for text in platform.texts() if not text.startswith("Round")]
    blocks = [block for post in platform.posted.values() for block in post.code]
    assert "\n".join(block for block in blocks if "print" in block) == code
    tables = [block.splitlines() for block in blocks if "print" not in block]
    assert all(table[0].startswith("maker") for table in tables)
    assert [int(row.split()[1]) for table in tables for row in table[2:]] == list(range(60)) * 8
    assert sum(text.count(FAMILY) for text in texts) == report.count(FAMILY)
    assert " ".join(f"Sentence {n} has weight {FAMILY}." for n in range(200)) in " ".join(" ".join(texts).split())


async def test_n1_an_answer_too_long_for_messages_comes_as_a_file(platform, serving, model):
    model.script = lambda ask: "Many words. " * 6000 + "End."
    async with serving():
        await platform.write("Report")
        await until(platform.files)
    assert platform.files() == {"answer.md": model.script(None).encode()}
    assert sum("Many words" in text for text in platform.texts()) == 1


@examples(max_examples=60)
@given(st.lists(st.sampled_from(["word ", "\n", "\n\n", "```\n", "**b** ", "|a|b|\n|-|-|\n", "- ", "😀", "x" * 90])))
def test_splitting_loses_nothing_and_keeps_to_the_limit(parts):
    spans = spans_of("".join(parts * 3))
    messages = split(spans, 64)
    assert all(0 < utf16_length(plain(message)) <= 64 and len(message) <= MAX_SPANS for message in messages)
    sent = iter("".join(map(plain, messages)))
    assert all(character in sent for character in plain(spans) if not character.isspace())


def test_markdown_becomes_styles_and_a_link_shows_where_it_leads():
    spans = spans_of("# Title\n\n1. *one*\n2. [bank](https://example.org/x)\n   - `code`\n\n[1]: a source")
    assert plain(spans) == "Title\n\n1. one\n2. bank (https://example.org/x)\n   • code\n\n[1]: a source"
    assert [span.style for span in spans if span.style] == ["bold", "italic", "link", "code"]


def test_an_emoji_of_several_code_points_is_never_cut():
    assert {plain(message).replace(FAMILY, "") for message in split(spans_of(FAMILY * 20), 63)} == {""}


@everywhere
async def test_n2_n3_while_the_model_hangs_a_message_counts_once_and_commands_answer(platform, serving, model):
    model.script = lambda ask: hang()
    async with serving():
        id = await platform.write("/mode team Go")
        await until(lambda: model.requests)
        await platform.write("/mode team Go", id=id)
        await platform.write("/STATUS", mention=True)
        await platform.shows("Goal: Go")
        await platform.write("／mode")
        await platform.shows("Mode: team. Each", times=2)
        await platform.write("/stop", mention=True)
        await platform.shows("Round 1 is stopped (")
        await platform.write("/help")
        await platform.shows("this list")
    platform.socket = None
    async with serving():
        await platform.write("/mode team Go", id=id)
        await platform.write("/cost")
        await platform.shows("Round 1: ")
    assert len(model.requests) == 1
    assert sum("Each goal" in text for text in platform.texts()) == 2


async def test_n3_a_command_is_answered_while_a_long_reply_is_being_sent(platform, serving, model):
    model.script, stuck = lambda ask: "First. " * 700 + "Last.", []

    async def gate(text):
        if "Last." in text:
            stuck.append(text)
            await platform.shows("Mode: agent")

    platform.gate = gate
    async with serving():
        await platform.write("Talk")
        await until(lambda: stuck)
        await platform.write("/mode")
        await platform.shows("Last.")


async def test_after_a_restart_the_round_goes_on_in_the_same_message_and_its_report_arrives(platform, serving, model):
    model.script = team_script([task("report")], teammate=lambda ask: hang())
    async with serving():
        await platform.write("/mode team Go")
        await platform.shows("running report")
    model.script = team_script([task("report")])
    async with serving():
        await until(platform.files)
        await platform.shows("Round 1 is done ·")
    assert platform.files() == {"report.md": b"Text of report."}
    assert sum("tasks done" in text for text in platform.texts()) == 1


async def test_an_answer_that_could_not_be_sent_comes_after_a_restart_with_no_new_call(platform, serving, model):
    tried = []

    async def gate(text):
        if text == "OK":
            tried.append(text)
            await hang()

    platform.gate = gate
    async with serving():
        await platform.write("Hello")
        await until(lambda: tried)
    platform.gate = None
    async with serving():
        await platform.shows("OK")
    assert len(model.requests) == 1


@pytest.mark.parametrize("within", ["text", "files"])
async def test_after_a_restart_a_reply_goes_on_where_it_was_cut_off(platform, serving, model, within):
    answer, cut = "First. " * 700 + "Last.", []
    team = team_script([task("a"), task("report")])

    async def script(ask):
        reply = await team(ask)
        return answer if reply == "The answer." else reply

    async def gate(text):
        if "Last." in text if within == "text" else platform.files() and not text:
            cut.append(text)
            await hang()

    model.script, platform.gate = script, gate
    async with serving():
        await platform.write("/mode team Go")
        await until(lambda: cut)
    platform.gate = None
    async with serving():
        await until(lambda: len(platform.files()) == 2)
    assert [" ".join(platform.texts()).count(word) for word in ("First.", "Last.")] == [700, 1]
    assert sum(bool(post.file) for post in platform.posted.values()) == 2


async def test_only_so_many_files_are_sent(platform, serving, model):
    model.script = team_script([task(f"t{n}") for n in range(7)])
    async with serving():
        await platform.write("/mode team Go")
        [rest] = await platform.shows("Not sent")
    assert len(platform.files()) == surface.MAX_FILES
    assert all((f"t{n}.md" in rest) != (f"t{n}.md" in platform.files()) for n in range(7))


@everywhere
async def test_only_listed_senders_are_heard_and_in_a_group_only_when_they_address_the_bot(platform, serving, caplog):
    async with serving():
        for _ in range(2):
            await platform.write("/help", sender=platform.stranger)
        await platform.write("/help", chat=platform.group)
        await platform.write("/mode team", chat=platform.group, mention=True)
        await platform.write("/mode")
        await platform.shows("Mode: team", platform.group)
        await platform.shows("Mode: agent", platform.private)
    assert len(platform.texts()) == 2
    assert sum(f'"{platform.stranger}"' in message for message in caplog.messages) == 1


async def test_an_empty_list_admits_nobody(platform, serving, model):
    async with serving(allow=[]):
        await platform.write("Hello")
    async with serving(allow=[int(platform.owner)]):
        await platform.write("/mode")
        await platform.shows("Mode")
    assert (len(platform.texts()), model.requests) == (1, [])


@everywhere
async def test_a_file_becomes_a_source_unless_it_is_too_large(platform, serving, model, tmp_path):
    async with serving(file_mb=0.001):
        await platform.write("", file=("big.txt", b"x" * 1001))
        await platform.write("", file=("../../笔记.txt", b"The zebra population is 4,217."))
        await platform.write("What is the zebra population?")
        await platform.shows("OK")
        await platform.shows("big.txt is larger than 0.001 MB")
    assert "4,217" in model.requests[0].text
    assert [(path.parent.name, path.name) for path in tmp_path.rglob("*.txt")] == [("uploads", "笔记.txt")]


@everywhere
async def test_text_stays_text_and_secrets_stay_secret(platform, serving, model, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    secret = list(platform.secrets.values())[-1]
    markup = '<!channel> <@U1001> <at user_id="all">all</at> <b>b</b> @everyone'
    model.script = lambda ask: f"{markup} {secret}"
    async with serving():
        await platform.write(f"Is {secret} right?")
        assert await platform.shows("channel") == [f"{markup} [secret]"]
    assert secret not in caplog.text + model.requests[0].text
    stored = [file.read_bytes() for file in tmp_path.rglob(f"{platform.name}.db*") if file.is_file()]
    assert stored and not any(secret.encode() in data for data in stored)


@everywhere
async def test_it_reconnects_and_waits_a_rate_limit_out(platform, serving):
    async with serving():
        await platform.write("/mode")
        await platform.shows("Mode: agent")
        before = platform.connections
        await platform.hang_up()
        await until(lambda: platform.connections > before)
        platform.throttle = 1
        await platform.write("/help")
        await platform.shows("this list")
    assert (platform.throttled, platform.too_early) == (1, 0)


async def test_a_platform_that_is_down_at_the_start_is_tried_again(platform, serving, caplog):
    platform.down = True
    async with serving():
        await until(lambda: "Connecting again" in caplog.text)
        platform.down = False
        await platform.write("/mode")
        await platform.shows("Mode: agent")


async def test_one_conversations_failure_harms_no_other(platform, serving, tmp_path, caplog):
    async with serving():
        await platform.write("/mode team", chat="-1", mention=True)
        await platform.shows("Mode: team")
    next(tmp_path.rglob("chat.json")).write_text("{")
    platform.blocked.add("-2")
    async with serving():
        for chat in ("-1", "-2", "-3"):
            await platform.write("Hello", chat=chat, mention=True)
        await platform.shows("is damaged", "-1")
        await platform.shows("OK", "-3")
        await until(lambda: "blocked" in caplog.text)


@everywhere
async def test_a_missing_or_refused_secret_ends_the_start(platform, options, monkeypatch):
    variable = list(platform.secrets)[-1]
    monkeypatch.setenv(variable, "7:wrong-secret")
    with pytest.raises(UsageError, match=f"is refused .*{variable}") as refusal:
        await run_channels(options())
    assert "wrong-secret" not in str(refusal.value)
    monkeypatch.delenv(variable)
    with pytest.raises(UsageError, match=f"needs {variable}"):
        await run_channels(options())


async def test_a_missing_extra_and_wrong_settings_are_named(options, monkeypatch):
    monkeypatch.delitem(sys.modules, "jiuwen_team.channels.telegram")
    monkeypatch.setitem(sys.modules, "telegram", None)
    with pytest.raises(UsageError, match="the `telegram` extra"):
        await run_channels(options())
    with pytest.raises(UsageError, match="nearest known key is `allow`"):
        options(alow=[])
    with pytest.raises(UsageError, match="token_env") as refusal:
        options(token_env="7:pasted-secret")
    assert "pasted" not in str(refusal.value)


@pytest.mark.parametrize("platform", [Slack], indirect=True)
async def test_slack_takes_its_slash_command_and_fetches_files_only_from_itself(platform, serving):
    async with serving(), Slack() as elsewhere:
        command = {"command": "/jiuwen", "text": "mode team", "trigger_id": "t1", "channel_id": "C1"}
        await platform.deliver("slash_commands", command | {"user_id": platform.owner})
        await platform.shows("Mode: team", "C1")
        event = {"type": "message", "ts": "1", "channel": "D1", "channel_type": "im", "user": platform.owner}
        files = [{"name": "a.txt", "url_private": f"{elsewhere.url}/files/a"}]
        await platform.deliver("events_api", {"event": event | {"files": files}})
        await platform.shows("not kept by Slack")


@pytest.mark.parametrize("platform", [Feishu], indirect=True)
async def test_feishu_reads_rich_text_and_its_longest_message_fits(platform, serving, model):
    model.script = lambda ask: (
        "".join(f'https://example.org/{n}/{"a" * 25} ~~"""汉字汉字汉字~~ ' for n in range(99)) + "End"
    )
    lines = [[{"tag": "at", "user_id": "@_user_1"}, {"tag": "text", "text": " Read "}], []]
    lines[0].append({"tag": "a", "text": "this", "href": "https://example.org"})
    async with serving():
        await platform.deliver("om_x", "post", {"title": "", "content": lines}, platform.group, mention=True)
        await platform.shows("End")
    assert model.requests[0].news == "Read this (https://example.org)"


@pytest.mark.parametrize("platform", [Slack], indirect=True)
async def test_slack_is_asked_for_one_address_for_each_connection_and_may_renew_it(platform, serving):
    async with serving():
        [socket] = await platform.connected()
        await socket.send_json({"type": "disconnect", "reason": "refresh_requested"})
        await until(lambda: platform.connections == 2)
        await platform.write("/mode")
        await platform.shows("Mode: agent")
    assert (platform.addresses, platform.connections) == (2, 2)


@pytest.mark.parametrize("platform", [Slack], indirect=True)
async def test_slack_has_three_entities_and_names_a_missing_scope(platform, serving, model, caplog):
    platform.errors = [{"error": "missing_scope", "needed": "chat:write"}]
    command = {"text": "mode agent a?b&copy=1 &lt;", "trigger_id": "t1", "channel_id": "C1", "user_id": platform.owner}
    async with serving():
        await platform.deliver("slash_commands", command)
        await platform.shows("OK")
    assert model.requests[0].news == "a?b&copy=1 <"
    assert "needs the scope chat:write" in caplog.text


@pytest.mark.parametrize(
    ("platform", "error"),
    [(Slack, {"error": "rate_limited"}), (Feishu, {"code": 230049, "msg": "The message is being sent."})],
    indirect=["platform"],
)
async def test_a_passing_error_that_looks_like_a_refusal_is_tried_again(platform, serving, error):
    platform.errors = [error] * 2
    async with serving():
        await platform.write("/mode")
        await until(lambda: platform.posted)
    assert [post.text[:11] for post in platform.posted.values()] == ["Mode: agent"]


@pytest.mark.parametrize("platform", [Feishu], indirect=True)
async def test_feishu_gets_a_new_token_for_a_stale_one_and_a_message_tried_twice_once(platform, serving):
    async with serving():
        await platform.connected()
        platform.token, platform.token_errors = "t-second", [{"code": 2200, "msg": "Internal Error"}]
        platform.lost_replies, tries = 1, []

        async def gate(text):
            tries.append(text)

        platform.gate = gate
        await platform.write("/mode")
        await until(lambda: len(tries) == 2)
        await platform.write("/help")
        await platform.shows("this list")
    assert [(post.text[:11], post.code) for post in platform.posted.values()][:-1] == [("Mode: agent", [])]


async def test_telegram_is_heard_when_its_ids_start_anew_and_its_links_keep_their_address(platform, serving, model):
    link = {"type": "text_link", "offset": 8, "length": 4, "url": "https://example.org"}
    platform.patience = 0.05
    async with serving():
        await platform.write("/mode")
        await until(lambda: platform.offset == 0)
        await platform.write("😀 Read this now", update=7, entities=[link])
        await platform.shows("OK")
    assert model.requests[0].news == "😀 Read this (https://example.org) now"
