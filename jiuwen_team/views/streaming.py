"""Replies as they are being written, put together from the signals that agents send."""

from collections.abc import Callable

from jiuwen_bus.types import TextDelta

_KEPT_OF_A_TASK = 200  # characters


class TextStreams(dict[str, str]):
    """The text so far, by task. The leader's, a single agent's or a swarm's is under "", and is kept whole."""

    def __init__(self, on_change: Callable[[], None] = lambda: None) -> None:
        self._on_change = on_change
        self._steps: dict[str, tuple[str, int]] = {}

    def hear(self, data: bytes) -> None:
        delta = TextDelta.decode(data)
        task, step = delta.task or "", (delta.member, delta.step)
        text = (self.get(task, "") if self._steps.get(task) == step else "") + delta.text
        self._steps[task], self[task] = step, text[-_KEPT_OF_A_TASK:] if task else text
        self._on_change()
