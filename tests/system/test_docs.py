"""The docs' examples run, and their tables agree with the product."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from jiuwen_team import Limits
from jiuwen_team.config.settings import Settings
from jiuwen_team.testing import call
from parts import task, team_script

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    found = ((page, re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)) for page in PAGES)
    return [pytest.param(code, id=f"{page.stem}-{n}") for page, codes in found for n, code in enumerate(codes, 1)]


def run_python(model, *arguments, typed=""):
    environment = os.environ | model.environment
    done = subprocess.run([sys.executable, *arguments], env=environment, input=typed, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("code", blocks("python"))
def test_a_python_example_runs(code, model):
    model.script = team_script([task("a")], other=lambda ask: "FINISHED")
    Path("example.py").write_text(code)
    run_python(model, "example.py")


@pytest.mark.parametrize("code", blocks("toml"))
def test_a_settings_example_is_valid(code):
    assert Settings.model_validate(tomllib.loads(code)) != Settings()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_source_paths_lead_somewhere(page):
    text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    for path in re.findall(r"`(jiuwen_\w+/[\w/]*(?:\.py|\.toml)?)`", text):
        assert any((ROOT / floor / path).exists() for floor in ("", "leader", "teammate", "bus")), path


def test_every_command_and_limit_is_documented(cli):
    commands = re.findall(r"^  (\w+)  ", cli("--help", model=None).out.partition("Commands:")[2], re.M)
    page = (ROOT / "docs/commands.md").read_text()
    assert len(commands) > 15
    assert [name for name in commands if not re.search(rf"^\|[^|]*`{name}\b", page, re.M)] == []
    limits = dict(re.findall(r"^\| `(\w+)` \| (\d+) \|", (ROOT / "docs/settings.md").read_text(), re.M))
    assert {name: int(value) for name, value in limits.items()} == Limits().model_dump()


def test_the_after_sales_example_refunds_an_order_once(model):
    def script(ask):
        if ask.member == "front_desk":
            return call("handoff", target="refunds", reason="A refund")
        return ask.news if ask.messages[-1].role == "tool" else call("refund", order_id="O-9")

    model.script = script
    said = run_python(model, ROOT / "examples/after_sales.py", typed="Refund O-9\ny\nAgain\ny\n")
    assert "refunds: Refunded 54 euros" in said and "O-9 is refunded, so it cannot be refunded" in said
