"""Turns whatever went wrong with a call into a `ServiceError`, whose message is safe to store."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz

from trials.adapters.calls import SHORTEST_SECRET_IN_A_REPLY
from trials.core.errors import FailureKind, ServiceError, spelled_out

_MOST_CHARACTERS = 400
# OpenAI sends it with a 429, but waiting never helps.
_NO_QUOTA = "insufficient_quota"
# OpenAI and Groq say this of one request that is larger than a minute's allowance, so no wait lets it through.
_TOO_LARGE = re.compile("request too large|must be reduced", re.IGNORECASE)
_KIND_BY_STATUS: dict[int, FailureKind] = {402: "no_quota", 408: "timeout", 429: "rate_limited"}


def refusal(
    status: int, message: str, headers: Mapping[str, str], secret: str | None, advice: str = ""
) -> ServiceError:
    """For a reply whose status is an error's. `message` holds the reply's body."""
    kind = _KIND_BY_STATUS.get(status, "server_error" if status >= 500 else "rejected")
    if _NO_QUOTA in message:
        kind = "no_quota"
    elif status in (413, 429) and _TOO_LARGE.search(message):
        kind = "too_large"
    return ServiceError(kind, f"{storable(message, secret)} {advice}".strip(), _seconds_to_wait(headers))


@contextmanager
def as_service_error(secret: str | None) -> Iterator[None]:
    """For whatever a client raises."""
    try:
        yield
    except ServiceError:
        raise
    except (Exception, SystemExit) as error:  # A plug-in may call sys.exit.
        message = f"{type(error).__name__}: {error}"
        status = getattr(error, "status", None)
        if not isinstance(status, int) or status < 400:
            raise ServiceError(_kind_of(error), storable(message, secret)) from None
        if _NO_QUOTA in str(getattr(error, "body", "")):  # A client may leave the code out of its message.
            message = f"{_NO_QUOTA}: {message}"
        raise refusal(status, message, getattr(error, "headers", None) or {}, secret) from None


def storable(message: str, secret: str | None) -> str:
    message = " ".join(message.split()).replace("\\/", "/")  # JSON may escape a slash in a key.
    # A client may have cut its message short in the middle of the key.
    for length in range(len(secret or ""), min(len(secret or "x"), SHORTEST_SECRET_IN_A_REPLY) - 1, -1):
        message = message.replace((secret or "")[:length], "[secret]")
    return spelled_out(message[:_MOST_CHARACTERS]).replace("\x00", " ")


def _kind_of(error: BaseException) -> FailureKind:
    # The clients share no base classes, but they name their errors alike.
    lineage = " ".join(kind.__name__ for kind in type(error).__mro__)
    if "Timeout" in lineage and "NewConnection" not in lineage:  # urllib3's refused connection is a kind of time-out.
        return "timeout"
    on_the_way = ("Connect", "OSError", "Payload", "Protocol", "Proxy", "SSL")
    return "connection" if any(word in lineage for word in on_the_way) else "bad_reply"


def _seconds_to_wait(headers: Mapping[str, str]) -> float | None:
    """A server may give milliseconds, seconds or a date. Every client's headers ignore case."""
    for name, in_a_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if 0 < (seconds := float(headers.get(name, "")) / in_a_second) < math.inf:
                return seconds
    with suppress(ValueError, OverflowError):
        if (date := parsedate_tz(headers.get("retry-after"))) and (seconds := mktime_tz(date) - time.time()) > 0:
            return seconds
    return None
