"""What every adapter needs around a call: its key, a time limit, and an error that is safe to store.

An adapter tries once. Retries are in `core.runs.pipeline`, which records each attempt.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from threading import Thread
from typing import Any, TypeVar

from trials.core.errors import FailureKind, InputError, ServiceError
from trials.core.runs.settings import Service
from trials.core.surrogates import spelled_out

T = TypeVar("T")

# A shorter key, such as "none" for a local server, is likelier to be an ordinary word of a reply.
_SHORTEST_SECRET_IN_A_REPLY = 8


def secret_of(service: Service) -> str | None:
    if service.api_key_env is None:
        return None
    secret = os.environ.get(service.api_key_env, "").strip()
    if not secret:
        raise InputError(f"The environment variable {service.api_key_env} is not set.")
    if not (secret.isascii() and secret.isprintable()):
        raise InputError(f"The environment variable {service.api_key_env} holds characters that no key has.")
    return secret


def without_secret(text: str, secret: str | None) -> str:
    """Some servers repeat the key that they were sent."""
    return text.replace(secret, "[secret]") if secret and len(secret) >= _SHORTEST_SECRET_IN_A_REPLY else text


def optional_text(value: Any, secret: str | None) -> str | None:
    return without_secret(value, secret) if isinstance(value, str) else None


def token_counts(taken_in: Any, given_out: Any) -> dict[str, int]:
    counts = {"input_tokens": taken_in, "output_tokens": given_out}
    return {name: count for name, count in counts.items() if isinstance(count, int) and 0 <= count < 2**53}


@contextmanager
def as_service_error(secret: str | None) -> Iterator[None]:
    """Whatever a client raises becomes a `ServiceError` whose message is safe to store."""
    try:
        yield
    except ServiceError:
        raise
    except Exception as error:
        message = " ".join(f"{type(error).__name__}: {error}".split())
        # A client may have cut its message short in the middle of the key.
        for length in range(len(secret or ""), min(len(secret or "x"), _SHORTEST_SECRET_IN_A_REPLY) - 1, -1):
            message = message.replace((secret or "")[:length], "[secret]")
        storable = spelled_out(message[:400]).replace("\x00", " ")
        raise ServiceError(_kind_of(error), storable) from None


def in_background(call: Callable[[], T]) -> Future[T]:
    """A daemon thread, unlike an executor's, lets Ctrl-C end the process without waiting for a slow model."""
    outcome = Future[T]()

    def work() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=work, daemon=True).start()
    return outcome


def within(seconds: float, call: Callable[[], T]) -> T:
    """A client's own time-out is for each read, so a server that trickles would never reach it."""
    outcome = in_background(call)
    if not wait([outcome], seconds).done:
        raise ServiceError("timeout", f"There was no whole reply in {seconds:g} seconds.")
    return outcome.result()


def _kind_of(error: Exception) -> FailureKind:
    status = getattr(error, "status_code", None) or getattr(error, "status", None)
    if isinstance(status, int) and status >= 400:
        return "rate_limited" if status == 429 else "server_error" if status >= 500 else "rejected"
    # The three clients share no base classes, but they name their errors alike.
    lineage = " ".join(kind.__name__ for kind in type(error).__mro__)
    if "Timeout" in lineage:
        return "timeout"
    return "connection" if any(word in lineage for word in ("Connect", "OSError", "Payload")) else "bad_reply"
