"""The one agent loop: read the inbox, call the model, record the reply, run its calls, record their results."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from jiuwen_bus.types import TextDelta
from jiuwen_teammate.agent.calls import idempotency_key_of, run_calls
from jiuwen_teammate.agent.compaction import compact, truncate_with_pointer
from jiuwen_teammate.agent.loop_detector import AgentStuck, LoopDetector
from jiuwen_teammate.agent.steps import ModelStep, TurnEnded
from jiuwen_teammate.agent.tool import Tool, TryAgain
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.models.errors import ContextOverflow
from jiuwen_teammate.models.messages import ModelResponse, Request
from jiuwen_teammate.text.tokens import count_tokens

_CALL_MARKUP = re.compile(r"<(tool_call|function_calls?|function=|invoke name|｜tool▁call|\|tool_call)|\[TOOL_CALLS\]")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.S)


async def _nothing() -> str:
    return ""


@dataclass
class Agent:
    work: Work
    tools: Sequence[Tool]
    on_reply: Callable[[Work, str], Awaitable[object]]  # takes a plain reply, or raises TryAgain
    inbox: Callable[[], Awaitable[None]] | None = None  # adds what is unread to the history
    recap: Callable[[], Awaitable[str]] = _nothing  # what must outlast a compaction, besides the briefing
    must_call: bool = False
    context_budget: int = field(init=False)

    def __post_init__(self) -> None:
        self.context_budget = self.work.model.max_input_tokens


async def take_turn(agent: Agent) -> None:
    """Go on from the last recorded step until the turn ends. Raises AgentStuck or RequestFailed if it cannot."""
    work, history = agent.work, agent.work.history
    detector = LoopDetector(history, work.board.setup.limits.steps)
    if history.reply:
        work.account.spend(history.reply)  # in case the last owner died between the two records
    while not history.resting:
        work.live.require(work.fence)
        if not history.reply:
            detector.check()
            if agent.inbox:
                await agent.inbox()
            history.add(ModelStep(reply=await _ask(agent)))
        assert history.reply
        if history.reply.calls:
            await run_calls(work, agent.tools, detector)
            continue
        try:
            await agent.on_reply(
                replace(work, idempotency_key=idempotency_key_of(history, 0), read={}), _plain_text(history.reply)
            )
            history.add(TurnEnded())
        except TryAgain as refusal:
            history.tell(
                truncate_with_pointer(work, str(refusal), work.model.max_input_tokens // 4),
                error=True,
                reason=refusal.reason,
            )


def _plain_text(reply: ModelResponse) -> str:
    """Return the text of a reply without calls. Raise TryAgain if it cannot count as an answer."""
    if reply.stop == "pause":
        raise TryAgain("You paused. Go on.")
    if reply.stop == "cut":
        raise TryAgain("Your reply was cut off at the output limit. Be shorter; write long text to a file, in parts.")
    if not reply.text.strip():
        raise TryAgain("Your reply was empty. Answer in words, or call a tool.")
    if _CALL_MARKUP.search(_CODE.sub("", reply.text)):
        raise TryAgain("You wrote a tool call as text, so nothing was run. Make it a real call.")
    return reply.text.strip()


async def _ask(agent: Agent) -> ModelResponse:
    """Call the model, and first compact the history if it does not fit."""
    work, history = agent.work, agent.work.history
    fixed = count_tokens(history.system) + sum(tool.tokens for tool in agent.tools)

    def show(text: str) -> None:
        task = work.task.id if work.task else None
        work.live.log.signal(TextDelta(work.member, task, len(history.steps), text).encode())

    minutes = work.board.setup.limits.step_minutes
    try:
        async with asyncio.timeout(minutes * 60):
            for tries_left in reversed(range(4)):
                agent.context_budget = min(agent.context_budget, work.model.max_input_tokens)
                if fixed + history.tokens > agent.context_budget:
                    await compact(work, await agent.recap(), agent.context_budget - fixed)
                specs = [tool.spec for tool in agent.tools]
                request = Request(history.system, history.messages, specs, agent.must_call, on_text=show)
                try:
                    reply = await work.model.ask(request, work.account)
                    break
                except ContextOverflow:
                    if not tries_left:
                        raise
                    agent.context_budget = fixed + history.tokens * 2 // 3
    except TimeoutError:
        raise AgentStuck("stuck.slow_model", minutes=minutes) from None
    work.model.check_truncation(fixed + history.tokens, reply.reported_input_tokens)
    return reply
