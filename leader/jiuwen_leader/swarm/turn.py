"""One user message, from the active agent through any handoffs to a reply."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache, partial

from pydantic import ValidationError

from jiuwen_bus.events import Acted, Ended, Flagged
from jiuwen_bus.values import USER, Finding, Handoff
from jiuwen_leader.briefing import PROMPTS
from jiuwen_leader.solo import recent
from jiuwen_leader.swarm.rules import SwarmRules
from jiuwen_leader.swarm.view import exchanges, show_handoff
from jiuwen_teammate.agent.context import STORED, fit
from jiuwen_teammate.agent.guards import Stuck
from jiuwen_teammate.agent.loop import Agent, take_turn
from jiuwen_teammate.agent.schemas import mend, shorten
from jiuwen_teammate.agent.steps import History, Replied, Returned, Told, steps_topic
from jiuwen_teammate.agent.tool import Final, Tool, TryAgain, describe_errors
from jiuwen_teammate.agent.work import Work, Workplace
from jiuwen_teammate.budget import BudgetSpent
from jiuwen_teammate.language import is_chinese
from jiuwen_teammate.models.failures import RequestFailed
from jiuwen_teammate.models.messages import Json, Outcome, Said
from jiuwen_teammate.models.tokens import clip
from jiuwen_teammate.names import meant
from jiuwen_teammate.prompts import prompt, sections
from jiuwen_teammate.tools.files import read_file

APOLOGY = (
    "I could not settle this myself, so I have passed it to a person, who will answer here.",
    "这个问题我暂时无法解决，已转交人工处理，稍后会在这里答复您。",
)
_ASKS = re.compile(r"[?？][^?？]{0,120}\Z")


class Tripped(BaseException):
    """A guard rail ends the turn."""


@dataclass
class Turn:
    place: Workplace
    rules: SwarmRules
    agents: list[str]
    lead: dict[str, int]
    unattended: bool = False  # no user answers, so the agents must say when they have finished

    async def run(self) -> None:
        """Carry the thread's open round on to its reply. When a guard rail trips, the user still gets one."""
        bus, round = self.place.bus, self.place.bus.board.current
        try:
            while not (parts := self._parts()) or parts[-1].reply is None:
                await self._activate(len(parts))
            ended = Ended(expects=self.lead, status="done", answer=parts[-1].reply)
        except (Tripped, Stuck, RequestFailed, BudgetSpent) as cause:
            if isinstance(cause, BudgetSpent) and self.place.payer:
                raise
            await bus.commit(Flagged(expects=self.lead, reason=str(cause).partition(" To go on")[0]))
            ended = Ended(expects=self.lead, status="partial", answer=APOLOGY[is_chinese(round.goal)])
        if not await bus.commit(ended):
            bus.require(self.lead)

    def _parts(self) -> list[Acted]:
        board = self.place.bus.board
        return board.thread.parts.get(board.current.number, [])

    async def _activate(self, count: int) -> None:
        bus, thread = self.place.bus, self.place.bus.board.thread
        name = thread.active if thread.active in self.agents else self.rules.entry or self.agents[0]
        history = History(bus.log, steps_topic(bus.board.current.number, bus.topic, count), self.lead["lead"])
        work = Work(self.place, name, await self.place.model_of(name), history, self.lead | bus.board.expect("round"))
        *earlier, (message, _) = exchanges(bus.board, name, self.rules)
        history.preface(recent(earlier, work.model.room // 2))
        await history.load()
        small, senders = work.model.small, {part.sender for part in self._parts()}
        # A small model would hand the message straight back.
        targets = [t for t in self.rules.targets(name, self.agents, thread.returns) if not (small and t in senders)]
        if not history.steps:
            history.begin(self._system(work, targets), fit(work, message, work.model.room // 3))
        allowed = thread.scopes.get(name)
        tools = await self.place.toolbox.granted(bus.board.members[name].tools)
        tools = [tool for tool in tools if allowed is None or tool.scopes <= set(allowed)]
        if targets:
            tools.append(self._handoff_tool(targets, small))

        async def before_each_step() -> None:
            if unread := work.round.inbox[history.heard :]:  # the user wrote while a person's approval was awaited
                history.add(Told(text="\n".join(notice.text for notice in unread), heard=len(work.round.inbox)))
            cut = any(f'read_file(path="{STORED}' in message.text[-200:] for message in history.messages[-30:])
            if cut and read_file not in tools:
                tools.append(read_file)
            if small:
                agent.tools, agent.must_call = _for_small_model(tools, history, was_handed=bool(senders))

        await take_turn(agent := Agent(work, tools, self._reply, before_each_step))

    def _system(self, work: Work, targets: list[str]) -> str:
        members = work.board.members
        ending = (
            f"No user will answer. When the whole job is done, end your reply with {self.rules.termination_pattern}."
        )
        return sections(
            f"You are {work.member}. {members[work.member].role}",
            members[work.member].instructions,
            prompt("small_swarm" if work.model.small else "swarm", PROMPTS),
            ("Agents that you can hand off to", "\n".join(f"- {name}: {members[name].role}" for name in targets)),
            ending if self.unattended else "Reply in the user's language.",
        )

    def _handoff_tool(self, targets: list[str], small: bool) -> Tool:
        members, sources = self.place.bus.board.members, self.place.toolbox.sources
        scopes = tuple(
            sorted({s for target in targets for name in members[target].tools for s in sources[name].scopes})
        )
        schema = partial(_handoff_schema, tuple(targets), scopes, small)
        return Tool(
            "handoff", "Pass the conversation to another agent.", schema, self._hand_off, closing=True, through_log=True
        )

    async def _reply(self, work: Work, text: str) -> None:
        """An agent that asks the user something has not finished its part."""
        findings = _findings(work)
        await work.decide(
            lambda: Acted(sender=work.member, findings=findings, reply=text, finished=not _ASKS.search(text))
        )

    async def _hand_off(self, work: Work, arguments: Json) -> str:
        if work.effect in work.board.seen:
            return Final("Handed off.")
        if any(result.final for result in work.history.results.values()):
            raise TryAgain("Not run: the first handoff of a reply stands.")
        part = Acted(sender=work.member, findings=_findings(work), handoff=self._checked(work, arguments))
        assert part.handoff
        if cause := self.rules.tripped(self._parts(), part):
            raise Tripped(cause)
        if (work.member, part.handoff.target) in self.rules.approve:
            verdict = await work.ask(USER, show_handoff(part), approval=True)
            if not verdict.approved:
                raise TryAgain(f"A person refused this handoff. {verdict.text}".strip())
            if verdict.arguments:
                changed = {**part.handoff.model_dump(), **json.loads(verdict.arguments)}
                part = part.model_copy(update={"handoff": self._checked(work, changed)})
        await work.decide(lambda: part)
        return Final("Handed off.")

    def _checked(self, work: Work, arguments: Json) -> Handoff:
        try:
            note = Handoff.model_validate(mend(arguments, _handoff_schema()))
        except ValidationError as error:
            raise TryAgain(f"Wrong arguments ({describe_errors(error)}).") from None
        targets = self.rules.targets(work.member, self.agents, work.board.thread.returns)
        if not (target := meant(note.target, targets)):
            raise TryAgain(f"You cannot hand off to `{note.target}`. Choose one of: {', '.join(targets)}.")
        # Naming a third agent there must not open a way that the edges do not have.
        may_return = [work.member, *self.rules.targets(target, self.agents, work.board.thread.returns), target]
        if note.return_to and not meant(note.return_to, may_return):
            raise TryAgain(f"`return_to` must be one of: {', '.join(dict.fromkeys(may_return[:-1]))}.")
        if unknown := [id for id in note.evidence_ids if not _is_evidence(work, id)]:
            raise TryAgain(f"No tool result or message holds the evidence {', '.join(unknown)}. Cite only ids that do.")
        return note.model_copy(update={"target": target, "return_to": meant(note.return_to or "", may_return)})


def _for_small_model(tools: list[Tool], history: History, was_handed: bool) -> tuple[list[Tool], bool]:
    """The next step's tools, and whether one must be called.

    Left free, it makes its answer up, or copies its last call for ever. So it looks something up first, and has each
    tool once.
    """
    if called := {call.name for call in history.calls()}:
        return [tool for tool in tools if tool.name not in {*called, "handoff"}], False
    lookups = [tool for tool in tools if tool.concurrent]
    return (lookups, True) if was_handed and lookups else (tools, False)


@lru_cache(maxsize=256)
def _handoff_schema(targets: tuple[str, ...] = (), scopes: tuple[str, ...] = (), small: bool = False) -> Json:
    schema = shorten(Handoff.model_json_schema())
    del schema["description"]
    fields = schema["properties"]
    if targets:
        fields["target"]["enum"] = list(targets)
        fields["allowed_scopes"]["description"] = f"Leave out, or narrow its tools to some of: {', '.join(scopes)}"
    if small:
        schema["properties"] = {name: fields[name] for name in ("target", "reason")}
    return schema


def _findings(work: Work) -> list[Finding]:
    findings, reply = [], None
    for step in work.history.steps:
        if isinstance(step, Replied):
            reply = step.reply
        elif isinstance(step, Returned) and reply and (call := reply.calls[step.call]).name != "handoff":
            made = clip(f"{call.name}({call.arguments})", 100)
            findings.append(Finding(call=made, text=clip(step.text, 1000), passed_on=reply is work.history.reply))
    return findings


def _is_evidence(work: Work, id: str) -> bool:
    """A call's id, or an id such as `order:O-9` that stands in a tool's result or in what the agent was told."""
    history = work.history
    if any(call.id == id for call in history.calls()):
        return True
    texts = [m.text for m in history.messages if isinstance(m, Said) or (isinstance(m, Outcome) and not m.error)]
    texts += [result.text for result in history.results.values() if not result.error]
    bare = id.partition(":")[2].strip() or id.strip()
    return bool(bare and re.search(rf"(?<![A-Za-z0-9-]){re.escape(bare)}(?![A-Za-z0-9])", "\n".join(texts)))
