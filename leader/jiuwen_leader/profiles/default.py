"""The profile for a model that can follow a full prompt and choose among tools."""

from collections.abc import Collection

from jiuwen_leader import briefing
from jiuwen_teammate.agent.steps import History
from jiuwen_teammate.agent.tool import Tool
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.profiles.default import TeammateProfile
from jiuwen_teammate.tools.registry import tools_for

ToolChoice = tuple[list[Tool], bool]  # the tools on offer, and whether the model must call one


class LeaderProfile:
    """What may differ by the kind of model for the leader, the single agent, the extractor and a swarm's agents."""

    sizes = TeammateProfile.sizes
    extractor_prompt = "extractor"
    extractor_tokens: int | None = None  # for the round's summary; None means half of the model's window
    swarm_prompt = "swarm"
    handoff_fields: tuple[str, ...] | None = None  # None means all of them
    may_hand_back = True  # to an agent that has already had the present message

    async def first_prompt(self, work: Work) -> tuple[str, str]:
        """Return the leader's system prompt and first message."""
        return await briefing.first_prompt(work)

    async def leader_tools(self, work: Work) -> ToolChoice:
        """Return the tools for the leader's next turn."""
        return tools_for("leader", work), False

    def show_results(self, work: Work) -> str:
        """Tell the leader the results, once all tasks have settled."""
        return briefing.show_results(work)

    def final_answer(self, work: Work, reply: str) -> str:
        """Return what the user gets of the leader's last reply."""
        return reply

    async def single_agent_prompt(self, work: Work) -> str:
        return await briefing.single_agent_prompt(work)

    def single_agent_tools(self, work: Work) -> list[Tool]:
        return tools_for("agent", work)

    def memory_tool(self, update_memory: Tool) -> Tool:
        """Return the extractor's tool as its model is to see it."""
        return update_memory

    def swarm_tools(self, tools: list[Tool], handoff: str, history: History, senders: Collection[str]) -> ToolChoice:
        """Choose among a swarm agent's tools for its next step.

        `handoff` names the tool that hands off, and `senders` are the agents that had the present message before.
        """
        return tools, False
