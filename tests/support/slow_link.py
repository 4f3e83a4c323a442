"""Proxies between a browser and a bench, which make the network slow or cut it."""

import gzip
import http.client
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Sent(NamedTuple):
    """One form that reached the bench."""

    request: tuple
    status: int
    location: str | None
    content: bytes
    had_an_effect: bool


class SlowLink(ThreadingHTTPServer):
    """Delays the replies to forms, and notes what each form did.

    `state` returns all that a form might change. Requests take turns, so that each change has one cause.
    """

    daemon_threads = True

    def __init__(self, port, state=lambda: None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.latency = 0.3
        self.forms = []
        self.turn = threading.Lock()
        self._port = port
        self._state = state
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)

    def handle_error(self, request, address):
        """A browser hangs up on the first of two clicks."""

    def forward(self, method, path, body, headers):
        is_a_form = method == "POST" and (b"csrfmiddlewaretoken" in body or "Idempotency-Key" in headers)
        with self.turn:
            before = is_a_form and self._state()
            reply, content = self._ask(method, path, body, headers)
            if is_a_form:
                location = reply.getheader("Location") or reply.getheader("HX-Redirect")
                changed = self._state() != before
                page = gzip.decompress(content) if reply.getheader("Content-Encoding") else content
                self.forms.append(Sent((method, path, body, headers), reply.status, location, page, changed))
        if is_a_form:
            time.sleep(self.latency)
        return reply, content

    def _ask(self, method, path, body, headers):
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)
        connection.request(method, path, body, headers)
        reply = connection.getresponse()
        return reply, reply.read()


class PoorLink(SlowLink):
    """Delays every request. While `loses` is "requests" or "replies", it drops those of each POST."""

    loses = None

    def forward(self, method, path, body, headers):
        loses = self.loses if method == "POST" else None
        time.sleep(self.latency / 2)
        if loses == "requests":
            raise ConnectionError
        answered = self._ask(method, path, body, headers)
        time.sleep(self.latency / 2)
        if loses == "replies":
            raise ConnectionError
        return answered


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply, content = self.server.forward(self.command, self.path, body, dict(self.headers))
        with suppress(ConnectionError):
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = relay
