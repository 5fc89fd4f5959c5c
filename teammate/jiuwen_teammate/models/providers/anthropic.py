"""Anthropic's Messages API."""

import json
from collections import defaultdict
from typing import Literal

from jiuwen_teammate.models.errors import MalformedResponse, TransientError
from jiuwen_teammate.models.messages import (
    NO_TEXT,
    Json,
    ModelResponse,
    Request,
    ToolCall,
    ToolResult,
    UserMessage,
)
from jiuwen_teammate.models.providers.draft import Draft, check_parts, field_of
from jiuwen_teammate.models.providers.transport import Transport
from jiuwen_teammate.models.receipt import Receipt, Reported, reported_cost, token_count
from jiuwen_teammate.text.unicode import fix_surrogates

_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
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
    async def ask(self, request: Request, receipt: Receipt) -> ModelResponse:
        return await self.exchange("/v1/messages", self._body(request), request, _Draft(self.origin, receipt))

    def _body(self, request: Request) -> Json:
        turns = self._turns(request)
        # Three cache marks of the four allowed: what all members share, where the last request ended, and the end.
        for turn in turns[-3::2] if len(turns) > 2 else turns[-1:]:
            turn["content"][-1] = turn["content"][-1] | _CACHE_MARK
        body: Json = {
            "max_tokens": self.settings.output_tokens,
            "system": [{"type": "text", "text": request.system, **_CACHE_MARK}],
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
            if isinstance(message, ModelResponse):
                ids = message.call_ids(self.origin)
                turns.append({"role": "assistant", "content": self._blocks(message, ids)})
                continue
            if not turns or turns[-1]["role"] != "user":
                turns.append({"role": "user", "content": []})
            turns[-1]["content"].append(_user_block(message, ids))
        return turns

    def _blocks(self, reply: ModelResponse, ids: list[str]) -> list[Json]:
        if reply.origin == self.origin and reply.opaque:
            return list(reply.opaque)
        text = reply.text.strip() or ("" if ids else NO_TEXT)
        blocks: list[Json] = [{"type": "text", "text": text}] if text else []
        return blocks + [
            {"type": "tool_use", "id": id, "name": call.name, "input": json.loads(call.arguments)}
            for id, call in zip(ids, reply.calls, strict=True)
        ]


def _user_block(message: UserMessage | ToolResult, ids: list[str]) -> Json:
    if isinstance(message, UserMessage):
        return {"type": "text", "text": message.text}
    return {"type": "tool_result", "tool_use_id": ids[message.call], "content": message.text, "is_error": message.error}


class _Draft(Draft):
    def __init__(self, origin: str, receipt: Receipt) -> None:
        super().__init__(origin, receipt)
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)  # by block and field
        self._stop, self._whole = "", False

    def take(self, event: Json) -> str:
        match event.get("type"):
            case "content_block_delta":
                return self._extend(field_of(event, "index", int), field_of(event, "delta", dict))
            case "content_block_start":
                self._start(field_of(event, "index", int), field_of(event, "content_block", dict))
            case "message_start":
                self.take_usage(field_of(event, "message", dict).get("usage"))
            case "message_delta":
                self._stop = field_of(field_of(event, "delta", dict), "stop_reason", str) or self._stop
                outdated = self.receipt.outdated and not token_count(event.get("usage"), "output_tokens")
                self.take_usage(event.get("usage"))
                self.receipt.outdated = outdated  # the output count in `message_start` is only of the first tokens
            case "message_stop":
                self._whole = True
            case None:
                self.saw_foreign_event = True
        return ""

    def _start(self, index: int, block: Json) -> None:
        if not field_of(block, "type", str):
            raise MalformedResponse("model_calls.untyped_block")
        self._blocks[index] = block
        check_parts(len(self._blocks))
        for name in ("text", "thinking", "data", "name"):
            if name in block:
                self.wrote(field_of(block, name, str))
        if block.get("input"):
            self.wrote(json.dumps(block["input"], ensure_ascii=False))

    def _extend(self, index: int, delta: Json) -> str:
        if not (name := _FIELDS.get(field_of(delta, "type", str))):
            return ""
        if index not in self._blocks:
            raise MalformedResponse("model_calls.stray_delta")
        self._pieces[index, name].append(piece := field_of(delta, name, str))
        if name != "signature":
            self.wrote(piece)
        return piece if name == "text" else ""

    def read_usage(self, usage: Json) -> Reported:
        cached = token_count(usage, "cache_read_input_tokens")
        written = token_count(usage, "cache_creation_input_tokens")
        return Reported(
            input=token_count(usage, "input_tokens") + cached + written,
            output=token_count(usage, "output_tokens"),
            cached=cached,
            cache_writes=written,
            cost=reported_cost(usage),
        )

    def reply(self) -> ModelResponse:
        if not self._whole:
            raise self.unfinished()
        if self._stop == "schema_enforcement_failed":  # its calls must not be run
            raise TransientError("model_calls.off_schema")
        for (index, name), pieces in self._pieces.items():
            block = self._blocks[index]
            block[name] = fix_surrogates(field_of(block, name, str) + "".join(pieces))
        calls = []
        for block in self._blocks.values():
            if block["type"] == "tool_use":
                arguments = block.pop("partial_json", None) or block.get("input")
                calls.append(
                    call := ToolCall.parse(field_of(block, "id", str), field_of(block, "name", str), arguments)
                )
                block.update(id=call.id, name=call.name, input=json.loads(call.arguments))
            elif block["type"] == "text":
                block["text"] = fix_surrogates(field_of(block, "text", str))
        blocks = [block for block in self._blocks.values() if block["type"] != "text" or block["text"].strip()]
        while blocks and blocks[-1]["type"].endswith("thinking"):  # a message may not end with one
            blocks.pop()
        return ModelResponse(
            text="".join(block["text"] for block in blocks if block["type"] == "text"),
            calls=calls,
            stop=_STOPS.get(self._stop, "end"),
            origin=self.origin,
            opaque=blocks,
        )
