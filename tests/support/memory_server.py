"""A small memory system behind the HTTP contract, with faults that can be switched on."""

import json
import random
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MemoryServer(ThreadingHTTPServer):
    """Without a `fault` it returns the queried projects' records, as the ledger orders them.

    With `retell`, a function from a message to an item or None, it gives items in place of keys.
    Set `tamper` to a function from a search's reply to what is sent in its place, which may be bytes.
    """

    daemon_threads = True
    request_queue_size = 512

    def __init__(self, fault=None, port=0, *, retell=None, seconds=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault = fault
        self.retell = retell
        self.seconds = seconds
        self.tamper = lambda reply: reply
        self.spaces = {}
        self.bodies = []
        self.calls = []
        self.most_at_once = 0
        self._at_once = 0
        self._counting = threading.Lock()
        self.dice = random.Random(1)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)

    def settings(self, **more):
        return {"kind": "http", "base_url": self.url} | more

    def sent_to(self, route):
        return [body for called, body in self.calls if called == route]

    @contextmanager
    def counted(self):
        with self._counting:
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            yield
        finally:
            with self._counting:
                self._at_once -= 1

    def add(self, space, messages):
        self.spaces.setdefault(space, []).extend(messages)

    def search(self, space, decisions, **_):
        if self.fault == "late" and len(self.bodies) == 2:
            return {"keys": []}
        if self.fault == "shared":
            found = [message for messages in self.spaces.values() for message in messages]
        else:
            found = _relevant(self.spaces[space], decisions)
        if self.fault == "random":
            found = self.dice.sample(found, len(found))
        if self.retell:
            return self.tamper({"items": list(filter(None, map(self.retell, found)))})
        return self.tamper({"keys": [message["key"] for message in found]})

    def delete(self, space):
        self.spaces.pop(space, None)


def _relevant(messages, decisions):
    """A recall question has no decisions, and gets everything."""
    if not decisions:
        return messages
    projects = {decision["project"] for decision in decisions}
    if "speaker" in messages[0]:
        return [message for message in reversed(messages) if any(name in message["text"] for name in projects)]
    found = [m for m in messages if m["type"] in ("policy", "decision", "note") and projects & {*m["scope"]}]
    return sorted(found, key=lambda m: (m["type"] == "note", -m["effective_at"]))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        route = self.path[1:]
        server.bodies.append(body.decode())
        server.calls.append((route, json.loads(body)))
        while server.fault == "hang":
            time.sleep(0.1)
        down = server.fault == "down"
        with server.counted():
            reply = {"error": "The index is down."} if down else getattr(server, route)(**json.loads(body))
            time.sleep(server.seconds)
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        with suppress(ConnectionError):
            self.send_response(503 if down else 200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass
