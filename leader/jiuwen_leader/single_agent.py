"""One agent and no team. Each message of the conversation is a round without tasks."""

from jiuwen_bus.types import LEADER, Fence
from jiuwen_leader.delivery import deliver, deliver_without_leader
from jiuwen_leader.leader.agent import leader_topic
from jiuwen_leader.leader.prompt import PROMPTS
from jiuwen_teammate.agent.compaction import truncate_with_pointer
from jiuwen_teammate.agent.loop import Agent, take_turn
from jiuwen_teammate.agent.loop_detector import AgentStuck
from jiuwen_teammate.agent.steps import History
from jiuwen_teammate.agent.work import Runtime, Work
from jiuwen_teammate.citations.numbering import unnumber
from jiuwen_teammate.models.errors import RequestFailed
from jiuwen_teammate.prompts import prompt, sections
from jiuwen_teammate.retrieval.library import show_passages
from jiuwen_teammate.skills import SHARED_SKILLS, list_skills, skills_in
from jiuwen_teammate.task.prompt import allowance, ground_rules, identity, show_notices
from jiuwen_teammate.text.tokens import count_tokens
from jiuwen_teammate.tools.files import READING, WRITING
from jiuwen_teammate.tools.research import research_tools

AGENT = "agent"


def recent(exchanges: list[tuple[str, str]], tokens: int) -> list[tuple[str, str]]:
    """The latest exchanges that fit. Old ones are dropped ten at a time, so that a provider's cache mostly holds."""
    start = len(exchanges)
    while start and (tokens := tokens - sum(map(count_tokens, exchanges[start - 1]))) > 0:
        start -= 1
    rounded = -(-start // 10) * 10
    return exchanges[rounded if len(exchanges) - rounded >= 10 else start :]


async def answer_alone(runtime: Runtime, fence: Fence) -> None:
    board, round = runtime.live.board, runtime.live.board.current
    history = History(runtime.live.log, leader_topic(round.number), fence["lead"])
    work = Work(runtime, AGENT, await runtime.model_of(LEADER), history, fence | board.expect("round"))
    said = [(past.goal, unnumber(past.answer)) for past in board.past if past.status == "done"]
    history.preface(recent(said, work.model.max_input_tokens // 2))
    await history.load()
    if not history.steps:
        history.begin(*await _first_prompt(work))

    async def inbox() -> None:
        if unread := round.inbox[history.inbox_cursor :]:
            history.tell(show_notices(unread), heard=len(round.inbox))

    async def reply(work: Work, text: str) -> None:
        await deliver(work, text, lambda: len(round.inbox) > history.inbox_cursor)

    try:
        tools = await runtime.toolbox.granted(board.setup.tools)
        if not work.model.small:
            tools += [*READING, *WRITING, *research_tools(work)]
        while round.open:
            await take_turn(Agent(work, tools, reply, inbox))
            await inbox()
    except (AgentStuck, RequestFailed) as error:
        await deliver_without_leader(work, str(error))


async def _first_prompt(work: Work) -> tuple[str, str]:
    goal, library = work.round.goal, work.runtime.library
    found = await library.enter(await library.search(goal, 3)) if work.board.sources else []
    message = sections(
        ("Passages that may help", show_passages(found)),
        truncate_with_pointer(work, goal, work.model.max_input_tokens // 3),
    )
    if work.model.small:
        return "You are a helpful assistant.", message
    skills = [skill for skill in await skills_in(work.files, SHARED_SKILLS) if not skill.for_leader]
    return sections(
        prompt("solo", PROMPTS),
        ground_rules(work),
        ("Skills", list_skills(skills, goal, allowance(work, 600))),
        await identity(work, goal),
        ("Background", work.round.start.background),
    ), message
