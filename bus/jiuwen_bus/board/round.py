"""The part of the fold that moves a round's tasks and messages."""

from dataclasses import dataclass
from graphlib import TopologicalSorter

from jiuwen_bus import events as ev
from jiuwen_bus.board.state import (
    ACTIVE,
    OPEN,
    Correction,
    Notice,
    Question,
    RetryCause,
    Round,
    Setback,
    Status,
    TaskState,
)
from jiuwen_bus.types import LEADER, USER, Usage, name_key


@dataclass(slots=True)
class RoundFold:
    round: Round
    versions: dict[str, int]
    mail: dict[str, list[Notice]]
    position: int
    at: float

    def apply(self, event: ev.RoundEvent) -> None:
        match event:
            case ev.UsageRecorded():
                self._spend(event)
            case ev.TimeRecorded():
                self.round.worked, self.round.since = event.worked, event.at
            case ev.PlanUpdated():
                self._plan(event)
                self._note_if_settled()
            case ev.SkillApplied():
                self.round.bound = event
            case ev.MessageSent():
                self._send(event)
            case ev.QuestionAsked():
                self._ask(event)
            case ev.QuestionAnswered():
                self._answer(event)
            case ev.RoundEnded():
                self._end(event)
            case _:
                self._advance(self.round.tasks[event.task], event)
                self._note_if_settled()

    def release(self, task: TaskState) -> None:
        self._move(task, "review" if task.reviewing else "ready")

    def _advance(self, task: TaskState, event: ev.TaskEvent) -> None:
        match event:
            case ev.TaskClaimed():
                self._claim(task, event)
            case ev.TaskReleased():
                self.release(task)
            case ev.TaskCompleted() if task.spec.reviewer:
                task.summary, task.begun, task.reviewing = event.summary, False, True
                self._move(task, "review")
            case ev.TaskCompleted():
                task.summary = event.summary
                self._finish(task)
            case ev.TaskReviewed(accepted=True):
                task.verdict = event.feedback
                self._finish(task)
            case ev.TaskReviewed():
                task.reworks += 1
                self._set_back(task, RetryCause("rework", event.feedback, task.spec.reviewer or ""))
            case ev.TaskFailed():
                self._fail(task, event)
            case ev.TaskReopened():
                self._redo(task, event.feedback)

    def _move(self, task: TaskState, status: Status, process: str | None = None) -> None:
        self.round.active += (status in ACTIVE) - (task.status in ACTIVE)
        task.status, task.process = status, process
        task.ended = None if status in OPEN else self.at
        self.versions[f"task:{task.id}"] = self.position
        if process:
            self.round.owned[task.id] = process
        else:
            self.round.owned.pop(task.id, None)
        if task.claimable:
            self.round.ready_queue.append(task.id)

    def _claim(self, task: TaskState, event: ev.TaskClaimed) -> None:
        task.resumed, task.begun = task.begun, True
        self.versions["claims"] = self.position
        if task.status == "review":
            self._move(task, "review", event.process)
            return
        if not task.resumed:
            task.attempt += 1
            task.started = self.at
        task.member = event.member
        task.inbox += self.mail.pop(event.member, ())
        self._move(task, "running", event.process)

    def _finish(self, task: TaskState) -> None:
        self._move(task, "done")
        for name in self.round.dependents.get(task.id, ()):
            dependent = self.round.tasks[name]
            dependent.unmet -= 1
            if dependent.unmet == 0 and dependent.status == "blocked":
                self._move(dependent, "ready")

    def _restart(self, task: TaskState, cause: RetryCause | None, status: Status) -> None:
        task.retry_cause, task.begun, task.reviewing, task.verdict = cause, False, False, None
        self._move(task, status)

    def _set_back(self, task: TaskState, cause: RetryCause, status: Status = "ready") -> None:
        self.round.setbacks.append(Setback(task.id, task.member or "", task.attempt, cause))
        self._restart(task, cause, status)

    def _fail(self, task: TaskState, event: ev.TaskFailed) -> None:
        task.failures += 1
        if event.final:
            self._set_back(task, RetryCause("failed", event.cause or event.reason), "failed")
            self._tell_leader(Notice("failure", task.member or "", event.reason, task.id))
        else:
            self._set_back(task, RetryCause("retry", event.cause or event.reason))

    def _redo(self, task: TaskState, feedback: str) -> None:
        if not self.round.open:
            self.round.status, self.round.since = "unfinished", self.at
            self.versions["round"] = self.position
        self.round.corrections.append(Correction(feedback, redo=task.id))
        causes = {task.id: RetryCause("redo", feedback)}
        causes |= dict.fromkeys(self.round.downstream(task.id), RetryCause("dependency_redone", source=task.id))
        for name, cause in causes.items():
            again = self.round.tasks[name]
            was_dropped = again.status == "cancelled" and not again.retry_cause  # by the leader, on purpose
            if name == task.id or not was_dropped:
                again.failures = again.reworks = 0
                self._restart(again, cause, "blocked")
        self._link()

    def _plan(self, event: ev.PlanUpdated) -> None:
        tasks = self.round.tasks
        self.round.plans += 1
        self.round.report = event.report or self.round.report
        self.versions["plan"] = self.position
        for name in event.cancel:
            self._restart(tasks[name], None, "cancelled")
        for spec in event.tasks:
            task = tasks.setdefault(spec.id, TaskState(spec))
            task.spec, task.member, task.failures, task.reworks = spec, spec.member, 0, 0
            self._restart(task, task.retry_cause and task.retry_cause._replace(kind="replanned"), "blocked")
        self._link()

    def _link(self) -> None:
        """Derive the graph's indexes afresh, and free the tasks that wait for nothing."""
        tasks = self.round.tasks
        dependents, declared = self.round.dependents, self.round.declared
        dependents.clear()
        declared.clear()
        for task in tasks.values():
            task.unmet = sum(tasks[name].status != "done" for name in task.spec.depends_on)
            for name in task.spec.depends_on:
                dependents.setdefault(name, []).append(task.id)
            for path in task.spec.outputs:
                declared.setdefault(name_key(path), []).append(task.id)
        for name in TopologicalSorter(dependents).static_order():
            tasks[name].path_length = 1 + max((tasks[d].path_length for d in dependents.get(name, ())), default=0)
        for task in tasks.values():
            if task.status == "blocked" and task.unmet == 0:
                self._move(task, "ready")

    def _note_if_settled(self) -> None:
        if self.round.active == 0:
            self._tell_leader(Notice("settled"))

    def _tell_leader(self, notice: Notice) -> None:
        self.round.inbox.append(notice)
        self.versions["inbox:"] = self.position

    def _send(self, event: ev.MessageSent) -> None:
        notice = Notice("message", event.sender, event.text)
        if event.sender == USER:
            self.round.corrections.append(Correction(event.text))
        for name in event.to:
            if name == LEADER:
                self._tell_leader(notice)
            if name in (LEADER, USER):
                continue
            under_way = [t for t in self.round.tasks.values() if t.member == name and t.under_way]
            for task in under_way:
                task.inbox.append(notice)
                if event.sender in (USER, LEADER):  # these must be read before the task can end
                    self.versions[f"inbox:{task.id}"] = self.position
            if not under_way:
                self.mail.setdefault(name, []).append(notice)

    def _ask(self, event: ev.QuestionAsked) -> None:
        self.round.questions[event.id] = Question(event)
        if event.task:
            self.round.tasks[event.task].question = event.id
            self._move(self.round.tasks[event.task], "waiting")
        if event.to == LEADER:
            self._tell_leader(Notice("question", event.sender, event.text, event.id))

    def _answer(self, event: ev.QuestionAnswered) -> None:
        question = self.round.questions[event.question]
        question.answer = event
        self.versions[f"question:{event.question}"] = self.position
        if event.sender == USER and event.text:
            self.round.corrections.append(Correction(event.text))
        if question.asked.task and (task := self.round.tasks[question.asked.task]).status == "waiting":
            self.release(task)

    def _spend(self, event: ev.UsageRecorded) -> None:
        self.round.usage += event.usage
        by_member = self.round.usage_by_member
        by_member[event.member] = (by_member.get(event.member) or Usage()) + event.usage
        if task := self.round.tasks.get(event.task or ""):
            task.usage += event.usage

    def _end(self, event: ev.RoundEnded) -> None:
        round = self.round
        for task in round.tasks.values():
            if task.status in OPEN:
                self._restart(task, RetryCause("round_ended"), "cancelled")
        if event.status == "stopped":
            self.mail.clear()
        round.status, round.answer, round.artifacts = event.status, event.answer, event.artifacts
        round.unverified = event.unverified
        round.worked, round.since = round.seconds(self.at), None
        self.versions["round"] = self.position
