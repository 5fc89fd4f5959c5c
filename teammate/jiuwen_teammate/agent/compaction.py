"""Keeping a prompt within the model's window."""

from contextlib import suppress

from jiuwen_bus.log.blobs import blob_id
from jiuwen_teammate.agent.steps import CompactionStep, InputStep
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.models.errors import RequestFailed
from jiuwen_teammate.models.messages import Message, ModelResponse, Request, UserMessage, text_parts
from jiuwen_teammate.prompts import prompt
from jiuwen_teammate.text.tokens import clip, count_tokens, head

STORED = "stored:"


def truncate_with_pointer(work: Work, text: str, tokens: int) -> str:
    """Return the text if it fits. Otherwise store it, and return its start with a note on how to read on."""
    start = head(text, tokens)
    if len(start) == len(text):
        return text
    work.live.log.blobs.put(data := text.encode())
    work.history.has_cut_text = True
    return start + read_on(f"{STORED}{blob_id(data)}", len(start), len(text))


def read_on(path: str, offset: int, size: int) -> str:
    return f'\n[Cut at character {offset} of {size}. To read on: read_file(path="{path}", offset={offset})]'


async def compact(work: Work, recap: str, budget: int) -> None:
    """Replace the history by one message. Code keeps the briefing and the inbox: a summary may fail or mislead."""
    history, budget = work.history, max(budget, 400)
    briefing, *later = (step for step in history.steps if isinstance(step, InputStep) and not step.error)
    parts = [truncate_with_pointer(work, briefing.text, budget * 2 // 5)]
    if later:
        parts.append("# Messages so far\n" + _latest([step.text for step in later], budget // 8))
    if recap:
        parts.append(truncate_with_pointer(work, recap, budget // 8))
    if replies := [n for n, message in enumerate(history.messages) if isinstance(message, ModelResponse)]:
        summary = await _summary(work, budget)
        parts.append(f"# Your work so far (older steps were shortened)\n{clip(summary, budget // 10)}".strip())
        calls = [f"- {call.name}({clip(call.arguments, 30)})" for call in history.calls()]
        parts.append("# Your latest calls\n" + _latest(calls, budget // 20))
        results = [message.text for message in history.messages[replies[-1] + 1 :]]
        parts += [
            "# What came back last",
            *(truncate_with_pointer(work, text, budget // 8 // len(results)) for text in results[:20]),
        ]
    history.add(CompactionStep(text="\n\n".join(parts)))


def _latest(texts: list[str], tokens: int) -> str:
    """Join the last texts that fit in `tokens`."""
    kept: list[str] = []
    for text in reversed(texts):
        if tokens <= 0:
            break
        kept.append(clip(text, tokens))
        tokens -= count_tokens(text)
    return "\n".join(reversed(kept))


async def _summary(work: Work, budget: int) -> str:
    messages = work.history.messages
    share = max(40, budget * 3 // 4 // len(messages))
    transcript = _latest([clip(_as_text(message), share) for message in messages], budget * 3 // 4)
    with suppress(RequestFailed):
        return (
            await work.model.ask(Request(prompt("compaction"), [UserMessage(text_parts(transcript))]), work.account)
        ).text
    return ""


def _as_text(message: Message) -> str:
    if isinstance(message, ModelResponse):
        return "Agent: " + " ".join([message.text, *(f"{call.name}({call.arguments})" for call in message.calls)])
    return f"{'Told' if isinstance(message, UserMessage) else 'Result'}: {message.text}"
