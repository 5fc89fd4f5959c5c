"""The one tool of a small model that writes a section: its schema allows no citation but a real one."""

import re
from dataclasses import replace

from pydantic import BaseModel

from jiuwen_bus.state import Version
from jiuwen_teammate.agent.tool import Final, Tool, TryAgain, closing_tool
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.models.messages import Json
from jiuwen_teammate.tools.files import store
from jiuwen_teammate.tools.finish import complete


class Paragraph(BaseModel):
    source: str = ""
    text: str


@closing_tool
async def write_section(work: Work, paragraphs: list[Paragraph]) -> str:
    """Write two paragraphs. Each explains one passage to the reader, in two or three sentences of your own."""
    assert work.task
    texts = {text: paragraph.source for paragraph in paragraphs if (text := _prose(paragraph.text))}
    if not texts:
        raise TryAgain("The section is empty.")
    body = "\n\n".join(_cited(text, source) for text, source in texts.items())

    async def section(_: Version | None) -> bytes:
        assert work.task
        return f"## {work.task.spec.title}\n\n{body}\n".encode()

    await store(work, work.task.spec.outputs[0], section)
    await complete(replace(work, effect=f"{work.effect}.done"), next(iter(texts)))
    return Final("The section is written.")


def _prose(text: str) -> str:
    """One line, without the headings, table rules and links that a small model copies from its passages."""
    lines = [line for line in text.splitlines() if not re.match(r"#+ |[|:\s-]+$", line)] or [text.lstrip("# ")]
    return " ".join(re.sub(r"\[([^][]+)\]\([^()]*\)", r"\1", " ".join(lines)).replace("|", " ").split())


def _cited(text: str, source: str) -> str:
    """The label goes after every sentence, so that every sentence is checked."""
    if not source:
        return text
    text = re.sub(r"\s*\[S\d+\]", "", text)
    return re.sub(r"(?<=\S)([.!?](?=\s+[A-Z]|$)|[。！？]|(?<![.!?。！？])$)", rf" [{source}]\1", text)


def section_tool(briefing: str, chinese: bool) -> Tool:
    labels = re.findall(r"^\[(S\d+)\] ", briefing, re.M)

    def narrow(schema: Json) -> None:
        paragraphs = schema["properties"]["paragraphs"]
        paragraphs |= {"minItems": min(2, len(labels) or 2), "maxItems": 2}
        paragraphs["items"]["properties"]["text"]["minLength"] = 30 if chinese else 90
        if labels:
            paragraphs["items"]["properties"]["source"] = {"enum": labels}
            paragraphs["items"]["required"] = ["source", "text"]
        else:
            del paragraphs["items"]["properties"]["source"]

    return write_section.narrowed(narrow)
