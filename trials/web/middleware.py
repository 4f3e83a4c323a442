"""Middleware for recruits' access, request limits, refusals, compression, downloads and the sign-in check."""

import gzip
from contextlib import ExitStack
from pathlib import PurePosixPath
from tempfile import SpooledTemporaryFile
from typing import Any
from urllib.parse import unquote
from wsgiref.util import FileWrapper

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.middleware.gzip import GZipMiddleware
from django.shortcuts import redirect
from django.urls import is_valid_path
from django.utils.deprecation import MiddlewareMixin
from django.utils.encoding import iri_to_uri

from trials.access import NOTHING_HERE
from trials.errors import PrivateError, status_of
from trials.models import User
from trials.presentation.forms import page_before, wants_fragment
from trials.presentation.plain_words import in_plain_words
from trials.services.studies import recruiting
from trials.web.accounts import hold_form, switch_reader
from trials.web.errors import refusal, signed_out
from trials.web.repeats import RefusedRedirect
from trials.web.request_sizes import size_refusal

# The routes that recruits may use, by name. Each serves only a person's own seat and trials, or is the same for all.
_PAGES = ("home", "guide", "thread-guide", "place", "consent", "next-trial", "withdraw", "still-open")
_EXERCISES = ("read", "worked-example", "thread-example")
_TRIAL = ("trial", "save-draft", "score", "reveal", "presence", "report-problem")
_API = ("instructions", "own-place", "consent", "next-trial", "withdraw", "session", "submissions", "problems")
_OPEN_TO_RECRUITS = frozenset([*_PAGES, *_EXERCISES, *_TRIAL, *(f"api:{name}" for name in _API)])
_PACKET_BYTES = 1200
_LARGE_BYTES = 512 * 1024
# The fixed start of a gzip file. Django's padding follows it, as a file name that ends in a zero byte.
_GZIP_HEADER_BYTES = 10


class RecruitMiddleware(MiddlewareMixin):
    """Picks the account of a browser that is in several studies, and keeps recruits to their own study.

    A recruit came by a join link, so nobody has verified who they are, and a new route is closed to them until it is
    listed. Each of their requests is also recorded as a sign that they are still there.
    """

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


class RequestLimitsMiddleware(MiddlewareMixin):
    """Refuses a malformed or oversized request before anything reads it."""

    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        fault = _unreadable(request)
        return refusal(request, *fault, with_navigation=False) if fault else None


def _unreadable(request: HttpRequest) -> tuple[int, str] | None:
    # PostgreSQL cannot even compare text that holds NUL.
    if "\x00" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
        return 400, "The address holds a NUL character. Remove it."
    length = request.META.get("CONTENT_LENGTH") or "0"
    if length.isdecimal() and (reason := size_refusal(request.path, request.content_type or "", int(length[:20]))):
        return 413, reason
    if "Transfer-Encoding" in request.headers and not request.headers.get("Content-Length"):
        return 411, "A body sent in chunks cannot be read. Send it with a Content-Length."
    posted_to_api = request.method == "POST" and request.path.startswith("/api/")
    if posted_to_api and not request.path.endswith("/") and is_valid_path(f"{request.path}/"):
        return 400, "End the address with a slash. A redirect would lose the body."
    return None


class RefusalMiddleware(MiddlewareMixin):
    """Turns the services' refusals into responses, and marks responses `no-store`, since some hold keys."""

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        if response.status_code == 405 and request.method == "GET" and _is_a_page_load(request):
            # A POST-only address was opened from the address bar, or after signing in again.
            response = redirect(_page_above(request.path))
        response.setdefault("Cache-Control", "no-store")
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        status = status_of(error)
        if status is None:
            return None
        before = page_before(request) if _is_a_page_load(request) and not isinstance(error, PrivateError) else None
        # Redirecting back to the page that was itself refused would loop.
        came_from_elsewhere = unquote(before or "") != unquote(request.get_full_path())
        if before and (request.method == "POST" or (status != 404 and came_from_elsewhere)):
            # A form with fields shows its own errors, so this refusal comes from a button or a link.
            messages.error(request, in_plain_words(error))
            return RefusedRedirect(before)
        return refusal(request, status, error)


def _is_a_page_load(request: HttpRequest) -> bool:
    wants_a_page = "text/html" in request.headers.get("Accept", "") or "Referer" in request.headers
    return wants_a_page and not wants_fragment(request) and not request.path.startswith("/api/")


def _page_above(path: str) -> str:
    parents = (f"{str(parent).rstrip('/')}/" for parent in PurePosixPath(path).parents)
    return iri_to_uri(next(parent for parent in parents if is_valid_path(parent)))


class CompressionMiddleware(GZipMiddleware):
    """Compresses replies, with Django's random padding, so that a length tells little of a secret on the page."""

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        fits_one_packet = isinstance(response, HttpResponse) and len(response.content) < _PACKET_BYTES
        if fits_one_packet or response.get("Content-Type") == "application/zip":
            return response
        if not isinstance(response, HttpResponse) or len(content := response.content) < _LARGE_BYTES:
            return super().process_response(request, response)
        # Django's level of compression would take half of a long page's time. So it writes only the padded header.
        response.content = content[:_PACKET_BYTES]
        is_wanted = super().process_response(request, response).has_header("Content-Encoding")
        if is_wanted:
            header = response.content[: response.content.index(0, _GZIP_HEADER_BYTES) + 1]
            content = header + gzip.compress(content, 1)[_GZIP_HEADER_BYTES:]
        response.content = content
        response["Content-Length"] = len(content)
        return response


class WholeDownloadMiddleware(MiddlewareMixin):
    """Spools a download to give it a Content-Length under HTTP/1.0, which nginx uses by default.

    That version has no chunked encoding, so only a length can show that a file was cut short.
    """

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        if isinstance(response, StreamingHttpResponse) and request.META.get("SERVER_PROTOCOL") == "HTTP/1.0":
            with ExitStack() as on_error:
                spool = on_error.enter_context(SpooledTemporaryFile(2**20))
                for piece in response:
                    spool.write(piece)
                response["Content-Length"] = spool.tell()
                spool.seek(0)
                response.streaming_content = FileWrapper(spool, 2**16)
                on_error.pop_all()
        return response


class SignInRequiredMiddleware(LoginRequiredMiddleware):
    def handle_no_permission(self, request: HttpRequest, view_func: Any) -> Any:
        if wants_fragment(request):
            return signed_out(request)
        if request.method == "POST":
            return hold_form(request)
        return super().handle_no_permission(request, view_func)
