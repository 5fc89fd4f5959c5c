"""A scripted reply, and its bytes in the Chat Completions API."""

import json
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

_PIECES = 4  # that a streamed text comes in
_serial = count()


class Reply(NamedTuple):
    kind: str  # what the call was for
    text: str | None = None
    calls: Sequence[tuple[str, str]] = ()
    seconds: float = 0
    fault: str = ""


def call(tool: str, **arguments: object) -> tuple[str, str]:
    return tool, json.dumps(arguments)


def encode(reply: Reply, model: str, request_bytes: int, stream: bool) -> bytes:
    head = {"id": f"chatcmpl-{next(_serial)}", "created": 1, "model": model}
    read, written = request_bytes // 4, tokens_of(reply)
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    finish = "tool_calls" if reply.calls else "stop"
    if not stream:
        calls = {"tool_calls": [_tool_call(*made) for made in reply.calls]} if reply.calls else {}
        message = {"role": "assistant", "content": reply.text, **calls}
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        return json.dumps(head | {"object": "chat.completion", "choices": choices, "usage": usage}).encode()
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in _pieces(reply.text or ""))]
    for index, (name, arguments) in enumerate(reply.calls):
        deltas.append({"tool_calls": [{"index": index, **_tool_call(name, "")}]})
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": p}}]} for p in _pieces(arguments)]
    events = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events += [{"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}, {"choices": [], "usage": usage}]
    lines = [json.dumps(head | {"object": "chat.completion.chunk"} | event) for event in events]
    return "".join(f"data: {line}\n\n" for line in [*lines, "[DONE]"]).encode()


def tokens_of(reply: Reply) -> int:
    return (len(reply.text or "") + sum(len(arguments) for _, arguments in reply.calls)) // 4 + 1


def _tool_call(name: str, arguments: str) -> dict:
    return {"id": f"call_{next(_serial)}", "type": "function", "function": {"name": name, "arguments": arguments}}


def _pieces(text: str) -> list[str]:
    size = len(text) // _PIECES + 1
    return [text[start : start + size] for start in range(0, len(text), size)]
