"""Reading the team's memory and other files into a prompt."""

from functools import lru_cache

from jiuwen_teammate import memory
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.workspace.paths import TEAM_MEMORY, FileRefused

MEMORY_TOKENS = 1500


async def text_at(work: Work, path: str) -> str:
    """Return a file's text, or nothing if it is missing or is not text."""
    try:
        return await work.files.text(version) if (version := work.files.version(path)) else ""
    except FileRefused:
        return ""


async def team_memory(work: Work) -> tuple[str, str]:
    """Return the title and the text of a prompt's section on the team's memory."""
    text = await text_at(work, TEAM_MEMORY)
    return "Team memory", _recalled(text, work.round.goal, work.allowance(MEMORY_TOKENS))


@lru_cache(maxsize=8)
def _recalled(text: str, goal: str, tokens: int) -> str:
    return memory.recall(memory.parse(text), goal, tokens, "TEAM_MEMORY.md")
