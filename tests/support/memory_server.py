"""A small memory system behind the HTTP contract, with faults that can be switched on."""

import json
import random
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MemoryServer(ThreadingHTTPServer):
    """Without a `fault` it returns the queried projects' records, as the ledger orders them."""

    def __init__(self, fault=None, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault = fault
        self.spaces = {}
        self.bodies = []
        self.dice = random.Random(1)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)

    def add(self, space, messages):
        self.spaces[space] = messages

    def search(self, space, decisions, **_):
        projects = {decision["project"] for decision in decisions}
        if self.fault == "late" and len(self.bodies) == 2:
            return {"keys": []}
        if self.fault == "shared":
            return {"keys": [message["key"] for messages in self.spaces.values() for message in messages]}
        found = [
            m for m in self.spaces[space] if m["type"] in ("policy", "decision", "note") and projects & {*m["scope"]}
        ]
        keys = [m["key"] for m in sorted(found, key=lambda m: (m["type"] == "note", -m["effective_at"]))]
        return {"keys": self.dice.sample(keys, len(keys)) if self.fault == "random" else keys}

    def delete(self, space):
        del self.spaces[space]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.bodies.append(body.decode())
        while self.server.fault == "hang":
            time.sleep(0.1)
        down = self.server.fault == "down"
        reply = json.dumps({} if down else getattr(self.server, self.path[1:])(**json.loads(body))).encode()
        self.send_response(503 if down else 200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *arguments):
        pass
