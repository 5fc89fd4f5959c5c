"""Checking a plan against the board. A plan is taken whole or not at all."""

from collections.abc import Collection, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from pydantic import BaseModel

from jiuwen_bus.board.board import Board, file_key
from jiuwen_bus.board.state import HOLDING, OPEN, TaskState
from jiuwen_bus.errors import PhrasedError
from jiuwen_bus.events import PlanUpdated
from jiuwen_bus.phrases import Phrase, Voice, phrase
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


class BadPlan(PhrasedError):
    """A plan is refused. Its phrase lists the faults, one on a line."""


def check_plan(
    board: Board,
    existing: dict[str, TaskState],
    recruits: Sequence[Recruit],
    tasks: Sequence[Task],
    cancel: Sequence[str] = (),
    report: Report | None = None,
    roles: Sequence[Recruit] = (),
) -> PlanUpdated:
    """Return the event for a plan, with its names and paths normalized. Raise BadPlan with every fault found.

    `roles` are those of the team skill that the plan follows.
    """
    if len(existing.keys() | {task.id for task in tasks}) > (most := board.setup.limits.tasks):
        raise BadPlan("bad_plan.too_many_tasks", limit=most)
    check = _Check(board, existing)
    members = check.members(roles, recruits, tasks)
    specs = check.tasks(tasks)
    cancelled = check.cancelled(cancel, specs)
    check.graph(specs, cancelled)
    report = report and check.report(report, specs)
    if check.faults:
        raise BadPlan(_as_list(check.faults[:_MAX_FAULTS]))
    relied_on = [*cancelled, *(name for spec in specs.values() for name in (spec.id, *spec.depends_on))]
    expects = board.expect("plan", *(f"task:{name}" for name in relied_on if name in existing))
    return PlanUpdated(expects=expects, members=members, tasks=list(specs.values()), cancel=cancelled, report=report)


def _as_list(faults: Sequence[Phrase]) -> Phrase:
    """Join faults into one phrase, with each on a line of its own."""
    listing, *others = (phrase("bad_plan.item", fault=fault) for fault in faults)
    for item in others:
        listing = phrase("bad_plan.lines", above=listing, below=item)
    return listing


class _Check:
    """Checks the parts of one plan, and collects their faults."""

    def __init__(self, board: Board, existing: dict[str, TaskState]) -> None:
        self._board, self._existing = board, existing
        self._names = dict.fromkeys(board.members)
        self.faults: list[Phrase] = []

    def members(
        self, roles: Sequence[Recruit], recruits: Sequence[Recruit], tasks: Sequence[Task]
    ) -> list[MemberProfile]:
        """Return the members that are new, and those whose tools change."""
        limit, before = self._board.setup.limits.members, self._board.members
        if len(recruits) > 10 * limit:
            raise BadPlan("bad_plan.too_many_recruits", limit=limit)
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
            self.faults.append(phrase("bad_plan.too_many_members", limit=limit))
        self._names = dict.fromkeys(roster)
        return [member for name, member in roster.items() if member != before.get(name)]

    def _member(self, recruit: Recruit, roster: dict[str, MemberProfile]) -> MemberProfile:
        if known := match_name(name := recruit.name.strip(), roster):
            return roster[known]
        if fault := member_name_fault(name):
            self.faults.append(phrase("bad_plan.member_name", name=name, fault=fault))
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
            tools = member.tools or phrase("common.none")
            self.faults.append(phrase("bad_plan.fixed_tools", member=member.name, tools=tools, lacking=lacking))
        return member.tools

    def tasks(self, tasks: Sequence[Task]) -> dict[str, Task]:
        ids = dict.fromkeys([*self._existing, *(task.id.strip() for task in tasks)])
        specs: dict[str, Task] = {}
        for task in tasks:
            id = task.id.strip()
            if not (id and id.isprintable() and len(id) <= 100):
                self.faults.append(phrase("bad_plan.task_id", id=id[:100]))
            elif id in specs:
                self.faults.append(phrase("bad_plan.duplicate_id", id=id))
            elif (old := self._existing.get(id)) and (old.status in HOLDING or old.status == "done"):
                self.faults.append(phrase("bad_plan.task_exists", id=id, status=old.status))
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
                self.faults.append(phrase("bad_plan.own_reviewer", id=id))
        return specs

    def cancelled(self, cancel: Sequence[str], specs: dict[str, Task]) -> list[str]:
        """Return the tasks to cancel, with their open dependents.

        A failed task stays failed unless the plan brings new work in its place.
        """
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
        """Check the dependencies, and that no two tasks that can run together have the same output."""
        dead = {
            *cancelled,
            *(t.id for t in self._existing.values() if t.status in ("failed", "cancelled")),
        } - specs.keys()
        for spec in specs.values():
            for name in dead.intersection(spec.depends_on):
                self.faults.append(phrase("bad_plan.dead_dependency", id=spec.id, dependency=name))
        whole = {task.id: task.spec for task in self._existing.values()} | specs
        try:
            order = list(TopologicalSorter({id: spec.depends_on for id, spec in whole.items()}).static_order())
        except CycleError as error:
            self.faults.append(phrase("bad_plan.cycle", cycle=" -> ".join(error.args[1])))
            return
        rank = {id: n for n, id in enumerate(order)}
        writers: dict[str, str] = {}
        for id in order:
            if id in specs or (id in whole and id not in dead and self._existing[id].status != "done"):
                for path in whole[id].outputs:
                    if (earlier := writers.get(name_key(path))) and not _waits_for(id, earlier, whole, rank):
                        self.faults.append(phrase("bad_plan.shared_output", earlier=earlier, id=id, path=path))
                    writers[name_key(path)] = id

    def report(self, report: Report, specs: dict[str, Task]) -> Report:
        every = [*specs.values(), *(task.spec for task in self._existing.values())]
        outputs = {name_key(path) for spec in every for path in spec.outputs}
        path, sections = self._path(report.path), list(dict.fromkeys(map(self._path, report.sections)))
        if name_key(path) in outputs or path in sections or not path.lower().endswith(".md"):
            self.faults.append(phrase("bad_plan.report_path", path=path))
        for section in sections:
            if name_key(section) not in outputs and file_key(locate(section)) not in self._board.files:
                self.faults.append(phrase("bad_plan.report_section", section=section))
        return Report(title=" ".join(report.title.split()), path=path, sections=sections)

    def _resolve(self, what: Kind, name: str, names: Collection[str]) -> str:
        if len(self.faults) > _MAX_FAULTS:
            return name
        if not (found := match_name(name, names)):
            self.faults.append(no_such(what, name, names))
        return found or name

    def _path(self, path: str) -> str:
        try:
            if (
                not (plain := relative(path))
                or path.endswith("/")
                or plain.startswith("~/")
                or "team_memory.md" in plain.lower()
            ):
                raise FileRefused("bad_plan.output", path=path)
        except FileRefused as error:
            self.faults.append(error.phrase)
            return "unnamed"
        return plain


def _waits_for(id: str, earlier: str, specs: dict[str, Task], rank: dict[str, int]) -> bool:
    """Whether task `id` depends on task `earlier`, directly or not."""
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


def describe_plan(plan: PlanUpdated, voice: Voice) -> str:
    """Put a plan into words for the user who is to approve it."""
    lines = []
    for member in plan.members:
        code = "approval.member_with_tools" if member.tools else "approval.member"
        lines.append(voice(code, name=member.name, role=member.role, tools=member.tools))
    for task in plan.tasks:
        code = "approval.dependent_task" if task.depends_on else "approval.task"
        by = task.member or phrase("approval.anyone")
        lines.append(
            voice(code, id=task.id, member=by, after=task.depends_on, title=task.title, description=task.description)
        )
    lines += [voice("approval.cancel", id=id) for id in plan.cancel]
    return voice("approval.whole_plan", lines="\n".join(lines))
