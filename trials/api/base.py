from collections.abc import Callable
from typing import Any, cast

from django.db.models import QuerySet
from rest_framework.generics import GenericAPIView
from rest_framework.response import Response
from rest_framework.serializers import Serializer

from trials.api.replies import Pending
from trials.models import User


class ApiView(GenericAPIView[Any]):
    @property
    def person(self) -> User:
        return cast(User, self.request.user)

    def valid(self, form: type[Serializer[Any]]) -> dict[str, Any]:
        serializer = form(data=self.request.data)
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)

    def raw_body(self, limit: int) -> bytes:
        """For a file that may come under any content type. One byte past the limit shows that it is over."""
        return bytes(self.request.stream.read(limit + 1)) if self.request.stream else b""

    def page_of(self, rows: QuerySet[Any, Any], reply: Callable[[Any], object]) -> Response:
        return self.get_paginated_response([reply(row) for row in self.paginate_queryset(rows) or ()])


def pending(what: str) -> Response:
    waiting = Pending(f"A worker is computing {what}. Ask again shortly.", 0, 1)
    return Response(waiting, status=202, headers={"Retry-After": "1"})
