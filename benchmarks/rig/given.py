"""The script for work that a program gives: the same replies for us and for every peer."""

from rig.wire import Reply, call
from rig.workloads import CONTENT, path_of


def reply(marks: dict[str, str], body: dict, raw: bytes, earlier: int) -> Reply:
    """`earlier` counts the requests that this task has made before."""
    tools = {tool["function"]["name"]: tool["function"] for tool in body.get("tools", ())}
    if "plan" in tools:
        return Reply("leader", "The answer.")
    if "update_memory" in tools:
        return Reply("extractor", "Nothing to keep.")
    task = marks["TASK"]
    seconds, fault = int(marks.get("DELAY_MS", 0)) / 1000, "" if earlier else marks.get("FAULT", "")
    if earlier < int(marks.get("HANDOFFS", 0)):
        return Reply("handoff", calls=[_handoff(tools, earlier)])
    path = path_of(marks["RUN"], task)
    if (written := raw.count(f"Wrote {path}".encode())) >= int(marks.get("WRITES", 0)):
        return Reply("final", f"Finished {task}.", seconds=seconds)
    name, arguments = call("write_file", path=f"{path}.{written}.md" if written else path, content=CONTENT)
    spoiled = {"empty": [], "unknown_tool": [("save_document", arguments)], "bad_json": [(name, arguments[:-40])]}
    return Reply("write", "" if fault == "empty" else None, spoiled.get(fault, [(name, arguments)]), seconds, fault)


def _handoff(tools: dict[str, dict], number: int) -> tuple[str, str]:
    if ours := tools.get("handoff"):
        target = ours["parameters"]["properties"]["target"]["enum"][0]
        return call("handoff", target=target, reason=f"Point {number} is yours.")
    return call(next(name for name in tools if name.startswith("transfer_to")))
