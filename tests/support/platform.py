"""A stand-in for a crowd platform, on loopback. It fills in the address as Prolific does, and notes who comes back."""

import threading
from html import escape
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class Platform:
    def __init__(self):
        # What the coordinator pasted.
        self.study_address = ""
        # Each person's completion codes.
        self.returned = {}
        platform = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                address = urlsplit(self.path)
                query = dict(parse_qsl(address.query))
                self.send_response(200)
                self.send_header("Content-Type", "text/html")
                if "person" in query:
                    self.send_header("Set-Cookie", f"person={query['person']}; Path=/platform")
                self.end_headers()
                if "person" in query:
                    self.wfile.write(platform.offer(query["person"]).encode())
                elif "cc" in query:
                    person = SimpleCookie(self.headers["Cookie"])["person"].value
                    platform.returned.setdefault(person, []).append(query["cc"])
                    self.wfile.write(b"<h1>Submission received</h1>")

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/platform"

    def offer(self, person):
        address = self.study_address.replace("{{%PROLIFIC_PID%}}", person)
        address = address.replace("{{%SESSION_ID%}}", f"visit{person}")
        return f'<a href="{escape(address)}">Take part</a>'

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
