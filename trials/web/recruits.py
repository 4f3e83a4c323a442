"""Picks the account of a browser that is in several studies, and keeps a recruit to their own study.

A recruit came by a join link, so nobody has verified who they are.
"""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase

from trials.access import NOTHING_HERE
from trials.models import User
from trials.services.studies import recruiting
from trials.web.errors import refusal
from trials.web.signing_in import switch_reader

# By name. Each of these serves only a person's own seat and trials, or is the same for everyone.
_PAGES = ("home", "guide", "thread-guide", "place", "consent", "next-trial", "withdraw", "still-open")
_EXERCISES = ("read", "worked-example", "thread-example")
_TRIAL = ("trial", "save-draft", "score", "reveal", "presence", "report-problem")
_API = ("instructions", "own-place", "consent", "next-trial", "withdraw", "session", "submissions", "problems")
_OPEN_TO_RECRUITS = frozenset([*_PAGES, *_EXERCISES, *_TRIAL, *(f"api:{name}" for name in _API)])


class RecruitMiddleware:
    """A new route is closed to recruits until it is listed. Their requests also show that they are still there."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        return self.get_response(request)

    def process_view(self, request: HttpRequest, view: Any, args: Any, kwargs: dict[str, Any]) -> HttpResponse | None:
        # The API checks sign-ins itself, so its views look as if they needed none.
        is_public = not getattr(view, "login_required", True) and not request.path.startswith("/api/")
        if is_public or settings.SESSION_COOKIE_NAME not in request.COOKIES:
            return None
        if request.user.is_authenticated:
            switch_reader(request, kwargs.get("slug"), kwargs.get("session_id") or kwargs.get("id"))
        if not isinstance(request.user, User) or not request.user.recruited:
            return None
        if request.resolver_match is None or request.resolver_match.view_name not in _OPEN_TO_RECRUITS:
            return refusal(request, 404, NOTHING_HERE)
        recruiting.note_request(request.user, is_activity=request.resolver_match.view_name != "still-open")
        return None
