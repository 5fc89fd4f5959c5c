"""Replies as they are being written, put together from the signals that agents send."""

import json


class TextStreams(dict[str, str]):
    """By task, of which only the end is kept. The leader's, a single agent's or a swarm's is under ""."""

    def __init__(self) -> None:
        self._steps: dict[str, tuple[str, int]] = {}

    def hear(self, data: bytes) -> None:
        delta = json.loads(data)
        task, step = delta["task"] or "", (delta["member"], delta["step"])
        text = (self.get(task, "") if self._steps.get(task) == step else "") + delta["text"]
        self._steps[task], self[task] = step, text[-200:] if task else text
