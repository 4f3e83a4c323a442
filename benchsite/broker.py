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
        # Workers read only files that end in the queue's name, so they never see one that is half written.
        draft = self.folder / f"{time.time_ns()}_{uuid.uuid4().hex}"
        try:
            draft.write_text(dumps(payload))
            draft.replace(f"{draft}.{queue}.msg")
        finally:
            draft.unlink(missing_ok=True)


class Transport(filesystem.Transport):
    Channel = Channel
    # Use Celery's event loop, which gives each pool process its own pipe. Otherwise they share one behind a lock,
    # and a process that is killed while it holds that lock hangs the whole pool.
    implements = filesystem.Transport.implements.extend(asynchronous=True)

    def register_with_event_loop(self, connection: Any, loop: Any) -> None:
        loop.call_repeatedly(self.polling_interval, self._poll)

    def _poll(self: Any) -> None:
        with suppress(Empty):
            while True:
                self.cycle.get(self._deliver)
