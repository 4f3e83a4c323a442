"""What every adapter needs around a call: its key and a time limit.

An adapter tries once. Retries are in `core.runs.calling`, which records each attempt.
"""

import os
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing
from typing import Any, TypeVar

from trials.core.errors import InputError, ServiceError
from trials.core.runs.settings import Service
from trials.core.runs.threads import DaemonPool

T = TypeVar("T")

# A shorter key, such as "none" for a local server, is likelier to be an ordinary word of a reply.
SHORTEST_SECRET_IN_A_REPLY = 8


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
    return text.replace(secret, "[secret]") if secret and len(secret) >= SHORTEST_SECRET_IN_A_REPLY else text


def optional_text(value: Any, secret: str | None) -> str | None:
    return without_secret(value, secret) if isinstance(value, str) else None


def token_counts(taken_in: Any, given_out: Any) -> dict[str, int]:
    counts = {"input_tokens": taken_in, "output_tokens": given_out}
    return {name: count for name, count in counts.items() if isinstance(count, int) and 0 <= count < 2**53}


def within(seconds: float, call: Callable[[], T]) -> T:
    """For a client whose own time-out is for each read, which a server that trickles would never reach."""
    with closing(DaemonPool(1)) as thread:
        return outcome_of(thread.submit(call), seconds)


def outcome_of(call: Future[T], seconds: float) -> T:
    if not wait([call], seconds).done:
        call.cancel()
        raise ServiceError("timeout", f"There was no whole reply in {seconds:g} seconds.")
    return call.result()
