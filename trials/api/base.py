"""The API's base view, its error handler, and the decorator that describes a route in the OpenAPI schema."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import msgspec
from django.db.models import QuerySet
from django.http import Http404
from drf_spectacular.authentication import SessionScheme
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from rest_framework import exceptions
from rest_framework.generics import GenericAPIView
from rest_framework.response import Response
from rest_framework.serializers import Serializer
from rest_framework.views import exception_handler

from trials.access import NOTHING_HERE, has_role
from trials.api.replies import Pending, Problem
from trials.core.errors import InputError
from trials.errors import status_of
from trials.models import Role, User

View = TypeVar("View", bound=Callable[..., Any])

_REFUSALS = {
    400: "The input cannot be used.",
    401: "No valid token was sent, and nobody is signed in.",
    403: "Your roles do not allow this, or a browser sent no CSRF token.",
    404: "It does not exist, or you may not see it.",
    409: "The current state does not allow this.",
    413: "The request exceeds a size limit.",
    415: "The body is not JSON.",
}
PAGE = OpenApiParameter("page", int, description="The page number, starting at 1.")
CACHE = OpenApiParameter("cache", bool, description="Reuse earlier runs' packets and replies.")
_components: dict[str, Any] = {}

INCLUDE_PRIVATE = OpenApiParameter("include_private", bool, description="Include the text of a private corpus.")


def route(
    operation: str,
    replies: Mapping[int | tuple[int, str], Any],
    *,
    body: Any = None,
    refusals: tuple[int, ...] = (),
    parameters: tuple[OpenApiParameter, ...] = (),
) -> Callable[[View], View]:
    """Describe a view's method in the OpenAPI schema.

    `body` and each value of `replies` is a serializer, a type that msgspec can describe, or a tuple of alternatives.
    `replies` is keyed by status, or by status and content type. `refusals` lists error statuses beyond the usual ones.
    """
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
    """Add the msgspec types that `route` has collected to the schema. drf-spectacular calls this hook."""
    result["components"].setdefault("schemas", {}).update(_components)
    return result


class BrowserScheme(SessionScheme):  # type: ignore[no-untyped-call]
    target_class = "trials.api.http.BrowserAuthentication"


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = "trials.api.http.BearerAuthentication"
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class ApiView(GenericAPIView[Any]):
    @property
    def person(self) -> User:
        return cast(User, self.request.user)

    def require_role(self, role: Role, action: str) -> None:
        if not has_role(self.person, role):
            raise exceptions.PermissionDenied(f"{action} takes the {role} role. Ask an admin for it.")

    def valid(self, form: type[Serializer[Any]]) -> dict[str, Any]:
        serializer = form(data=self.request.data)
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)

    def raw_body(self, limit: int) -> bytes:
        """Read the body, whatever its content type. One byte more than `limit` is read, to detect an oversized one."""
        return bytes(self.request.stream.read(limit + 1)) if self.request.stream else b""

    def page_of(self, rows: QuerySet[Any, Any], reply: Callable[[Any], object]) -> Response:
        return self.get_paginated_response([reply(row) for row in self.paginate_queryset(rows) or ()])


def pending(what: str) -> Response:
    waiting = Pending(f"A worker is computing {what}. Ask again shortly.", 0, 1)
    return Response(waiting, status=202, headers={"Retry-After": "1"})


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    """Turn an exception into a reply with a `detail`. This is DRF's exception handler."""
    if status := status_of(error):
        faults = list(map(str, error.faults)) if isinstance(error, InputError) else []
        return Response({"detail": str(error)} | ({"faults": faults} if faults else {}), status=status)
    response = exception_handler(error, context)
    if response is not None and (detail := _detail(error)):
        response.data = {"detail": detail}
    return response


def _detail(error: Exception) -> str | None:
    if isinstance(error, exceptions.ValidationError) and isinstance(error.detail, dict):
        return " ".join(f'"{field}": {" ".join(map(str, problems))}' for field, problems in error.detail.items())
    if isinstance(error, exceptions.NotAuthenticated):
        return "Send the header `Authorization: Bearer TOKEN`, or sign in."
    if isinstance(error, exceptions.UnsupportedMediaType):
        return "Send JSON, with the header `Content-Type: application/json`."
    return NOTHING_HERE if isinstance(error, Http404) else None
