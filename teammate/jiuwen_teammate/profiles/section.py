"""The one tool of a small model that writes a section. Code keeps only the sentences that a passage supports."""

import re
from collections.abc import Mapping
from dataclasses import replace

from pydantic import BaseModel

from jiuwen_bus.board.state import Version
from jiuwen_bus.types import PassageRef, Task
from jiuwen_teammate.agent.steps import History, InputStep
from jiuwen_teammate.agent.tool import Final, Tool, TryAgain
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.citations.claims import check
from jiuwen_teammate.citations.support import is_supported, prose_of, sentences_of, support
from jiuwen_teammate.models.messages import Json
from jiuwen_teammate.retrieval.passage import Evidence
from jiuwen_teammate.text.tokens import count_tokens
from jiuwen_teammate.tools.completion import complete
from jiuwen_teammate.tools.files import store
from jiuwen_teammate.tools.registry import builtin

_PASSAGES = 2


class Paragraph(BaseModel):
    source: str = ""
    text: str


async def passages_for(work: Work, spec: Task) -> list[Evidence]:
    """Choose a section's passages.

    Those with enough prose come first, then those under the section's own heading, then those that no other section has
    had.
    """
    library = work.runtime.library
    hits = await library.search(spec.title, 12) or await library.search(spec.description, 12)
    found = {hit: await library.passage(hit) for hit in hits}

    def rank(hit: PassageRef) -> tuple[bool, ...]:
        locator, text = found[hit]
        return count_tokens(prose_of(text)) < 40, locator != spec.title, bool(work.board.passage_id(hit))

    chosen = await library.enter(sorted(hits, key=rank)[:_PASSAGES]) if work.board.sources else []
    return [item._replace(locator="", text=prose_of(item.text) or item.text) for item in chosen]


def _is_echo(sentence: str, work: Work) -> bool:
    """Whether a sentence only repeats the title and the heading."""
    return support(sentence, work.task.spec.description if work.task else "") == 1


def _cited(sentence: str, named: str, ledger: Mapping[int, Evidence]) -> str | None:
    """Return the sentence with the label of the passage that supports it best, or None if none does."""
    passage = max(ledger.values(), key=lambda item: (support(sentence, item.text), f"S{item.id}" == named))
    body = sentence.rstrip(".!?。！？")
    cited = f"{body} [S{passage.id}]{sentence[len(body) :] or '.'}"
    return cited if is_supported(sentence, passage.text) and not check(cited, ledger, ()) else None


@builtin(ends_turn=True, reserved=False)
async def write_section(work: Work, paragraphs: list[Paragraph]) -> str:
    """Write two paragraphs. Each explains one passage to the reader, in two or three sentences."""
    assert work.task
    ledger = await work.runtime.library.look_up(_passages_given(work.history))
    said: set[str] = set()

    def kept(text: str, named: str) -> str:
        whole = sentences_of(text)
        whole = whole[:-1] if len(whole) > 1 and whole[-1][-1] not in ".!?。！？" else whole  # the schema cut it off
        fresh = [s for s in whole if s not in said and not s.endswith(("?", "？")) and not _is_echo(s, work)]
        said.update(fresh)
        return " ".join(filter(None, (_cited(s, named, ledger) if ledger else s for s in fresh)))

    texts = [text for paragraph in paragraphs if (text := kept(paragraph.text, paragraph.source))]
    if not texts and ledger:  # better the source's own words than another slow try
        said.clear()
        texts = [kept(" ".join(sentences_of(next(iter(ledger.values())).text)[:3]), "")]
    if not any(texts):
        raise TryAgain("The section is empty.")
    data = "\n\n".join([f"## {work.task.spec.title}", *texts]).encode() + b"\n"

    async def section(_: Version | None) -> bytes:
        return data

    await store(work, work.task.spec.outputs[0], section)
    await complete(replace(work, idempotency_key=f"{work.idempotency_key}.done"), " ".join(sentences_of(texts[0])[:2]))
    return Final("The section is written.")


def _passages_given(history: History) -> list[int]:
    briefing = history.steps[0]
    assert isinstance(briefing, InputStep)
    return [int(id) for id in re.findall(r"^\[S(\d+)\] ", briefing.text, re.M)]


def section_tool(history: History, chinese: bool) -> Tool:
    """Return `write_section` with a schema that allows only the labels of the passages that the agent was given."""
    labels = [f"S{id}" for id in _passages_given(history)]

    def narrow(schema: Json) -> None:
        paragraphs = schema["properties"]["paragraphs"]
        paragraphs |= {"minItems": min(2, len(labels) or 2), "maxItems": 2}
        paragraphs["items"]["properties"]["text"] |= {"minLength": 30 if chinese else 90, "maxLength": 600}
        if labels:
            paragraphs["items"]["properties"]["source"] = {"enum": labels}
            paragraphs["items"]["required"] = ["source", "text"]
        else:
            del paragraphs["items"]["properties"]["source"]

    return write_section.narrowed(narrow)
