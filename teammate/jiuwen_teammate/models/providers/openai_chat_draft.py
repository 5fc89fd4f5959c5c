"""Putting a Chat Completions stream together, with the many habits of the servers that imitate OpenAI."""

import json
import re
from dataclasses import dataclass, field

from jiuwen_teammate.models.messages import Json, ModelResponse, ToolCall
from jiuwen_teammate.models.providers.draft import Draft, check_parts, field_of, objects_in
from jiuwen_teammate.models.receipt import Receipt, Reported, reported_cost, token_count
from jiuwen_teammate.text.unicode import fix_surrogates

_THOUGHT = re.compile(r"\A\s*<think>.*?(</think>|\Z)\s*", re.S)
_CALL_START, _CALL_END = re.compile(r"<tool_call>\s*\{"), re.compile(r"\}\s*</tool_call>")


@dataclass
class _Fragments:
    """The pieces of one tool call."""

    index: object
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)
    _scanned: int = 0
    _depth: int = 0
    _opened: bool = False
    _quoted: bool = False
    _escaped: bool = False

    def is_whole(self) -> bool:
        """Whether the arguments have closed all that they opened. Each piece is scanned only once."""
        for character in "".join(self.arguments[self._scanned :]):
            if self._escaped:
                self._escaped = False
            elif character == '"':
                self._opened, self._quoted = True, not self._quoted
            elif self._quoted:
                self._escaped = character == "\\"
            elif character in "{}":
                self._opened = True
                self._depth += 1 if character == "{" else -1
        self._scanned = len(self.arguments)
        return self._opened and not self._quoted and self._depth == 0


class ChatDraft(Draft):
    def __init__(self, origin: str, receipt: Receipt, tools: set[str]) -> None:
        super().__init__(origin, receipt)
        self._tools = tools
        self._text: list[str] = []
        self._reasoning: dict[str, list[str]] = {}  # by the field that it came in
        self._state: Json = {}
        self._calls: list[_Fragments] = []
        self._finish = ""
        self._refused = False

    def take(self, event: Json) -> str:
        text, usage = "", event.get("usage")
        if choices := objects_in(event, "choices"):
            choice = choices[0]
            usage = usage or choice.get("usage")
            self._finish = field_of(choice, "finish_reason", str) or self._finish
            if delta := field_of(choice, "delta", dict):
                text = self._take_delta(delta)
        elif "choices" not in event and not usage:
            self.saw_foreign_event = True
        if usage:
            self.take_usage(usage)
        return text

    def _take_delta(self, delta: Json) -> str:
        if text := field_of(delta, "content", str):
            self._text.append(text)
            self.wrote(text)
        if refusal := field_of(delta, "refusal", str):
            self._refused = True
            self._text.append(refusal)
            self.wrote(refusal)
        self._take_reasoning(delta)
        if delta.get("extra_content"):
            self._state["extra_content"] = delta["extra_content"]
        for fragment in objects_in(delta, "tool_calls"):
            self._take_fragment(fragment)
        return text + refusal

    def _take_reasoning(self, delta: Json) -> None:
        """A server may send the same reasoning in several fields. Each is kept, and only one is counted."""
        thought = ""
        for key in ("reasoning_content", "reasoning"):
            if delta.get(key) is not None:
                self._reasoning.setdefault(key, []).append(piece := field_of(delta, key, str))
                thought = thought or piece
        if delta.get("reasoning_details") is not None:
            details = objects_in(delta, "reasoning_details")
            self._state.setdefault("reasoning_details", []).extend(details)
            thought = thought or "".join(str(d.get("text") or d.get("summary") or d.get("data") or "") for d in details)
        if thought:
            self.wrote(thought)

    def _take_fragment(self, fragment: Json) -> None:
        function = field_of(fragment, "function", dict)
        name = field_of(function, "name", str)
        call = self._owner(fragment.get("index"), field_of(fragment, "id", str), name)
        if name and not call.name:
            call.name = name
            self.wrote(name)
        if arguments := function.get("arguments"):
            call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
            self.wrote(call.arguments[-1])
        if fragment.get("extra_content"):
            call.extra["extra_content"] = fragment["extra_content"]

    def _owner(self, index: object, id: str, name: str) -> _Fragments:
        """Servers repeat indexes, or omit them and ids. A new id, or a name after whole arguments, is a new call."""
        for call in reversed(self._calls):
            if index in (None, call.index) and (not id or call.id in (id, "")):
                if not (name and call.name and (name != call.name or call.is_whole())):
                    call.id = call.id or id
                    return call
                break
        self._calls.append(call := _Fragments(index, id))
        check_parts(len(self._calls))
        return call

    def read_usage(self, usage: Json) -> Reported:
        details = usage.get("prompt_tokens_details")
        return Reported(
            input=token_count(usage, "prompt_tokens"),
            output=token_count(usage, "completion_tokens"),
            total=token_count(usage, "total_tokens"),
            cached=token_count(details, "cached_tokens") or token_count(usage, "prompt_cache_hit_tokens"),
            cache_writes=token_count(details, "cache_write_tokens"),
            cost=reported_cost(usage),
        )

    def reply(self) -> ModelResponse:
        if self._finish in ("", "error", "insufficient_system_resource", "network_error"):
            raise self.unfinished()
        text = _THOUGHT.sub("", fix_surrogates("".join(self._text)), count=1)
        state: Json = {key: fix_surrogates("".join(pieces)) for key, pieces in self._reasoning.items()}
        state |= self._state
        calls: list[ToolCall] = []
        ids: set[str] = set()
        for parts in self._calls:
            calls.append(
                call := ToolCall.parse(None if parts.id in ids else parts.id, parts.name, "".join(parts.arguments))
            )
            ids.add(call.id)
            if parts.extra:
                state.setdefault("calls", {})[call.id] = parts.extra
        if not calls:
            text, calls = _calls_in(text, self._tools)
        refused = self._refused or self._finish in ("content_filter", "sensitive")
        return ModelResponse(
            text=text,
            calls=calls,
            stop="refusal" if refused else "cut" if self._finish in ("length", "max_tokens") else "end",
            origin=self.origin,
            opaque=state or None,
        )


def _calls_in(text: str, tools: set[str]) -> tuple[str, list[ToolCall]]:
    """Take out the calls that a server without a parser for its model's markup passed on as text."""
    prose, marked, position = [], [], 0
    # One pattern for a whole call would search to the end of the text again for each start that is never closed.
    while (start := _CALL_START.search(text, position)) and (end := _CALL_END.search(text, start.end())):
        prose.append(text[position : start.start()])
        marked.append(text[start.end() - 1 : end.start() + 1])
        position = end.end()
    calls = []
    for written in marked or [text.strip().removeprefix("```json").strip("`\n")]:
        try:
            call = json.loads(written, strict=False)
        except (ValueError, RecursionError):
            return text, []
        if not isinstance(call, dict) or not isinstance(name := call.get("name"), str) or name not in tools:
            return text, []
        calls.append(ToolCall.parse(None, name, call.get("arguments", call.get("parameters"))))
        check_parts(len(calls))
    return "".join([*prose, text[position:]]).strip() if marked else "", calls
