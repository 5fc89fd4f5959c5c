"""After a round, an agent proposes changes to single entries of the team's memory, and code writes the file."""

import logging
from contextlib import suppress
from functools import partial

from pydantic import BaseModel, Field

from jiuwen_bus.board.board import file_key
from jiuwen_bus.board.state import Round, Setback, Version
from jiuwen_bus.errors import TeamError
from jiuwen_bus.events import MemoryExtracted
from jiuwen_bus.phrases import phrase
from jiuwen_bus.types import SYSTEM, Fence
from jiuwen_leader.briefing import show_corrections
from jiuwen_leader.profiles.choice import leader_profile
from jiuwen_leader.prompts import PROMPTS
from jiuwen_leader.roster import EXTRACTOR
from jiuwen_teammate import memory
from jiuwen_teammate.agent.loop import Agent, take_turn
from jiuwen_teammate.agent.loop_detector import AgentStuck
from jiuwen_teammate.agent.recall import text_at
from jiuwen_teammate.agent.steps import History, TurnEnded, steps_topic
from jiuwen_teammate.agent.tool import Final, Signature, Tool, TryAgain
from jiuwen_teammate.agent.work import Runtime, Work
from jiuwen_teammate.budget import BudgetSpent
from jiuwen_teammate.models.errors import RequestFailed
from jiuwen_teammate.models.messages import Json
from jiuwen_teammate.prompts import prompt, sections
from jiuwen_teammate.text.tokens import clip
from jiuwen_teammate.tools.registry import reserve
from jiuwen_teammate.workspace.paths import TEAM_MEMORY, FileRefused

logger = logging.getLogger("jiuwen_team")

MAX_TRIES = 5
UPDATE_MEMORY = reserve("update_memory")


class NewEntry(BaseModel):
    kind: memory.Kind
    title: str = Field(min_length=1, max_length=200)
    text: str = Field(min_length=1, max_length=4000)


def round_summary(round: Round, status: str, answer: str) -> str:
    """Sum a round up for the extractor. It holds what agents and the user said, and no text of a source."""
    share = max(20, 2500 // max(1, len(round.tasks)))
    tasks = [
        f"- {t.id} ({t.member}, {t.status}): {t.spec.title}. {clip(t.summary, min(share, 300))}"
        + (f" Its reviewer said: {clip(t.verdict, min(share, 150))}" if t.verdict else "")
        for t in sorted(round.tasks.values(), key=lambda task: task.status == "done")[:200]
    ]
    return sections(
        (f"The goal of round {round.number}", clip(round.goal, 1500)),
        ("The user's corrections", clip(show_corrections(round), 1500)),
        ("Failures", clip("\n".join(map(_show_setback, round.setbacks)), 1000)),
        ("The plan and its results", clip("\n".join(tasks), 3500)),
        (f"The answer ({status})", clip(answer, 1500)),
    )


def _show_setback(setback: Setback) -> str:
    task, member, attempt, cause = setback
    if cause.kind == "rework":
        return f"{task} was sent back by {cause.source}: {cause.detail}"
    return f"{task} ({member}), attempt {attempt}: {cause.detail}"


async def remember(runtime: Runtime, fence: Fence) -> None:
    """Add each round that is not yet in the memory. A failure changes nothing, and is tried again on the next run."""
    for digest, round in list(runtime.live.board.unremembered.items()):
        try:
            await _extract(runtime, fence, digest, round)
        except (AgentStuck, RequestFailed, TeamError, BudgetSpent, FileRefused) as error:
            logger.warning(phrase("leading.memory_postponed", round=round, cause=error))


async def _extract(runtime: Runtime, fence: Fence, digest: str, round: int) -> None:
    done = partial(MemoryExtracted, expects=fence, digest=digest)
    for attempt in range(MAX_TRIES):
        history = History(runtime.live.log, steps_topic(round, f"{EXTRACTOR} {digest}", attempt), fence["lead"])
        await history.load()
        if not history.resting:
            break
    else:
        logger.warning(phrase("leading.memory_given_up", round=round, tries=MAX_TRIES))
        await runtime.live.commit(done(actor=SYSTEM))
        return
    model = await runtime.model_of(EXTRACTOR)
    profile = leader_profile(model)
    work = Work(runtime, EXTRACTOR, model, history, fence, profile.sizes)
    await work.files.latest(TEAM_MEMORY)
    read = work.board.expect(file_key(TEAM_MEMORY))
    entries = memory.parse(await text_at(work, TEAM_MEMORY))

    async def update(work: Work, arguments: Json) -> str:
        await _apply(work, round, **_UPDATE.bind(arguments))
        await work.live.commit(done(actor=EXTRACTOR))
        return Final("The memory is updated.")

    async def nothing_to_keep(work: Work, text: str) -> None:
        await work.live.commit(done(actor=EXTRACTOR))

    if not history.steps:
        summary = (await runtime.live.log.blobs.get(digest)).decode()
        record = clip(summary, profile.extractor_tokens or model.max_input_tokens // 2)
        known = memory.recall(entries, record, work.allowance(3000))
        system = prompt(profile.extractor_prompt, PROMPTS)
        history.begin(system, sections(("The memory now", known), record), read=read)
    purpose = "Add entries, and remove entries by their titles."
    tool = Tool(UPDATE_MEMORY, purpose, lambda: _UPDATE.schema, update, ends_turn=True, effects_are_logged=True)
    try:
        await take_turn(Agent(work, [profile.memory_tool(tool)], nothing_to_keep, must_call=True))
    except (AgentStuck, RequestFailed):
        history.add(TurnEnded())  # the next try starts afresh
        raise


async def _apply(work: Work, round: int, add: list[NewEntry] | None = None, remove: list[str] | None = None) -> None:
    """Write the model's changes, but for entries that a person added, changed or forgot while it was thinking."""

    def changed(touched: set[memory.Entry], text: str) -> str:
        entries, keys = memory.parse(text), {entry.key for entry in touched}
        forgotten = {title for _, title in keys - {entry.key for entry in entries}}
        proposed = {memory.key_of(entry.kind, entry.title): entry for entry in add or ()}
        added = {key: e for key, e in proposed.items() if key not in keys and key[1] not in forgotten}
        gone = [entry for entry in entries if entry.key in added]
        for title in remove or ():
            named = memory.titled(entries, title)
            if len(kinds := {entry.kind for entry in named}) > 1:
                raise TryAgain(f"Several entries are titled {title}. Write its kind first: [{min(kinds)}] {title}")
            gone += [entry for entry in named if entry.key not in keys]
        return memory.change(text, [(e.kind, e.title, e.text) for e in added.values()], gone, f"round {round}")

    async def edited(current: Version | None) -> bytes:
        return await work.files.edited(partial(changed, await _touched(work)), current, convert=True)

    if add or remove:
        await work.files.write(TEAM_MEMORY, edited, EXTRACTOR, fence=work.fence, idempotency_key=work.idempotency_key)


async def _touched(work: Work) -> set[memory.Entry]:
    """Return the entries that were added, changed or removed since the extractor was shown the memory."""
    shown = work.history.read.get(file_key(TEAM_MEMORY), work.board.version(file_key(TEAM_MEMORY)))
    states: list[set[memory.Entry]] = []
    async for version in work.files.history(TEAM_MEMORY):
        with suppress(FileRefused):
            states.append({entry._replace(lines=range(0)) for entry in memory.parse(await work.files.text(version))})
        if version.position <= shown:
            break
    else:
        states.append(set())
    return set.union(*states) - set.intersection(*states) if states else set()


_UPDATE = Signature(_apply, skip={"work", "round"})
