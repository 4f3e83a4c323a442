"""Size checks that need only a request's headers, so that the web server can make them before it reads the body."""

import re

from django.conf import settings

from trials.core.tasks.revision.files.corpus import MAX_FILE_BYTES

_TAKES_A_FILE = re.compile(r"/admin/|/api/v1/corpora/?$")
_GIVES_A_FILE = re.compile(r"/export/.|.+/export/$|/(?!static/).*\.\w+$")
_MULTIPART_OVERHEAD = 65536
_LARGE_BYTES = 1024**2


def size_refusal(path: str, content_type: str, length: int) -> str | None:
    """Return why a body of this length is refused, or None. A route may have a lower limit of its own."""
    if not _TAKES_A_FILE.match(path):
        too_large = length > settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        return "The request is over 20 MiB, which is the limit. For an answer it is 64 KiB." if too_large else None
    overhead = _MULTIPART_OVERHEAD if content_type.startswith("multipart/") else 0
    return "The request is too large. The limit for a file is 1 GiB." if length > MAX_FILE_BYTES + overhead else None


def moves_a_file(path: str, length: int) -> bool:
    """Return whether the request is a download or a large upload, which can occupy a thread for minutes."""
    return length > _LARGE_BYTES or _GIVES_A_FILE.match(path) is not None
