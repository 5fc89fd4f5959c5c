"""The tool with which a small model plans. It makes cycles in a graph, so it lists sections and code does the rest."""

from pydantic import BaseModel, Field

from jiuwen_bus.types import Report, Task
from jiuwen_leader.adoption import adopt
from jiuwen_leader.plan import Recruit
from jiuwen_teammate.agent.tool import Tool, TryAgain
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.models.messages import Json
from jiuwen_teammate.text.language import is_chinese
from jiuwen_teammate.text.tokens import clip
from jiuwen_teammate.tools.registry import builtin

_ENOUGH_HEADINGS = 6


class Section(BaseModel):
    heading: str = Field(min_length=1, max_length=70)


@builtin(ends_turn=True, reserved=False)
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


async def subjects_of(work: Work) -> dict[str, bool]:
    """Return the documents' titles and the headings nearest the goal, since a small model cannot search by itself.

    The value says whether a subject is a heading, or only the first words of a text.
    """
    library = work.runtime.library
    nearest = [(found.document, found.number) for found in await library.search(work.round.goal, 4)]
    documents = [source.document for source in (await library.manifest()).values() if source.document][:20]
    subjects: dict[str, bool] = {}
    for document, number in [*nearest, *((document, 0) for document in documents)]:
        locator, text = (await library.passages(document))[number]
        has_heading = bool(locator) and not locator.startswith(("page ", "slide ", "sheet "))
        subjects[clip(locator if has_heading else " ".join(text.split()), 20)] = has_heading
    return dict(list(subjects.items())[:20])


async def outline_tool(work: Work) -> Tool:
    """Return `outline`, limited to the sources' own headings if they have enough.

    Left free, a small model names sections that the sources say nothing on.
    """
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
