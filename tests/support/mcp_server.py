"""An MCP server for the tests: `mcp_server.py` on stdio, or `mcp_server.py PORT TOKEN` on streamable HTTP."""

import os
import subprocess
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ListToolsResult
from starlette.responses import Response


class Paged(MCPServer):
    async def _handle_list_tools(self, ctx, params):
        tools, start = await self.list_tools(), int((params and params.cursor) or 0)
        return ListToolsResult(
            tools=tools[start : start + 3], next_cursor=str(start + 3) if tools[start + 3 :] else None
        )


server = Paged("test", log_level="CRITICAL")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def about() -> str:
    return f"pid {os.getpid()} in {Path.cwd()} with {dict(os.environ)}"


@server.tool()
def refuse() -> str:
    raise ToolError("not on Sundays")


@server.tool()
def picture():
    return ["A dot:", Image(data=b"dot", format="png")]


@server.tool()
async def wait_for(path: str) -> str:
    Path("waiting").touch()
    while not Path(path).exists():
        await anyio.sleep(0.01)
    return "it came"


@server.tool()
def die() -> str:
    if len(sys.argv) == 1:
        Path("orphan").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
    os._exit(1)


def add_named(name):
    server.add_tool(lambda: f"this is {name}", name=name, description=f"Called {name}")


for name in ("查询", "计算", "a.b", "a/b", "read_file", "x" * 100, "b__add"):
    add_named(name)

with Path("pids").open("a") as pids:
    print(os.getpid(), file=pids)

if len(sys.argv) == 1:
    print("A banner that is not JSON", flush=True)
    server.run()
else:
    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        allowed = scope["type"] != "http" or (b"authorization", f"Bearer {sys.argv[2]}".encode()) in scope["headers"]
        await (app if allowed else Response(status_code=401))(scope, receive, send)

    uvicorn.run(guarded, host="127.0.0.1", port=int(sys.argv[1]), log_level="critical")
