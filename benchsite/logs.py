import logging
import re
import traceback
from typing import Any

from django.db import InterfaceError, OperationalError

# A join link's query holds a platform's id.
_SECRET = re.compile(r"(/link/|\brb_)[\w-]+|(/join/)\S+")


class Redacting(logging.Formatter):
    """Keeps links, tokens, platforms' ids, keys and answers out of the log."""

    def format(self, record: logging.LogRecord) -> str:
        record.exc_text = None  # Another handler may have cached it unredacted.
        return _SECRET.sub(r"\1\2…", super().format(record))

    def formatException(self, ei: Any) -> str:
        """Omit an exception's message, which may quote any value, unless it is a database or system error."""
        kind, error, frames = ei
        if isinstance(error, OperationalError | InterfaceError | OSError):
            return f"{kind.__name__}: {str(error).partition(chr(10))[0]}"
        return f"Traceback (most recent call last):\n{''.join(traceback.format_tb(frames))}{kind.__name__}"
