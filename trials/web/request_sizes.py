"""What a request's head says about its size. The web server asks before it has read the body."""

import re

from django.conf import settings

from trials.core.tasks.revision.files.corpus import MAX_FILE_BYTES

_TAKES_A_FILE = re.compile(r"/admin/|/api/v1/corpora/?$")
_GIVES_A_FILE = re.compile(r"/export/.|.+/export/$|/(?!static/).*\.\w+$")
_ROOM_FOR_A_FORM = 65536
_LARGE_BYTES = 1024**2


def size_refusal(path: str, content_type: str, length: int) -> str | None:
    """Why a body of this length is not worth receiving. A route may have a lower limit of its own."""
    if not _TAKES_A_FILE.match(path):
        too_large = length > settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        return "The request is over 20 MiB, which is the limit. For an answer it is 64 KiB." if too_large else None
    room = _ROOM_FOR_A_FORM if content_type.startswith("multipart/") else 0
    return "The request is too large. The limit for a file is 1 GiB." if length > MAX_FILE_BYTES + room else None


def moves_a_file(path: str, length: int) -> bool:
    """Whether the request is a download or a large upload, either of which can keep a thread for minutes."""
    return length > _LARGE_BYTES or _GIVES_A_FILE.match(path) is not None
