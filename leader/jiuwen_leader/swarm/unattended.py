"""A swarm at work with no user in the loop: on its own, or on a task of a team's round."""

from dataclasses import replace

from jiuwen_bus.events import Flagged
from jiuwen_bus.state import Version
from jiuwen_bus.values import USER
from jiuwen_leader.swarm.threads import begin, carry_on
from jiuwen_leader.swarm.turn import Turn
from jiuwen_teammate.agent.guards import Stuck
from jiuwen_teammate.agent.tool import TryAgain
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.briefing import show_result, show_task
from jiuwen_teammate.prompts import sections
from jiuwen_teammate.tools.files import store
from jiuwen_teammate.tools.finish import complete
from jiuwen_teammate.workspace.paths import Refused

_GO_ON = "Go on, or hand off."


async def run_unattended(turn: Turn, task: str) -> None:
    bus, rules = turn.place.bus, turn.rules
    turn = replace(turn, unattended=True)
    for count in range(rules.max_turns):
        if not (bus.board.round and bus.board.round.open):
            await begin(bus, turn.lead, _GO_ON if count else task)
        await carry_on(turn)
        if (round := bus.board.current).status != "done" or rules.ends(round.answer):
            return
    await bus.commit(Flagged(expects=turn.lead, reason=f"{rules.max_turns} turns did not finish it"))


async def do_task(turn: Turn, work: Work) -> None:
    """The task is the swarm's one message. Its reply is the task's summary, and the text of its output."""
    task, bus = work.task, turn.place.bus
    assert task
    if not bus.board.round:
        built_on = "\n".join(show_result(work.round.tasks[name]) for name in task.spec.depends_on)
        wanted = "Your reply is saved as that file." if task.spec.outputs else ""
        await begin(bus, turn.lead, sections(show_task(task), wanted, task.note, ("Results to build on", built_on)))
    await carry_on(turn)
    while (round := bus.board.current).open:  # the team's user is asked, and the task waits without a slot
        asked = round.unanswered(USER)[0]
        verdict = await replace(work, effect=asked.id).ask(USER, asked.text, approval=True)
        await bus.commit(verdict.model_copy(update={"question": asked.id, "expects": turn.lead}))
        await carry_on(turn)
    if round.status != "done":
        raise Stuck(f"the swarm needs a person: {bus.board.thread.flagged}")

    async def reply(_: Version | None) -> bytes:
        return f"{round.answer}\n".encode()

    try:
        for path in task.spec.outputs[:1]:
            await store(replace(work, effect=f"{work.effect}.file"), path, reply)
        work.history.heard = len(task.inbox)  # a swarm has no inbox
        await complete(work, round.answer)
    except (TryAgain, Refused) as refusal:
        raise Stuck(str(refusal)) from None
