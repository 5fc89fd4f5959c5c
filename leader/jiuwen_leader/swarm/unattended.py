"""A swarm at work with no user in the loop: on its own, or on a task of a team's round."""

from dataclasses import replace

from jiuwen_bus.board.state import Version
from jiuwen_bus.phrases import as_phrase, phrase
from jiuwen_bus.types import USER
from jiuwen_leader.swarm.threads import begin, carry_on
from jiuwen_leader.swarm.turn import Turn
from jiuwen_teammate.agent.loop_detector import AgentStuck
from jiuwen_teammate.agent.tool import TryAgain
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.prompts import sections
from jiuwen_teammate.task.prompt import retry_note, show_result, show_task
from jiuwen_teammate.tools.completion import complete
from jiuwen_teammate.tools.files import store
from jiuwen_teammate.workspace.paths import FileRefused

_GO_ON = "Go on, or hand off."


async def run_unattended(turn: Turn, task: str) -> None:
    """Keep the swarm going until it says that it has finished, needs a person, or runs out of turns."""
    live, rules = turn.runtime.live, turn.rules
    turn = replace(turn, unattended=True)
    for count in range(rules.max_turns):
        if not (live.board.round and live.board.round.open):
            await begin(live, turn.fence, _GO_ON if count else task)
        await carry_on(turn)
        if (round := live.board.current).status != "done" or rules.ends(round.answer):
            return
    await turn.escalate(phrase("stuck.too_many_turns", count=rules.max_turns))


async def do_task(turn: Turn, work: Work) -> None:
    """Give the swarm a task as its one message. Its reply is the task's summary, and the text of its output."""
    task, live = work.task, turn.runtime.live
    assert task
    if not live.board.round:
        built_on = "\n".join(show_result(work.round.tasks[name]) for name in task.spec.depends_on)
        wanted = "Your reply is saved as that file." if task.spec.outputs else ""
        await begin(
            live, turn.fence, sections(show_task(task), wanted, retry_note(task), ("Results to build on", built_on))
        )
    await carry_on(turn)
    while (round := live.board.current).open:  # the team's user is asked, and the task waits without a slot
        asked = round.unanswered(USER)[0]
        verdict = await replace(work, idempotency_key=asked.id).ask(USER, asked.text, approval=True)
        await live.commit(verdict.model_copy(update={"question": asked.id, "expects": turn.fence}))
        await carry_on(turn)
    if round.status != "done":
        raise AgentStuck("stuck.needs_person", cause=live.board.thread.flagged)

    async def reply(_: Version | None) -> bytes:
        return f"{round.answer}\n".encode()

    try:
        for path in task.spec.outputs[:1]:
            await store(replace(work, idempotency_key=f"{work.idempotency_key}.file"), path, reply)
        work.history.inbox_cursor = len(task.inbox)  # a swarm has no inbox
        await complete(work, round.answer)
    except (TryAgain, FileRefused) as refusal:
        raise AgentStuck(as_phrase(refusal)) from None
