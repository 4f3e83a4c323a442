"""Errors that the pages, the API and the commands each show in their own way. See also `core.errors`."""

from django.http import Http404

from trials.core.errors import InputError, RefusalError, TooLargeError
from trials.core.memory.arm import ArmError


class ConflictError(RefusalError):
    """The action is not possible in the current state. The message says what to do."""


class PrivateError(ConflictError):
    """A file would hold private chat, and nobody has chosen that it should."""


class NotFoundError(Http404):
    """The thing does not exist, or this person may not see it. The message is the same either way."""


def status_of(error: Exception) -> int | None:
    """Return the HTTP status of a refusal, or None for any other exception."""
    statuses = ((TooLargeError, 413), (InputError, 400), (ConflictError, 409), (ArmError, 409), (NotFoundError, 404))
    return next((status for kind, status in statuses if isinstance(error, kind)), None)
