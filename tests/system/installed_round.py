"""Run by CI against an installed wheel with no extras: one round through the command, on each API."""

import json
import subprocess
import sys
from pathlib import Path

from jiuwen_team.testing import ScriptedModel, call


def script(ask):
    if ask.role == "leader" and ask.step == 0:
        return call("plan", tasks=[{"id": "a", "title": "Tides", "description": "Tides", "outputs": ["tides.md"]}])
    if ask.role == "teammate":
        return call("write_file", path="tides.md", content="Two a day [S1].") + call("complete_task", summary="Done")
    return "See tides.md."


Path("sea.md").write_text("There are two tides a day.")
with ScriptedModel(script) as model:
    for provider in ("openai", "anthropic"):
        command = [Path(sys.executable).with_name("jiuwen-team"), "run", "Explain tides", "--team", provider, "--json"]
        command += ["--model", f"{provider}:scripted", "--sources", "sea.md"]
        result = json.loads(subprocess.run(command, env=model.environment, stdout=subprocess.PIPE, check=True).stdout)
        assert (result["status"], result["artifacts"]) == ("done", ["tides.md"]), result
        assert "sea.md" in Path(result["workspace"], "tides.md").read_text()
        assert Path(result["workspace"], "skills/research-report/SKILL.md").exists()
        assert Path(result["workspace"], "artifacts/code").is_dir()
print("The installed wheel ran its rounds.")
