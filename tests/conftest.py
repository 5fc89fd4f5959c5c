import os
import shutil

import pytest
from hypothesis import settings
from playwright.sync_api import expect, sync_playwright

from jiuwen_team import Team
from jiuwen_team.testing import ScriptedModel
from parts import Cli, Nats, team_script

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def clean_room(tmp_path, monkeypatch):
    """Each test has a folder of its own, and none of the developer's keys, addresses or language."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "NATS_", "TAVILY_", "BRAVE_", "JIUWEN_TEAM_", "LC_", "LANG")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def nats(tmp_path_factory):
    with Nats(tmp_path_factory.mktemp("nats")) as server:
        yield server


@pytest.fixture(params=["embedded", "nats"])
def bus(request):
    return request.getfixturevalue("nats").url if request.param == "nats" else "embedded"


@pytest.fixture
def model():
    with ScriptedModel(team_script([])) as model:
        yield model


@pytest.fixture
def make_team(model, bus):
    def make(name="default", **options):
        return Team(name, **{"model": model.settings(), "bus": bus, "web": False} | options)

    return make


@pytest.fixture
def team(make_team):
    return make_team()


@pytest.fixture
def cli(model, tmp_path):
    with Cli(model, tmp_path) as cli:
        yield cli


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        assert path, "These tests need chromium on PATH."
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a page. It may raise no error, break no rule of its policy, and ask no other site for anything."""
    faults = []

    def visit(link, **options):
        page = browser.new_context(**{"viewport": {"width": 1400, "height": 900}, "locale": "en"} | options).new_page()
        origin = link.split("/?")[0]
        page.on("pageerror", faults.append)
        page.on("console", lambda note: "Content Security Policy" in note.text and faults.append(note.text))
        page.on("request", lambda request: origin in request.url or faults.append(request.url))
        page.goto(link)
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert not faults
