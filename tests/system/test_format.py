"""What users stored opens whole in every later release. format_1/team.db is never made again."""

import json
import shutil
from pathlib import Path

from parts import done, team_script

WORKSPACE = ".agent_teams/stored/team-workspace"


def test_a_team_of_format_1_opens_whole_and_its_unfinished_round_goes_on(cli, model):
    (folder := cli.folder / ".agent_teams/stored").mkdir(parents=True)
    shutil.copy(Path(__file__).parent / "format_1/team.db", folder)

    def stored(*arguments):
        return cli(*arguments, "--team", "stored").out

    events = [json.loads(line) for line in stored("log", "--json").splitlines()]
    assert (
        json.dumps([event["kind"] for event in events]) == (Path(__file__).parent / "format_1/kinds.json").read_text()
    )
    assert stored("files", "a.md", "1") == "The harbour has 12 cranes [S1]."
    assert "- [1] harbour.md, Harbour (S1, 2027-01-03)" in (cli.folder / WORKSPACE / "artifacts/docs/a.md").read_text()
    assert "[lesson] 港口 (round 1)" in stored("memory")
    assert "desk -> tech: Login" in stored("log", "--thread", "u42")

    model.script = team_script([], teammate=done)
    result = json.loads(stored("resume", "--json"))
    assert (result["round"], result["status"], [task["attempts"] for task in result["tasks"]]) == (2, "done", [1, 1])
    assert [(ask.task, ask.step) for ask in model.asked("teammate")] == [("c", 1)]
    assert "Mind the tide" in model.asked("teammate")[0].news
    assert (cli.folder / WORKSPACE / "artifacts/docs/c.md").read_text() == "Half."
