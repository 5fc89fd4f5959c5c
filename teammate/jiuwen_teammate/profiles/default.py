"""The profile of a teammate whose model can follow a full prompt and choose among tools."""

from jiuwen_bus.board.state import TaskState
from jiuwen_teammate.agent.tool import Tool
from jiuwen_teammate.agent.work import PromptSizes, Work
from jiuwen_teammate.tools.registry import tools_for


class TeammateProfile:
    """What may differ from one kind of model to another when a member works on a task or reviews one."""

    sizes = PromptSizes()

    def tools(self, work: Work, task: TaskState) -> list[Tool]:
        """Return the built-in tools for a task."""
        return tools_for("teammate", work)

    async def begin_single_call(self, work: Work, task: TaskState, retry_note: str) -> Tool | None:
        """If the task is to be done in a single call, brief the agent and return that call's tool."""
        return None
