"""Wraps a third-party `Memory` class that is installed as an entry point, or named as MODULE:CLASS."""

import sysconfig
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib.metadata import EntryPoint
from inspect import iscoroutinefunction
from pathlib import Path
from traceback import walk_tb
from types import FrameType
from typing import Any, TypeVar

import msgspec

from trials.adapters.calls import COMMON_CLIENT_ERRORS, ErrorMap, ErrorReply, as_service_error, result_within, usage_in
from trials.adapters.json_client import URLLIB3_ERRORS
from trials.adapters.memories.sources import entry_point_of
from trials.core.errors import InputError, ServiceError
from trials.core.formats import jsontext
from trials.core.memory.interface import Item, Question, Turn
from trials.core.runs.calling import DaemonPool
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.outside_memory import OutsideMemory

T = TypeVar("T")

_METHODS = ("add", "search", "delete")
# "<" starts the name of a frozen module.
_LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), "<")
_MEMORY_ERRORS: ErrorMap = {
    "urllib.error.HTTPError": lambda error: ErrorReply(error.status, error.headers),
    "hindsight_client_api.exceptions.ApiException": lambda error: ErrorReply(error.status, error.headers, error.body),
    "aiohttp.ClientResponseError": lambda error: ErrorReply(error.status, error.headers),
    "aiohttp.ClientConnectionError": "connection",
    "aiohttp.ClientPayloadError": "connection",
    **URLLIB3_ERRORS,
    **COMMON_CLIENT_ERRORS,
}


class _InstalledMemory(OutsideMemory):
    is_elsewhere = True

    def __init__(self, found: EntryPoint, settings: MemorySettings) -> None:
        super().__init__()
        self._timeout = settings.timeout
        self._reported: dict[str, dict[str, int]] = {}
        self._package = found.module.partition(".")[0]
        # At a concurrency of 1, the memory is made and called in one thread, as a SQLite connection needs.
        self._threads = DaemonPool(settings.concurrency)
        try:
            self._memory = self._call(lambda: found.load()())
            if lacking := [name for name in _METHODS if not hasattr(self._memory, name)]:
                raise InputError(f"A memory has the methods add, search and delete. {found.attr} has no {lacking[0]}.")
            if waiting := [name for name in _METHODS if iscoroutinefunction(getattr(self._memory, name))]:
                raise InputError(
                    f"{found.attr}.{waiting[0]} is async. Wrap it in a plain method that calls asyncio.run."
                )
        except (ServiceError, InputError):
            self.close()
            raise

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        if space in self._sent:  # A failed attempt may have stored some of the turns.
            self._call(lambda: self._memory.delete(space))
        self._sent[space] = 0
        self._call(lambda: self._memory.add(space, turns))
        self._note_usage(space)

    def search(self, space: str, question: Question, word_cap: int) -> list[Item]:
        items = self._call(lambda: _validated_items(self._memory.search(space, question, word_cap)))
        self._note_usage(space)
        return items

    def _note_usage(self, space: str) -> None:
        """Count a call, and charge any new tokens. A memory's optional `usage` method gives a space's total so far."""
        self._using(space).calls += 1
        if hasattr(self._memory, "usage") and callable(self._memory.usage):
            so_far = usage_in(self._call(lambda: self._memory.usage(space)))
            before = self._reported.get(space, {})
            self.charge(space, {way: max(0, count - before.get(way, 0)) for way, count in so_far.items()})
            self._reported[space] = before | so_far

    def delete(self, space: str) -> None:
        self._forget(space)
        self._reported.pop(space, None)
        self._call(lambda: self._memory.delete(space))

    def close(self) -> None:
        self._threads.close()

    def _call(self, call: Callable[[], T]) -> T:
        with as_service_error(None):
            return result_within(self._threads.submit(partial(self._with_error_location, call)), self._timeout)

    def _with_error_location(self, call: Callable[[], T]) -> T:
        """Make the call, and add to any error's message the last line that ran in the memory's own code."""
        try:
            with as_service_error(None, _MEMORY_ERRORS):
                return call()
        except ServiceError as error:
            frames = walk_tb(error.__context__.__traceback__) if error.__context__ else ()
            own = [(frame, line) for frame, line in frames if self._is_own(frame)]
            if not own:
                raise
            frame, line = own[-1]
            place = f"{frame.f_code.co_name}, {Path(frame.f_code.co_filename).name}, line {line}"
            raise ServiceError(error.kind, f"{error} (in {place})", error.retry_after) from None

    def _is_own(self, frame: FrameType) -> bool:
        """Return whether the frame is in the memory's package, or in a file that is not the bench's or a library's."""
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        return package == self._package or not (package == "trials" or frame.f_code.co_filename.startswith(_LIBRARIES))


def _validated_items(found: Any) -> list[Item]:
    items = list(found) if isinstance(found, Iterable) else [found]
    if wrong := [type(item).__name__ for item in items if not isinstance(item, Item)]:
        raise ServiceError("bad_reply", f"search must return a list of trials.core.Item, and gave a {wrong[0]}.")
    try:
        return jsontext.convert(msgspec.to_builtins(items), list[Item], "items")
    except (InputError, TypeError) as error:
        raise ServiceError("bad_reply", f"search returned an item that cannot be used. {error}") from None


def from_entry_point(settings: MemorySettings) -> _InstalledMemory:
    return _InstalledMemory(entry_point_of(settings), settings)
