"""A chat server that takes a set time over each reply, and so little CPU that it disturbs no measurement.

It runs in a process of its own. The model's name is its delay in seconds.
It is also an HTTP memory that answers at once.
"""

import asyncio
import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import requests
from aiohttp import web

from tests.support.service import free_port, wait_for

REPLY = {
    "id": "stand-in",
    "object": "chat.completion",
    "created": 0,
    "model": "stand-in",
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": ""}}],
    "usage": {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13},
}


class StandIn:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}/v1"

    def answer_with(self, text):
        requests.put(f"{self.url}/answer", json=text, timeout=10).raise_for_status()

    def seen(self):
        """Since it was last asked: how many calls, the most at once, and how many are under way now."""
        with suppress(requests.ConnectionError):
            return requests.get(f"{self.url}/seen", timeout=10).json()


@contextmanager
def stand_in():
    port = free_port()
    with subprocess.Popen([sys.executable, "-m", __name__, str(port)]) as process:
        try:
            wait_for(StandIn(port).seen)
            yield StandIn(port)
        finally:
            process.kill()


def serve(port):
    seen = {"calls": 0, "most": 0, "now": 0, "first": None, "last": None}

    async def complete(request):
        body = await request.json()
        delay = float(body["model"])
        seen["calls"] += 1
        seen["now"] += 1
        seen["most"] = max(seen["most"], seen["now"])
        seen["first"] = seen["first"] or time.time()
        await asyncio.sleep(delay)
        seen["now"] -= 1
        seen["last"] = time.time()
        if body.get("tool_choice") != "auto":
            return web.json_response(REPLY)
        # It uses every search, on words of the question.
        words = re.findall(r"[A-Za-z]{4,}", body["messages"][1]["content"])
        call = {"name": "search", "arguments": json.dumps({"query": words[len(body["messages"]) // 2 % len(words)]})}
        message = {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": call}]}
        return web.json_response(REPLY | {"choices": [{"finish_reason": "tool_calls", "message": message}]})

    async def set_answer(request):
        REPLY["choices"][0]["message"]["content"] = await request.json()
        return web.Response()

    async def report(request):
        reply = web.json_response(seen)
        seen.update(calls=0, most=0, first=None)
        return reply

    keys = {}

    async def as_a_memory(request):
        body = await request.json()
        route = request.match_info["route"]
        if route == "add":
            keys.setdefault(body["space"], []).extend(message["key"] for message in body["messages"])
        if route == "search":
            return web.json_response({"keys": keys[body["space"]][len(body["query"]) % 40 :: 40]})
        return web.json_response({})

    server = web.Application(client_max_size=2**26)
    server.add_routes(
        [web.post("/v1/chat/completions", complete), web.put("/v1/answer", set_answer), web.get("/v1/seen", report)]
    )
    server.router.add_post("/v1/{route:add|search|delete}", as_a_memory)
    web.run_app(server, host="127.0.0.1", port=port, print=None, access_log=None, backlog=1024)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
