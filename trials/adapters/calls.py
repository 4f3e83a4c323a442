"""What every adapter needs around a call: its key and a time limit.

An adapter tries once. Retries are in `core.runs.calling`, which records each attempt.
"""

import os
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing
from typing import Any, TypeVar

from trials.adapters.network import without_password
from trials.core.errors import InputError, ServiceError
from trials.core.runs.calling import Caller, DaemonPool, Throttle
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.settings import Service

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


def model_caller(memory: MemorySettings, proxy: str | None) -> Caller:
    """The waits and the retries of a model or an embedder that a memory calls."""
    return Caller(memory.retries, Throttle(memory.concurrency), proxy and without_password(proxy))


def without_secret(text: str, secret: str | None) -> str:
    """Some servers repeat the key that they were sent."""
    return text.replace(secret, "[secret]") if secret and len(secret) >= SHORTEST_SECRET_IN_A_REPLY else text


def optional_text(value: Any, secret: str | None) -> str | None:
    return without_secret(value, secret) if isinstance(value, str) else None


def token_counts(taken_in: Any, given_out: Any) -> dict[str, int]:
    counts = {"input_tokens": taken_in, "output_tokens": given_out}
    return {name: count for name, count in counts.items() if isinstance(count, int) and 0 <= count < 2**53}


def usage_in(usage: Any) -> dict[str, int]:
    """The tokens in a server's `usage`, under OpenAI's names or under the bench's own.

    Some servers count cached input apart from the prompt, and some count thinking only in the total.
    """

    def count(counts: Any, *keys: str) -> int | None:
        found = (counts.get(key) for key in keys) if isinstance(counts, dict) else ()
        return next((value for value in found if type(value) is int and value >= 0), None)

    taken_in = count(usage, "prompt_tokens", "input_tokens")
    given_out = count(usage, "completion_tokens", "output_tokens")
    if taken_in is not None:
        cached = max(
            count(usage.get("prompt_tokens_details"), "cached_tokens") or 0,
            count(usage, "prompt_cache_hit_tokens") or 0,
        )
        taken_in += cached if cached > taken_in else 0  # Most servers include these, and then they cannot be more.
        taken_in += (count(usage, "cache_read_input_tokens") or 0) + (count(usage, "cache_creation_input_tokens") or 0)
        if (total := count(usage, "total_tokens")) is not None:
            given_out = max(given_out or 0, total - taken_in)
    return token_counts(taken_in, given_out)


def within(seconds: float, call: Callable[[], T]) -> T:
    """For a client whose own time-out is for each read, which a server that trickles would never reach."""
    with closing(DaemonPool(1)) as thread:
        return outcome_of(thread.submit(call), seconds)


def outcome_of(call: Future[T], seconds: float) -> T:
    if not wait([call], seconds).done:
        call.cancel()
        raise timed_out(seconds)
    return call.result()


def timed_out(seconds: float) -> ServiceError:
    return ServiceError("timeout", f"There was no whole reply in {seconds:g} second{'s' * (seconds != 1)}.")
