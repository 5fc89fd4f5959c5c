"""The Bot API."""

import asyncio
import json
import re
from contextlib import suppress

from aiohttp import web

from parts import until
from platforms.stand_in import Posted, StandIn

BOT = {"id": 7, "is_bot": True, "first_name": "Jiuwen", "username": "jiuwen_bot"}


class Telegram(StandIn):
    name, rate = "telegram", (20, 20)  # one a second, with short bursts
    secrets = {"TELEGRAM_BOT_TOKEN": "7:telegram-secret"}
    owner, stranger, private, group = "1001", "1002", "1001", "-500"

    def __init__(self):
        super().__init__()
        self._updates, self._broken = [], False
        self.offset = None
        self.patience = 60  # seconds after which a poll ends, whatever it asked for

    def routes(self):
        return [web.post("/bot{token}/{method}", self._call), web.get("/file/bot{token}/{key}", self._file)]

    async def write(
        self, text, *, chat=private, sender=owner, mention=False, file=None, id=None, update=None, entities=()
    ):
        message = self._message(id := id or self.number(), chat)
        message["from"] = {"id": int(sender), "is_bot": False, "first_name": "Ada"}
        if mention:
            text = re.sub(r"^(/\w+)", r"\1@Jiuwen_bot", text) if text.startswith("/") else f"@jiuwen_bot {text}"
        message["caption" if file else "text"] = text
        message["caption_entities" if file else "entities"] = entities
        if file:
            self.stored[key := f"file{id}"] = file[1]
            document = {"file_id": key, "file_unique_id": key, "file_name": file[0], "file_size": len(file[1])}
            message["document"] = document
        self._updates.append({"update_id": (update := update or 1000 + self.number()), "message": message})
        await until(lambda: update in self.acknowledged)
        return id

    async def hang_up(self):
        self._broken = True
        await until(lambda: not self._broken)

    def _message(self, id, chat):
        kind = "supergroup" if chat.startswith("-") else "private"
        return {"message_id": id, "date": 1, "chat": {"id": int(chat), "type": kind}}

    def _error(self, status, description, **more):
        self.refused += [description] * (status == 400)
        return web.json_response({"ok": False, "error_code": status, "description": description} | more, status=status)

    async def _file(self, request):
        return web.Response(body=self.stored[request.match_info["key"]])

    async def _call(self, request):
        if request.match_info["token"] != self.secrets["TELEGRAM_BOT_TOKEN"]:
            return self._error(401, "Unauthorized")
        method, form = request.match_info["method"], await request.post()
        if method == "getMe":
            result, self.connections = BOT, self.connections + 1
        elif method == "getUpdates":
            result = await self._poll(request, int(form.get("offset", 0)), int(form["timeout"]))
        elif method == "getFile":
            if len(self.stored[key := form["file_id"]]) > 20_000_000:
                return self._error(400, "Bad Request: file is too big")
            result = {"file_id": key, "file_unique_id": key, "file_path": key}
        else:
            result = await self._post(method, form)
        return result if isinstance(result, web.Response) else web.json_response({"ok": True, "result": result})

    async def _poll(self, request, offset, seconds):
        self.offset = offset
        self.acknowledged |= {update["update_id"] for update in self._updates if update["update_id"] < offset}
        self._updates = [update for update in self._updates if update["update_id"] >= offset]
        with suppress(asyncio.TimeoutError):
            await until(lambda: self._updates or self._broken, min(seconds, self.patience))
        if self._broken:
            self._broken = False
            request.transport.close()
        return [update for update in self._updates if update["update_id"] >= offset]

    async def _post(self, method, form):
        chat, text = form["chat_id"], form.get("text", "")
        if chat in self.blocked:
            return self._error(403, "Forbidden: bot was blocked by the user")
        if await self.must_wait(chat, text):
            return self._error(429, "Too Many Requests: retry after 1", parameters={"retry_after": 1})
        id = int(form.get("message_id") or self.number())
        if method == "sendDocument":
            if not 0 < len(data := form["document"].file.read()) <= 50_000_000:
                return self._error(400, "Bad Request: the file is empty or too big")
            self.posted[id] = Posted(chat, file=(form["document"].filename, data))
            return self._message(id, chat)
        units, entities = text.encode("utf-16-le"), json.loads(form.get("entities", "[]"))
        if not text.strip() or len(units) > 2 * 4096:
            return self._error(400, "Bad Request: message is empty or too long")
        if len(entities) > 100 or any(2 * (e["offset"] + e["length"]) > len(units) for e in entities):
            return self._error(400, "Bad Request: can't parse entities")
        if method == "editMessageText" and self.posted[id].text == text:
            return self._error(400, "Bad Request: message is not modified")
        prose, code = bytearray(units), []
        for entity in entities:
            place = slice(2 * entity["offset"], 2 * (entity["offset"] + entity["length"]))
            code += [units[place].decode("utf-16-le")] * (entity["type"] == "pre")
            if entity["type"] in ("code", "pre"):
                prose[place] = " ".encode("utf-16-le") * entity["length"]
        self.pings += re.findall(r"(?<!\w)@\w+", prose.decode("utf-16-le")) + [text] * ("parse_mode" in form)
        self.posted[id] = Posted(chat, text, code, edits=self.posted[id].edits + 1 if id in self.posted else 0)
        return self._message(id, chat)
