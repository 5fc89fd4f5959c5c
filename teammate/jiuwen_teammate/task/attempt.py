"""One claim's work on one task."""

import logging
from functools import partial

from jiuwen_bus.board.state import TaskState
from jiuwen_bus.errors import TeamError
from jiuwen_bus.events import new_id
from jiuwen_bus.phrases import as_phrase, phrase
from jiuwen_bus.types import Fence
from jiuwen_teammate.agent.compaction import truncate_with_pointer
from jiuwen_teammate.agent.loop import Agent, take_turn
from jiuwen_teammate.agent.loop_detector import AgentStuck
from jiuwen_teammate.agent.steps import History, steps_topic
from jiuwen_teammate.agent.tool import Tool, TryAgain
from jiuwen_teammate.agent.work import Runtime, Work
from jiuwen_teammate.budget import BudgetSpent
from jiuwen_teammate.models.errors import RequestFailed
from jiuwen_teammate.profiles.choice import teammate_profile
from jiuwen_teammate.profiles.default import TeammateProfile
from jiuwen_teammate.prompts import sections
from jiuwen_teammate.task import prompt as briefing
from jiuwen_teammate.tools.completion import complete, fail
from jiuwen_teammate.tools.registry import tools_for

logger = logging.getLogger("jiuwen_team")


def task_topic(round: int, task: str, attempt: int, *, reviewing: bool = False) -> str:
    return steps_topic(round, f"{'review' if reviewing else 'task'} {task}", attempt)


async def work_on(runtime: Runtime, task: TaskState, member: str, fence: Fence) -> None:
    """Carry the task's attempt, or its review, on from its last step. Raise ClaimLost if the claim passes on."""
    reviewing = task.status == "review"
    topic = task_topic(runtime.live.board.current.number, task.id, task.attempt, reviewing=reviewing)
    history = History(runtime.live.log, topic, max(fence.values()))
    if task.resumed:
        await history.load()
    model = await runtime.model_of(member)
    profile = teammate_profile(model)
    work = Work(runtime, member, model, history, fence, profile.sizes, task, idempotency_key=new_id())
    try:
        if reviewing:
            await take_turn(await _reviewer(work, task))
        elif delegate := runtime.delegates.get(member):
            await delegate(work)
        else:
            await take_turn(await _teammate(work, task, profile))
    except (AgentStuck, RequestFailed) as error:
        await fail(work, phrase("attempt.review_failed", cause=error) if reviewing else as_phrase(error))
    except (TeamError, BudgetSpent):
        raise
    except Exception as error:  # a fault of ours, which every resume would meet again
        logger.exception(phrase("attempt.program_fault_logged", task=task.id, error=repr(error)))
        await fail(work, phrase("attempt.program_fault", error=runtime.secrets.hide(repr(error))))


async def _granted(work: Work) -> list[Tool]:
    member = work.board.members.get(work.member)
    return await work.runtime.toolbox.granted(member.tools if member else ())


async def _teammate(work: Work, task: TaskState, profile: TeammateProfile) -> Agent:
    history, granted = work.history, await _granted(work)

    async def inbox() -> None:
        if unread := task.inbox[history.inbox_cursor :]:
            text = truncate_with_pointer(work, briefing.show_notices(unread), work.model.max_input_tokens // 4)
            history.tell(text, heard=history.inbox_cursor + len(unread))

    if not granted and (tool := await profile.begin_single_call(work, task, briefing.retry_note(task))):
        return Agent(work, [tool], complete, inbox, must_call=True)
    if not history.steps:
        history.begin(await briefing.shared_briefing(work, "teammate"), await briefing.task_briefing(work, task))
    return Agent(work, [*profile.tools(work, task), *granted], complete, inbox, partial(briefing.todo, work))


async def _reviewer(work: Work, task: TaskState) -> Agent:
    async def not_a_review(work: Work, text: str) -> None:
        raise TryAgain("Give your verdict by calling review.")

    if not work.history.steps:
        text = sections(
            await briefing.identity(work, task.spec.title),
            ("The task to review", briefing.show_task(task)),
            ("Its result", briefing.show_result(task)),
            ("Why it was done again; check that this is dealt with", briefing.retry_note(task)),
        )
        work.history.begin(await briefing.shared_briefing(work, "reviewer"), text)
    return Agent(work, [*tools_for("reviewer", work), *await _granted(work)], not_a_review, must_call=True)
