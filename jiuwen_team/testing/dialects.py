"""The three APIs from the server's side: reading a request, and writing a reply as a stream of events."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from jiuwen_team.testing.script import Answer, Message, ToolCall
from jiuwen_teammate.models.messages import Json


class Reply(NamedTuple):
    """A script's answer, with the ids, reasoning and counts that the server adds."""

    answer: Answer
    calls: list[ToolCall]
    reasoning: str
    input_tokens: int
    output_tokens: int


Read = tuple[list[Message], dict[str, Json]]


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


def _halves(text: str) -> list[str]:
    return [part for part in (text[: len(text) // 2], text[len(text) // 2 :]) if part]


def read_chat(body: Json) -> Read:
    messages = []
    for item in body["messages"]:
        calls = [
            ToolCall(c["id"], c["function"]["name"], c["function"]["arguments"]) for c in item.get("tool_calls", ())
        ]
        signed = [c for c in item.get("tool_calls", ())[:1] if c["id"].startswith("toolu_")]
        signatures = {c.get("extra_content", {}).get("google", {}).get("thought_signature") for c in signed}
        reasoning = item.get("reasoning_content", "")
        reasoning = reasoning if signatures <= {reasoning or None} else f"{reasoning} {signatures}"
        messages.append(Message(item["role"], _text(item["content"]), calls, item.get("tool_call_id", ""), reasoning))
    return messages, {t["function"]["name"]: t["function"]["parameters"] for t in body.get("tools", ())}


def write_chat(reply: Reply) -> Iterator[Json]:
    def chunk(finish: str | None = None, **delta: Any) -> Json:
        return {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield from (chunk(reasoning_content=part) for part in _halves(reply.reasoning))
    yield from (chunk(content=part) for part in _halves(reply.answer.text))
    for index, call in enumerate(reply.calls):
        signed = (
            {"extra_content": {"google": {"thought_signature": reply.reasoning}}}
            if reply.reasoning and not index
            else {}
        )
        yield chunk(
            tool_calls=[{"index": index, "id": call.id, "type": "function", "function": {"name": call.name}, **signed}]
        )
        yield from (chunk(tool_calls=[{"index": index, "function": {"arguments": p}}]) for p in _halves(call.arguments))
    finish = {"cut": "length", "refusal": "content_filter"}.get(
        reply.answer.stop, "tool_calls" if reply.calls else "stop"
    )
    yield chunk(finish) | {"usage": {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}}


def read_responses(body: Json) -> Read:
    messages = [Message("system", body.get("instructions", ""))]
    for item in body["input"]:
        if item.get("type") == "function_call_output":
            messages.append(Message("tool", _text(item["output"]), answers=item["call_id"]))
        elif item.get("role", "assistant") != "assistant":
            messages.append(Message(item["role"], _text(item["content"])))
        else:
            said = messages.pop() if messages[-1].role == "assistant" else Message("assistant")
            called = [ToolCall(item["call_id"], item["name"], item["arguments"])] if "call_id" in item else []
            text, reasoning = said.text + _text(item.get("content")), said.reasoning + item.get("encrypted_content", "")
            messages.append(Message("assistant", text, [*said.calls, *called], reasoning=reasoning))
    return messages, {tool["name"]: tool["parameters"] for tool in body.get("tools", ())}


def write_responses(reply: Reply) -> Iterator[Json]:
    text, stop = reply.answer.text, reply.answer.stop
    items: list[Json] = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": reply.reasoning}]
    items = items if reply.reasoning else []
    if text:
        items.append({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
    items += [{"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments} for c in reply.calls]
    yield {"type": "response.created", "response": {"status": "in_progress"}}
    yield from ({"type": "response.output_text.delta", "delta": part} for part in _halves(text))
    yield from ({"type": "response.output_item.done", "output_index": n, "item": item} for n, item in enumerate(items))
    reason = {"cut": "max_output_tokens", "refusal": "content_filter"}.get(stop)
    status = "incomplete" if reason else "completed"
    usage = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
    details = {"reason": reason} if reason else None
    response = {"status": status, "output": items, "usage": usage, "incomplete_details": details}
    yield {"type": f"response.{status}", "response": response}


def read_messages(body: Json) -> Read:
    messages = [Message("system", _text(body.get("system")))]
    for turn in body["messages"]:
        blocks = [{"type": "text", "text": turn["content"]}] if isinstance(turn["content"], str) else turn["content"]
        if turn["role"] == "assistant":
            calls = [ToolCall(b["id"], b["name"], json.dumps(b["input"])) for b in blocks if b["type"] == "tool_use"]
            thought = "".join(b.get("thinking", "") + b.get("data", "") for b in blocks)
            signed = all(b["signature"] == f"signed {b['thinking']}" for b in blocks if b["type"] == "thinking")
            messages.append(Message("assistant", _text(blocks), calls, reasoning=thought if signed else "forged"))
            continue
        for block in blocks:
            if block["type"] == "tool_result":
                messages.append(Message("tool", _text(block["content"]), answers=block["tool_use_id"]))
            else:
                messages.append(Message(turn["role"], block["text"]))
    return messages, {tool["name"]: tool["input_schema"] for tool in body.get("tools", ())}


def write_messages(reply: Reply) -> Iterator[Json]:
    blocks: list[tuple[Json, list[Json]]] = []
    if reply.reasoning:
        thought, hidden = _halves(reply.reasoning)
        signature = {"type": "signature_delta", "signature": f"signed {thought}"}
        blocks.append(
            ({"type": "thinking", "thinking": ""}, [{"type": "thinking_delta", "thinking": thought}, signature])
        )
        blocks.append(({"type": "redacted_thinking", "data": hidden}, []))
    if text := reply.answer.text:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": part} for part in _halves(text)]))
    for call in reply.calls:
        deltas = [{"type": "input_json_delta", "partial_json": part} for part in _halves(call.arguments)]
        blocks.append(({"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, deltas))
    yield {"type": "message_start", "message": {"usage": {"input_tokens": reply.input_tokens, "output_tokens": 1}}}
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    stops = {"cut": "max_tokens", "pause": "pause_turn", "refusal": "refusal"}
    stop = stops.get(reply.answer.stop, "tool_use" if reply.calls else "end_turn")
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": reply.output_tokens}}
    yield {"type": "message_stop"}


class Dialect(NamedTuple):
    read: Callable[[Json], Read]
    write: Callable[[Reply], Iterator[Json]]


DIALECTS = {
    "chat": Dialect(read_chat, write_chat),
    "responses": Dialect(read_responses, write_responses),
    "messages": Dialect(read_messages, write_messages),
}
