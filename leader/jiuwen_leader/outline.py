"""A small model's `plan`. Asked for a graph it returns cycles, so it lists sections and code makes the graph."""

from pydantic import BaseModel, Field

from jiuwen_bus.types import Report, Task
from jiuwen_leader.leader.prompt import subjects_of
from jiuwen_leader.leader.tools import adopt
from jiuwen_leader.plan import Recruit
from jiuwen_teammate.agent.tool import Tool, TryAgain, final_tool
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.models.messages import Json
from jiuwen_teammate.text.language import is_chinese

_ENOUGH_HEADINGS = 6


class Section(BaseModel):
    heading: str = Field(min_length=1, max_length=70)


@final_tool
async def outline(work: Work, title: str, sections: list[Section]) -> str:
    """Give the title, and three or four sections."""
    headings = list({s.heading.strip(" #.").casefold(): s.heading.strip(" #.") for s in sections}.values())
    if len(headings) < min(3, len(sections)):
        raise TryAgain("Each section needs a heading of its own.")
    number = work.round.number
    name = "report" if number == 1 else f"report-{number}"
    ask = "为《{}》写“{}”一节。" if is_chinese(work.round.goal) else "For “{}”, write the section “{}”."
    tasks = [
        Task(id=f"section-{n}", title=h, description=ask.format(title, h), outputs=[f"artifacts/reports/{name}/{n}.md"])
        for n, h in enumerate(headings, 1)
    ]
    report = Report(title=title, path=f"artifacts/reports/{name}.md", sections=[task.outputs[0] for task in tasks])
    recruits = [] if work.board.members else [Recruit(name="writer", role="Writes sections from the sources", tools=[])]
    return await adopt(work, recruits, tasks, [], report, None)


async def outline_tool(work: Work) -> Tool:
    """Left free, it names sections that the sources say nothing on. So if they have headings, it picks among those."""
    subjects, chinese = await subjects_of(work), is_chinese(work.round.goal)
    headings = [
        text for text, is_heading in subjects.items() if is_heading and len(text) <= 70 and is_chinese(text) == chinese
    ]

    def narrow(schema: Json) -> None:
        sections = schema["properties"]["sections"]
        sections |= {"minItems": 3, "maxItems": 4}
        if len(headings) >= _ENOUGH_HEADINGS:
            sections["items"]["properties"]["heading"] = {"enum": headings}

    return outline.narrowed(narrow)
