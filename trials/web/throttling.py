"""Counts failed sign-ins and dead links, for django-axes."""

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
A_LINK = "(a link)"
# An account alone, or an address alone, may fail this many times as often as the two together.
_ALONE = 5


class Handler(AxesDatabaseHandler):  # type: ignore[misc]
    def get_failures(self, request: Any, credentials: dict[str, Any] | None = None) -> int:
        recent = AccessAttempt.objects.filter(attempt_time__gte=get_cool_off_threshold(request))
        name = attempted_name(request, credentials)
        at_address = _spread(recent.filter(ip_address=request.axes_ip_address))
        on_account = 0 if name == A_LINK else _spread(recent.filter(username=name))
        return max(int(super().get_failures(request, credentials)), at_address // _ALONE, on_account // _ALONE)


def _spread(attempts: QuerySet[Any]) -> int:
    """Each pair counts only up to its own limit, so that one person's typing cannot lock out a whole office."""
    pairs = attempts.values("username", "ip_address").annotate(failures=Sum("failures_since_start"))
    return sum(min(pair["failures"], settings.AXES_FAILURE_LIMIT) for pair in pairs)


def client_address(request: HttpRequest) -> str | None:
    """Behind a proxy, the last forwarded address is the one that the proxy itself saw."""
    forwarded = request.headers.get("X-Forwarded-For", "") if settings.BEHIND_PROXY else ""
    try:
        return str(ip_address(forwarded.rpartition(",")[2].strip().partition("%")[0]))
    except ValueError:
        return request.META.get("REMOTE_ADDR")


def attempted_name(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    """Folded, so that a new spelling is no new try, and cut to what the table of failed attempts can hold."""
    name = str((credentials or request.POST).get("username", ""))[:1000]
    return fold_name(name).replace("\x00", "")[:200]
