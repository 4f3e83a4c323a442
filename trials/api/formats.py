"""JSON in and out, keeping any text exactly as it was given."""

from collections.abc import Mapping
from typing import IO, Any

from rest_framework.exceptions import NotAcceptable
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer

from trials.core.errors import InputError, TooLargeError
from trials.core.formats import jsontext
from trials.core.formats.text import decode_text
from trials.core.tasks.revision.answer import MAX_ANSWER_BYTES

# Escaping can make an answer six times as long on the wire.
MAX_BODY_BYTES = 8 * MAX_ANSWER_BYTES


class JsonParser(BaseParser):
    media_type = "application/json"

    def parse(self, stream: IO[Any], media_type: Any = None, parser_context: Any = None) -> Mapping[str, Any]:
        if int(parser_context["request"].META["CONTENT_LENGTH"]) > MAX_BODY_BYTES:
            raise TooLargeError("The request is over 512 KiB. The limit for an answer is 64 KiB.")
        data = jsontext.loads(decode_text(stream.read()), keep_as_text="answer")
        if not isinstance(data, dict):
            raise InputError("The request's body must be a JSON object.")
        return data


class LenientNegotiation(DefaultContentNegotiation):
    """A download has its own type, so asking for text/csv must not be refused for want of a renderer."""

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
    """DRF wraps text in subclasses of `str`, which msgspec does not take."""
    if isinstance(data, dict):
        return {key: _plain(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_plain(item) for item in data]
    return str.__str__(data) if isinstance(data, str) else data
