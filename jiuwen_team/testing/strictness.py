"""The requests that real providers refuse."""

import json
import re
from collections.abc import Iterator, Mapping

from jiuwen_team.testing.script import Ask


def faults_of(ask: Ask, issued: Mapping[str, str]) -> Iterator[str]:
    """Yield the rules that a request breaks. `issued` maps the id of each call made here to its reasoning state."""
    if not ask.messages or ask.messages[-1].role == "assistant":
        yield "the history is empty, or ends with the assistant"
    if json.dumps(ask.body).count('"cache_control"') > 4:
        yield "more than four cache marks"
    if ask.api == "messages" and not ask.body.get("max_tokens"):
        yield "max_tokens is required"
    for name in [*ask.tools, *(call.name for message in ask.messages for call in message.calls)]:
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name):
            yield f"illegal tool name {name!r}"
    owed: list[str] = []
    for message in ask.messages:
        if message.role == "tool":
            if message.answers not in owed:
                yield f"a result without its call: {message.answers}"
            owed = [id for id in owed if id != message.answers]
            continue
        if owed:
            yield f"calls without their results: {owed}"
        if message.role == "system":
            yield "a system message after the first place"
        if not (message.text.strip() or message.calls):
            yield f"an empty {message.role} message"
        owed = [call.id for call in message.calls]
        if message.reasoning != issued.get("".join(owed[:1]), issued.get(message.reasoning, "")):
            yield f"reasoning state is missing, altered or another provider's: {message.reasoning!r}"
        for call in message.calls:
            try:
                json.loads(call.arguments)
            except ValueError:
                yield f"arguments that are not JSON: {call.arguments[:80]}"
    if owed:
        yield f"calls without their results: {owed}"
