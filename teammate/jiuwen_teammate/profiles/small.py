"""The profile of a teammate on a small model, which reads slowly and is lost among many tools."""

from jiuwen_bus.board.state import TaskState
from jiuwen_bus.types import Task
from jiuwen_teammate.agent.recall import team_memory
from jiuwen_teammate.agent.tool import Tool
from jiuwen_teammate.agent.work import PromptSizes, Work
from jiuwen_teammate.profiles.default import TeammateProfile
from jiuwen_teammate.profiles.section import passages_for, section_tool
from jiuwen_teammate.prompts import prompt, sections
from jiuwen_teammate.retrieval.library import show_passages
from jiuwen_teammate.text.language import is_chinese

_TOOLS = {"read_file", "list_files", "grep", "write_file", "append_file", "edit_file", "complete_task", "fail_task"}


class SmallTeammateProfile(TeammateProfile):
    sizes = PromptSizes(part_tokens=200, first_passages=3, repeat_passages=False)

    def tools(self, work: Work, task: TaskState) -> list[Tool]:
        names = _TOOLS | {"ask_leader"} if task.spec.approval else _TOOLS
        return [tool for tool in super().tools(work, task) if tool.name in names]

    async def begin_single_call(self, work: Work, task: TaskState, retry_note: str) -> Tool | None:
        """A section of a document is written in one call, from passages that code has chosen."""
        if not _is_section(task.spec):
            return None
        if not work.history.steps:
            passages = show_passages(await passages_for(work, task.spec))
            system = sections(prompt("small_writer"), short_language_rule(work.round.goal), await team_memory(work))
            briefing = sections(("Passages", passages), ("Your section", task.spec.description), retry_note)
            work.history.begin(system, briefing)
        return section_tool(work.history, is_chinese(work.round.goal))


def short_language_rule(goal: str) -> str:
    """Tell a small model to write Chinese if the goal is in Chinese."""
    return "用中文写。" if is_chinese(goal) else ""


def _is_section(spec: Task) -> bool:
    return len(spec.outputs) == 1 and spec.outputs[0].endswith(".md") and not spec.depends_on and not spec.approval
