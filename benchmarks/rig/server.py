"""The scripted model, as a process on a free port of loopback. It prints its address.

It does less for a request than `jiuwen_team.testing`, so that a benchmark times the client.
"""

import asyncio
import json
import re
import time
from collections import Counter, defaultdict

from aiohttp import web

from rig import given, planned
from rig.wire import encode

_MARKS = re.compile(rb"RUN=\w+;(?:[A-Z_]+=\w+;)*")
_TASK_MARKS = re.compile(rb"RUN=\w+;TASK=\w+;(?:[A-Z_]+=\w+;)*")


class Server:
    def __init__(self) -> None:
        self._calls: dict[str, list[dict]] = defaultdict(list)
        self._requests: Counter[tuple[str, str]] = Counter()
        self._latest: dict[str, bytes] = {}  # by kind

    async def chat(self, request: web.Request) -> web.StreamResponse:
        start, raw = time.time(), await request.read()
        body = json.loads(raw)
        found = _TASK_MARKS.search(raw) or _MARKS.search(raw)
        marks = dict(re.findall(r"(\w+)=(\w+);", found[0].decode()))
        run, task = key = marks["RUN"], marks.get("TASK", "")
        reply = (planned if "PLAN" in marks else given).reply(marks, body, raw, self._requests[key])
        self._requests[key] += 1
        self._latest[reply.kind] = raw
        stream = bool(body.get("stream"))
        data = encode(reply, body["model"], len(raw), stream)
        if reply.seconds:
            await asyncio.sleep(start + reply.seconds - time.time())
        delivered = bool(request.transport and not request.transport.is_closing())
        noted = {"task": task, "kind": reply.kind, "size": len(raw), "delivered": delivered}
        self._calls[run].append(noted | {"start": start, "end": time.time()})
        if reply.fault.isdigit():
            error = {"error": {"message": "Scripted", "type": "server_error"}}
            headers = {"Retry-After": "1"} if reply.fault == "429" else {}
            return web.json_response(error, status=int(reply.fault), headers=headers)
        kind = "text/event-stream" if stream else "application/json"
        if not reply.fault.startswith("cut"):
            return web.Response(body=data, content_type=kind)
        response = web.StreamResponse(headers={"Content-Type": kind})
        response.content_length = None if stream else len(data)
        await response.prepare(request)
        await response.write(data[: len(data) // 2])
        await asyncio.sleep(0.02)
        request.transport.abort()
        return response

    async def calls(self, request: web.Request) -> web.Response:
        calls = self._calls[request.match_info["run"]]
        while len(calls) < int(request.match_info["least"]):
            await asyncio.sleep(0.002)
        return web.json_response(calls)

    async def latest(self, request: web.Request) -> web.Response:
        return web.Response(body=self._latest[request.match_info["kind"]])

    async def serve(self) -> None:
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/v1/chat/completions", self.chat)
        app.router.add_get("/calls/{run}/{least}", self.calls)
        app.router.add_get("/latest/{kind}", self.latest)
        await (runner := web.AppRunner(app, access_log=None)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
        print(f"http://127.0.0.1:{runner.addresses[0][1]}", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(Server().serve())
