"""Describes the routes to drf-spectacular, from the msgspec types that they read and write."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec
from drf_spectacular.authentication import SessionScheme
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema

from trials.api.replies import Problem

View = TypeVar("View", bound=Callable[..., Any])

_REFUSALS = {
    400: "The input cannot be used.",
    401: "No valid token was sent, and nobody is signed in.",
    403: "Your roles do not allow this, or a browser sent no CSRF token.",
    404: "It does not exist, or you may not see it.",
    409: "Not possible in the present state.",
    413: "Past a size limit.",
    415: "The body is not JSON.",
}
PAGE = OpenApiParameter("page", int, description="The page, from 1.")
CACHE = OpenApiParameter("cache", bool, description="Reuse earlier runs' packets and replies.")
_components: dict[str, Any] = {}


def route(
    operation: str,
    replies: Mapping[int | tuple[int, str], Any],
    *,
    body: Any = None,
    refusals: tuple[int, ...] = (),
    parameters: tuple[OpenApiParameter, ...] = (),
) -> Callable[[View], View]:
    """`body` and each reply is a serializer or a type that msgspec can describe, or a tuple of alternatives."""
    responses = {status: OpenApiResponse(_schema(kind), "") for status, kind in replies.items()}
    for status in (400, 401, 403, 404, *refusals, *((413, 415) if body else ())):
        responses[status] = OpenApiResponse(_schema(Problem), _REFUSALS[status])
    request = {"application/json": _schema(body)} if body else None
    return extend_schema(operation_id=operation, request=request, responses=responses, parameters=list(parameters))


def _schema(kind: Any) -> Any:
    if kind is None or hasattr(kind, "is_valid"):
        return kind
    if isinstance(kind, tuple):
        return {"anyOf": list(map(_schema, kind))}
    (schema,), components = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
    _components.update(components)
    return schema


def add_components(result: dict[str, Any], **context: Any) -> dict[str, Any]:
    result["components"].setdefault("schemas", {}).update(_components)
    return result


class BrowserScheme(SessionScheme):  # type: ignore[no-untyped-call]
    target_class = "trials.api.authentication.BrowserAuthentication"


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = "trials.api.authentication.BearerAuthentication"
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
