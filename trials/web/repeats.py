"""Make every form safe to send twice: the second send changes nothing, and gets the first one's response.

Refusals are not stored, so a form that was refused is processed again.

Forms need no code for this. Django masks the CSRF token anew each time that it renders a page, so the same token with
the same fields is the same form sent again. Scripts, including the pages' own, identify a request with the header
`Idempotency-Key` instead.
"""

import hashlib
from collections.abc import Callable

import msgspec
from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.middleware.csrf import CSRF_TOKEN_LENGTH

from trials.core.formats import jsontext
from trials.models import User
from trials.services.transactions.repeats import Sending

_SENDERS_COOKIES = (settings.CSRF_COOKIE_NAME, settings.SESSION_COOKIE_NAME)
# Users' text is escaped, so it cannot contain these markers.
_MARKS_OF_A_REFUSED_FORM = (b" data-refusal>", b'class="errorlist')


class RefusedRedirect(HttpResponseRedirect):
    """A redirect back to the page whose button was refused."""


class _Reply(msgspec.Struct):
    status: int
    headers: dict[str, str]
    cookies: list[str]
    content: bytes
    # The sender's cookies before the reply and after it. Signing in or out changes them between two clicks.
    senders: list[list[str]]


class RepeatMiddleware:
    """Replays stored responses. It must wrap the session, CSRF and messages middleware, to see their cookies."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        fingerprint = _fingerprint(request)
        if fingerprint is None:
            return self.get_response(request)
        sending = Sending(fingerprint)
        if earlier := sending.earlier_reply():
            reply = msgspec.msgpack.decode(earlier, type=_Reply)
            return _replayed(reply) if _sender(request) in reply.senders else self.get_response(request)
        with sending.acting():
            response = self.get_response(request)
        if isinstance(response, HttpResponse) and not _is_a_refusal(response):
            user = getattr(request, "user", None)
            sending.keep(msgspec.msgpack.encode(_recorded(request, response)), user if isinstance(user, User) else None)
        else:
            sending.release()
        return response


def _is_a_refusal(response: HttpResponse) -> bool:
    """Return whether the request was refused. It then changed nothing, and a retry may succeed."""
    marked = any(mark in response.content for mark in _MARKS_OF_A_REFUSED_FORM)
    return marked or response.status_code >= 400 or isinstance(response, RefusedRedirect)


def _fingerprint(request: HttpRequest) -> bytes | None:
    """Return a hash that is equal for two sends of one request, or None if a repeat cannot be recognised."""
    identity = _identity(request) if request.method == "POST" else None
    if identity is None:
        return None
    digest = hashlib.sha256(jsontext.encode([identity, request.get_full_path()]))
    if request.content_type == "multipart/form-data":  # Its boundary is new on each send.
        digest.update(jsontext.encode(list(request.POST.lists())))
        for file in request.FILES.values():
            for chunk in file.chunks():  # type: ignore[union-attr]
                digest.update(chunk)
            file.seek(0)  # type: ignore[union-attr]
    elif int(request.META.get("CONTENT_LENGTH") or 0) <= settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
        digest.update(request.body)
    else:
        digest.update(request.META["CONTENT_LENGTH"].encode())
    return digest.digest()


def _identity(request: HttpRequest) -> list[str] | None:
    if key := request.headers.get("Idempotency-Key"):
        return [key, request.headers.get("Authorization", ""), *_sender(request)]
    token = "" if request.path.startswith("/api/") else request.POST.get("csrfmiddlewaretoken", "")
    # A shorter token is the cookie's own value, which is the same on every page.
    return [token] if len(token) == CSRF_TOKEN_LENGTH else None


def _sender(request: HttpRequest) -> list[str]:
    return [request.COOKIES.get(name, "") for name in _SENDERS_COOKIES]


def _recorded(request: HttpRequest, response: HttpResponse) -> _Reply:
    cookies_after = request.COOKIES | {name: cookie.value for name, cookie in response.cookies.items()}
    return _Reply(
        status=response.status_code,
        headers=dict(response.headers),
        cookies=[cookie.OutputString() for cookie in response.cookies.values()],
        content=response.content,
        senders=[_sender(request), [cookies_after.get(name, "") for name in _SENDERS_COOKIES]],
    )


def _replayed(reply: _Reply) -> HttpResponse:
    response = HttpResponse(reply.content, status=reply.status, headers=reply.headers)
    for cookie in reply.cookies:
        response.cookies.load(cookie)
    return response
