"""The Web API and Socket Mode."""

import html
import json
import re

from aiohttp import web

from parts import until
from platforms.stand_in import Posted, StandIn


class Slack(StandIn):
    name, rate = "slack", (20, 20)  # one a second, with short bursts
    secrets = {"SLACK_BOT_TOKEN": "xoxb-slack-secret", "SLACK_APP_TOKEN": "xapp-slack-secret"}
    owner, stranger, private, group = "U1001", "U1002", "D1", "C1"

    def __init__(self):
        super().__init__()
        self._tickets, self._uploads = set(), {}
        self.addresses = 0  # apps.connections.open is in Tier 1: about one call a minute

    def routes(self):
        return [
            web.get("/link/{ticket}", self._link),
            web.get("/files/{key}", self._file),
            web.post("/upload/{key}", self._upload),
            web.route("*", "/{method}", self._call),
        ]

    async def write(self, text, *, chat=private, sender=owner, mention=False, file=None, id=None):
        text = "<@UBOT> " * mention + html.escape(text, quote=False)
        event = {"type": "message", "ts": (id := id or f"1.{self.number()}"), "channel": chat, "user": sender}
        event |= {"text": text, "channel_type": "im" if chat.startswith("D") else "channel"}
        if file:
            self.stored[id] = file[1]
            shared = {"name": file[0], "size": len(file[1]), "url_private": f"{self.url}/files/{id}"}
            event |= {"subtype": "file_share", "files": [shared]}
        for kind in ["message", *["app_mention"] * mention]:  # a mention comes as both
            await self.deliver("events_api", {"event_id": f"Ev{self.number()}", "event": event | {"type": kind}})
        return id

    async def deliver(self, kind, payload):
        [socket], envelope = await self.connected(), f"envelope{self.number()}"
        await socket.send_json({"type": kind, "envelope_id": envelope, "payload": payload})
        await until(lambda: envelope in self.acknowledged)

    async def _link(self, request):
        self._tickets.remove(request.match_info["ticket"])  # an address is good for one connection
        socket = await self.accept(request)
        await socket.send_json({"type": "hello"})
        async for frame in socket:
            self.acknowledged.add(frame.json()["envelope_id"])
        return socket

    def _is_from(self, request, variable):
        return request.headers.get("Authorization") == f"Bearer {self.secrets[variable]}"

    async def _file(self, request):
        if not self._is_from(request, "SLACK_BOT_TOKEN"):
            raise web.HTTPFound("/signin")
        return web.Response(body=self.stored[request.match_info["key"]])

    async def _upload(self, request):
        self._uploads[request.match_info["key"]].append(await request.read())
        return web.Response(text="OK")

    async def _call(self, request):
        method = request.match_info["method"]
        if not self._is_from(request, "SLACK_APP_TOKEN" if method == "apps.connections.open" else "SLACK_BOT_TOKEN"):
            return web.json_response({"ok": False, "error": "invalid_auth"})
        sent = await request.json() if request.content_type == "application/json" else await request.post()
        given, result = {**request.query, **sent}, {}
        if method == "auth.test":
            result = {"user_id": "UBOT"}
        elif method == "apps.connections.open":
            self.addresses += 1
            self._tickets.add(ticket := str(self.number()))
            result = {"url": f"{self.url.replace('http', 'ws')}/link/{ticket}"}
        elif method == "files.getUploadURLExternal":
            self._uploads[key := f"F{self.number()}"] = [given["filename"]]
            result = {"file_id": key, "upload_url": f"{self.url}/upload/{key}"}
        elif method == "files.completeUploadExternal":
            result = {"files": (files := json.loads(given["files"]))}
            self.posted[files[0]["id"]] = Posted(given["channel_id"], file=tuple(self._uploads[files[0]["id"]]))
        elif await self.must_wait(given["channel"], given["text"]):
            return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers={"Retry-After": "1"})
        else:
            result = self.errors.pop(0) if self.errors else self._post(given)
        return web.json_response({"ok": "error" not in result} | result)

    def _post(self, given):
        parts = [part for block in given["blocks"] for part in block["elements"]]
        texts = [[element.get("text", element.get("url")) for element in part["elements"]] for part in parts]
        text, id = "".join(map("".join, texts)), given.get("ts") or f"2.{self.number()}"
        if max(len(text), len(given["text"])) > 4000 or len(given["blocks"]) > 50 or not all(map(all, texts)):
            self.refused.append(text)
            return {"error": "invalid_blocks"}
        self.pings += re.findall(r"<[!@#].*?>", given["text"])
        self.pings += [e for part in parts for e in part["elements"] if e["type"] not in ("text", "link")]
        code = ["".join(t) for t, part in zip(texts, parts, strict=True) if part["type"] == "rich_text_preformatted"]
        self.posted[id] = Posted(given["channel"], text, code, edits=self.posted[id].edits + 1 if "ts" in given else 0)
        return {"ts": id}
