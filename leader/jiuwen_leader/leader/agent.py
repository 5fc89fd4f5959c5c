"""The leader's turns. Its model is called when something needs a decision, and never for progress."""

import logging
from functools import partial

from jiuwen_bus.board.state import Notice
from jiuwen_bus.events import MessageSent, QuestionAnswered, QuestionAsked
from jiuwen_bus.phrases import Phrase, as_phrase, phrase
from jiuwen_bus.types import LEADER, SYSTEM, USER, Fence
from jiuwen_leader import briefing
from jiuwen_leader.delivery import deliver, deliver_without_leader
from jiuwen_leader.leader.tools import heard_questions
from jiuwen_leader.profiles.choice import leader_profile
from jiuwen_leader.profiles.default import LeaderProfile
from jiuwen_teammate.agent.compaction import truncate_with_pointer
from jiuwen_teammate.agent.loop import Agent, take_turn
from jiuwen_teammate.agent.loop_detector import AgentStuck
from jiuwen_teammate.agent.steps import History, InputStep, TurnEnded, steps_topic
from jiuwen_teammate.agent.tool import TryAgain
from jiuwen_teammate.agent.work import Runtime, Work
from jiuwen_teammate.budget import BudgetSpent, exhausted
from jiuwen_teammate.models.errors import RequestFailed

logger = logging.getLogger("jiuwen_team")

_IDLE = "No task is running. Give the answer, or plan more."
_REMINDER = "Words approve nothing. Call `answer` with `approved` true or false for each of these tasks: "
_NO_VERDICT = "The leader gave no verdict."
_CANNOT_ANSWER = "The leader cannot answer. Decide yourself, or call fail_task."
_MAX_NUDGES = 3


def leader_topic(round: int) -> str:
    return steps_topic(round, LEADER)


async def lead_round(runtime: Runtime, fence: Fence) -> None:
    """Lead the open round to its end. Raises BudgetSpent once no task is running any more."""
    board = runtime.live.board
    history = History(runtime.live.log, leader_topic(board.current.number), fence["lead"])
    await history.load()
    model = await runtime.model_of(LEADER)
    profile = leader_profile(model)
    leader = _Leader(Work(runtime, LEADER, model, history, fence | board.expect("round"), profile.sizes), profile)
    try:
        await leader.run()
    except BudgetSpent:
        await runtime.live.until(lambda: not board.current.owned)  # replies that are on their way are paid for
        raise


class _Leader:
    def __init__(self, work: Work, profile: LeaderProfile) -> None:
        self.work, self.round, self.history, self.profile = work, work.round, work.history, profile

    async def run(self) -> None:
        work, round, history = self.work, self.round, self.history
        if not history.steps:
            history.begin(*await self.profile.first_prompt(work))
            if round.tasks:  # a program gave the plan
                history.add(TurnEnded())
        while round.open:
            if history.resting:
                await work.live.until(lambda: self._is_needed() or not round.active or self._is_out_of_budget())
                if not self._is_needed() and round.active and (spent := exhausted(work.board)):
                    raise BudgetSpent(spent)
                if self._is_needed():
                    await self._read_inbox()
                elif history.count("nudge") < _MAX_NUDGES:
                    history.tell(_IDLE, reason="nudge")
                else:
                    return await deliver_without_leader(work, phrase("stuck.no_answer"))
            try:
                tools, must_call = await self.profile.leader_tools(work)
                await take_turn(
                    Agent(work, tools, self._on_reply, self._read_inbox, partial(briefing.recap, work), must_call)
                )
            except (AgentStuck, RequestFailed) as error:
                await self._after_failure(as_phrase(error))
        return None

    def _is_out_of_budget(self) -> bool:
        return not self.round.owned and bool(exhausted(self.work.board))

    def _unread(self) -> list[Notice]:
        """Return the unread notices, minus answered questions and failures that have been planned again."""
        round, unread = self.round, self.round.inbox[self.history.inbox_cursor :]
        if not unread:
            return []
        waiting = {asked.id for asked in round.unanswered(LEADER)}
        notices = [
            notice
            for notice in unread
            if notice.kind == "message"
            or (notice.kind == "question" and notice.about in waiting)
            or (notice.kind == "failure" and round.tasks[notice.about].status == "failed")
        ]
        if not round.active and any(notice.kind == "settled" for notice in unread):
            notices.append(Notice("settled"))
        return notices

    def _is_needed(self) -> bool:
        """Whether something unread needs the leader's model. A member's message can wait."""
        return any(notice.kind != "message" or notice.sender == USER for notice in self._unread())

    async def _read_inbox(self) -> None:
        if notices := self._unread():
            news = briefing.show_news(self.work, notices, self.profile.show_results)
            text = truncate_with_pointer(self.work, news, self.work.model.max_input_tokens // 3)
            from_user = any(notice.sender == USER for notice in notices)
            self.history.tell(text, heard=len(self.round.inbox), reason="from_user" if from_user else None)

    async def _on_reply(self, work: Work, text: str) -> None:
        """A plain reply answers a waiting question, and approves nothing. On a settled board, it answers the user."""
        if work.idempotency_key in work.board.seen:
            return
        if waiting := heard_questions(work):
            last = self.history.steps[-2]
            reminded = isinstance(last, InputStep) and last.reason == "reminder"
            approvals = [asked.task or "" for asked in waiting if asked.approval]
            if approvals and not reminded:
                raise TryAgain(_REMINDER + ", ".join(approvals), reason="reminder")
            await self._answer_all(waiting, text, denial=_NO_VERDICT, actor=LEADER)
        elif not self.round.active and not self._is_needed():
            await deliver(work, self.profile.final_answer(work, text), self._is_needed)
        elif self._was_addressed():
            await work.commit_once(lambda: MessageSent(sender=LEADER, to=[USER], text=text))

    def _was_addressed(self) -> bool:
        """Whether the leader's latest input came from the user."""
        last_input = next(
            step for step in reversed(self.history.steps) if isinstance(step, InputStep) and not step.error
        )
        return last_input.reason == "from_user"

    async def _answer_all(self, waiting: list[QuestionAsked], text: str, denial: str, actor: str) -> None:
        """Answer each question with `text`.

        Deny a request for approval with `denial`, as `text` may read like a yes.
        """
        for asked in waiting:
            said, verdict = (denial, False) if asked.approval else (text, None)
            event = QuestionAnswered(
                expects=self.work.fence, actor=actor, question=asked.id, sender=LEADER, text=said, approved=verdict
            )
            if asked in self.round.unanswered(LEADER):
                await self.work.live.commit(event)

    async def _after_failure(self, cause: Phrase) -> None:
        """Let the tasks go on after the leader's turn has failed. If none is left, code gives the answer."""
        self.history.add(TurnEnded())
        if self.round.active:
            logger.warning(phrase("leading.turn_failed", cause=cause))
            await self._answer_all(self.round.unanswered(LEADER), _CANNOT_ANSWER, denial=_CANNOT_ANSWER, actor=SYSTEM)
        elif not self._is_needed():
            await deliver_without_leader(self.work, cause)
