"""OpenAI's Responses API. Nothing is stored there: reasoning items travel with each request."""

import json

from jiuwen_teammate.models.errors import MalformedResponse, classify
from jiuwen_teammate.models.messages import (
    NO_TEXT,
    Json,
    ModelResponse,
    Request,
    ToolCall,
    ToolResult,
    UserMessage,
)
from jiuwen_teammate.models.providers.draft import Draft, check_parts, field_of, objects_in
from jiuwen_teammate.models.providers.transport import Transport
from jiuwen_teammate.models.receipt import Receipt, Reported, reported_cost, token_count
from jiuwen_teammate.text.unicode import fix_surrogates

_NO_REASONING = ("gpt-3", "gpt-4", "chatgpt-")  # these refuse a request for encrypted reasoning


class ResponsesApi(Transport):
    async def ask(self, request: Request, receipt: Receipt) -> ModelResponse:
        return await self.exchange("/responses", self._body(request), request, _Draft(self.origin, receipt))

    def _body(self, request: Request) -> Json:
        body: Json = {"instructions": request.system, "input": self._input(request), "store": False}
        if not self.settings.name.startswith(_NO_REASONING):
            body["include"] = ["reasoning.encrypted_content"]
        if request.tools:
            body["tools"] = [
                {"type": "function", "name": name, "description": description, "parameters": schema, "strict": False}
                for name, description, schema in request.tools
            ]
        if request.json_schema:
            form = {"type": "json_schema", "name": "reply", "schema": request.json_schema, "strict": False}
            body["text"] = {"format": form}
        if self.settings.output_tokens:
            body["max_output_tokens"] = self.settings.output_tokens
        if self.settings.effort:
            body["reasoning"] = {"effort": self.settings.effort}
        return body

    def _input(self, request: Request) -> list[Json]:
        items: list[Json] = []
        ids: list[str] = []
        for message in request.messages:
            if isinstance(message, UserMessage):
                items.append({"role": "user", "content": message.text})
            elif isinstance(message, ToolResult):
                items.append({"type": "function_call_output", "call_id": ids[message.call], "output": message.text})
            elif message.origin == self.origin and message.opaque:
                ids = message.call_ids(self.origin)
                items += message.opaque
            else:
                ids = message.call_ids(self.origin)
                if message.text or not ids:
                    items.append({"type": "message", "role": "assistant", "content": message.text or NO_TEXT})
                items += [
                    {"type": "function_call", "call_id": id, "name": call.name, "arguments": call.arguments}
                    for id, call in zip(ids, message.calls, strict=True)
                ]
        return items


class _Draft(Draft):
    def __init__(self, origin: str, receipt: Receipt) -> None:
        super().__init__(origin, receipt)
        self._items: list[Json] = []
        self._response: Json | None = None
        self._streamed = 0  # characters that came as deltas, and that a whole item will repeat

    def take(self, event: Json) -> str:
        match kind := field_of(event, "type", str):
            case _ if kind.endswith(".delta"):  # of text, reasoning, a refusal or arguments
                self.wrote(piece := field_of(event, "delta", str))
                self._streamed += len(piece)
                return piece if kind == "response.output_text.delta" else ""
            case "response.output_item.done":
                self._add(field_of(event, "item", dict))
            case "response.completed" | "response.incomplete":
                if not (response := field_of(event, "response", dict)):
                    raise MalformedResponse("model_calls.no_response")
                self._response = response
                try:
                    for item in [] if self._items else objects_in(response, "output"):
                        self._add(item)
                finally:
                    self.take_usage(response.get("usage"))
            case "response.failed":
                response = field_of(event, "response", dict)
                self.take_usage(response.get("usage"))
                raise classify(200, response.get("error"))
            case "":
                self.saw_foreign_event = True
        return ""

    def _add(self, item: Json) -> None:
        if not field_of(item, "type", str):
            raise MalformedResponse("model_calls.untyped_item")
        self._items.append(item)
        check_parts(len(self._items))
        output = _output_of(item)
        self.wrote(output[self._streamed :])
        self._streamed = max(0, self._streamed - len(output))

    def read_usage(self, usage: Json) -> Reported:
        details = usage.get("input_tokens_details")
        return Reported(
            input=token_count(usage, "input_tokens"),
            output=token_count(usage, "output_tokens"),
            total=token_count(usage, "total_tokens"),
            cached=token_count(details, "cached_tokens"),
            cache_writes=token_count(details, "cache_write_tokens"),
            cost=reported_cost(usage),
        )

    def reply(self) -> ModelResponse:
        items, response = self._items, self._response
        if response is None:
            raise self.unfinished()
        parts = [part for item in items if item["type"] == "message" for part in objects_in(item, "content")]
        calls = []
        for item in items:
            if item["type"] == "function_call":
                call = ToolCall.parse(
                    field_of(item, "call_id", str), field_of(item, "name", str), item.get("arguments")
                )
                calls.append(call)
                item.update(call_id=call.id, name=call.name, arguments=call.arguments)
        while items and items[-1]["type"] == "reasoning":  # refused unless the item that it led to follows
            items.pop()
        reason = field_of(response, "incomplete_details", dict).get("reason")
        refused = reason == "content_filter" or any(part.get("type") == "refusal" for part in parts)
        return ModelResponse(
            text=fix_surrogates(_text_of(parts)),
            calls=calls,
            stop="refusal" if refused else "cut" if reason or response.get("status") == "incomplete" else "end",
            origin=self.origin,
            opaque=items,
        )


def _text_of(parts: list[Json]) -> str:
    return "".join([field_of(part, "text", str) or field_of(part, "refusal", str) for part in parts])


def _output_of(item: Json) -> str:
    """Return what the model wrote in an item. Reasoning that is hidden is measured by its encrypted form."""
    if arguments := item.get("arguments"):
        return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    text = _text_of(objects_in(item, "content"))
    if text or item["type"] != "reasoning":
        return text
    return max(_text_of(objects_in(item, "summary")), field_of(item, "encrypted_content", str), key=len)
