"""The script for a goal that the leader plans. A teammate reads its inputs, writes, and completes, a call each."""

from jiuwen_team.testing import Ask
from jiuwen_team.testing.dialects import read_chat
from rig.wire import Reply, call, tokens_of
from rig.workloads import CONTENT, marks

CALL_SECONDS = 0.2
SECTIONS = 8
REPORT = "artifacts/reports/report.md"


def goal(run: str, plan: str, tokens_a_second: int = 0) -> str:
    return f"Write a report on the electric vehicle industry. {marks(run=run, plan=plan, speed=tokens_a_second)}"


def _path(id: str) -> str:
    return f"artifacts/reports/{id}.md"


def _task(id: str, title: str, *needs: str) -> dict:
    task = {"id": id, "title": title, "description": f"Write {_path(id)}", "outputs": [_path(id)]}
    return task | ({"depends_on": list(needs)} if needs else {})


def _research(count: int) -> list[dict]:
    return [_task(f"t{n}", f"Research t{n}") for n in range(count)]


def _one_writer(parts: int, members: int) -> dict:
    research = _research(parts)
    return _staffed([*research, _task("report", "Write report", *(task["id"] for task in research))], members)


def _side_by_side() -> dict:
    sections = [_task(f"s{n}", f"Write section {n}", f"t{n}") for n in range(SECTIONS)]
    report = {"title": "Electric vehicles", "path": REPORT, "sections": [_path(task["id"]) for task in sections]}
    return _staffed([*_research(SECTIONS), *sections], SECTIONS) | {"report": report}


def _staffed(tasks: list[dict], members: int) -> dict:
    return {
        "members": [{"name": f"m{n}", "role": "EV industry analyst"} for n in range(members)],
        "tasks": [task | {"member": f"m{n % members}"} for n, task in enumerate(tasks)],
    }


PLANS = {
    "five": _one_writer(4, 5),
    "forty": _one_writer(39, 8),
    "writer": _one_writer(SECTIONS, SECTIONS),
    "sections": _side_by_side(),
}


def section(id: str) -> str:
    return f"## Part {id}\n\n{CONTENT}\n"


def reply(marks: dict[str, str], body: dict, raw: bytes, earlier: int) -> Reply:
    (system, *messages), tools = read_chat(body)
    answer = _answer(Ask("chat", system.text, messages, tools, body, len(raw), ""), marks["PLAN"])
    writing = tokens_of(answer) / int(marks["SPEED"]) if "SPEED" in marks else 0
    return answer._replace(seconds=CALL_SECONDS + writing)


def _answer(ask: Ask, plan: str) -> Reply:
    if ask.role == "leader":
        return Reply("leader", f"See {REPORT}.") if ask.step else Reply("leader", calls=[call("plan", **PLANS[plan])])
    if ask.role == "extractor":
        lesson = {"kind": "lesson", "title": "Research in parallel", "text": "It worked."}
        return Reply("extractor", calls=[call("update_memory", add=[lesson])])
    task = next(task for task in PLANS[plan]["tasks"] if task["id"] == ask.task)
    parts = [f"s{n}" for n in range(SECTIONS)] if (plan, task["id"]) == ("writer", "report") else [task["id"]]
    steps = [
        [call("read_file", path=_path(id)) for id in task.get("depends_on", ())],
        [call("write_file", path=_path(task["id"]), content="\n".join(map(section, parts)))],
        [call("complete_task", summary="Written.")],
    ]
    steps = [calls for calls in steps if calls]
    return Reply("teammate", calls=steps[min(ask.step, len(steps) - 1)])
