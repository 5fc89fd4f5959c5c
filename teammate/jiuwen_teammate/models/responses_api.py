"""OpenAI's Responses API. Nothing is stored there: reasoning items travel with each request."""

from contextlib import aclosing

from jiuwen_bus.values import Usage
from jiuwen_teammate.models.failures import Passing, classify
from jiuwen_teammate.models.messages import NO_TEXT, Call, Json, Outcome, Reply, Request, Said, well_formed
from jiuwen_teammate.models.transport import Transport

_NO_REASONING = ("gpt-3", "gpt-4", "chatgpt-")  # these refuse a request for encrypted reasoning


class ResponsesApi(Transport):
    async def ask(self, request: Request) -> Reply:
        items: list[Json] = []
        response: Json | None = None
        async with aclosing(self.events("/responses", self._body(request))) as events:
            async for event in events:
                match event.get("type"):
                    case "response.output_text.delta" if request.on_text:
                        request.on_text(event["delta"])
                    case "response.output_item.done":
                        items.append(event["item"])
                    case "response.completed" | "response.incomplete":
                        response = event["response"]
                    case "response.failed":
                        raise classify(200, event["response"].get("error"))
        if response is None:
            raise Passing("the stream ended before the reply did")
        return self._reply(items or response.get("output") or [], response)

    def _reply(self, items: list[Json], response: Json) -> Reply:
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        calls = []
        for item in items:
            if item["type"] == "function_call":
                calls.append(call := Call.parse(item.get("call_id"), item.get("name"), item.get("arguments")))
                item.update(call_id=call.id, name=call.name, arguments=call.arguments)
        while items and items[-1]["type"] == "reasoning":  # refused unless the item that it led to follows
            items.pop()
        reason = (response.get("incomplete_details") or {}).get("reason")
        refused = reason == "content_filter" or any(part["type"] == "refusal" for part in parts)
        usage = response.get("usage") or {}
        details = usage.get("input_tokens_details") or {}
        return Reply(
            text=well_formed("".join(part.get("text") or part.get("refusal") or "" for part in parts)),
            calls=calls,
            stop="refusal" if refused else "cut" if reason or response.get("status") == "incomplete" else "end",
            usage=Usage(
                input_tokens=usage.get("input_tokens") or 0,
                cached_tokens=details.get("cached_tokens") or 0,
                output_tokens=usage.get("output_tokens") or 0,
            ),
            cache_writes=details.get("cache_write_tokens") or 0,
            origin=self.origin,
            opaque=items,
        )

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
            if isinstance(message, Said):
                items.append({"role": "user", "content": message.text})
            elif isinstance(message, Outcome):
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
