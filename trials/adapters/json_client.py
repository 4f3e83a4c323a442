"""Posts JSON to one server, over connections that many threads share."""

import time
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, NamedTuple
from urllib.parse import unquote

import urllib3

from trials.adapters.calls import ErrorMap, as_service_error, secret_of, timed_out, trusted_certificates
from trials.core.errors import ServiceError
from trials.core.formats import jsontext
from trials.core.runs.settings import MAX_CONCURRENCY, Service

MAX_REPLY_BYTES = 16 * 1024**2
URLLIB3_ERRORS: ErrorMap = {
    urllib3.exceptions.NewConnectionError: "connection",  # First, since it is a subclass of `TimeoutError`.
    urllib3.exceptions.TimeoutError: "timeout",
    urllib3.exceptions.ProtocolError: "connection",
    urllib3.exceptions.ProxyError: "connection",
    urllib3.exceptions.SSLError: "connection",
}

_PIECE_BYTES = 64 * 1024
# Follow redirects, but retry nothing. urllib3 drops the API key when a redirect leads to another host.
_REDIRECTS_ONLY = urllib3.Retry(
    total=None,
    connect=False,
    read=False,
    other=0,
    redirect=3,
    raise_on_redirect=False,
    respect_retry_after_header=False,
)


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    data: bytes


class JsonClient:
    def __init__(self, settings: Service, proxy: str | None = None, secret: str | None = None) -> None:
        self.secret = secret or secret_of(settings)
        self._base_url = (settings.base_url or "").rstrip("/")
        self._timeout = settings.timeout
        self._headers = {"Content-Type": "application/json", "User-Agent": f"revbench/{version('revbench')}"}
        if self.secret:
            self._headers["Authorization"] = f"Bearer {self.secret}"
        with as_service_error(self.secret, URLLIB3_ERRORS):
            self._pool = _pool(proxy)

    def post(self, route: str, body: Any) -> Reply:
        """Post `body` as JSON, and return the reply whatever its status."""
        with as_service_error(self.secret, URLLIB3_ERRORS):
            try:
                return self._exchange(f"{self._base_url}/{route}", jsontext.encode(body))
            except (urllib3.exceptions.ReadTimeoutError, TimeoutError):
                raise timed_out(self._timeout) from None

    def _exchange(self, url: str, body: bytes) -> Reply:
        deadline = time.monotonic() + self._timeout
        try:
            reply = self._pool.urlopen(
                "POST",
                url,
                body=body,
                headers=self._headers,
                timeout=urllib3.Timeout(total=self._timeout),
                retries=_REDIRECTS_ONLY,
                preload_content=False,
            )
        except urllib3.exceptions.MaxRetryError as error:
            raise error.reason or error from None
        try:
            return Reply(reply.status, reply.headers, _read_body(reply, deadline))
        except Exception:
            reply.close()
            raise
        finally:
            reply.release_conn()


def _read_body(reply: urllib3.BaseHTTPResponse, deadline: float) -> bytes:
    """Read the body by a deadline. A socket's time-out is per read, so it never fires if the server trickles."""
    data = bytearray()
    while (seconds_left := deadline - time.monotonic()) > 0:
        if socket := getattr(reply.connection, "sock", None):
            socket.settimeout(seconds_left)
        if not (piece := reply.read1(_PIECE_BYTES)):
            return bytes(data)
        data += piece
        if len(data) > MAX_REPLY_BYTES:
            raise ServiceError("bad_reply", "The reply is over the limit of 16 MiB.")
    raise TimeoutError


def _pool(proxy: str | None) -> urllib3.PoolManager:
    options: dict[str, Any] = {"maxsize": MAX_CONCURRENCY, "ssl_context": trusted_certificates()}
    if proxy is None:
        return urllib3.PoolManager(**options)
    address = urllib3.util.parse_url(proxy)
    credentials = urllib3.make_headers(proxy_basic_auth=unquote(address.auth or "") or None)
    return urllib3.ProxyManager(address._replace(auth=None).url, proxy_headers=credentials, **options)
