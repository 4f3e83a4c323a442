from typing import Any

from django.http import HttpRequest
from django.urls import reverse
from django.utils.functional import SimpleLazyObject

from trials.access import has_role
from trials.models import Role

_LINKS = (
    ("Read", "read", None),
    ("My trials", "my-trials", None),
    ("Studies", "studies", Role.COORDINATOR),
    ("Runs", "runs", Role.COORDINATOR),
    ("Bench", "bench", Role.AUTHOR),
    ("Checks", "checks", None),
    ("Export", "export", Role.AUTHOR),
    ("Guide", "guide", None),
    ("Protocol", "protocol", None),
    ("Admin", "admin:index", Role.AUTHOR),
)


def navigation(request: HttpRequest) -> dict[str, Any]:
    """Lazy, so that a fragment without the header costs no query."""
    return {"navigation": SimpleLazyObject(lambda: _links(request))}


def _links(request: HttpRequest) -> list[dict[str, Any]]:
    if not request.user.is_authenticated:
        return []
    allowed = [(title, reverse(name)) for title, name, role in _LINKS if role is None or has_role(request.user, role)]
    return [{"title": title, "url": url, "current": request.path.startswith(url)} for title, url in allowed]
