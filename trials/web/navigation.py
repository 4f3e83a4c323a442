from typing import Any

from django.http import HttpRequest
from django.urls import reverse
from django.utils.functional import SimpleLazyObject

from trials.access import has_role
from trials.models import Role
from trials.queries import studies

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
# These name the arms and what is expected of them, which would colour a seated reader's answers.
_ABOUT_THE_ARMS = ("read", "checks", "protocol")


def navigation(request: HttpRequest) -> dict[str, Any]:
    """Lazy, so that a fragment without the header costs no query."""
    seats = SimpleLazyObject(lambda: _seats(request))
    return {"navigation": SimpleLazyObject(lambda: _links(request, seats)), "seats_held": seats}


def _seats(request: HttpRequest) -> list[str]:
    """The slugs of the studies in which the person is a reader."""
    if not request.user.is_authenticated:
        return []
    return list(studies.seats_held_by(request.user).values_list("study__slug", flat=True))


def _links(request: HttpRequest, seats: Any) -> list[dict[str, Any]]:
    if not request.user.is_authenticated:
        return []
    if request.user.recruited:
        own = [("Your study", reverse("home")), ("Guide", reverse("guide"))]
        return [{"title": title, "url": url, "current": request.path == url} for title, url in own]
    links = [("Your study" if len(seats) == 1 else f"Study {slug}", reverse("place", args=[slug])) for slug in seats]
    for title, name, role in _LINKS:
        if (role is None or has_role(request.user, role)) and not (seats and name in _ABOUT_THE_ARMS):
            links.append((title, reverse(name)))
    return [{"title": title, "url": url, "current": request.path.startswith(url)} for title, url in links]
