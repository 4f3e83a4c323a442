"""A client of any memory system that implements the HTTP contract in docs/memories.md."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import asdict

from trials.adapters.calls import status_error, storable, usage_in, without_secret
from trials.adapters.json_client import JsonClient, Reply
from trials.core.errors import InputError, ServiceError, quoted
from trials.core.formats import jsontext
from trials.core.memory.interface import Item, Question, Turn
from trials.core.memory.items import new_space
from trials.core.memory.packet import word_count
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.outside_memory import OutsideMemory, in_batches

_EXPECTED_REPLY = '/search must reply {"items": [{"text": "…", "sources": ["…"]}]} or {"keys": ["…"]}.'
# The /delete route is optional.
_NO_SUCH_ROUTE = (404, 405, 501)
# These statuses mean that the server refused a request before it did any of the work.
_NOT_CARRIED_OUT = (429, 503, 529)
_MAX_QUOTED_BYTES = 2000


class _FoundItem(msgspec.Struct):
    text: str | None = None
    sources: list[str] | None = None

    def __post_init__(self) -> None:
        if self.text is None and self.sources is None:
            raise ValueError('An item has neither "text" nor "sources"')


class _Keys(msgspec.Struct):
    keys: list[str]


class _Items(msgspec.Struct):
    items: list[_FoundItem]


class _Reported(msgspec.Struct):
    usage: Any = None
    # Some servers report a failure only in these two fields, with status 200.
    error: Any = None
    success: Any = None
    items: msgspec.Raw = msgspec.Raw(b"[]")
    keys: msgspec.Raw = msgspec.Raw(b"[]")

    @property
    def is_failure(self) -> bool:
        has_found = any(bytes(found).strip(b"[] \r\n") not in (b"", b"null") for found in (self.items, self.keys))
        return bool(self.error or self.success is False) and not has_found


class HttpMemory(OutsideMemory):
    is_elsewhere = True

    def __init__(self, settings: MemorySettings) -> None:
        super().__init__()
        self._client = JsonClient(settings)
        self._batch = settings.batch or None
        # The spaces in which an /add failed, but may still have stored some of its turns.
        self._in_doubt = set[str]()
        # The new name of each such space that could not be deleted.
        self._renamed: dict[str, str] = {}

    def batches(self, turns: Sequence[Turn]) -> list[Sequence[Turn]]:
        return in_batches(turns, self._batch or len(turns) or 1)

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        if space in self._in_doubt:
            self._restart(space)
        for batch in self._unsent(space, turns, self._batch or len(turns)) if turns else [turns]:
            self._using(space).calls += 1
            self._in_doubt.add(space)
            reply = self._post("add", space, {"messages": list(map(_as_sent, batch))})
            if reply.status in _NOT_CARRIED_OUT:
                self._in_doubt.remove(space)
            self._require_success("add", space, reply)
            self._in_doubt.remove(space)

    def _restart(self, space: str) -> None:
        """Empty the space, or switch to a new one, since resending its turns could store them twice."""
        reply = self._post("delete", space, {})
        if not 200 <= reply.status < 300:
            self._renamed[space] = new_space()
        self._sent[space] = 0
        self._in_doubt.remove(space)

    def search(self, space: str, question: Question, word_cap: int) -> list[Item]:
        asked = {"query": question.text, "cutoff": question.cutoff, "decisions": question.decisions}
        if question.date is not None:
            asked |= {"date": question.date, "time": question.time}
        self._using(space).calls += 1
        reply = self._post("search", space, {"word_cap": word_cap, **asked})
        self._require_success("search", space, reply)
        try:
            # Redact before parsing, so that no error or item can hold the API key.
            return _items_in(jsontext.loads(without_secret(reply.data.decode(), self._client.secret)))
        except (InputError, UnicodeError, RecursionError) as error:
            raise ServiceError("bad_reply", storable(f"{_EXPECTED_REPLY} {error}", self._client.secret)) from None

    def delete(self, space: str) -> None:
        reply = self._post("delete", space, {})
        if reply.status not in _NO_SUCH_ROUTE:
            self._require_success("delete", space, reply)
        self._forget(space)
        self._in_doubt.discard(space)
        self._renamed.pop(space, None)

    def _post(self, route: str, space: str, body: dict[str, Any]) -> Reply:
        return self._client.post(route, {"space": self._renamed.get(space, space), **body})

    def _require_success(self, route: str, space: str, reply: Reply) -> None:
        """Count any tokens that the reply reports, and raise if it is a failure."""
        reported = _Reported()
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            reported = msgspec.json.decode(reply.data, type=_Reported)
        self.charge(space, usage_in(reported.usage))
        status = 502 if reply.status < 300 and reported.is_failure and route != "delete" else reply.status
        if not 200 <= status < 300:
            said = reply.data[:_MAX_QUOTED_BYTES].decode(errors="replace")
            raise status_error(status, f"/{route} gave {reply.status}. {said}", reply.headers, self._client.secret)


def _as_sent(turn: Turn) -> dict[str, Any]:
    fields = asdict(turn.message) | {"key": turn.key, "words": word_count(turn.message)}
    if turn.date is None:
        del fields["speaker"], fields["date"]
    return fields


def _items_in(reply: Any) -> list[Item]:
    """Parse a /search reply. If it has "keys", they are the result, whatever else it has."""
    if isinstance(reply, dict) and reply.get("keys") is not None:
        return [Item(sources=jsontext.convert(reply, _Keys).keys)]
    items = [Item(found.text or "", found.sources or ()) for found in jsontext.convert(reply, _Items).items]
    for found in reply["items"]:
        _require_no_misnamed_text(found)
    return items


def _require_no_misnamed_text(found: dict[str, Any]) -> None:
    """Reject text under another key, or the memory would be credited with the wording of the original messages."""
    others = [name for name, value in found.items() if isinstance(value, str)]
    if "text" not in found and others:
        raise InputError(
            f'An item has {quoted(others[0])} and no "text". To show the original messages, send "text": "".'
        )
