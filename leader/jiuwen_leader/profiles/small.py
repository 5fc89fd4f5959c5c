"""The profile for a small model. Code leads it step by step, and checks what it says."""

from collections.abc import Collection
from itertools import takewhile

from jiuwen_bus.types import LEADER
from jiuwen_leader import briefing
from jiuwen_leader.profiles.default import LeaderProfile, ToolChoice
from jiuwen_leader.profiles.outline import outline_tool, subjects_of
from jiuwen_leader.prompts import PROMPTS
from jiuwen_teammate.agent.recall import team_memory, text_at
from jiuwen_teammate.agent.steps import History
from jiuwen_teammate.agent.tool import Tool
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.citations.support import is_supported, sentences_of
from jiuwen_teammate.models.messages import Json
from jiuwen_teammate.profiles.small import SmallTeammateProfile, short_language_rule
from jiuwen_teammate.prompts import prompt, sections
from jiuwen_teammate.skills import SHARED_SKILLS
from jiuwen_teammate.task.prompt import retry_note
from jiuwen_teammate.text.tokens import clip
from jiuwen_teammate.tools.registry import tools_for

_OUTLINE_RULES = f"{SHARED_SKILLS}/research-report/outline.md"


class SmallLeaderProfile(LeaderProfile):
    sizes = SmallTeammateProfile.sizes
    extractor_prompt = "small_extractor"
    extractor_tokens = 350
    swarm_prompt = "small_swarm"
    handoff_fields = ("target", "reason")
    may_hand_back = False  # it would hand the message straight back

    async def first_prompt(self, work: Work) -> tuple[str, str]:
        goal = briefing.show_goal(work)
        rules = await text_at(work, _OUTLINE_RULES) or "You plan a document."
        system = sections(rules.strip(), short_language_rule(work.round.goal), await team_memory(work))
        subjects = "\n".join(f"- {subject}" for subject in await subjects_of(work))
        # The topics stand under no heading: a small model would take that for one of its sections.
        topics = f"We have material on these topics:\n{subjects}" if subjects else ""
        return system, sections(briefing.earlier_rounds(work), topics, goal)

    async def leader_tools(self, work: Work) -> ToolChoice:
        """Offer only the tool that is due: the outline, then `answer` while a question waits."""
        if not work.round.tasks:
            return [await outline_tool(work)], True
        if work.round.unanswered(LEADER):
            return [tool for tool in tools_for("leader", work) if tool.name == "answer"], True
        return [], False

    def show_results(self, work: Work) -> str:
        tasks = sorted(work.round.tasks.values(), key=lambda task: task.status == "done")
        results = [clip(task.summary or retry_note(task), 80) for task in tasks[:20]]
        return sections(*results, prompt("small_summary", PROMPTS))

    def final_answer(self, work: Work, reply: str) -> str:
        """Keep the reply up to the first sentence that the results do not support, since the model makes things up."""
        summaries = [task.summary for task in work.round.tasks.values() if task.status == "done"]
        kept = list(takewhile(lambda sentence: is_supported(sentence, " ".join(summaries), 0.8), sentences_of(reply)))
        return " ".join(kept or summaries[:1]) or reply

    async def single_agent_prompt(self, work: Work) -> str:
        return "You are a helpful assistant."

    def single_agent_tools(self, work: Work) -> list[Tool]:
        return []

    def memory_tool(self, update_memory: Tool) -> Tool:
        return update_memory.narrowed(_one_short_entry)

    def swarm_tools(self, tools: list[Tool], handoff: str, history: History, senders: Collection[str]) -> ToolChoice:
        """Make an agent that was handed the message look something up first, and offer each tool only once.

        Left free, the model makes its answer up, or copies its last call for ever.
        """
        if called := {call.name for call in history.calls()}:
            return [tool for tool in tools if tool.name not in {*called, handoff}], False
        lookups = [tool for tool in tools if tool.concurrent]
        if senders and lookups:
            return lookups, True
        return tools, False


def _one_short_entry(schema: Json) -> None:
    del schema["properties"]["remove"]
    schema["required"] = ["add"]
    schema["properties"]["add"] |= {"minItems": 1, "maxItems": 1}
    fields = schema["properties"]["add"]["items"]["properties"]
    fields["kind"]["enum"] = ["context"]
    fields["title"]["maxLength"], fields["text"]["maxLength"] = 80, 400
