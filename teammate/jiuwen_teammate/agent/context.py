"""Keeping a prompt within the model's window."""

from contextlib import suppress

from jiuwen_bus.log import digest
from jiuwen_teammate.agent.steps import Compacted, Told
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.models.failures import RequestFailed
from jiuwen_teammate.models.messages import Message, Reply, Request, Said
from jiuwen_teammate.models.tokens import clip, count_tokens, head
from jiuwen_teammate.prompts import prompt

STORED = "stored:"


def fit(work: Work, text: str, tokens: int) -> str:
    """The text, or its start and the way to read on."""
    start = head(text, tokens)
    if len(start) == len(text):
        return text
    work.bus.log.put_blob(data := text.encode())
    return start + read_on(f"{STORED}{digest(data)}", len(start), len(text))


def read_on(path: str, offset: int, size: int) -> str:
    return f'\n[Cut at character {offset} of {size}. To read on: read_file(path="{path}", offset={offset})]'


async def compact(work: Work, recap: str, room: int) -> None:
    """Replace the history by one message. Code keeps the briefing and the inbox: a summary may fail or mislead."""
    history, room = work.history, max(room, 400)
    briefing, *later = (step for step in history.steps if isinstance(step, Told) and not step.error)
    parts = [fit(work, briefing.text, room * 2 // 5)]
    if later:
        parts.append("# Messages so far\n" + _latest([step.text for step in later], room // 8))
    if recap:
        parts.append(fit(work, recap, room // 8))
    if replies := [n for n, message in enumerate(history.messages) if isinstance(message, Reply)]:
        summary = await _summary(work, room)
        parts.append(f"# Your work so far (older steps were shortened)\n{clip(summary, room // 10)}".strip())
        calls = [f"- {call.name}({clip(call.arguments, 30)})" for call in history.calls()]
        parts.append("# Your latest calls\n" + _latest(calls, room // 20))
        results = [message.text for message in history.messages[replies[-1] + 1 :]]
        parts += ["# What came back last", *(fit(work, text, room // 8 // len(results)) for text in results[:20])]
    history.add(Compacted(text="\n\n".join(parts)))


def _latest(texts: list[str], tokens: int) -> str:
    kept: list[str] = []
    for text in reversed(texts):
        if tokens <= 0:
            break
        kept.append(clip(text, tokens))
        tokens -= count_tokens(text)
    return "\n".join(reversed(kept))


async def _summary(work: Work, room: int) -> str:
    messages = work.history.messages
    share = max(40, room * 3 // 4 // len(messages))
    transcript = _latest([clip(_as_text(message), share) for message in messages], room * 3 // 4)
    with suppress(RequestFailed):
        return (await work.model.ask(Request(prompt("compaction"), [Said(transcript)]), work.account)).text
    return ""


def _as_text(message: Message) -> str:
    if isinstance(message, Reply):
        return "Agent: " + " ".join([message.text, *(f"{call.name}({call.arguments})" for call in message.calls)])
    return f"{'Told' if isinstance(message, Said) else 'Result'}: {message.text}"
