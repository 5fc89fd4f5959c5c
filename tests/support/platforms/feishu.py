"""The open API and the long connection."""

import json
import re
import secrets

from aiohttp import web

from parts import until
from platforms.stand_in import Posted, StandIn


def _frame(**fields):
    from lark_oapi.ws.pb.pbbp2_pb2 import Frame  # the SDK takes seconds to load, which other tests need not wait for

    return Frame(**fields)


class Feishu(StandIn):
    name, rate = "feishu", (5, 1)
    owner, stranger, private, group = "ou_1001", "ou_1002", "oc_private", "oc_group"

    def __init__(self):
        super().__init__()
        # The SDK keeps tokens by app id for as long as the process lives.
        self.secrets = {"FEISHU_APP_ID": f"cli_{secrets.token_hex(4)}", "FEISHU_APP_SECRET": "feishu-secret"}
        self._cards, self._uuids = set(), {}
        self.token, self.token_errors = "t-first", []
        self.lost_replies = 0  # so many of the next messages are posted, but answered by a gateway's error

    def routes(self):
        return [
            web.post("/open-apis/auth/v3/tenant_access_token/internal", self._token),
            web.post("/callback/ws/endpoint", self._endpoint),
            web.get("/link", self._link),
            web.route("*", "/open-apis/{path:.*}", self._call),
        ]

    async def write(self, text, *, chat=private, sender=owner, mention=False, file=None, id=None):
        id = id or f"om_{self.number()}"
        if file:  # a file is a message of its own
            self.stored[id] = file[1]
            await self.deliver(id, "file", {"file_key": id, "file_name": file[0]}, chat, sender)
        if text:
            content = {"text": "@_user_1 " * mention + text}
            await self.deliver(id + "t" * bool(file), "text", content, chat, sender, mention)
        return id

    async def deliver(self, id, kind, content, chat=private, sender=owner, mention=False):
        message = {"message_id": id, "chat_id": chat, "message_type": kind, "content": json.dumps(content)}
        message["chat_type"] = "group" if chat == self.group else "p2p"
        message["mentions"] = [{"key": "@_user_1", "id": {"open_id": "ou_bot"}, "name": "Jiuwen"}] * mention
        [socket], event = await self.connected(), str(self.number())
        payload = {
            "schema": "2.0",
            "header": {"event_id": event, "event_type": "im.message.receive_v1"},
            "event": {"sender": {"sender_id": {"open_id": sender}, "sender_type": "user"}, "message": message},
        }
        headers = {"type": "event", "message_id": event, "trace_id": event, "sum": "1", "seq": "0"}
        frame = _frame(SeqID=int(event), LogID=0, service=1, method=1, payload=json.dumps(payload).encode())
        for key, value in headers.items():
            frame.headers.add(key=key, value=value)
        await socket.send_bytes(frame.SerializeToString())
        await until(lambda: int(event) in self.acknowledged)

    async def _token(self, request):
        given = await request.json()
        if [given["app_id"], given["app_secret"]] != list(self.secrets.values()):
            return web.json_response({"code": 10014, "msg": "app secret invalid"})
        if self.token_errors:
            return web.json_response(self.token_errors.pop(0))
        return web.json_response({"code": 0, "tenant_access_token": self.token, "expire": 7200})

    async def _endpoint(self, request):
        address = f"{self.url.replace('http', 'ws')}/link?device_id=1&service_id=1"
        return web.json_response({"code": 0, "data": {"URL": address}})

    async def _link(self, request):
        async for message in (socket := await self.accept(request)):
            (frame := _frame()).ParseFromString(message.data)
            if frame.method == 1:
                self.acknowledged.add(frame.SeqID)
        return socket

    def _error(self, code, reason):
        self.refused.append(reason)
        return web.json_response({"code": code, "msg": reason}, status=400)

    async def _call(self, request):
        path = request.match_info["path"]
        if request.headers["Authorization"] != f"Bearer {self.token}":
            return web.json_response({"code": 99991663, "msg": "invalid access token"}, status=400)
        if path == "bot/v3/info":
            return web.json_response({"code": 0, "bot": {"open_id": "ou_bot"}})
        if "/resources/" in path:
            return web.Response(body=self.stored[path.rpartition("/")[2]])
        if path == "im/v1/files":
            form = await request.post()
            if not 0 < len(data := form["file"].file.read()) <= 30 * 2**20:
                return self._error(234006, "the file is empty or too large")
            self.stored[key := f"file_{self.number()}"] = (form["file_name"], data)
            return web.json_response({"code": 0, "data": {"file_key": key}})
        return await self._message(request, path.removeprefix("im/v1/messages").lstrip("/"))

    async def _message(self, request, edited):
        given, id = await request.json(), edited or f"om_{self.number()}"
        if uuid := given.get("uuid"):  # one message at most for each
            id = self._uuids.setdefault(uuid[:50], id)
        chat = self.posted[id].chat if edited else given["receive_id"]
        kind, content = given.get("msg_type", "interactive"), json.loads(given["content"])
        if await self.must_wait(chat, given["content"]):
            limited = {"code": 99991400, "msg": "request trigger frequency limit"}
            return web.json_response(limited, status=429, headers={"x-ogw-ratelimit-reset": "1"})
        if self.errors:
            return web.json_response(self.errors.pop(0), status=400)
        if len(await request.read()) > 30_000:
            return self._error(230025, "the message is too long")
        if kind == "file":
            self.posted[id] = Posted(chat, file=self.stored[content["file_key"]])
        elif kind == "post":
            elements = [element for paragraph in content["zh_cn"]["content"] for element in paragraph]
            self.pings += [element for element in elements if element["tag"] not in ("text", "a", "code_block")]
            code = [element["text"] for element in elements if element["tag"] == "code_block"]
            self.posted[id] = Posted(chat, "".join(element["text"] for element in elements), code)
        elif kind == "interactive":
            if edited and not (id in self._cards and content["config"]["update_multi"]):
                return self._error(230001, "only a shared card can be updated")
            texts = [element["text"] for element in content["elements"]]
            if len(re.findall(r"\n\|[-| :]+\|\n", text := "".join(part["content"] for part in texts))) > 5:
                return self._error(230099, "card table number over limit")
            self.pings += [part for part in texts if part["tag"] != "plain_text"]
            self._cards |= {id} if content["config"]["update_multi"] else set()
            self.posted[id] = Posted(chat, text, edits=self.posted[id].edits + 1 if edited else 0)
        else:
            return self._error(230001, "unknown type")
        if self.lost_replies:
            self.lost_replies -= 1
            return web.Response(status=504, text="Gateway Timeout")
        return web.json_response({"code": 0, "data": {"message_id": id}})
