"""A worker claims ready tasks while it has a free slot, and works on them."""

import asyncio
import heapq
import logging
from collections import Counter, deque
from contextlib import suppress
from functools import lru_cache

from jiuwen_bus import events as ev
from jiuwen_bus.board.board import Board
from jiuwen_bus.board.live import ClaimLost
from jiuwen_bus.board.state import Round, TaskState
from jiuwen_bus.errors import TeamError
from jiuwen_bus.phrases import Phrase, phrase
from jiuwen_bus.types import SYSTEM, Fence
from jiuwen_teammate.agent.work import Runtime
from jiuwen_teammate.budget import BudgetSpent, exhausted
from jiuwen_teammate.retrieval.tokenize import query_terms
from jiuwen_teammate.task.attempt import work_on

logger = logging.getLogger("jiuwen_team")

GENERALIST = "generalist"
# The events by which somebody other than its owner can end a claim.
_ENDS_CLAIMS = (ev.TaskReleased, ev.TaskReopened, ev.PlanUpdated, ev.RoundEnded, ev.LeadAcquired, ev.LeadReleased)


@lru_cache(maxsize=256)
def _role_terms(name: str, role: str) -> frozenset[str]:
    return frozenset(query_terms(f"{name.replace('_', ' ')} {role}"))


def member_for(board: Board, task: TaskState, busy: Counter[str]) -> str:
    """Return the member that the task names, or else the one whose role fits it best, then the least busy."""
    if task.status == "review":
        return task.spec.reviewer or GENERALIST
    if task.member:
        return task.member
    members = [member for member in board.members.values() if member.name != task.spec.reviewer]
    if len(members) < 2:
        return members[0].name if members else GENERALIST
    wanted = query_terms(f"{task.spec.title}\n{task.spec.description[:2000]}").keys()
    return max(members, key=lambda m: (len(wanted & _role_terms(m.name, m.role)), -busy[m.name])).name


class Slots:
    """How many more tasks a process may take on. Its workers, one for each team, share them."""

    def __init__(self, count: int) -> None:
        self.free = count
        self.waiting: deque[asyncio.Event] = deque()

    def give_back(self) -> None:
        self.free += 1
        self.waiting.rotate()  # each team in turn is the first to hear of it
        for wake in self.waiting:
            wake.set()


class Worker:
    def __init__(self, runtime: Runtime, slots: Slots) -> None:
        self._runtime, self._live, self._slots = runtime, runtime.live, slots
        self._running: dict[asyncio.Task[None], tuple[TaskState, str, Fence]] = {}
        self._wake = asyncio.Event()
        self._failure: BaseException | None = None
        self._round: Round | None = None
        self._candidates: list[tuple[int, int, str]] = []
        self._queue_cursor = 0
        self._passed_over: list[tuple[int, int, str]] = []  # candidates that this process was not fit for
        self._unfit: set[str] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    async def run(self) -> None:
        """Work for ever. Raises TeamError when no work can succeed here, such as for a wrong key."""
        self._slots.waiting.append(self._wake)
        try:
            with self._live.listening(self._on_event):
                while not self._failure:
                    self._wake.clear()
                    while self._may_claim() and (choice := self._next()):
                        self._start(*choice)
                    await self._wake.wait()
            raise self._failure
        finally:
            self._slots.waiting.remove(self._wake)
            for running in self._running:
                running.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)

    async def release_all(self, reason: Phrase | str) -> None:
        """Give up this process's claims, if the log can be reached within two seconds."""
        board, own = self._live.board, self._live.log.process
        with suppress(TeamError, TimeoutError):
            async with asyncio.timeout(2):
                await self._live.log.flush()
                await self._live.catch_up()
                for task, process in list(board.round.owned.items()) if board.round else ():
                    if process == own:
                        await self._release(task, board.expect(f"task:{task}"), reason)

    async def _release(self, task: str, fence: Fence, reason: Phrase | str) -> None:
        cause = reason if isinstance(reason, Phrase) else None
        await self._live.commit(
            ev.TaskReleased(expects=fence, actor=SYSTEM, task=task, reason=str(reason), cause=cause)
        )

    def _may_claim(self) -> bool:
        board, round = self._live.board, self._live.board.round
        if self._slots.free <= 0 or not (round and round.open and board.lead) or exhausted(board):
            return False
        claiming = sum(not fence for _, _, fence in self._running.values())
        return not (round.bound and round.bound.parallel and (claiming or len(round.owned) >= round.bound.parallel))

    def _next(self) -> tuple[TaskState, str] | None:
        """Choose the task that most of the remaining work waits for, of those that this process can do."""
        board, round = self._live.board, self._live.board.current
        if round is not self._round:
            self._round, self._candidates, self._passed_over, self._queue_cursor = round, [], [], 0
        for order, name in enumerate(round.ready_queue[self._queue_cursor :], self._queue_cursor):
            heapq.heappush(self._candidates, (-round.tasks[name].path_length, order, name))
        self._queue_cursor = len(round.ready_queue)
        while self._candidates:
            task = round.tasks[(candidate := heapq.heappop(self._candidates))[2]]
            if task.claimable and not any(other is task and not fence for other, _, fence in self._running.values()):
                member = member_for(board, task, self._busy(round))
                if self._is_fit_for(member):
                    return task, member
                self._passed_over.append(candidate)
        return None

    def _busy(self, round: Round) -> Counter[str]:
        claiming = (member for _, member, fence in self._running.values() if not fence)
        return Counter([*(round.tasks[name].member or "" for name in round.owned), *claiming])

    def _is_fit_for(self, member: str) -> bool:
        """Whether this process has the member's tools and model. If not, it warns once."""
        profile = self._live.board.members.get(member)
        try:
            if profile and not self._runtime.toolbox.has(profile.tools):
                raise TeamError("attempt.needs_tools", tools=profile.tools)
            if profile and profile.swarm and member not in self._runtime.delegates:
                raise TeamError("attempt.swarm_missing")
            self._runtime.models.check(
                self._runtime.model_name(member), needs_prices=self._live.board.setup.needs_prices
            )
        except TeamError as error:
            if member not in self._unfit:
                self._unfit.add(member)
                logger.warning(phrase("attempt.left_to_others", member=member, cause=error))
            return False
        return True

    def _start(self, task: TaskState, member: str) -> None:
        board, key = self._live.board, f"task:{task.id}"
        capped = ["claims"] if board.current.bound and board.current.bound.parallel else []
        expects = board.expect(key, "lead", *capped)
        claim = ev.TaskClaimed(
            expects=expects, actor=member, task=task.id, member=member, process=self._live.log.process
        )
        fence: Fence = {}
        running = asyncio.create_task(self._claim_and_work(task, claim, fence))
        self._running[running] = (task, member, fence)
        self._slots.free -= 1
        running.add_done_callback(self._finished)

    async def _claim_and_work(self, task: TaskState, claim: ev.TaskClaimed, fence: Fence) -> None:
        if not await self._live.commit(claim):
            if task.claimable and self._round and self._round.tasks.get(task.id) is task:
                heapq.heappush(self._candidates, (-task.path_length, 0, task.id))
            return
        with suppress(ClaimLost):
            self._live.require(fence)
            try:
                await work_on(self._runtime, task, claim.member, fence)
            except BudgetSpent as spent:
                await self._release(task.id, fence, spent.phrase)

    def _finished(self, running: asyncio.Task[None]) -> None:
        del self._running[running]
        if not running.cancelled():
            self._failure = self._failure or running.exception()
        self._slots.give_back()

    def _on_event(self, event: ev.Event) -> None:
        board = self._live.board
        if isinstance(event, ev.TaskClaimed) and event.process == self._live.log.process:
            for task, _, fence in self._running.values():
                if task.id == event.task and not fence:
                    fence[f"task:{task.id}"] = board.position
        elif isinstance(event, _ENDS_CLAIMS):
            for running, (_, _, fence) in self._running.items():
                if not board.is_current(fence):
                    running.cancel()
        if isinstance(event, ev.LeadAcquired | ev.PlanUpdated):  # members, their tools or the model may have changed
            while self._passed_over:
                heapq.heappush(self._candidates, self._passed_over.pop())
        if not isinstance(event, ev.UsageRecorded | ev.FileWritten):
            self._wake.set()
