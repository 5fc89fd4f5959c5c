"""Running the tool calls of one reply, so that a crash at any moment repeats no effect."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from jiuwen_bus.board.live import ClaimLost
from jiuwen_bus.errors import TeamError
from jiuwen_bus.phrases import Voice
from jiuwen_bus.types import LEADER, USER
from jiuwen_teammate.agent.compaction import truncate_with_pointer
from jiuwen_teammate.agent.loop_detector import CRASHED, MAX_CRASHES, AgentStuck, LoopDetector
from jiuwen_teammate.agent.steps import History, ToolInterrupted, ToolResultStep, ToolStarted
from jiuwen_teammate.agent.tool import Final, Tool, TryAgain, describe_failure
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.budget import BudgetSpent
from jiuwen_teammate.models.messages import ModelResponse, text_parts
from jiuwen_teammate.text.unicode import fix_surrogates
from jiuwen_teammate.workspace.paths import FileRefused

MAX_RESULT_TOKENS = 8000
MAX_CALLS = 100


def idempotency_key_of(history: History, call: int) -> str:
    """Return a key that is the same each time this call is run. The topic in it names round, task and attempt."""
    return f"{history.topic.removeprefix('steps.')}.{history.reply_number}.{call}"


async def run_calls(work: Work, tools: Sequence[Tool], detector: LoopDetector) -> None:
    """Run the calls of the last reply that have no result yet, and record their results."""
    history, reply = work.history, work.history.reply
    assert reply
    by_name = {tool.name: tool for tool in tools}
    chosen = {
        n: by_name.get(call.name) or by_name.get(call.name.lower().removeprefix("functions_"))
        for n, call in enumerate(reply.calls)
        if n not in history.results
    }
    max_result_tokens = min(MAX_RESULT_TOKENS, max(100, work.model.max_input_tokens // (2 + 2 * len(reply.calls))))

    async def run(n: int) -> None:
        own = replace(
            work,
            idempotency_key=idempotency_key_of(history, n),
            max_result_tokens=max_result_tokens,
            read={},
            pictures=[],
        )
        reason = None
        try:
            if not (tool := chosen[n]):
                raise TryAgain(f"There is no tool `{reply.calls[n].name}`. The tools: {', '.join(by_name) or 'none'}.")
            result, error = await _run(own, tool, reply, n), False
        except TryAgain as refusal:
            result, error, reason = str(refusal), True, refusal.reason
        except FileRefused as refusal:
            result, error = str(refusal), True
        except (TeamError, BudgetSpent, AgentStuck):  # these stop the agent, not just this call
            raise
        except Exception as failure:
            result, error = describe_failure(failure), True
        text = truncate_with_pointer(
            work, work.runtime.secrets.hide(fix_surrogates(result)) or "(nothing)", max_result_tokens + 100
        )
        parts = [*text_parts(text), *own.pictures, *text_parts(detector.warning(reply.calls[n], text))]
        final = isinstance(result, Final)
        history.add(ToolResultStep(call=n, parts=parts, error=error, reason=reason, final=final, read=own.read))

    if len(chosen) > 1 and all(tool and tool.concurrent for tool in chosen.values()):
        running = [asyncio.ensure_future(run(n)) for n in chosen]
        try:
            await asyncio.gather(*running)
        finally:
            for call in running:
                call.cancel()
        return
    for n in sorted(chosen, key=lambda n: bool((tool := chosen[n]) and tool.ends_turn)):
        await run(n)


async def _run(work: Work, tool: Tool, reply: ModelResponse, n: int) -> str:
    history, call = work.history, reply.calls[n]
    if reply.stop == "cut" and n == len(reply.calls) - 1:
        raise TryAgain(
            "This call was cut off at the output limit, so it was not run. Send less at once: "
            "write a long file in parts, with write_file and then append_file."
        )
    if call.fault:
        raise TryAgain(call.fault)
    if n >= MAX_CALLS:
        raise TryAgain(f"Not run: a reply may hold {MAX_CALLS} calls.", reason="skipped")
    if tool.ends_turn and any(result.error for result in history.results.values()):
        raise TryAgain("Not run, because another call of this reply failed. Mend that first.", reason="skipped")
    crashes = history.crashes(call)
    if tool.repeatable:
        crashes += 1  # the first crash of a repeatable call is not recorded
    if crashes >= MAX_CRASHES:
        raise TryAgain(CRASHED, reason="crashed")
    if n in history.began and not tool.repeatable:
        raise TryAgain("Outcome unknown: the program was interrupted during this call. Check before you repeat it.")
    arguments, changed = json.loads(call.arguments), ""
    if approver := _approver(work, tool):
        shown = json.dumps(tool.check(arguments), ensure_ascii=False)
        voice = work.voice if approver == USER else Voice()  # a model is always asked in English
        question = voice("approval.tool_call", member=work.member, tool=tool.name, arguments=shown)
        answer = await work.ask(approver, question, approval=True, tool=tool.name)
        if not answer.approved:
            raise TryAgain(f"The {approver} did not approve this call, so it was not run. {answer.text}".strip())
        if answer.arguments:
            arguments, changed = json.loads(answer.arguments), f"The arguments were changed to {answer.arguments}.\n"
    # Just after a resume, this call may be what crashed the last process, so its start is recorded too.
    records_start = not tool.repeatable or (history.just_resumed and not _is_waiting(work))
    if records_start:
        history.add(ToolStarted(call=n))
    if history.just_resumed or not tool.effects_are_logged:
        await work.live.log.flush()
        if work.files.folder:  # the tool may read from disk what was just written
            await work.files.folder.flush()
    if not tool.repeatable:
        await work.live.catch_up()  # a process that was suspended must first learn whether it lost its claim
        work.live.require(work.fence)
    try:
        result = await tool.run(work, arguments)
    except (asyncio.CancelledError, ClaimLost, TeamError, BudgetSpent):
        with suppress(TeamError):
            if records_start:
                history.add(ToolInterrupted(call=n))
        raise
    return type(result)(changed + result) if changed else result


def _is_waiting(work: Work) -> bool:
    """Whether the call only goes on waiting for the answer to its question."""
    question = work.round.questions.get(f"{work.idempotency_key}?")
    return bool(question and not question.answer)


def _approver(work: Work, tool: Tool) -> str | None:
    """Return who must approve a call, if anyone.

    The stricter of this process's settings and the leader's holds. An agent that has no leader asks the user.
    """
    wanted = {tool.approval, work.board.setup.approvals.get(tool.name)}
    if USER in wanted or (LEADER in wanted and not work.task and work.member != LEADER):
        return USER
    return LEADER if LEADER in wanted and work.task else None
