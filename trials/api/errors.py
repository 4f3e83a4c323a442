"""Every error is JSON with a `detail` that says what to do."""

from typing import Any

from django.http import Http404
from rest_framework import exceptions
from rest_framework.response import Response
from rest_framework.views import exception_handler

from trials.access import NOTHING_HERE
from trials.errors import status_of


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    if status := status_of(error):
        faults = getattr(error, "faults", [])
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
