"""One agent and no team. Each message of the conversation is a round without tasks."""

from jiuwen_bus.phrases import as_phrase
from jiuwen_bus.types import LEADER, Fence
from jiuwen_leader.briefing import show_goal
from jiuwen_leader.delivery import deliver, deliver_without_leader
from jiuwen_leader.leader.agent import leader_topic
from jiuwen_leader.profiles.choice import leader_profile
from jiuwen_teammate.agent.loop import Agent, take_turn
from jiuwen_teammate.agent.loop_detector import AgentStuck
from jiuwen_teammate.agent.steps import History
from jiuwen_teammate.agent.work import Runtime, Work
from jiuwen_teammate.citations.numbering import unnumber
from jiuwen_teammate.models.errors import RequestFailed
from jiuwen_teammate.prompts import sections
from jiuwen_teammate.retrieval.library import show_passages
from jiuwen_teammate.task.prompt import show_notices
from jiuwen_teammate.text.tokens import count_tokens

AGENT = "agent"


def recent(exchanges: list[tuple[str, str]], tokens: int) -> list[tuple[str, str]]:
    """Return the latest exchanges that fit.

    Old ones are dropped ten at a time, so that a provider's cache mostly holds.
    """
    start = len(exchanges)
    while start and (tokens := tokens - sum(map(count_tokens, exchanges[start - 1]))) > 0:
        start -= 1
    rounded = -(-start // 10) * 10
    return exchanges[rounded if len(exchanges) - rounded >= 10 else start :]


async def answer_alone(runtime: Runtime, fence: Fence) -> None:
    """Answer the open round's message, with the earlier rounds as the conversation so far."""
    board, round = runtime.live.board, runtime.live.board.current
    history = History(runtime.live.log, leader_topic(round.number), fence["lead"])
    model = await runtime.model_of(LEADER)
    profile = leader_profile(model)
    work = Work(runtime, AGENT, model, history, fence | board.expect("round"), profile.sizes)
    said = [(past.goal, unnumber(past.answer)) for past in board.past if past.status == "done"]
    history.preface(recent(said, work.model.max_input_tokens // 2))
    await history.load()
    if not history.steps:
        message = await _first_message(work)
        history.begin(await profile.single_agent_prompt(work), message)

    async def inbox() -> None:
        if unread := round.inbox[history.inbox_cursor :]:
            history.tell(show_notices(unread), heard=len(round.inbox))

    async def reply(work: Work, text: str) -> None:
        await deliver(work, text, lambda: len(round.inbox) > history.inbox_cursor)

    try:
        tools = [*await runtime.toolbox.granted(board.setup.tools), *profile.single_agent_tools(work)]
        while round.open:
            await take_turn(Agent(work, tools, reply, inbox))
            await inbox()
    except (AgentStuck, RequestFailed) as error:
        await deliver_without_leader(work, as_phrase(error))


async def _first_message(work: Work) -> str:
    goal, library = work.round.goal, work.runtime.library
    found = await library.enter(await library.search(goal, 3)) if work.board.sources else []
    return sections(("Passages that may help", show_passages(found)), show_goal(work))
