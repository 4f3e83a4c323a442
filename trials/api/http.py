"""Authentication, JSON parsing and rendering. DRF loads these while it imports its views, so they cannot be in base."""

from collections.abc import Mapping
from typing import IO, Any

from rest_framework.authentication import BaseAuthentication, SessionAuthentication
from rest_framework.exceptions import AuthenticationFailed, NotAcceptable
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request

from trials.core.errors import InputError, TooLargeError
from trials.core.formats import jsontext
from trials.core.formats.text import decode_text
from trials.core.tasks.revision.answer import MAX_ANSWER_BYTES
from trials.models import User
from trials.services.people import owner_of_token

# Escaping can make an answer six times as long on the wire.
_MAX_BODY_BYTES = 8 * MAX_ANSWER_BYTES


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, None] | None:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        if user := owner_of_token(secret.strip()):
            return user, None
        raise AuthenticationFailed("This token is unknown or revoked. Make a new one on your account page.")

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class BrowserAuthentication(SessionAuthentication):
    def enforce_csrf(self, request: Request) -> None:
        # Looking for the token in DRF's own request would parse the body, and leave none for a route that reads it raw.
        super().enforce_csrf(request._request)  # type: ignore[arg-type]


class JsonParser(BaseParser):
    media_type = "application/json"

    def parse(self, stream: IO[Any], media_type: Any = None, parser_context: Any = None) -> Mapping[str, Any]:
        if int(parser_context["request"].META["CONTENT_LENGTH"]) > _MAX_BODY_BYTES:
            raise TooLargeError("The request is over 512 KiB. The limit for an answer is 64 KiB.")
        data = jsontext.loads(decode_text(stream.read()), keep_as_text="answer")
        if not isinstance(data, dict):
            raise InputError("The request's body must be a JSON object.")
        return data


class LenientNegotiation(DefaultContentNegotiation):
    """Accepts any Accept header. Downloads set their own content type, so text/csv needs no renderer."""

    def select_renderer(self, request: Any, renderers: Any, format_suffix: str | None = None) -> Any:
        try:
            return super().select_renderer(request, renderers, format_suffix)
        except NotAcceptable:
            return renderers[0], renderers[0].media_type


class JsonRenderer(BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(self, data: Any, accepted_media_type: Any = None, renderer_context: Any = None) -> bytes:
        return b"" if data is None else jsontext.encode(_plain(data))


def _plain(data: Any) -> Any:
    """Convert DRF's subclasses of `str`, which msgspec cannot encode, to plain strings."""
    if isinstance(data, dict):
        return {key: _plain(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_plain(item) for item in data]
    return str.__str__(data) if isinstance(data, str) else data
