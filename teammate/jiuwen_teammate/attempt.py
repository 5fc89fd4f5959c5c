"""One claim's work on one task."""

import logging
from functools import partial

from jiuwen_bus.errors import TeamError
from jiuwen_bus.events import new_id
from jiuwen_bus.state import TaskState
from jiuwen_bus.values import Task
from jiuwen_teammate import briefing
from jiuwen_teammate.agent.context import fit
from jiuwen_teammate.agent.guards import Stuck
from jiuwen_teammate.agent.loop import Agent, take_turn
from jiuwen_teammate.agent.steps import History, Told, steps_topic
from jiuwen_teammate.agent.tool import Tool, TryAgain
from jiuwen_teammate.agent.work import Work, Workplace
from jiuwen_teammate.budget import BudgetSpent
from jiuwen_teammate.language import is_chinese
from jiuwen_teammate.models.failures import RequestFailed
from jiuwen_teammate.prompts import prompt, sections
from jiuwen_teammate.research.library import show_passages
from jiuwen_teammate.tools.files import READING, WRITING
from jiuwen_teammate.tools.finish import complete, complete_task, fail, fail_task, review
from jiuwen_teammate.tools.messages import ask_leader, send_message
from jiuwen_teammate.tools.research import chart, research_tools
from jiuwen_teammate.tools.section import passages_for, section_tool

logger = logging.getLogger("jiuwen_team")


def task_topic(round: int, task: str, attempt: int, *, reviewing: bool = False) -> str:
    return steps_topic(round, f"{'review' if reviewing else 'task'} {task}", attempt)


async def work_on(place: Workplace, task: TaskState, member: str, held: dict[str, int]) -> None:
    """Carry the task's attempt, or its review, on from its last step. Raises Lost once the claim has passed on."""
    reviewing = task.status == "review"
    topic = task_topic(place.bus.board.current.number, task.id, task.attempt, reviewing=reviewing)
    history = History(place.bus.log, topic, max(held.values()))
    if task.resumed:
        await history.load()
    work = Work(place, member, await place.model_of(member), history, held, task, effect=new_id())
    try:
        if delegate := None if reviewing else place.delegates.get(member):
            await delegate(work)
        else:
            await take_turn(await (_reviewer if reviewing else _teammate)(work, task))
    except (Stuck, RequestFailed) as error:
        await fail(work, f"{'the review failed: ' * reviewing}{error}")
    except (TeamError, BudgetSpent):
        raise
    except Exception as error:  # a fault of ours, which every resume would meet again
        logger.exception("Task %s met a fault: %r", task.id, error)
        await fail(work, place.secrets.hide(f"the program met a fault: {error!r}"))


async def _granted(work: Work) -> list[Tool]:
    profile = work.board.members.get(work.member)
    return await work.place.toolbox.granted(profile.tools if profile else ())


async def _teammate(work: Work, task: TaskState) -> Agent:
    history, granted = work.history, await _granted(work)

    async def inbox() -> None:
        if unread := task.inbox[history.heard :]:
            text = fit(work, briefing.show_notices(unread), work.model.room // 4)
            history.add(Told(text=text, heard=history.heard + len(unread)))

    if work.model.small and not granted and _is_section(task.spec):
        return Agent(work, [await _brief_small_writer(work, task)], complete, inbox, must_call=True)
    if not history.steps:
        history.begin(await briefing.shared_briefing(work, "teammate"), await briefing.task_briefing(work, task))
    tools = [*READING, *WRITING, complete_task, fail_task]
    if not work.model.small:
        tools += [send_message, ask_leader, *research_tools(work), chart]
    elif task.spec.approval:
        tools.append(ask_leader)
    return Agent(work, [*tools, *granted], complete, inbox, partial(briefing.todo, work))


def _is_section(spec: Task) -> bool:
    return len(spec.outputs) == 1 and spec.outputs[0].endswith(".md") and not spec.depends_on and not spec.approval


async def _brief_small_writer(work: Work, task: TaskState) -> Tool:
    if not work.history.steps:
        passages = show_passages(await passages_for(work, task.spec))
        system = sections(
            prompt("small_writer"), "用中文写。" * is_chinese(work.round.goal), await briefing.team_memory(work)
        )
        work.history.begin(system, sections(("Passages", passages), ("Your section", task.spec.description), task.note))
    return section_tool(work.history, is_chinese(work.round.goal))


async def _reviewer(work: Work, task: TaskState) -> Agent:
    async def not_a_review(work: Work, text: str) -> None:
        raise TryAgain("Give your verdict by calling review.")

    if not work.history.steps:
        text = sections(
            await briefing.identity(work, task.spec.title),
            ("The task to review", briefing.show_task(task)),
            ("Its result", briefing.show_result(task)),
            ("Why it was done again; check that this is dealt with", task.note),
        )
        work.history.begin(await briefing.shared_briefing(work, "reviewer"), text)
    return Agent(work, [*READING, *research_tools(work), review, *await _granted(work)], not_a_review, must_call=True)
