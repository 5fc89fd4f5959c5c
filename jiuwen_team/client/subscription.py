"""Following a team as it changes, for a front end that draws it again and again."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from jiuwen_bus.board.live import LiveBoard
from jiuwen_bus.board.replay import thread_topics
from jiuwen_bus.board.thread import thread_topic
from jiuwen_bus.connect import DATABASE
from jiuwen_bus.errors import TeamError
from jiuwen_bus.events import Event, RoundStarted, UsageRecorded
from jiuwen_team.client.access import Access
from jiuwen_team.client.boards import leader_of, open_for_reading
from jiuwen_team.views.models import RoundView, Trail, round_view, trail_of
from jiuwen_team.views.streaming import TextStreams
from jiuwen_teammate.models.messages import ToolCall

_MAX_CALLS = 24  # tasks whose latest call is shown


class Subscription:
    """`on_change` is called whenever something may have changed."""

    def __init__(self, live: LiveBoard, thread: LiveBoard, folder: Path, is_live: bool) -> None:
        self.is_live = is_live  # or else it does not change, and the caller should subscribe again soon
        self._live, self._thread, self._folder = live, thread, folder
        self.on_change: Callable[[], None] = lambda: None
        self.drafts = TextStreams(lambda: self.on_change())
        self.has_threads = False
        self._dead_lead: str | None = None
        self._calls: dict[str, tuple[object, ToolCall | None]] = {}

    @property
    def version(self) -> object:
        """Something that changes when `status` does."""
        return self._live.board.position, self._dead_lead

    @property
    def files_version(self) -> int:
        """A number that grows when a file is written."""
        return self._live.board.version("files")

    @property
    def claimed(self) -> set[str]:
        """The tasks that a process is working on."""
        round = self._live.board.round
        return set(round.owned) if round else set()

    def status(self) -> RoundView | None:
        board = self._live.board
        is_dead = board.lead and board.lead.id == self._dead_lead
        return round_view(board, self._folder, "dead" if is_dead else "alive") if board.round else None

    def trail(self) -> Trail:
        return trail_of(self._thread)

    async def refresh(self) -> None:
        """Look for what no event of the board tells: a swarm's first thread, and a leader's death."""
        self.has_threads = self.has_threads or bool(thread_topics(self._live.log))
        lead = self._live.board.lead
        self._dead_lead = lead.id if lead and await leader_of(self._live, self._folder) == "dead" else None

    async def sleep(self, seconds: float) -> None:
        """Sleep, but raise TeamError at once if the board can no longer be followed."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._live.until(lambda: False), seconds)

    async def latest_calls(self) -> dict[str, ToolCall | None]:
        """Return what each running task last did. Its steps are read only after its model has replied again."""
        from jiuwen_team.views.steps import attempts_of

        round, before, self._calls = self._live.board.current, self._calls, {}
        for task in [round.tasks[name] for name in round.owned][:_MAX_CALLS]:
            stage = (round.number, task.attempt, task.usage.calls)
            if task.id in before and before[task.id][0] == stage:
                self._calls[task.id] = before[task.id]
            elif task.usage.calls and self._live.board.round is round:
                latest = (await attempts_of(self._live, task.id))[-1:]
                calls = [call for attempt in latest for step in attempt.steps for call in step.calls]
                last = calls[-1].model_copy(update={"arguments": calls[-1].arguments[:200]}) if calls else None
                self._calls[task.id] = stage, last
        return {task: call for task, (_, call) in self._calls.items()}

    def notice(self, event: Event) -> None:
        if isinstance(event, RoundStarted):
            self.drafts.clear()
        elif isinstance(event, UsageRecorded) and not event.task:
            self.drafts.pop("", None)
        self.on_change()


@asynccontextmanager
async def subscribe(access: Access, thread_name: str) -> AsyncIterator[Subscription]:
    """Follow a team. If its bus cannot be reached, show the folder's copy as it is now."""
    async with AsyncExitStack() as stack:
        try:
            live, is_live = await stack.enter_async_context(access.following()), True
        except TeamError:
            if not (access.folder / DATABASE).exists():
                raise
            live, is_live = await stack.enter_async_context(open_for_reading(access.folder)), False
        thread = await stack.enter_async_context(LiveBoard.following(live.log, thread_topic(thread_name)))
        subscription = Subscription(live, thread, access.folder, is_live)
        with live.listening(subscription.notice), thread.listening(lambda event: subscription.on_change()):
            await live.log.hear(subscription.drafts.hear)
            try:
                yield subscription
            finally:
                live.log.stop_hearing(subscription.drafts.hear)
