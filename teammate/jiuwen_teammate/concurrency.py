"""Running things side by side."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[], T]) -> T:
    """Run a function on a thread of its own.

    Unlike with asyncio.to_thread, work that hangs neither uses a pool up nor keeps the program from ending.
    """
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(outcome)


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """Like asyncio.run, but also where a loop is running already, as in a notebook. An interrupt cancels the work."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_beside(work)
    return asyncio.run(work)


def _run_beside(work: Coroutine[Any, Any, T]) -> T:
    interrupted: Future[None] = Future()

    async def until_interrupted() -> T:
        task = asyncio.ensure_future(work)
        asyncio.wrap_future(interrupted).add_done_callback(lambda _: task.cancel())
        return await task

    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(contextvars.copy_context().run, asyncio.run, until_interrupted())
        try:
            return outcome.result()
        except KeyboardInterrupt:
            interrupted.set_result(None)
            raise


async def first_of(*works: Coroutine[Any, Any, object]) -> None:
    """Run until one returns or raises, and cancel the others. If several end together, the earliest listed counts."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    next(task for task in tasks if task in done).result()
