"""Connections that hold on to a bench and do nothing."""

import socket
from contextlib import ExitStack, contextmanager


@contextmanager
def stalled(port, count, head=""):
    """Each sends `head`, and then neither sends nor reads. Yields the sockets."""
    with ExitStack() as stack:
        connections = [stack.enter_context(socket.socket()) for _ in range(count)]
        for connection in connections:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            connection.settimeout(300)
            connection.connect(("127.0.0.1", port))
            connection.sendall(head.encode())
        yield connections


def upload(token, route="corpora/", length=400_000):
    return _head("POST", route, token) + f"Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n{{"


def download(token, route):
    return _head("GET", route, token) + "\r\n"


def _head(method, route, token):
    return f"{method} /api/v1/{route} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token}\r\n"
