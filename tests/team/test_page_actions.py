"""An action on the page happens once, and to what the person saw."""

import pytest
from playwright.sync_api import expect

from jiuwen_team.testing import Answer, call
from parts import Latch, done, hang, steps, task, team_script, wait_until, write
from serving import Server, node, press, submit, tab, tell

MEMORY = ".agent_teams/t/team-memory/TEAM_MEMORY.md"


@pytest.fixture
def server(cli, tmp_path):
    (tmp_path / "team.toml").write_text('[tools.append_file]\napproval = "user"')
    return Server(cli)


@pytest.fixture
def begin(server, model, visit):
    """Starts a round with the given script, and opens its page. `page.sent` lists what the page has asked for."""

    def begin(script, **options):
        model.script = script
        server.begin("t")
        page = visit(f"{server.link}#/t", **options)
        page.sent = []
        page.on("request", lambda request: request.method == "GET" or page.sent.append(request))
        return page

    return begin


def append(text):
    """A call that needs the user's approval."""
    return call("append_file", path=f"{text}.md", content=text)


def two_requests():
    return team_script([task("a"), task("b")], teammate=lambda ask: hang() if ask.step else append(ask.task))


def waiting(server, count):
    """The ids of the requests, once that many wait."""

    def ids():
        found = [asked["id"] for asked in server.http.get("/teams/t").json().get("waiting", [])]
        return len(found) == count and found

    return wait_until(ids)


def cards(page):
    return page.locator(".talk .question")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def actions(page):
    """What the page has asked for, each as its verb and the request that it names."""
    page.evaluate("fetch('/page/logo.svg').then(() => {})")  # all earlier requests have been reported after this one
    return [(sent.url.split("/")[6], (sent.post_data_json or {}).get("request")) for sent in page.sent]


def click_again(page):
    """The second half of a double click, wherever the pointer is."""
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def delay(page, pattern):
    """Keep the page's requests from the server. Returns a function that lets them go on."""
    held = []
    page.route(pattern, lambda route: held.append(route))

    def release():
        wait_until(lambda: page.evaluate("true") and held)  # Playwright calls handlers only while it is being called
        for route in held:
            route.continue_()

    return release


def test_a_double_click_does_not_approve_the_request_that_slides_under_the_pointer(begin, server):
    page = begin(two_requests())
    first, second = waiting(server, 2)
    expect(cards(page)).to_have_count(2)
    button(cards(page).first, "Approve").click()
    expect(cards(page)).to_have_count(1)
    expect(button(cards(page), "Approve")).to_be_enabled()
    button(cards(page), "Approve").hover()
    click_again(page)
    expect(button(cards(page), "Approve")).not_to_be_focused()
    assert actions(page) == [("approve", first)]
    assert waiting(server, 1) == [second]


CLICK_WHAT_IS_DRAWN = """list => {
  window.states = [];
  new MutationObserver(() => {
    const approve = list.querySelector("button");
    if (!approve) return;
    states.push(approve.ariaDisabled);
    approve.click();
  }).observe(list, { childList: true });
}"""


def test_a_request_that_has_just_appeared_takes_no_click(begin, server):
    page = begin(team_script([task("a")], teammate=steps(append("one"), append("two"))))
    (first,) = waiting(server, 1)
    expect(button(cards(page), "Approve")).to_be_enabled()
    page.locator(".talk .questions").evaluate(CLICK_WHAT_IS_DRAWN)
    server("POST", "/t/approve", {"request": first})
    expect(cards(page)).to_contain_text("two.md")
    assert (page.evaluate("states"), actions(page)) == (["true"], [])
    press(page, "Approve")
    expect(page.locator(".log")).to_contain_text("The answer.")


def test_a_request_that_has_just_moved_takes_no_click(begin, server):
    page = begin(two_requests(), viewport={"width": 1400, "height": 1600})
    first, _ = waiting(server, 2)
    expect(button(cards(page).nth(1), "Approve")).to_be_enabled()
    page.locator(".talk .questions").evaluate(CLICK_WHAT_IS_DRAWN)
    server("POST", "/t/approve", {"request": first})
    expect(cards(page)).to_have_count(1)
    assert (page.evaluate("states"), actions(page)) == (["true"], [])


def test_the_focus_stays_with_its_request_and_a_held_key_acts_once(begin, server):
    page = begin(two_requests())
    first, second = waiting(server, 2)
    approve = button(cards(page).nth(1), "Approve")
    expect(approve).to_be_enabled()
    approve.focus()
    page.keyboard.down("Enter")
    expect(cards(page)).to_have_count(1)
    approve = button(cards(page), "Approve")
    expect(approve).to_be_enabled()
    expect(approve).not_to_be_focused()
    approve.focus()
    page.keyboard.down("Enter")  # it was never released, so this is a repeat
    assert actions(page) == [("approve", second)]
    assert waiting(server, 1) == [first]


def test_a_double_tap_counts_once_where_the_browser_does_not_count_taps(begin):
    page = begin(team_script([]), color_scheme="light")
    double_tap = """control => {
      for (const _ of [1, 2]) {
        control.dispatchEvent(new PointerEvent("pointerdown", { pointerType: "touch", bubbles: true }));
        control.dispatchEvent(new MouseEvent("click", { detail: 1, bubbles: true, cancelable: true }));
      }
    }"""
    button(page, "Light or dark").evaluate(double_tap)
    assert page.evaluate("localStorage.theme") == "dark"


def test_a_dialog_does_not_deny_the_next_request_of_its_task(begin, server):
    page = begin(team_script([task("a")], teammate=steps(append("one"), append("two"))))
    (first,) = waiting(server, 1)
    press(page, "Deny")
    dialog = page.locator("dialog")
    page.keyboard.type("Not that file")
    server("POST", "/t/approve", {"request": first})
    expect(cards(page)).to_contain_text("two.md")
    expect(dialog).to_contain_text("one.md")
    expect(dialog.get_by_role("alert")).to_have_text("This request is not waiting any more.")
    expect(dialog.locator("textarea")).to_have_value("Not that file")
    expect(button(dialog, "Deny")).to_be_disabled()
    button(dialog, "Deny").click(force=True)
    press(dialog, "Cancel")
    (second,) = waiting(server, 1)
    press(page, "Deny")
    submit(page, "Deny")
    assert actions(page) == [("deny", second)]


def test_a_dialog_is_inert_while_its_answer_is_under_way(begin, server, model):
    page = begin(team_script([], leader=steps(call("ask_user", question="Which year?"))))
    (question,) = waiting(server, 1)
    release = delay(page, "**/send")
    press(page, "Answer")
    dialog = page.locator("dialog")
    page.keyboard.type("2024")
    button(dialog, "Send").dblclick()
    expect(button(dialog, "Send")).to_be_disabled()
    expect(button(dialog, "Cancel")).to_be_disabled()
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    expect(dialog).to_be_visible()
    release()
    expect(dialog).to_have_count(0)
    expect(page.locator(".log")).to_contain_text("The answer.")
    assert actions(page) == [("send", question)]
    assert "2024" in model.asked("leader")[1].news


def test_a_button_stays_inert_through_a_redraw_while_its_action_is_under_way(begin, server):
    latch = Latch()

    async def teammate(ask):
        if ask.task == "b":
            await latch.opened()
        return await hang() if ask.step else append(ask.task)

    page = begin(team_script([task("a"), task("b")], teammate=teammate))
    (first,) = waiting(server, 1)
    release = delay(page, "**/approve")
    press(page, "Approve")
    latch.set()
    expect(button(cards(page).nth(1), "Approve")).to_be_enabled()
    expect(button(cards(page).first, "Approve")).to_be_focused()
    expect(button(cards(page).first, "Approve")).to_be_disabled()
    expect(button(cards(page).first, "Deny")).to_be_disabled()
    page.keyboard.press("Enter")
    release()
    expect(cards(page)).to_have_count(1)
    assert actions(page) == [("approve", first)]


def test_double_clicks_resume_restore_and_redo_once(cli, server, model, visit):
    model.script = team_script([task("a")], teammate=lambda ask: hang())
    leader = cli.start("run", "Go", "--team", "t")
    wait_until(lambda: model.asked("teammate"))
    leader.kill()
    leader.communicate()
    model.script = team_script([task("a")], teammate=steps(lambda ask: write(ask, "A draft."), write, done))
    page, posted = visit(f"{server.link}#/t"), []
    page.on("request", lambda request: request.method == "POST" and posted.append(request.url.split("/")[6]))
    button(page, "Resume").dblclick()
    expect(page.locator(".log")).to_contain_text("The answer.")
    tab(page, "Workspace")
    page.get_by_label("Version").select_option("1")
    button(page, "Restore").dblclick()
    expect(page.get_by_label("Version")).to_have_value("3")
    tab(page, "Round")
    node(page, "a", "done").click()
    press(page, "Redo")
    button(page.locator("dialog"), "Redo").dblclick()
    expect(page.locator("dialog")).to_have_count(0)
    assert posted == ["resume", "restore", "redo"]


def test_a_dialog_does_not_stop_a_later_round_or_another_team(begin, server, model):
    page = begin(team_script([task("a")], teammate=lambda ask: hang()))
    press(page, "Stop")
    dialog = page.locator("dialog")
    server("POST", "/t/stop")
    expect(page.locator(".log")).to_contain_text("stopped")
    server.say("t", "Another goal")
    expect(page.locator(".headline")).to_contain_text("Another goal")
    expect(dialog.get_by_role("alert")).to_have_text("This round has ended.")
    expect(button(dialog, "Stop")).to_be_disabled()
    press(dialog, "Cancel")
    press(page, "Stop")
    page.evaluate("location.hash = '#/other'")
    expect(dialog.get_by_role("alert")).to_have_text("The page shows another team now.")
    button(dialog, "Stop").click(force=True)
    assert actions(page) == []


@pytest.mark.parametrize(("opener", "verb"), [("Edit", "Save"), ("Forget", "Forget")])
def test_an_entry_that_has_changed_on_disk_is_not_overwritten(begin, server, tmp_path, opener, verb):
    page = begin(team_script([]))
    expect(page.locator(".log")).to_contain_text("The answer.")
    wait_until(lambda: not server("GET", "/t")["host"])  # a leader would take the edit in at a time of its own
    server("PATCH", "/t/memory", {"add": [{"kind": "lesson", "title": "Cite", "text": "It helps."}]})
    tab(page, "Memory")
    press(page, opener)
    dialog, file = page.locator("dialog"), tmp_path / MEMORY
    file.write_text(file.read_text().replace("It helps.", "It helps. Typed on disk."))
    if opener == "Edit":
        dialog.locator("textarea").fill("Typed on the page.")
    press(dialog, verb)
    expect(dialog.get_by_role("alert")).to_contain_text("has changed")
    if opener == "Edit":
        expect(dialog.locator("textarea")).to_have_value("Typed on the page.")
    assert "Typed on disk." in file.read_text()
    press(dialog, "Cancel")
    expect(page.locator(".entry")).to_contain_text("Typed on disk.")
    press(page, opener)
    submit(page, verb)


def test_a_message_waits_for_the_source_that_is_being_uploaded(begin):
    page = begin(team_script([]))
    expect(page.locator(".log")).to_contain_text("The answer.")
    release = delay(page, "**/sources/*")
    page.locator("input[type=file]").set_input_files({"name": "a.md", "mimeType": "text/plain", "buffer": b"{}"})
    expect(button(page, "Add source files")).to_be_disabled()
    tell(page, "Read it")
    assert actions(page) == [("sources", None)]
    release()
    expect(page.locator(".log")).to_contain_text("Read it")
    expect(button(page, "Add source files")).to_be_enabled()


def test_a_swarms_request_is_approved_without_a_change_of_mode(cli, model, visit, tmp_path):
    members = '[members.desk]\nrole = "Greets"\n[members.refunds]\nrole = "Refunds"\n'
    (tmp_path / "team.toml").write_text(f'{members}[swarm]\napprove = [["desk", "refunds"]]')
    model.script = lambda ask: (
        call("handoff", target="refunds", reason="Money") if ask.member == "desk" else "Refunded."
    )
    server = Server(cli)
    server.say("t", "/mode swarm A refund, please")
    page = visit(f"{server.link}#/t")
    expect(page.locator(".log")).to_contain_text("Answer with /approve")
    press(page, "Agent")
    press(page, "Approve")
    expect(page.locator(".log")).to_contain_text("Refunded.")
    expect(button(page, "Agent")).to_have_attribute("aria-pressed", "true")
    expect(page.locator(".message[data-sender=user]")).to_have_count(1)


@pytest.mark.parametrize(("locale", "note"), [("en", "of them estimated"), ("zh-CN", "为估算值")])
def test_the_token_meter_says_how_many_are_estimated(begin, locale, note):
    latch = Latch()

    async def leader(ask):
        await latch.opened()
        return Answer(events=[{"choices": [{"delta": {"content": "It reports no usage."}, "finish_reason": "stop"}]}])

    page = begin(team_script([], leader=leader), locale=locale)
    expect(page.locator(".meter")).to_have_count(4)
    expect(page.locator(".meter .note")).to_have_count(0)
    latch.set()
    expect(page.locator(".meter .note")).to_contain_text(note)
