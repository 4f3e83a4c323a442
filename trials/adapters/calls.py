"""What every adapter needs around a call: proxy and TLS settings, its key, a time limit, and errors safe to store.

An adapter tries a call once. Retries are in `core.runs.calling`, which records each attempt.
"""

import math
import os
import re
import ssl
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from ipaddress import ip_address
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import truststore

from trials.core.errors import FailureKind, InputError, ServiceError, spelled_out
from trials.core.runs.calling import Caller, DaemonPool, Throttle
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.settings import Service

T = TypeVar("T")

# A shorter key, such as "none" for a local server, is not redacted from replies, since it may be an ordinary word.
_MIN_SECRET_CHARS = 8
_MAX_MESSAGE_CHARS = 400
# OpenAI sends this code with a 429, but waiting never helps.
_NO_QUOTA = "insufficient_quota"
# OpenAI and Groq say this when one request exceeds a minute's allowance, so no wait lets it through.
_TOO_LARGE = re.compile("request too large|must be reduced", re.IGNORECASE)
_KIND_BY_STATUS: dict[int, FailureKind] = {402: "no_quota", 408: "timeout", 429: "rate_limited"}


def proxy_for(url: str) -> str | None:
    """Return the proxy that the environment names for this URL. A call to this machine never uses one.

    The proxy and the trusted certificates are the only connection settings that the environment may choose.
    """
    address = urlsplit(url)
    if is_this_machine(address.hostname or "") or proxy_bypass(address.netloc):
        return None
    proxies = getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if not proxy:
        return None
    scheme, has_scheme, _ = proxy.partition("://")
    if has_scheme and scheme.lower() not in ("http", "https"):
        variable = f"{address.scheme.upper()}_PROXY" if proxies.get(address.scheme) else "ALL_PROXY"
        raise InputError(
            f"{variable} names a {'SOCKS' if 'socks' in scheme.lower() else 'non-HTTP'} proxy, which the bench cannot "
            f"use. Give an HTTP proxy, unset it, or add {address.hostname} to NO_PROXY."
        )
    return proxy if has_scheme else f"http://{proxy}"


def without_password(proxy: str) -> str:
    """Return the proxy's host and port alone, as a trace records them."""
    return proxy.partition("://")[2].rpartition("@")[2].rstrip("/")


def is_this_machine(host: str) -> bool:
    with suppress(ValueError):
        address = ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host.rstrip(".").rpartition(".")[2] == "localhost"


@cache
def trusted_certificates() -> ssl.SSLContext:
    """Return an SSL context that trusts the system's certificates."""
    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def secret_of(service: Service) -> str | None:
    """Return the service's API key from the environment, or None if it names no variable."""
    if service.api_key_env is None:
        return None
    secret = os.environ.get(service.api_key_env, "").strip()
    if not secret:
        raise InputError(f"The environment variable {service.api_key_env} is not set.")
    if not (secret.isascii() and secret.isprintable()):
        raise InputError(f"The environment variable {service.api_key_env} holds characters that no key has.")
    return secret


def model_caller(memory: MemorySettings, proxy: str | None) -> Caller:
    """Return the `Caller` that throttles and retries a memory's calls to its model or embedder."""
    return Caller(memory.retries, Throttle(memory.concurrency), proxy and without_password(proxy))


def without_secret(text: str, secret: str | None) -> str:
    """Redact the API key, since some servers repeat the one that they were sent."""
    return text.replace(secret, "[secret]") if secret and len(secret) >= _MIN_SECRET_CHARS else text


def optional_text(value: Any, secret: str | None) -> str | None:
    return without_secret(value, secret) if isinstance(value, str) else None


def token_counts(inputs: Any, outputs: Any) -> dict[str, int]:
    counts = {"input_tokens": inputs, "output_tokens": outputs}
    return {name: count for name, count in counts.items() if isinstance(count, int) and 0 <= count < 2**53}


def usage_in(usage: Any) -> dict[str, int]:
    """Return the token counts in a server's `usage`, which may have OpenAI's field names or the bench's own.

    Some servers count cached input apart from the prompt, and some count thinking only in the total.
    """

    def count(counts: Any, *keys: str) -> int | None:
        found = (counts.get(key) for key in keys) if isinstance(counts, dict) else ()
        return next((value for value in found if type(value) is int and value >= 0), None)

    inputs = count(usage, "prompt_tokens", "input_tokens")
    outputs = count(usage, "completion_tokens", "output_tokens")
    if inputs is not None:
        cached = max(
            count(usage.get("prompt_tokens_details"), "cached_tokens") or 0,
            count(usage, "prompt_cache_hit_tokens") or 0,
        )
        inputs += cached if cached > inputs else 0  # Most servers include cached tokens in the prompt's count.
        inputs += (count(usage, "cache_read_input_tokens") or 0) + (count(usage, "cache_creation_input_tokens") or 0)
        if (total := count(usage, "total_tokens")) is not None:
            outputs = max(outputs or 0, total - inputs)
    return token_counts(inputs, outputs)


def call_with_timeout(seconds: float, call: Callable[[], T]) -> T:
    """Run `call` with an overall time limit. A client's per-read time-out never fires if the server trickles."""
    with closing(DaemonPool(1)) as thread:
        return result_within(thread.submit(call), seconds)


def result_within(call: Future[T], seconds: float) -> T:
    """Return the future's result, or cancel it and raise a time-out after `seconds`."""
    if not wait([call], seconds).done:
        call.cancel()
        raise timed_out(seconds)
    return call.result()


def timed_out(seconds: float) -> ServiceError:
    return ServiceError("timeout", f"There was no whole reply in {seconds:g} second{'s' * (seconds != 1)}.")


def status_error(
    status: int, message: str, headers: Mapping[str, str], secret: str | None, advice: str = ""
) -> ServiceError:
    """Return the `ServiceError` for a reply with an error status. `message` holds the reply's body."""
    kind = _KIND_BY_STATUS.get(status, "server_error" if status >= 500 else "rejected")
    if _NO_QUOTA in message:
        kind = "no_quota"
    elif status in (413, 429) and _TOO_LARGE.search(message):
        kind = "too_large"
    return ServiceError(kind, f"{storable(message, secret)} {advice}".strip(), _seconds_to_wait(headers))


class ErrorReply(NamedTuple):
    """The HTTP reply that a client's exception holds."""

    status: int | None
    headers: Mapping[str, str] | None
    body: object = ""


# Maps a client's exception classes to a kind of failure, or to a function that extracts the reply. The first class
# that matches wins. A class of an optional package is given as "module.Class", and is never imported.
ErrorMap = Mapping[type[Exception] | str, FailureKind | Callable[[Any], ErrorReply]]

HTTPX_PACKAGES = ("httpx", "httpx2")
_HTTPX_CONNECTION_ERRORS = ("ConnectError", "ProtocolError", "ProxyError", "UnsupportedProtocol")
# These SDKs come from one generator, so their exceptions have the same names.
MODEL_SDKS = ("openai", "anthropic", "groq", "together")
# The errors of code that chooses its own client: Mem0, or a third-party memory.
COMMON_CLIENT_ERRORS: ErrorMap = {
    "requests.Timeout": "timeout",
    **{f"{sdk}.APITimeoutError": "timeout" for sdk in MODEL_SDKS},
    **{f"{sdk}.APIConnectionError": "connection" for sdk in MODEL_SDKS},
    **{f"{package}.TimeoutException": "timeout" for package in HTTPX_PACKAGES},
    **{f"{package}.{name}": "connection" for package in HTTPX_PACKAGES for name in _HTTPX_CONNECTION_ERRORS},
}


@contextmanager
def as_service_error(secret: str | None, errors: ErrorMap | None = None) -> Iterator[None]:
    """Turn whatever a client raises into a `ServiceError`. An exception of no known class is a bad reply."""
    try:
        yield
    except ServiceError:
        raise
    except (Exception, SystemExit) as error:  # A plug-in may call sys.exit.
        raise _to_service_error(
            error, {TimeoutError: "timeout", **(errors or {}), OSError: "connection"}, secret
        ) from None


def _to_service_error(error: BaseException, errors: ErrorMap, secret: str | None) -> ServiceError:
    message = f"{type(error).__name__}: {error}"
    for meaning in (meaning for known, meaning in errors.items() if _is_instance(error, known)):
        if isinstance(meaning, str):
            return ServiceError(meaning, storable(message, secret))
        status, headers, body = meaning(error)
        if status and status >= 400:
            if _NO_QUOTA in str(body):  # A client may leave the code out of its message.
                message = f"{_NO_QUOTA}: {message}"
            return status_error(status, message, headers or {}, secret)
    return ServiceError("bad_reply", storable(message, secret))


def _is_instance(error: BaseException, known: type[Exception] | str) -> bool:
    if not isinstance(known, str):
        return isinstance(error, known)
    module, _, name = known.rpartition(".")
    return isinstance(error, getattr(sys.modules.get(module), name, ()))  # A module that is not loaded raised nothing.


def storable(message: str, secret: str | None) -> str:
    """Make an error message safe to store: one short line, with the API key redacted."""
    message = " ".join(message.split()).replace("\\/", "/")  # JSON may escape a slash in a key.
    # A client may have cut its message short in the middle of the key.
    for length in range(len(secret or ""), min(len(secret or "x"), _MIN_SECRET_CHARS) - 1, -1):
        message = message.replace((secret or "")[:length], "[secret]")
    return spelled_out(message[:_MAX_MESSAGE_CHARS]).replace("\x00", " ")


def _seconds_to_wait(headers: Mapping[str, str]) -> float | None:
    """Parse Retry-After, which may be milliseconds, seconds or a date. Every client's headers ignore case."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if 0 < (seconds := float(headers.get(name, "")) / per_second) < math.inf:
                return seconds
    with suppress(ValueError, OverflowError):
        if (date := parsedate_tz(headers.get("retry-after"))) and (seconds := mktime_tz(date) - time.time()) > 0:
            return seconds
    return None
