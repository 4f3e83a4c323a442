"""Count failed sign-ins and dead links, for django-axes."""

from ipaddress import ip_address
from typing import Any

from axes.attempts import get_cool_off_threshold
from axes.handlers.database import AxesDatabaseHandler
from axes.models import AccessAttempt
from django.conf import settings
from django.db.models import QuerySet, Sum
from django.http import HttpRequest

from trials.models.accounts import fold_name

# Dead links are counted under a name that no account can have.
LINK_USERNAME = "(a link)"
# One account from any address, or one address on any account, may fail this many times as often as one such pair.
_WIDER_LIMIT_FACTOR = 5


class Handler(AxesDatabaseHandler):  # type: ignore[misc]
    def get_failures(self, request: Any, credentials: dict[str, Any] | None = None) -> int:
        recent = AccessAttempt.objects.filter(attempt_time__gte=get_cool_off_threshold(request))
        name = attempted_name(request, credentials)
        at_address = _capped_failures(recent.filter(ip_address=request.axes_ip_address))
        on_account = 0 if name == LINK_USERNAME else _capped_failures(recent.filter(username=name))
        on_pair = int(super().get_failures(request, credentials))
        return max(on_pair, at_address // _WIDER_LIMIT_FACTOR, on_account // _WIDER_LIMIT_FACTOR)


def _capped_failures(attempts: QuerySet[Any]) -> int:
    """Sum the failures, capped for each name and address, so that one person's typos cannot lock out an office."""
    pairs = attempts.values("username", "ip_address").annotate(failures=Sum("failures_since_start"))
    return sum(min(pair["failures"], settings.AXES_FAILURE_LIMIT) for pair in pairs)


def client_address(request: HttpRequest) -> str | None:
    """Return the client's IP address. Behind a proxy that is the last forwarded one, which the proxy itself saw."""
    forwarded = request.headers.get("X-Forwarded-For", "") if settings.BEHIND_PROXY else ""
    try:
        return str(ip_address(forwarded.rpartition(",")[2].strip().partition("%")[0]))
    except ValueError:
        return request.META.get("REMOTE_ADDR")


def attempted_name(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    """Return the username, folded so that a respelling is no new try, and cut to fit the table of attempts."""
    name = str((credentials or request.POST).get("username", ""))[:1000]
    return fold_name(name).replace("\x00", "")[:200]
