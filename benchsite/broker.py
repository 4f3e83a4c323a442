"""The embedded broker: kombu's filesystem transport, made safe against half-written messages."""

import time
import uuid
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps


class Channel(filesystem.Channel):
    @cached_property
    def folder(self) -> Path:
        folder = Path(self.transport_options["folder"])
        (folder / "control").mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    @property
    def data_folder_in(self) -> str:
        return str(self.folder)

    @property
    def control_folder(self) -> Path:
        return self.folder / "control"

    def _put(self, queue: str, payload: Any, **kwargs: Any) -> None:  # type: ignore[override]
        # Workers take only names that end in the queue's, so they never see the file until it is whole.
        draft = self.folder / f"{time.time_ns()}_{uuid.uuid4().hex}"
        try:
            draft.write_text(dumps(payload))
            draft.replace(f"{draft}.{queue}.msg")
        finally:
            draft.unlink(missing_ok=True)


class Transport(filesystem.Transport):
    Channel = Channel
    # On Celery's event loop each process has a pipe of its own. Without it they share one behind a lock, and a
    # process that is killed while it holds that lock stops the whole pool for good.
    implements = filesystem.Transport.implements.extend(asynchronous=True)

    def register_with_event_loop(self, connection: Any, loop: Any) -> None:
        loop.call_repeatedly(self.polling_interval, self._poll)

    def _poll(self: Any) -> None:
        with suppress(Empty):
            while True:
                self.cycle.get(self._deliver)
