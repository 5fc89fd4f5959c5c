"""Tools for a model that has no tool calls: its output is constrained to a JSON schema that describes one call."""

import json
from dataclasses import replace

from jiuwen_teammate.models.messages import (
    Adapter,
    Json,
    Message,
    ModelResponse,
    Request,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
    text_parts,
)
from jiuwen_teammate.models.receipt import Receipt

_REPLY = ToolSpec(
    "reply",
    "Answer in plain words.",
    {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
)


class SchemaTools:
    def __init__(self, inner: Adapter) -> None:
        self._inner = inner

    async def ask(self, request: Request, receipt: Receipt) -> ModelResponse:
        if not request.tools:
            return await self._inner.ask(replace(request, messages=_without_calls(request)), receipt)
        tools = [*request.tools] if request.must_call else [_REPLY, *request.tools]
        if only := tools[0] if len(tools) == 1 else None:
            system, schema = f"{request.system}\n\nAnswer in JSON. {only.description}", only.schema
        else:
            listing = "\n".join(
                f"- {t.name}({', '.join(t.schema.get('properties', ()))}): {t.description}" for t in tools
            )
            system = f'{request.system}\n\nAnswer in JSON, as {{"tool": …, "arguments": …}}. The tools:\n{listing}'
            schema = {"anyOf": [_one_call(tool) for tool in tools]}
        reply = await self._inner.ask(Request(system, _as_text(request, bare=bool(only)), json_schema=schema), receipt)
        call = ToolCall.parse(None, only.name if only else None, reply.text)
        if not only and not call.fault:
            chosen = json.loads(call.arguments)
            call = ToolCall.parse(None, str(chosen.get("tool")), chosen.get("arguments"))
            if call.name == _REPLY.name:
                return reply.model_copy(
                    update={"text": str(json.loads(call.arguments).get("text", "")), "opaque": None}
                )
        return reply.model_copy(update={"text": "", "calls": [call], "opaque": None})

    async def close(self) -> None:
        await self._inner.close()


def _one_call(tool: ToolSpec) -> Json:
    properties = {"tool": {"const": tool.name}, "arguments": tool.schema}
    return {"type": "object", "properties": properties, "required": ["tool", "arguments"]}


def _without_calls(request: Request) -> list[Message]:
    """Return the history without tool calls, for a reply in words. A model that sees its own JSON keeps to JSON."""
    messages = [message for message in request.messages if not (isinstance(message, ModelResponse) and message.calls)]
    as_user = [
        UserMessage(text_parts(f"(Result: {message.text})")) if isinstance(message, ToolResult) else message
        for message in messages
    ]
    return _as_text(replace(request, messages=as_user), bare=True)


def _as_text(request: Request, bare: bool) -> list[Message]:
    messages: list[Message] = []
    for message in request.messages:
        if isinstance(message, ModelResponse):
            calls = [
                c.arguments if bare else f'{{"tool": "{c.name}", "arguments": {c.arguments}}}' for c in message.calls
            ]
            messages.append(ModelResponse(text="\n".join(calls) or message.text))
        elif messages and isinstance(last := messages[-1], UserMessage):
            messages[-1] = UserMessage([*last.parts, *message.parts])
        else:
            messages.append(UserMessage(message.parts))
    return messages
