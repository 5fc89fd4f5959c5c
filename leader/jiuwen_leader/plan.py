"""Checking a plan against the board. A plan is taken whole or not at all."""

from collections.abc import Collection, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from pydantic import BaseModel

from jiuwen_bus.board.board import Board, file_key
from jiuwen_bus.board.state import HOLDING, OPEN, TaskState
from jiuwen_bus.events import PlanUpdated
from jiuwen_bus.types import MemberProfile, Report, Task, name_key
from jiuwen_leader.roster import member_name_fault
from jiuwen_teammate.task.worker import GENERALIST
from jiuwen_teammate.text.names import Kind, match_name, no_such
from jiuwen_teammate.workspace.paths import FileRefused, locate, relative

_MAX_FAULTS = 12


class Recruit(BaseModel):
    name: str
    role: str
    tools: list[str] | None = None  # None: all that the leader may grant; for a member of the team, those it has


class BadPlan(Exception):
    pass


def check_plan(
    board: Board,
    existing: dict[str, TaskState],
    recruits: Sequence[Recruit],
    tasks: Sequence[Task],
    cancel: Sequence[str] = (),
    report: Report | None = None,
    roles: Sequence[Recruit] = (),
) -> PlanUpdated:
    """The event for a plan, with its names and paths in their one spelling. Raises BadPlan with every fault found.

    `roles` are those of the team skill that the plan follows.
    """
    if len(existing.keys() | {task.id for task in tasks}) > (most := board.setup.limits.tasks):
        raise BadPlan(f"A round may have {most} tasks (limits.tasks). Plan fewer.")
    check = _Check(board, existing)
    members = check.members(roles, recruits, tasks)
    specs = check.tasks(tasks)
    cancelled = check.cancelled(cancel, specs)
    check.graph(specs, cancelled)
    report = report and check.report(report, specs)
    if check.faults:
        raise BadPlan("\n".join(f"- {fault}" for fault in check.faults[:_MAX_FAULTS]))
    relied_on = [*cancelled, *(name for spec in specs.values() for name in (spec.id, *spec.depends_on))]
    expects = board.expect("plan", *(f"task:{name}" for name in relied_on if name in existing))
    return PlanUpdated(expects=expects, members=members, tasks=list(specs.values()), cancel=cancelled, report=report)


class _Check:
    def __init__(self, board: Board, existing: dict[str, TaskState]) -> None:
        self._board, self._existing = board, existing
        self._names = dict.fromkeys(board.members)
        self.faults: list[str] = []

    def members(
        self, roles: Sequence[Recruit], recruits: Sequence[Recruit], tasks: Sequence[Task]
    ) -> list[MemberProfile]:
        """The members that are new, and those whose tools change."""
        limit, before = self._board.setup.limits.members, self._board.members
        if len(recruits) > 10 * limit:
            raise BadPlan(f"A team may have {limit} members (limits.members).")
        if tasks and not (roles or recruits or before):
            recruits = [Recruit(name=GENERALIST, role="Does any kind of task")]
        roster = dict(before)
        for role in roles:  # a skill's role only adds tools, and leaves those that the user has fixed
            member = self._member(role, roster)
            tools = member.tools if member.fixed_tools else tuple(dict.fromkeys([*member.tools, *(role.tools or ())]))
            roster[member.name] = member.model_copy(update={"tools": tools})
        for recruit in recruits:
            member = self._member(recruit, roster)
            roster[member.name] = member.model_copy(update={"tools": self._tools(member, recruit.tools)})
        if len(roster) > max(limit, len(before)):
            self.faults.append(f"A team may have {limit} members. Use those that it has.")
        self._names = dict.fromkeys(roster)
        return [member for name, member in roster.items() if member != before.get(name)]

    def _member(self, recruit: Recruit, roster: dict[str, MemberProfile]) -> MemberProfile:
        if known := match_name(name := recruit.name.strip(), roster):
            return roster[known]
        if fault := member_name_fault(name):
            self.faults.append(f"A member cannot be called `{name}`: {fault}.")
        return MemberProfile(
            name=name, role=recruit.role, tools=self._board.setup.tools if recruit.tools is None else ()
        )

    def _tools(self, member: MemberProfile, wanted: list[str] | None) -> tuple[str, ...]:
        if wanted is None:
            return member.tools
        if not member.fixed_tools:
            allowed = dict.fromkeys([*self._board.setup.tools, *member.tools])
            return tuple(dict.fromkeys(self._resolve("grantable_tool", tool, allowed) for tool in wanted))
        if lacking := [tool for tool in wanted if not match_name(tool, member.tools)]:
            self.faults.append(
                f"The user has fixed the tools of {member.name} ({', '.join(member.tools) or 'none'}), so it cannot "
                f"have {', '.join(lacking)}. Recruit a new member for that."
            )
        return member.tools

    def tasks(self, tasks: Sequence[Task]) -> dict[str, Task]:
        ids = dict.fromkeys([*self._existing, *(task.id.strip() for task in tasks)])
        specs: dict[str, Task] = {}
        for task in tasks:
            id = task.id.strip()
            if not (id and id.isprintable() and len(id) <= 100):
                self.faults.append(f"`{id[:100]}` cannot be a task's id: use a short name.")
            elif id in specs:
                self.faults.append(f"Two tasks have the id `{id}`.")
            elif (old := self._existing.get(id)) and (old.status in HOLDING or old.status == "done"):
                self.faults.append(f"Task `{id}` exists and is {old.status}. Give new work a new id.")
            specs[id] = spec = task.model_copy(
                update={
                    "id": id,
                    "member": self._resolve("member", task.member, self._names) if task.member else None,
                    "reviewer": self._resolve("member", task.reviewer, self._names) if task.reviewer else None,
                    "depends_on": list(dict.fromkeys(self._resolve("task", name, ids) for name in task.depends_on)),
                    "outputs": list({name_key(path): path for path in map(self._path, task.outputs)}.values()),
                }
            )
            if spec.reviewer and (spec.reviewer == spec.member or len(self._names) == 1):
                self.faults.append(f"Task `{id}` needs a reviewer other than the member who does it.")
        return specs

    def cancelled(self, cancel: Sequence[str], specs: dict[str, Task]) -> list[str]:
        """With all that waits for them. A failed task stays failed unless the plan brings new work in its place."""
        names = (self._resolve("task", name, self._existing) for name in cancel)
        queue = [
            n
            for n in dict.fromkeys(names)
            if n in self._existing and n not in specs and self._existing[n].status not in ("done", "cancelled")
        ]
        queued = set(queue)
        for name in queue:
            for dependent in self._board.current.dependents.get(name, ()):
                if dependent not in specs and dependent not in queued and self._existing[dependent].status in OPEN:
                    queued.add(dependent)
                    queue.append(dependent)
        return [name for name in queue if specs or self._existing[name].status != "failed"]

    def graph(self, specs: dict[str, Task], cancelled: Collection[str]) -> None:
        dead = {
            *cancelled,
            *(t.id for t in self._existing.values() if t.status in ("failed", "cancelled")),
        } - specs.keys()
        for spec in specs.values():
            for name in dead.intersection(spec.depends_on):
                self.faults.append(f"`{spec.id}` depends on `{name}`, which will never be done. Plan that again too.")
        whole = {task.id: task.spec for task in self._existing.values()} | specs
        try:
            order = list(TopologicalSorter({id: spec.depends_on for id, spec in whole.items()}).static_order())
        except CycleError as error:
            self.faults.append(f"These tasks wait for each other in a cycle: {' -> '.join(error.args[1])}.")
            return
        rank = {id: n for n, id in enumerate(order)}
        writers: dict[str, str] = {}
        for id in order:
            if id in specs or (id in whole and id not in dead and self._existing[id].status != "done"):
                for path in whole[id].outputs:
                    if (earlier := writers.get(name_key(path))) and not _waits_for(id, earlier, whole, rank):
                        self.faults.append(
                            f"`{earlier}` and `{id}` can run together, and both declare the output {path}. "
                            "Give each its own file, or make one depend on the other."
                        )
                    writers[name_key(path)] = id

    def report(self, report: Report, specs: dict[str, Task]) -> Report:
        every = [*specs.values(), *(task.spec for task in self._existing.values())]
        outputs = {name_key(path) for spec in every for path in spec.outputs}
        path, sections = self._path(report.path), list(dict.fromkeys(map(self._path, report.sections)))
        if name_key(path) in outputs or path in sections or not path.lower().endswith(".md"):
            self.faults.append(f"The report's path, {path}, must be a .md file that no task writes: code assembles it.")
        for section in sections:
            if name_key(section) not in outputs and file_key(locate(section)) not in self._board.files:
                self.faults.append(f"The report's section {section} is no task's output.")
        return Report(title=" ".join(report.title.split()), path=path, sections=sections)

    def _resolve(self, what: Kind, name: str, names: Collection[str]) -> str:
        if len(self.faults) > _MAX_FAULTS:
            return name
        if not (found := match_name(name, names)):
            self.faults.append(str(no_such(what, name, names)))
        return found or name

    def _path(self, path: str) -> str:
        try:
            if (
                not (plain := relative(path))
                or path.endswith("/")
                or plain.startswith("~/")
                or "team_memory.md" in plain.lower()
            ):
                raise FileRefused(f"`{path}` cannot be an output: name a file in the shared workspace.")
        except FileRefused as error:
            self.faults.append(str(error))
            return "unnamed"
        return plain


def _waits_for(id: str, earlier: str, specs: dict[str, Task], rank: dict[str, int]) -> bool:
    seen, queue = {id}, [id]
    for current in queue:
        names: Iterable[str] = specs[current].depends_on if current in specs else ()
        for name in names:
            if name == earlier:
                return True
            if name not in seen and rank[name] > rank[earlier]:
                seen.add(name)
                queue.append(name)
    return False


def describe_plan(plan: PlanUpdated) -> str:
    lines = [
        f"{member.name}: {member.role}" + (f" (tools: {', '.join(member.tools)})" if member.tools else "")
        for member in plan.members
    ]
    for task in plan.tasks:
        after = f" (after {', '.join(task.depends_on)})" if task.depends_on else ""
        lines.append(f"- {task.id}, by {task.member or 'anyone'}{after}: {task.title}. {task.description}")
    return "\n".join(lines + [f"- cancel {name}" for name in plan.cancel])
