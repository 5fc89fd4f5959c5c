"""A conversation's work in the background. Each mode takes its messages one at a time, and a restart loses none."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from jiuwen_team.chat.state import ChatStore, Mode


class WorkQueue:
    """A message is `queued` while it waits for its turn, and then `owed` until its answer has reached the user."""

    def __init__(self, store: ChatStore, on_change: Callable[[], None]) -> None:
        self._store, self._on_change = store, on_change
        self.tasks: dict[asyncio.Task[None], Mode] = {}
        self._turns: dict[Mode, asyncio.Lock] = {}

    def count(self, mode: Mode) -> int:
        """Return how many pieces of work a mode has, under way or waiting."""
        return list(self.tasks.values()).count(mode)

    def add(self, mode: Mode, message: str, work: Callable[[], Awaitable[None]]) -> None:
        """Do the work once the mode's earlier work is done. `message` is empty for work that resumes."""
        store = self._store

        async def in_turn() -> None:
            async with self._turns.setdefault(mode, asyncio.Lock()):
                await work()
                self.settle(mode)

        def ended(task: asyncio.Task[None]) -> None:
            del self.tasks[task]
            self._on_change()

        if message:
            store.change(queued=[*store.state.queued, (mode, message)])
        self.tasks[task := asyncio.create_task(in_turn())] = mode
        task.add_done_callback(ended)

    def take_up(self, mode: Mode, message: str, team: str) -> None:
        """Note that a message's turn has come, and which team answers it."""
        queued = list(self._store.state.queued)
        with suppress(ValueError):
            queued.remove((mode, message))
        self._store.change(owed={**self._store.state.owed, mode: message}, queued=queued, team=team)

    def settle(self, mode: Mode) -> None:
        """Note that the user is owed no answer in this mode."""
        if mode in (owed := self._store.state.owed):
            self._store.change(owed={other: text for other, text in owed.items() if other != mode})

    def drop(self, mode: Mode) -> None:
        """Forget a mode's messages, whether they were waiting or being answered."""
        self._store.change(queued=[entry for entry in self._store.state.queued if entry[0] != mode])
        self.settle(mode)

    def unfinished(self) -> list[tuple[Mode, str, bool]]:
        """After a restart, return each message that has no answer, and whether its work had begun."""
        owed, queued = self._store.state.owed, self._store.state.queued
        self._store.change(queued=[])
        return [*((mode, text, True) for mode, text in owed.items()), *((mode, text, False) for mode, text in queued)]
