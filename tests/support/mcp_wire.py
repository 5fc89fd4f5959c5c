"""MCP servers that the SDK cannot play. `mcp_wire.py VERSION` serves that protocol version alone, on stdio."""

import json
import sys

MODERN = "2026-07-28"
BY_PATH = {"properties": {"kind": {"const": "file"}, "path": {"type": "string"}}, "required": ["kind", "path"]}
BY_URL = {"properties": {"kind": {"const": "page"}, "url": {"type": "string"}}, "required": ["kind", "url"]}
EITHER = {"type": "object", "oneOf": [BY_PATH, {"$ref": "#/$defs/ByUrl"}], "$defs": {"ByUrl": BY_URL}}
COUNTED = {"type": "object", "properties": {"count": {"type": "integer"}}}
TOOLS = [
    {"name": "attach", "inputSchema": EITHER},
    {"name": "give", "inputSchema": {"type": "object"}, "outputSchema": COUNTED},
]


def answer(request, version):
    """A tool gives back what its argument `reply` holds."""
    method, about = request["method"], {"capabilities": {"tools": {}}}
    fresh = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} if version == MODERN else {}
    if method == "initialize" and version == MODERN:
        versions = {"supported": [MODERN], "requested": request["params"]["protocolVersion"]}
        reply = {"error": {"code": -32022, "message": "Unsupported protocol version", "data": versions}}
    elif method == "initialize":
        reply = {"result": about | {"protocolVersion": version, "serverInfo": {"name": "wire", "version": "1"}}}
    elif method == "server/discover" and version == MODERN:
        reply = {"result": about | fresh | {"supportedVersions": [MODERN]}}
    elif method == "tools/list":
        reply = {"result": fresh | {"tools": TOOLS}}
    elif method == "tools/call":
        reply = request["params"]["arguments"]["reply"]
    else:
        raise ValueError(f"{method} is unknown")  # which ends a server on release 1.2 of the Python SDK too
    return {"jsonrpc": "2.0", "id": request["id"]} | reply


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(json.dumps(answer(request, sys.argv[1])), flush=True)
