"""Anthropic's Messages API."""

import json
from contextlib import aclosing
from typing import Literal

from jiuwen_bus.values import Usage
from jiuwen_teammate.models.failures import Passing
from jiuwen_teammate.models.messages import NO_TEXT, Call, Json, Outcome, Reply, Request, Said, well_formed
from jiuwen_teammate.models.transport import Transport

_MARK = {"cache_control": {"type": "ephemeral"}}
_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_STOPS: dict[str, Literal["cut", "pause", "refusal"]] = {
    "max_tokens": "cut",
    "model_context_window_exceeded": "cut",
    "pause_turn": "pause",
    "refusal": "refusal",
}


class MessagesApi(Transport):
    async def ask(self, request: Request) -> Reply:
        blocks: dict[int, Json] = {}
        usage: Json = {}
        stop, whole = "", False
        async with aclosing(self.events("/v1/messages", self._body(request))) as events:
            async for event in events:
                match event.get("type"):
                    case "message_start":
                        usage = event["message"].get("usage") or {}
                    case "content_block_start":
                        blocks[event["index"]] = event["content_block"]
                    case "content_block_delta" if name := _FIELDS.get(event["delta"]["type"]):
                        block = blocks[event["index"]]
                        block[name] = block.get(name, "") + event["delta"][name]
                        if name == "text" and request.on_text:
                            request.on_text(event["delta"][name])
                    case "message_delta":
                        stop = event["delta"].get("stop_reason") or stop
                        usage |= {key: n for key, n in (event.get("usage") or {}).items() if n}  # totals, not steps
                    case "message_stop":
                        whole = True
        if not whole:
            raise Passing("the stream ended before the reply did")
        if stop == "schema_enforcement_failed":  # its calls must not be run
            raise Passing("the reply did not keep to its schema")
        return self._reply(list(blocks.values()), stop, usage)

    def _reply(self, blocks: list[Json], stop: str, usage: Json) -> Reply:
        calls = []
        for block in blocks:
            if block["type"] == "tool_use":
                arguments = block.pop("partial_json", None) or block.get("input")
                calls.append(call := Call.parse(block.get("id"), block.get("name"), arguments))
                block.update(id=call.id, name=call.name, input=json.loads(call.arguments))
            elif block["type"] == "text":
                block["text"] = well_formed(block["text"])
        blocks = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        while blocks and blocks[-1]["type"].endswith("thinking"):  # a message may not end with one
            blocks.pop()
        cached, written = usage.get("cache_read_input_tokens") or 0, usage.get("cache_creation_input_tokens") or 0
        return Reply(
            text="".join(block["text"] for block in blocks if block["type"] == "text"),
            calls=calls,
            stop=_STOPS.get(stop, "end"),
            usage=Usage(
                input_tokens=(usage.get("input_tokens") or 0) + cached + written,
                cached_tokens=cached,
                output_tokens=usage.get("output_tokens") or 0,
            ),
            cache_writes=written,
            origin=self.origin,
            opaque=blocks,
        )

    def _body(self, request: Request) -> Json:
        turns = self._turns(request)
        # Three marks of the four allowed: what all members share, where the last request ended, and the end.
        for turn in turns[-3::2] if len(turns) > 2 else turns[-1:]:
            turn["content"][-1] = turn["content"][-1] | _MARK
        body: Json = {
            "max_tokens": self.settings.output_tokens,
            "system": [{"type": "text", "text": request.system, **_MARK}],
            "messages": turns,
        }
        if request.tools:
            body["tools"] = [
                {"name": name, "description": description, "input_schema": schema}
                for name, description, schema in request.tools
            ]
        if self.settings.effort:
            body |= {"thinking": {"type": "adaptive"}, "output_config": {"effort": self.settings.effort}}
        return body

    def _turns(self, request: Request) -> list[Json]:
        turns: list[Json] = []
        ids: list[str] = []
        for message in request.messages:
            if isinstance(message, Reply):
                ids = message.call_ids(self.origin)
                turns.append({"role": "assistant", "content": self._blocks(message, ids)})
                continue
            if not turns or turns[-1]["role"] != "user":
                turns.append({"role": "user", "content": []})
            turns[-1]["content"].append(_user_block(message, ids))
        return turns

    def _blocks(self, reply: Reply, ids: list[str]) -> list[Json]:
        if reply.origin == self.origin and reply.opaque:
            return list(reply.opaque)
        text = reply.text.strip() or ("" if ids else NO_TEXT)
        return [{"type": "text", "text": text}] * bool(text) + [
            {"type": "tool_use", "id": id, "name": call.name, "input": json.loads(call.arguments)}
            for id, call in zip(ids, reply.calls, strict=True)
        ]


def _user_block(message: Said | Outcome, ids: list[str]) -> Json:
    if isinstance(message, Said):
        return {"type": "text", "text": message.text}
    return {"type": "tool_result", "tool_use_id": ids[message.call], "content": message.text, "is_error": message.error}
