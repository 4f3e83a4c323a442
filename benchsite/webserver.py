"""A gunicorn worker that serves with waitress.

Waitress receives a whole request before a thread gets it, and sends the reply after the thread has moved on.
So an idle or slow client costs a socket and perhaps a temporary file, and never a thread.
"""

import os
import socket
import sys
from typing import Any

from gunicorn.workers.base import Worker
from waitress import wasyncore
from waitress.adjustments import Adjustments
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.server import TcpWSGIServer
from waitress.task import ThreadedTaskDispatcher

from trials.web.request_sizes import moves_a_file, size_refusal

_SILENCE_SECONDS = 120
_FILE_THREADS = 2
_MOST_WAITING = 8
_SETTINGS = {
    "threads": 4,
    "connection_limit": 2000,
    "channel_timeout": _SILENCE_SECONDS,
    "recv_bytes": 256 * 1024,
    "max_request_header_size": 64 * 1024,
    # Only a chunked body can reach this limit. `size_refusal` stops any other first.
    "max_request_body_size": 1024**3 + 1024**2,
    # No limit, since past this mark a thread would wait for its client.
    "outbuf_high_watermark": sys.maxsize,
    # Django's settings decide whether a proxy is trusted.
    "clear_untrusted_proxy_headers": False,
    "log_socket_errors": False,
    "server_name": "localhost",
}


class _Request(HTTPRequestParser):  # type: ignore[misc]
    content_length: int

    def parse_header(self, header_plus: bytes) -> None:
        super().parse_header(header_plus)
        # Disable keep-alive. Kept connections pile up on the process that accepted them, while the others stand idle.
        self.headers["CONNECTION"] = "close"
        if size_refusal(self.path, self.headers.get("CONTENT_TYPE", ""), self.content_length):
            # Pass on only the headers, so that Django writes the refusal.
            self.body_rcv = None
            self.content_length = 0
            self.expect_continue = False


class _Connection(HTTPChannel):  # type: ignore[misc]
    parser_class = _Request


class _Server(TcpWSGIServer):  # type: ignore[misc]
    """Files are read and written on threads of their own, so that no answer waits in line behind an export."""

    channel_class = _Connection

    def __init__(self, application: Any, listener: socket.socket, sockets: dict[int, Any]) -> None:
        address = (listener.family, listener.type, listener.proto, listener.getsockname())
        super().__init__(
            application, sockets, _sock=listener, adj=Adjustments(**_SETTINGS), sockinfo=address, bind_socket=False
        )
        self._file_threads = ThreadedTaskDispatcher()
        self._file_threads.set_thread_count(_FILE_THREADS)

    def add_task(self, connection: _Connection) -> None:
        request = connection.requests[0]
        is_file = not request.error and moves_a_file(request.path, request.content_length)
        (self._file_threads if is_file else self.task_dispatcher).add_task(connection)

    def readable(self) -> bool:
        """Leave new connections in the kernel's queue while requests are waiting. Each poll looks at every open one."""
        return bool(super().readable()) and len(self.task_dispatcher.queue) < _MOST_WAITING

    def is_replying(self) -> bool:
        return any(connection.requests or connection.total_outbufs_len for connection in self.active_channels.values())


class BufferingWorker(Worker):  # type: ignore[misc]
    def run(self) -> None:
        listener = self.sockets[0].sock
        if sys.platform == "linux":
            # Waitress drops a client that sends nothing. This makes the kernel drop one that reads nothing.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _SILENCE_SECONDS * 1000)
        sockets: dict[int, Any] = {}
        server = _Server(self.wsgi, listener, sockets)
        while self.alive and self.ppid == os.getppid():
            self._poll(sockets)
        server.accepting = False
        while server.is_replying() and self.ppid == os.getppid():  # Gunicorn ends this after `graceful_timeout`.
            self._poll(sockets)

    def _poll(self, sockets: dict[int, Any]) -> None:
        self.notify()
        wasyncore.loop(timeout=0.25, use_poll=True, map=sockets, count=1)
