"""Chat Completions, as OpenAI and the servers that imitate it speak it."""

import json
import re
from contextlib import aclosing
from dataclasses import dataclass, field

from jiuwen_bus.values import Usage
from jiuwen_teammate.models.failures import Passing
from jiuwen_teammate.models.messages import NO_TEXT, Call, Json, Outcome, Reply, Request, Said, well_formed
from jiuwen_teammate.models.transport import Transport

_THOUGHT = re.compile(r"\A\s*<think>.*?(</think>|\Z)\s*", re.S)
_MARKUP = re.compile(r"<tool_call>\s*(\{.*?\})\s*</tool_call>", re.S)


class ChatApi(Transport):
    async def ask(self, request: Request) -> Reply:
        draft = _Draft()
        async with aclosing(self.events("/chat/completions", self._body(request))) as events:
            async for event in events:
                if (text := draft.take(event)) and request.on_text:
                    request.on_text(text)
        return draft.reply(self.origin, {tool.name for tool in request.tools})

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
            if isinstance(message, Said):
                messages.append({"role": "user", "content": message.text})
            elif isinstance(message, Outcome):
                messages.append({"role": "tool", "tool_call_id": ids[message.call], "content": message.text})
            else:
                ids = message.call_ids(self.origin)
                state = dict(message.opaque or {}) if message.origin == self.origin else {}
                extras = state.pop("calls", {})
                said: Json = {"role": "assistant", "content": message.text or ("" if ids else NO_TEXT), **state}
                if ids:
                    said["tool_calls"] = [
                        {"id": id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                        | extras.get(id, {})
                        for id, call in zip(ids, message.calls, strict=True)
                    ]
                messages.append(said)
        return messages


@dataclass
class _Fragments:
    index: int | None
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)


@dataclass
class _Draft:
    text: list[str] = field(default_factory=list)
    state: Json = field(default_factory=dict)
    calls: list[_Fragments] = field(default_factory=list)
    finish: str | None = None
    refused: bool = False
    usage: Json = field(default_factory=dict)

    def take(self, event: Json) -> str:
        choice = (event.get("choices") or [{}])[0]
        delta = choice.get("delta") or {}
        self.usage = event.get("usage") or choice.get("usage") or self.usage
        self.finish = choice.get("finish_reason") or self.finish
        self.refused = self.refused or bool(delta.get("refusal"))
        for key in ("reasoning_content", "reasoning", "reasoning_details"):
            if (more := delta.get(key)) is not None:
                self.state[key] = self.state[key] + more if key in self.state else more
        if delta.get("extra_content"):
            self.state["extra_content"] = delta["extra_content"]
        for fragment in delta.get("tool_calls") or ():
            function = fragment.get("function") or {}
            call = self._owner(fragment.get("index"), fragment.get("id"), function.get("name"))
            call.name = call.name or function.get("name") or ""
            if arguments := function.get("arguments"):
                call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
            if fragment.get("extra_content"):
                call.extra["extra_content"] = fragment["extra_content"]
        self.text.append(text := delta.get("content") or delta.get("refusal") or "")
        return text

    def _owner(self, index: int | None, id: str | None, name: str | None) -> _Fragments:
        """Servers repeat indexes, or omit them and ids. A new id, or a name after whole arguments, is a new call."""
        for call in reversed(self.calls):
            if index in (None, call.index) and (not id or call.id in (id, None)):
                if not (name and call.name and _is_whole("".join(call.arguments), name != call.name)):
                    call.id = call.id or id
                    return call
                break
        self.calls.append(call := _Fragments(index, id))
        return call

    def reply(self, origin: str, tools: set[str]) -> Reply:
        if self.finish in (None, "error", "insufficient_system_resource", "network_error"):
            raise Passing("the stream ended before the reply did")
        text = _THOUGHT.sub("", well_formed("".join(self.text)))
        calls: list[Call] = []
        for parts in self.calls:
            unique = parts.id if all(parts.id != call.id for call in calls) else None
            calls.append(Call.parse(unique, parts.name, "".join(parts.arguments)))
            if parts.extra:
                self.state.setdefault("calls", {})[calls[-1].id] = parts.extra
        if not calls and (calls := _calls_in(text, tools)):
            text = _MARKUP.sub("", text).strip() if "<tool_call>" in text else ""
        details = self.usage.get("prompt_tokens_details") or {}
        refused = self.refused or self.finish in ("content_filter", "sensitive")
        return Reply(
            text=text,
            calls=calls,
            stop="refusal" if refused else "cut" if self.finish in ("length", "max_tokens") else "end",
            usage=Usage(
                input_tokens=self.usage.get("prompt_tokens") or 0,
                cached_tokens=details.get("cached_tokens") or self.usage.get("prompt_cache_hit_tokens") or 0,
                output_tokens=self.usage.get("completion_tokens") or 0,
            ),
            cache_writes=details.get("cache_write_tokens") or 0,
            origin=origin,
            opaque=self.state or None,
        )


def _is_whole(arguments: str, renamed: bool) -> bool:
    return renamed or (bool(arguments) and Call.parse("-", "-", arguments).fault is None)


def _calls_in(text: str, tools: set[str]) -> list[Call]:
    """Calls that a server without a parser for its model's markup passed on as text."""
    calls = []
    for written in _MARKUP.findall(text) or [text.strip().removeprefix("```json").strip("`\n")]:
        try:
            call = json.loads(written, strict=False)
        except (ValueError, RecursionError):
            return []
        if not isinstance(call, dict) or str(call.get("name")) not in tools:
            return []
        calls.append(Call.parse(None, call["name"], call.get("arguments", call.get("parameters"))))
    return calls
