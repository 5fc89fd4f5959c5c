import re
from pathlib import Path
from typing import get_args

from playwright.sync_api import expect

import jiuwen_team.web
from jiuwen_bus.board.state import Status
from jiuwen_bus.events import Ending
from jiuwen_bus.phrases import topic
from jiuwen_team.testing import call, say
from parts import Latch, done, hang, steps, task, team_script, wait_until, write
from serving import Server, node, press, submit, tab, tell

MARKUP = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"


def test_a_goal_with_a_source_becomes_a_report_that_can_be_read_restored_and_remembered(cli, model, visit):
    latch = Latch()

    async def teammate(ask):
        if ask.step == 0:
            return call("search", query="electric cars")
        await latch.opened()
        chart = {"kind": "bar", "title": "Sales", "labels": ["2024"], "series": [{"name": "Cars", "values": [17e6]}]}
        if ask.step == 1:
            return call("chart", path="artifacts/docs/c.png", source="[S1]", **chart) + write(ask, "A draft.")
        return write(ask, "# Cars\n\nElectric cars sold 17 million [S1].\n\n![Sales](c.png)") + done(ask)

    lesson = call("update_memory", add=[{"kind": "lesson", "title": "Cite", "text": "It helps."}])
    members = [{"name": "analyst", "role": "Counts cars"}]
    model.script = team_script([task("a")], members=members, teammate=teammate, extractor=lambda ask: lesson)
    page = visit(Server(cli).link)
    press(page, "New team")
    submit(page, "Create", name="ev")
    assert "token" not in page.url
    expect(page.locator("h1")).to_have_text("ev")
    source = {"name": "sales.md", "mimeType": "text/markdown", "buffer": b"Electric cars sold 17 million in 2024."}
    page.locator("input[type=file]").set_input_files(source)
    expect(page.locator(".composer")).to_contain_text("sales.md")
    press(page, "Team")
    tell(page, "Report on cars")
    expect(page.locator(".crew")).to_contain_text("search electric cars")
    node(page, "a", "running").click()
    expect(page.locator(".steps")).to_contain_text("17 million")
    press(page, "Send a message")
    submit(page, "Send", text="Be brief")
    expect(page.locator(".drawer")).to_contain_text("Be brief")
    page.keyboard.press("Escape")
    latch.set()
    expect(page.locator(".log")).to_contain_text("The answer.")
    expect(page.locator(".timeline .span")).to_have_text("Part a")

    page.locator(".log").get_by_role("link", name="a.md").click()
    expect(page.locator(".document figure img")).to_be_visible()
    page.locator(".citation a").hover()
    expect(page.get_by_role("tooltip")).to_contain_text("17 million in 2024")
    with page.expect_download() as download:
        press(page, "HTML")
    assert "17 million" in download.value.path().read_text()
    page.get_by_label("Version").select_option("1")
    press(page, "Restore")
    expect(page.get_by_role("status")).to_contain_text("Restored")
    expect(page.get_by_role("button", name="Restore")).to_have_count(0)
    press(page, "Changes")
    expect(page.locator("[data-line=added]")).to_have_text("+A draft.")

    tab(page, "Memory")
    expect(page.locator(".entry")).to_contain_text("Round 1")
    press(page, "Edit")
    submit(page, "Save", title="Always cite")
    expect(page.locator(".entry h3")).to_have_text("Always cite")
    press(page, "Forget")
    submit(page, "Forget")
    expect(page.locator(".entry")).to_have_count(0)
    tab(page, "Members")
    expect(page.locator(".member pre")).to_contain_text("Counts cars")
    model.script = team_script([])
    tell(page, "Thanks")
    tab(page, "Past rounds")
    expect(page.locator(".past")).to_have_count(2)
    page.locator(".past", has_text="Report on cars").click()
    expect(node(page, "a", "done")).to_be_visible()


def test_a_terminals_round_is_driven_from_the_page_and_outlasts_its_leader_and_the_server(cli, model, visit):
    latch = Latch()
    model.script = team_script([task("a"), task("b", "a")], teammate=lambda ask: latch.opened())
    server = Server(cli)
    page = visit(f"{server.link}#/default")
    leader = cli.start("run", "From a terminal", "--review-plan")
    press(page, "Deny")
    model.script = team_script([], leader=lambda ask: call("plan", tasks=[task("a"), task("b", "a")]))
    submit(page, "Deny", text="Think again")
    wait_until(lambda: any("Think again" in ask.news for ask in model.asked("leader")))
    wait_until(lambda: [event["kind"] for event in server.events("default", params={"follow": 0})].count("asked") == 2)
    model.script = team_script([], teammate=lambda ask: latch.opened())
    page.reload()
    press(page, "Approve")
    expect(node(page, "a", "running")).to_be_visible()
    leader.kill()
    leader.communicate()
    press(page, "Resume")
    expect(page.locator(".title .badge")).to_have_text("running")
    tell(page, "/cost")
    expect(page.locator(".message")).to_have_count(2)
    server.stop()
    expect(page.locator(".notice")).to_contain_text("connection is lost")
    latch.set()
    Server(cli, port=server.port)
    expect(page.locator(".message").last).to_contain_text("The answer.")
    expect(page.locator(".message")).to_have_count(3)
    latch.clear()
    node(page, "b", "done").click()
    press(page, "Redo")
    submit(page, "Redo", text="Shorter")
    expect(node(page, "b", "running")).to_be_attached()
    press(page, "Close")
    press(page, "Stop")
    submit(page, "Stop")
    expect(node(page, "b", "cancelled")).to_be_visible()


def test_text_stays_text_and_artifacts_do_not_run(cli, model, visit):
    svg = "<svg xmlns='http://www.w3.org/2000/svg' width='9' height='9'><script>localStorage.ran=1</script></svg>"
    more = call("write_file", path="x.html", content=MARKUP) + call("write_file", path="x.svg", content=svg)
    text = f"{MARKUP}\n\n[a link](javascript:alert(1))"
    model.script = team_script(
        [task("a", title=MARKUP, description=MARKUP)],
        teammate=steps(lambda ask: write(ask, text) + more + done(ask)),
        leader=lambda ask: MARKUP if ask.step else None,
    )
    server = Server(cli)
    server.begin("t", MARKUP)
    page = visit(f"{server.link}#/t")
    expect(page.locator(".message")).to_contain_text([MARKUP, "<script>"])
    for place, selector in (
        ("round?task=a", ".drawer h2"),
        ("files?path=x.html", ".source"),
        ("files?path=artifacts/docs/a.md", ".document .report"),
    ):
        page.goto(f"{server.address}/#/t/{place}")
        expect(page.locator(selector)).to_contain_text("<script>")
        expect(page.locator("body script, [onerror], a[href^=javascript]")).to_have_count(0)
    page.goto(f"{server.address}/#/t/files?path=x.svg")
    expect(page.locator(".picture")).to_have_attribute("src", re.compile("^data:image/svg"))
    assert page.title() != "ran" and page.evaluate("localStorage.ran") is None
    expect(visit(f"{server.address}/?").locator("body")).to_contain_text("Open the link")


def test_on_a_phone_in_chinese_an_agent_streams_and_a_swarm_shows_its_trail(cli, model, visit, tmp_path):
    members = '[members.desk]\nrole = "Greets"\n[members.refunds]\nrole = "Refunds"\n'
    (tmp_path / "team.toml").write_text(f'{members}[swarm]\napprove = [["desk", "refunds"]]')

    async def script(ask):
        if ask.role == "swarm":
            return call("handoff", target="refunds", reason="要退款") if ask.member == "desk" else "已退款"
        return say("写到一半").but(breaks="unfinished") if len(model.requests) == 1 else await hang()

    model.script = script
    page = visit(Server(cli).link, locale="zh-CN", color_scheme="dark", viewport={"width": 375, "height": 700})
    page.get_by_label("消息", exact=True).fill("你好")
    press(page, "发送")
    expect(page.locator(".draft")).to_have_text("写到一半")
    page.reload()
    expect(page.locator(".draft")).to_have_text("写到一半")
    press(page, "停止")
    expect(page.locator(".working")).to_be_hidden()
    press(page, "群组")
    page.get_by_label("消息", exact=True).fill("请退款")
    press(page, "发送")
    press(page, "批准")
    expect(page.locator(".log")).to_contain_text("已退款")
    tab(page, "转交")
    expect(page.locator(".trail li")).to_contain_text(["要退款", "已退款"])
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    press(page, "团队列表")
    press(page, "切换浅色或深色")
    expect(page.locator("html")).to_have_css("color-scheme", "light")
    press(page, "English")
    expect(page.locator(".tabs")).to_contain_text("Handoffs")


def test_a_round_of_500_tasks_is_shown_whole_and_can_be_walked_by_keyboard(cli, model, visit):
    tasks = [task(f"t{n}", *[f"t{n - 250}"] * (n >= 250), outputs=[]) for n in range(500)]
    model.script = team_script(tasks)
    server = Server(cli)
    page = visit(f"{server.link}#/big")
    server.begin("big")
    expect(page.locator(".node[data-status=done]")).to_have_count(500)
    expect(page.locator(".timeline .span")).to_have_count(500)
    page.locator(".node[tabindex='0']").focus()
    page.keyboard.press("ArrowRight")
    expect(page.locator(".node.related")).to_have_attribute("data-key", "t251")
    page.keyboard.press("Enter")
    expect(page.locator(".drawer h2")).to_have_text("Part t1")
    page.keyboard.press("Escape")
    expect(node(page, "t1", "done")).to_be_focused()
    entries = [{"kind": "lesson", "title": f"Lesson {n}", "text": "Learnt."} for n in range(250)]
    server("PATCH", "/big/memory", {"add": entries})
    tab(page, "Memory")
    expect(page.locator(".entry")).to_have_count(200)
    press(page, "Show more (50)")
    expect(page.locator(".entry")).to_have_count(250)


def test_the_pages_words_are_all_in_the_catalog_and_all_used():
    folder = Path(jiuwen_team.web.__file__).parent / "page"
    code = "\n".join(file.read_text("utf-8") for file in folder.glob("*.js"))
    catalog = topic("page")
    statuses = {f"status_{name}" for name in (*get_args(Status), *get_args(Ending), "paused", "unfinished", "newer")}
    # A key stands in a call of t(), alone or as a branch of `?:`, or in a table of labels.
    calls = re.findall(r'\bt\((?:[^"?;]*\? )?"(.*?)"(?: : "(.*?)")?', code)
    tables = re.findall(r"^const (?:TABS|MODES|KINDS|NOTES) = \{(.*?)\};", code, re.M | re.S)
    labels = re.findall(r'\b(?:part|listing)\("(\w+)"|\btabLink\("\w+", "(\w+)"|"": "(\w+)"', code)
    used = {key for keys in calls + labels for key in keys if key} | set(re.findall(r'"(.*?)"', "".join(tables)))
    assert used | statuses == catalog.keys()
    values = {key: [set(re.findall(r"\{.*?\}", text)) for text in entry.values()] for key, entry in catalog.items()}
    assert [key for key, (english, chinese) in values.items() if english != chinese] == []


def test_every_request_of_the_page_names_the_chosen_language(cli, visit):
    page = visit(Server(cli).link)
    for button, language in (("中文", "zh-CN"), ("English", "en")):
        expect(page.locator(".modes")).to_be_visible()
        requests = []
        page.on("request", requests.append)
        with page.expect_request(re.compile("/api/teams/.*/live")):
            press(page, button)
        page.remove_listener("request", requests.append)
        assert {sent.headers.get("accept-language") for sent in requests if "/api/" in sent.url} == {language}


def test_a_tasks_attempts_and_reviews_are_titled_in_the_pages_language(cli, model, visit):
    verdicts = [call("review", accepted=True), call("review", accepted=False)]
    members = [{"name": name, "role": ""} for name in ("ann", "bob")]
    model.script = team_script([task("a", reviewer="bob")], members=members, other=lambda ask: verdicts.pop())
    cli("run", "Go")
    page = visit(f"{Server(cli).link}#/default/round?task=a", locale="zh-CN")
    titles = ["第 1 次尝试", "第 1 次尝试的审核", "第 2 次尝试", "第 2 次尝试的审核"]
    expect(page.locator(".drawer h4")).to_have_text(titles)
