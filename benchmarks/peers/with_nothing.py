"""No framework, no storage and no retries: what the server and the harness themselves cost."""

import json
import os

import aiohttp

from contest import SYSTEM, compete, dataflow, write
from rig.workloads import MODEL

PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}, "content": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "write_file", "parameters": PARAMETERS}}]


async def build(order, closing):
    session = await closing.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"

    async def run_task(task, prompt):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": prompt}]
        while True:
            async with session.post(url, json={"model": MODEL, "messages": messages, "tools": TOOLS}) as response:
                messages.append(message := (await response.json())["choices"][0]["message"])
            if not message.get("tool_calls"):
                return message["content"]
            for call in message["tool_calls"]:
                output = write(**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})

    return lambda: dataflow(order, run_task)


compete(build)
