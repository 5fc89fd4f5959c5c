"""One agent and no team. Each message of the conversation is a round without tasks."""

from jiuwen_bus.values import LEADER
from jiuwen_leader.briefing import PROMPTS
from jiuwen_leader.delivery import deliver, deliver_without_leader
from jiuwen_leader.leader import leader_topic
from jiuwen_teammate.agent.context import fit
from jiuwen_teammate.agent.guards import Stuck
from jiuwen_teammate.agent.loop import Agent, take_turn
from jiuwen_teammate.agent.steps import History, Told
from jiuwen_teammate.agent.work import Work, Workplace
from jiuwen_teammate.briefing import allowance, ground_rules, identity, show_notices
from jiuwen_teammate.models.failures import RequestFailed
from jiuwen_teammate.models.tokens import count_tokens
from jiuwen_teammate.prompts import prompt, sections
from jiuwen_teammate.research.checking.citations import unnumber
from jiuwen_teammate.research.library import show_passages
from jiuwen_teammate.skills import SHARED_SKILLS, list_skills, skills_in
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


async def answer_alone(place: Workplace, lead: dict[str, int]) -> None:
    board, round = place.bus.board, place.bus.board.current
    history = History(place.bus.log, leader_topic(round.number), lead["lead"])
    work = Work(place, AGENT, await place.model_of(LEADER), history, lead | board.expect("round"))
    said = [(past.goal, unnumber(past.answer)) for past in board.past if past.status == "done"]
    history.preface(recent(said, work.model.room // 2))
    await history.load()
    if not history.steps:
        history.begin(*await _first_prompt(work))

    async def inbox() -> None:
        if unread := round.inbox[history.heard :]:
            history.add(Told(text=show_notices(unread), heard=len(round.inbox)))

    async def reply(work: Work, text: str) -> None:
        await deliver(work, text, lambda: len(round.inbox) > history.heard)

    try:
        tools = await place.toolbox.granted(board.setup.tools)
        if not work.model.small:
            tools += [*READING, *WRITING, *research_tools(work)]
        while round.open:
            await take_turn(Agent(work, tools, reply, inbox))
            await inbox()
    except (Stuck, RequestFailed) as error:
        await deliver_without_leader(work, str(error))


async def _first_prompt(work: Work) -> tuple[str, str]:
    goal, library = work.round.goal, work.place.library
    found = await library.enter(await library.search(goal, 3)) if work.board.sources else []
    message = sections(("Passages that may help", show_passages(found)), fit(work, goal, work.model.room // 3))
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
