"""One user message, from the active agent through any handoffs to a reply."""

import json
import re
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from pydantic import ValidationError

from jiuwen_bus.events import RoundEnded, SwarmTurnEnded, ThreadEscalated
from jiuwen_bus.phrases import Phrase, as_phrase
from jiuwen_bus.types import SYSTEM, USER, Fence, Finding, Handoff
from jiuwen_leader.profiles.choice import leader_profile
from jiuwen_leader.profiles.default import LeaderProfile
from jiuwen_leader.prompts import PROMPTS
from jiuwen_leader.single_agent import recent
from jiuwen_leader.swarm.rules import SwarmRules
from jiuwen_leader.swarm.view import exchanges, show_handoff
from jiuwen_teammate.agent.compaction import truncate_with_pointer
from jiuwen_teammate.agent.loop import Agent, take_turn
from jiuwen_teammate.agent.loop_detector import AgentStuck
from jiuwen_teammate.agent.schemas import coerce_arguments, shorten
from jiuwen_teammate.agent.steps import History, ModelStep, ToolResultStep, steps_topic
from jiuwen_teammate.agent.tool import Final, Tool, TryAgain, describe_errors
from jiuwen_teammate.agent.work import Runtime, Work
from jiuwen_teammate.budget import BudgetSpent
from jiuwen_teammate.models.errors import RequestFailed
from jiuwen_teammate.models.messages import Json, ToolResult, UserMessage
from jiuwen_teammate.prompts import prompt, sections
from jiuwen_teammate.text.language import voice_of
from jiuwen_teammate.text.names import match_name
from jiuwen_teammate.text.tokens import clip
from jiuwen_teammate.tools.files import read_file
from jiuwen_teammate.tools.registry import reserve

HANDOFF = reserve("handoff")
_ASKS = re.compile(r"[?？][^?？]{0,120}\Z")


class GuardrailTripped(BaseException):
    """A guardrail ends the turn. It is no Exception, so that the model does not get it as a tool's failure."""

    def __init__(self, cause: Phrase) -> None:
        super().__init__(cause)
        self.phrase = cause


@dataclass
class Turn:
    runtime: Runtime
    rules: SwarmRules
    agents: list[str]
    fence: Fence
    unattended: bool = False  # no user answers, so the agents must say when they have finished

    async def run(self) -> None:
        """Carry the thread's open round on to its reply. When a guardrail trips, the user still gets one."""
        live, round = self.runtime.live, self.runtime.live.board.current
        try:
            while not (parts := self._parts()) or parts[-1].reply is None:
                await self._activate(len(parts))
            ended = RoundEnded(expects=self.fence, actor=parts[-1].sender, status="done", answer=parts[-1].reply)
        except (GuardrailTripped, AgentStuck, RequestFailed, BudgetSpent) as error:
            if isinstance(error, BudgetSpent) and self.runtime.payer:
                raise
            await self.escalate(replace(as_phrase(error), remedy=None))  # the remedies are for rounds, not threads
            apology = voice_of(round.goal)("deliverable.apology")
            ended = RoundEnded(expects=self.fence, actor=SYSTEM, status="partial", answer=apology)
        if not await live.commit(ended):
            live.require(self.fence)

    async def escalate(self, cause: Phrase) -> None:
        """Record that the thread needs a person."""
        await self.runtime.live.commit(
            ThreadEscalated(expects=self.fence, actor=SYSTEM, reason=str(cause), cause=cause)
        )

    def _parts(self) -> list[SwarmTurnEnded]:
        board = self.runtime.live.board
        return board.thread.parts.get(board.current.number, [])

    async def _activate(self, count: int) -> None:
        """Let the active agent work until it replies or hands off. `count` parts came before it for this message."""
        live, thread = self.runtime.live, self.runtime.live.board.thread
        name = thread.active if thread.active in self.agents else self.rules.entry or self.agents[0]
        history = History(live.log, steps_topic(live.board.current.number, live.topic, count), self.fence["lead"])
        model = await self.runtime.model_of(name)
        profile = leader_profile(model)
        work = Work(self.runtime, name, model, history, self.fence | live.board.expect("round"), profile.sizes)
        *earlier, (message, _) = exchanges(live.board, name, self.rules)
        history.preface(recent(earlier, work.model.max_input_tokens // 2))
        await history.load()
        senders = {part.sender for part in self._parts()}
        targets = self.rules.targets(name, self.agents, thread.returns)
        if not profile.may_hand_back:
            targets = [target for target in targets if target not in senders]
        if not history.steps:
            system = self._system(work, targets, profile)
            history.begin(system, truncate_with_pointer(work, message, model.max_input_tokens // 3))
        allowed = thread.scopes.get(name)
        tools = await self.runtime.toolbox.granted(live.board.members[name].tools)
        tools = [tool for tool in tools if allowed is None or tool.scopes <= set(allowed)]
        if targets:
            tools.append(self._handoff_tool(targets, profile))

        async def before_each_step() -> None:
            # The user may have written while a person's approval was awaited.
            if unread := work.round.inbox[history.inbox_cursor :]:
                history.tell("\n".join(notice.text for notice in unread), heard=len(work.round.inbox))
            if history.has_cut_text and read_file not in tools:
                tools.append(read_file)
            agent.tools, agent.must_call = profile.swarm_tools(tools, HANDOFF, history, senders)

        await take_turn(agent := Agent(work, tools, self._reply, before_each_step))

    def _system(self, work: Work, targets: list[str], profile: LeaderProfile) -> str:
        members = work.board.members
        ending = (
            f"No user will answer. When the whole job is done, end your reply with {self.rules.termination_pattern}."
        )
        return sections(
            f"You are {work.member}. {members[work.member].role}",
            members[work.member].instructions,
            prompt(profile.swarm_prompt, PROMPTS),
            ("Agents that you can hand off to", "\n".join(f"- {name}: {members[name].role}" for name in targets)),
            ending if self.unattended else "Reply in the user's language.",
        )

    def _handoff_tool(self, targets: list[str], profile: LeaderProfile) -> Tool:
        members, sources = self.runtime.live.board.members, self.runtime.toolbox.sources
        scopes = tuple(
            sorted({s for target in targets for name in members[target].tools for s in sources[name].scopes})
        )
        schema = partial(_handoff_schema, tuple(targets), scopes, profile.handoff_fields)
        return Tool(
            HANDOFF,
            "Pass the conversation to another agent.",
            schema,
            self._hand_off,
            ends_turn=True,
            effects_are_logged=True,
        )

    async def _reply(self, work: Work, text: str) -> None:
        """Record a reply to the user. An agent that asks them something has not finished its part."""
        findings = _findings(work)
        await work.commit_once(
            lambda: SwarmTurnEnded(sender=work.member, findings=findings, reply=text, finished=not _ASKS.search(text))
        )

    async def _hand_off(self, work: Work, arguments: Json) -> str:
        if work.idempotency_key in work.board.seen:
            return Final("Handed off.")
        if any(result.final for result in work.history.results.values()):
            raise TryAgain("Not run: the first handoff of a reply stands.", reason="skipped")
        part = SwarmTurnEnded(sender=work.member, findings=_findings(work), handoff=self._checked(work, arguments))
        assert part.handoff
        if cause := self.rules.tripped(self._parts(), part):
            raise GuardrailTripped(cause)
        if (work.member, part.handoff.target) in self.rules.approve:
            verdict = await work.ask(USER, show_handoff(part, work.voice), approval=True)
            if not verdict.approved:
                raise TryAgain(f"A person refused this handoff. {verdict.text}".strip())
            if verdict.arguments:
                changed = {**part.handoff.model_dump(), **json.loads(verdict.arguments)}
                part = part.model_copy(update={"handoff": self._checked(work, changed)})
        await work.commit_once(lambda: part)
        return Final("Handed off.")

    def _checked(self, work: Work, arguments: Json) -> Handoff:
        """Return the handoff that the arguments describe. Raise TryAgain if the rules do not allow it."""
        try:
            note = Handoff.model_validate(coerce_arguments(arguments, _handoff_schema()))
        except ValidationError as error:
            raise TryAgain(f"Wrong arguments ({describe_errors(error)}).") from None
        targets = self.rules.targets(work.member, self.agents, work.board.thread.returns)
        if not (target := match_name(note.target, targets)):
            raise TryAgain(f"You cannot hand off to `{note.target}`. Choose one of: {', '.join(targets)}.")
        # Naming a third agent there must not open a way that the edges do not have.
        may_return = [work.member, *self.rules.targets(target, self.agents, work.board.thread.returns), target]
        if note.return_to and not match_name(note.return_to, may_return):
            raise TryAgain(f"`return_to` must be one of: {', '.join(dict.fromkeys(may_return[:-1]))}.")
        if unknown := [id for id in note.evidence_ids if not _is_evidence(work, id)]:
            raise TryAgain(f"No tool result or message holds the evidence {', '.join(unknown)}. Cite only ids that do.")
        return note.model_copy(update={"target": target, "return_to": match_name(note.return_to or "", may_return)})


@lru_cache(maxsize=256)
def _handoff_schema(
    targets: tuple[str, ...] = (), scopes: tuple[str, ...] = (), only: tuple[str, ...] | None = None
) -> Json:
    schema = shorten(Handoff.model_json_schema())
    del schema["description"]
    fields = schema["properties"]
    if targets:
        fields["target"]["enum"] = list(targets)
        fields["allowed_scopes"]["description"] = f"Leave out, or narrow its tools to some of: {', '.join(scopes)}"
    if only:
        schema["properties"] = {name: fields[name] for name in only}
    return schema


def _findings(work: Work) -> list[Finding]:
    findings, reply = [], None
    for step in work.history.steps:
        if isinstance(step, ModelStep):
            reply = step.reply
        elif isinstance(step, ToolResultStep) and reply and (call := reply.calls[step.call]).name != HANDOFF:
            made = clip(f"{call.name}({call.arguments})", 100)
            findings.append(Finding(call=made, text=clip(step.text, 1000), passed_on=reply is work.history.reply))
    return findings


def _is_evidence(work: Work, id: str) -> bool:
    """Whether `id` is a call's, or one such as `order:O-9` that stands in a tool's result or in a message."""
    history = work.history
    if any(call.id == id for call in history.calls()):
        return True
    texts = [
        m.text for m in history.messages if isinstance(m, UserMessage) or (isinstance(m, ToolResult) and not m.error)
    ]
    texts += [result.text for result in history.results.values() if not result.error]
    bare = id.partition(":")[2].strip() or id.strip()
    return bool(bare and re.search(rf"(?<![A-Za-z0-9-]){re.escape(bare)}(?![A-Za-z0-9])", "\n".join(texts)))
