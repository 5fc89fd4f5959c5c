"""Chat Completions, as OpenAI and the servers that imitate it speak it."""

from jiuwen_teammate.models.messages import NO_TEXT, Json, ModelResponse, Request, ToolResult, UserMessage
from jiuwen_teammate.models.providers.openai_chat_draft import ChatDraft
from jiuwen_teammate.models.providers.transport import Transport
from jiuwen_teammate.models.receipt import Receipt


class ChatApi(Transport):
    async def ask(self, request: Request, receipt: Receipt) -> ModelResponse:
        draft = ChatDraft(self.origin, receipt, {tool.name for tool in request.tools})
        return await self.exchange("/chat/completions", self._body(request), request, draft)

    def _body(self, request: Request) -> Json:
        body: Json = {"messages": self._messages(request), "stream_options": {"include_usage": True}}
        if request.tools:
            body["tools"] = [
                {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}
                for name, description, schema in request.tools
            ]
        if request.json_schema:
            schema = {"name": "reply", "schema": request.json_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if self.settings.output_tokens:
            body["max_completion_tokens" if self.endpoint.official else "max_tokens"] = self.settings.output_tokens
        if self.settings.effort:
            body["reasoning_effort"] = self.settings.effort
        return body

    def _messages(self, request: Request) -> list[Json]:
        messages: list[Json] = [{"role": "system", "content": request.system}]
        ids: list[str] = []
        for message in request.messages:
            if isinstance(message, UserMessage):
                messages.append({"role": "user", "content": message.text})
            elif isinstance(message, ToolResult):
                messages.append({"role": "tool", "tool_call_id": ids[message.call], "content": message.text})
            else:
                ids = message.call_ids(self.origin)
                state = dict(message.opaque or {}) if message.origin == self.origin else {}
                extras = state.pop("calls", {})
                assistant: Json = {"role": "assistant", "content": message.text or ("" if ids else NO_TEXT), **state}
                if ids:
                    assistant["tool_calls"] = [
                        {"id": id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                        | extras.get(id, {})
                        for id, call in zip(ids, message.calls, strict=True)
                    ]
                messages.append(assistant)
        return messages
