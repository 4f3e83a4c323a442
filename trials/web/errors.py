"""Error responses: JSON for the API, plain text for the pages' scripts, and a page for people."""

import sys
from typing import Any

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from trials.access import NOTHING_HERE
from trials.core.formats import jsontext
from trials.errors import PrivateError
from trials.presentation.forms import page_before, wants_fragment
from trials.presentation.plain_words import in_plain_words
from trials.web.accounts import hold_form, way_back_in

_SIGN_IN_PAGES = ("/sign-in/", "/sign-out/", "/link/", "/join/")
_TITLES = {
    404: "Not found",
    409: "Not possible just now",
    429: "Too many attempts",
    500: "Something went wrong",
    503: "Back in a moment",
}


def refusal(
    request: HttpRequest, status: int, message: str | Exception, *, with_navigation: bool = True
) -> HttpResponse:
    if request.path.startswith("/api/"):
        return HttpResponse(jsontext.encode({"detail": str(message)}), status=status, content_type="application/json")
    if wants_fragment(request):
        return HttpResponse(str(message), status=status, content_type="text/plain; charset=utf-8")
    context = {"title": _TITLES.get(status, "That cannot be done"), "message": in_plain_words(message)}
    if isinstance(message, PrivateError):
        return render(request, "pages/private.html", status=status)
    if with_navigation:
        return render(request, "pages/refusal.html", context, status=status)
    return HttpResponse(render_to_string("pages/refusal.html", context), status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = "The request is malformed or too large, or it names a host other than the one in REVBENCH_URL."
    return refusal(request, 400, message, with_navigation=False)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refusal(request, 403, "Your roles do not allow this.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refusal(request, 404, NOTHING_HERE)


def server_error(request: HttpRequest) -> HttpResponse:
    # The navigation reads the database, which may be what failed.
    if isinstance(sys.exception(), OperationalError | InterfaceError):
        message = "The database cannot be used just now. Nothing that was confirmed is lost. Try again shortly."
        response = refusal(request, 503, message, with_navigation=False)
        response["Retry-After"] = "3"
        return response
    return refusal(request, 500, "The server failed, and has logged why. Try again.", with_navigation=False)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    # Signing in rotates the CSRF secret, which makes open forms stale. Only forms from the bench's own pages are held.
    is_own_form = page_before(request) and not wants_fragment(request) and not request.path.startswith("/api/")
    if is_own_form and ("held" in request.POST or not request.path.startswith(_SIGN_IN_PAGES)):
        return hold_form(request)
    if wants_fragment(request) and not request.user.is_authenticated:
        return signed_out(request)
    return refusal(request, 403, "This page is out of date, or cookies are off. Reload it and try again.")


def signed_out(request: HttpRequest) -> HttpResponse:
    """Tell a page's script that the sign-in has ended. A redirect would embed the sign-in page in that page."""
    how = way_back_in(request, request.path) or "Sign in again"
    return refusal(request, 401, f"You are signed out. {how}, in another tab, and then come back to this one.")


def locked_out(request: HttpRequest, *context: Any) -> HttpResponse:
    return refusal(request, 429, "There were too many failed attempts. Wait 15 minutes, or ask for a new link.")
