"""An MCP server's tools, over stdio or streamable HTTP."""

import asyncio
import base64
import logging
import math
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

from pydantic_core import to_json

from jiuwen_bus.errors import TeamError, UsageError
from jiuwen_bus.extras import needs_extra
from jiuwen_bus.phrases import Phrase, as_phrase, phrase
from jiuwen_teammate.agent.loop_detector import AgentStuck
from jiuwen_teammate.agent.tool import Approver, Tool, TryAgain, legal_name
from jiuwen_teammate.agent.work import Work
from jiuwen_teammate.models.messages import Json, PicturePart
from jiuwen_teammate.tools.functions import run_outside

if TYPE_CHECKING:
    from mcp import Client, types

START_SECONDS = 30  # at least: a server's first start may install it
# The SDK gives a server a process group, but ends that only if the server will not exit. This ends it in any case.
_KILL_GROUP_AFTER = ["/bin/sh", "-c", '"$@"; kill -KILL -$$', "sh"] if os.name == "posix" else []
_REFUSED_AT_TOP = ("allOf", "anyOf", "oneOf", "enum", "not")  # by providers, and with them the whole request
_QUIET = logging.NullHandler()


class CannotStart(AgentStuck, TeamError):
    """A server did not start. This fails the task that needs it, or goes to the person if there is no task."""


@dataclass
class McpServer:
    name: str
    folder: Path
    seconds: float
    command: Sequence[str] | None = None
    url: str | None = None
    env: Sequence[str] = ()
    token_env: str | None = None
    approval: Approver | None = None
    repeatable: bool = False
    scopes: frozenset[str] = frozenset()
    _connections: list["_Connection"] = field(default_factory=list, init=False)  # the last takes new calls
    _tools: list[Tool] | None = field(default=None, init=False)

    async def tools(self) -> Sequence[Tool]:
        if self._tools is None:
            self._tools = [self._as_tool(listed) for listed in (await self._connect()).listed.values()]
        return self._tools

    async def close(self) -> None:
        for connection in self._connections:
            connection.scope.cancel()
        if self._connections:
            await asyncio.wait([connection.task for connection in self._connections])

    async def _connect(self) -> "_Connection":
        with needs_extra("mcp", phrase("tool_hosts.mcp_purpose", name=self.name)):
            import mcp  # noqa: F401
        if not (self._connections and self._connections[-1].usable):
            for old in self._connections:
                old.retire()
            self._connections = [*(old for old in self._connections if not old.task.done()), _Connection(self)]
        connection = self._connections[-1]
        await connection.settled.wait()
        if not connection.client:
            raise CannotStart("tool_hosts.mcp_unavailable", name=self.name, cause=connection.fault)
        return connection

    def _as_tool(self, listed: "types.Tool") -> Tool:
        async def run(work: Work, arguments: Json) -> str:
            return await run_outside(work, self._call(work, listed.name, arguments))

        return Tool(
            legal_name(f"{self.name}__{listed.name}"),
            listed.description or listed.title or listed.name,
            lambda: _plain_object(listed.input_schema),
            run,
            repeatable=self.repeatable,
            concurrent=self.repeatable and not self.approval,
            approval=self.approval,
            scopes=self.scopes,
            check=partial(_checked, listed.input_schema),
        )

    async def _call(self, work: Work, name: str, arguments: Json) -> str:
        from mcp.shared.exceptions import SessionNotFoundError

        try:
            result = await (await self._connect()).call(name, arguments)
        except SessionNotFoundError:  # the server was restarted, and has not run the call
            result = await (await self._connect()).call(name, arguments)
        for part in result.content:
            if part.type == "image":
                _keep_picture(work, part)
        text = "\n".join(map(_as_text, result.content))
        if result.structured_content is not None and not any(p.type == "text" and p.text for p in result.content):
            text = f"{to_json(result.structured_content).decode()}\n{text}".strip()
        if result.is_error:
            raise TryAgain(f"The tool failed: {text}")
        return text


class _Connection:
    """One run of a server. It has a task of its own, as the SDK must be left by the task that entered it."""

    def __init__(self, server: McpServer) -> None:
        import anyio

        logging.getLogger("mcp").addHandler(_QUIET)  # else a server's stray line prints a traceback
        self._server, self._calls, self._retired = server, 0, False
        self._has_exited: Callable[[], bool] = lambda: False
        self.client: Client | None = None
        self.listed: dict[str, types.Tool] = {}
        seconds = max(server.seconds, START_SECONDS)
        self.fault = phrase("tool_hosts.mcp_silent", seconds=seconds)
        self.settled = asyncio.Event()
        # The SDK ends the process under anyio's cancellation. asyncio's own can cut that short.
        self.scope = anyio.CancelScope(deadline=anyio.current_time() + seconds)
        self.task = asyncio.create_task(self._keep())

    @property
    def usable(self) -> bool:
        return not (self._retired or self.task.done() or (self.client and self._has_exited()))

    def retire(self) -> None:
        """Take no new calls, and end after those under way."""
        self._retired = True
        if not self._calls:
            self.scope.cancel()

    async def call(self, name: str, arguments: Json) -> "types.CallToolResult":
        from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

        self._calls += 1
        try:
            async with asyncio.timeout(self._server.seconds):
                return await self._call_in_session(name, arguments)
        except (TimeoutError, ConnectionError, ConnectionClosedError, SessionNotFoundError) as error:
            self._retired = True
            if isinstance(error, SessionNotFoundError):
                raise
            late = f"the server gave no answer in {self._server.seconds:g} seconds"
            cause = late if isinstance(error, TimeoutError) else "the connection to the server was lost"
            raise TryAgain(f"Outcome unknown: {cause}. The next call connects anew.") from None
        finally:
            self._calls -= 1
            if self._retired:
                self.retire()

    async def _call_in_session(self, name: str, arguments: Json) -> "types.CallToolResult":
        """Many servers answer 400, and not 404, for a session that they have forgotten. The SDK hides the status."""
        from mcp.shared.exceptions import MCPError, SessionNotFoundError

        assert self.client
        try:
            return await self.client.call_tool(name, arguments)
        except MCPError as error:
            if self._server.url and not isinstance(error, SessionNotFoundError):
                try:
                    await self.client.list_tools(cache_mode="bypass")
                except MCPError:
                    raise ConnectionError from error
            raise

    async def _keep(self) -> None:
        with tempfile.TemporaryFile("w+", errors="replace") as stderr:
            try:
                with self.scope:
                    async with AsyncExitStack() as stack:
                        client = await self._handshake(stack, stderr)
                        await self._list(client)
                        self.client, self.scope.deadline = client, math.inf
                        self.settled.set()
                        await asyncio.Event().wait()
            except Exception as error:
                self.fault = self._explained(error, stderr)
            finally:
                self.settled.set()

    async def _handshake(self, stack: AsyncExitStack, stderr: IO[str]) -> "Client":
        """The old handshake comes first: the new one, `server/discover`, crashes some servers that do not know it."""
        from mcp.shared.exceptions import ConnectionClosedError, MCPError

        try:
            return await stack.enter_async_context(await self._client(stack, stderr, "legacy"))
        except Exception as error:
            if not isinstance(cause := _first(error), MCPError) or isinstance(cause, ConnectionClosedError):
                raise
        await stack.aclose()
        return await stack.enter_async_context(await self._client(stack, stderr, "auto"))

    async def _client(self, stack: AsyncExitStack, stderr: IO[str], mode: str) -> "Client":
        from anyio.streams.memory import MemoryObjectReceiveStream
        from mcp import Client, StdioServerParameters, stdio_client
        from mcp.client.oauth import BearerAuth

        # A result that strays from its schema is still a result: reported as a failure, the call would be repeated.
        server, client = self._server, partial(Client, mode=mode, validate_tool_results=False)
        if not server.command:
            auth = BearerAuth(_variable(server.token_env)) if server.token_env else None
            return client(server.url or "", auth=auth, keep_open_on_network_error=True)
        program, *arguments = *_KILL_GROUP_AFTER, *server.command
        env = {name: _variable(name) for name in server.env}  # the SDK adds PATH, HOME and the like
        parameters = StdioServerParameters(command=program, args=arguments, env=env, cwd=server.folder)
        streams = await stack.enter_async_context(stdio_client(parameters, stderr))  # type: ignore[arg-type]
        if isinstance(output := streams[0], MemoryObjectReceiveStream):
            self._has_exited = lambda: not output.statistics().open_send_streams
        return client(nullcontext(streams))

    async def _list(self, client: "Client") -> None:
        cursors: list[str | None] = []
        cursor = None
        while cursor not in cursors:  # the last page leads to None again
            cursors.append(cursor)
            page = await client.list_tools(cursor=cursor)
            self.listed |= {tool.name: tool for tool in page.tools}
            cursor = page.next_cursor or None

    def _explained(self, error: BaseException, stderr: IO[str]) -> Phrase:
        """Say why the server did not start, with the last line that it wrote to stderr."""
        error = _first(error)
        if isinstance(error, UsageError):
            return error.phrase
        cause = as_phrase(self._excerpt(str(error) or type(error).__name__))
        stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - 10_000))
        if lines := re.findall(r"(?m)^.*\w.*$", stderr.read()):  # a traceback may end with a rule
            cause = phrase("tool_hosts.mcp_said", cause=cause, line=self._excerpt(lines[-1]))
        if self._server.url:  # the SDK does not tell the HTTP status
            cause = phrase("tool_hosts.mcp_check_address", cause=cause)
        return cause

    def _excerpt(self, text: str) -> str:
        """Return one short line without the values of the server's variables, since the cause is kept in the log."""
        for name in filter(None, [*self._server.env, self._server.token_env]):
            text = text.replace(os.environ.get(name) or f"${name}", f"${name}")
        return " ".join(text.split())[:400]


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _plain_object(schema: Json) -> Json:
    """Merge the schema's alternatives into one object. The server checks how the properties may be combined."""
    parts = [schema, *(part for word in ("allOf", "anyOf", "oneOf") for part in schema.get(word, []))]
    named = {f"#/{key}/{name}": part for key in ("$defs", "definitions") for name, part in schema.get(key, {}).items()}
    forms: dict[str, list[Json]] = {}
    for part in (part for part in parts if isinstance(part, dict)):  # `true` is a schema too
        for name, form in (named.get(part.get("$ref", ""), {}) | part).get("properties", {}).items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    properties = {name: {"anyOf": found} if found[1:] else found[0] for name, found in forms.items()}
    rest = {word: value for word, value in schema.items() if word not in _REFUSED_AT_TOP}
    return rest | {"type": "object", "properties": properties}


def _checked(schema: Json, arguments: Json) -> Json:
    """Check the arguments, fetching no reference. A schema that cannot be applied leaves the check to the server."""
    from jsonschema import Draft202012Validator, exceptions, validators
    from referencing import Registry

    try:
        validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        fault = exceptions.best_match(validator.iter_errors(arguments))
    except Exception:
        return arguments
    if fault:
        raise TryAgain(f"Wrong arguments ({fault.json_path}: {fault.message[:300]}).")
    return arguments


def _variable(name: str) -> str:
    if name not in os.environ:
        raise UsageError("tool_hosts.variable_unset", name=name)
    return os.environ[name]


def _keep_picture(work: Work, image: "types.ImageContent") -> None:
    """Store a picture with the call's step. One that is not Base64 is left out, and the call still counts as done."""
    with suppress(ValueError):
        blob = work.live.log.blobs.put(base64.b64decode(image.data))
        work.pictures.append(PicturePart(blob=blob, media_type=image.mime_type))


def _as_text(part: "types.ContentBlock") -> str:
    if part.type == "text":
        return part.text
    if part.type == "resource_link":
        return f"{part.name}: {part.uri}"
    if part.type == "resource":
        return getattr(part.resource, "text", f"({part.resource.uri} is not text, and is not shown)")
    return f"({part.mime_type} is not text, and is not shown)"
