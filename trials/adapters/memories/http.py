"""Anyone's memory system, over the small contract in docs/memories.md."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict

from trials.adapters.calls import without_secret
from trials.adapters.failures import refusal, storable
from trials.adapters.json_client import JsonClient
from trials.core.errors import InputError, ServiceError, quoted
from trials.core.formats import jsontext
from trials.core.memory.interface import Item, Question, Turn
from trials.core.memory.packet import word_count
from trials.core.runs.outside_memory import OutsideMemory
from trials.core.runs.settings import MemorySettings

_FORM = '/search must reply {"items": [{"text": "…", "sources": ["…"]}]} or {"keys": ["…"]}.'
# A server need have no /delete.
_NO_SUCH_ROUTE = (404, 405, 501)
_MOST_BYTES_QUOTED = 2000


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


class HttpMemory(OutsideMemory):
    def __init__(self, settings: MemorySettings) -> None:
        super().__init__()
        self._client = JsonClient(settings)
        self._batch = settings.batch or None

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        for batch in self._unsent(space, turns, self._batch or len(turns)) if turns else [turns]:
            self._count(space, calls=1)
            self._post("add", {"space": space, "messages": list(map(_as_sent, batch))})

    def search(self, space: str, question: Question, word_cap: int) -> list[Item]:
        asked = {"query": question.text, "cutoff": question.cutoff, "decisions": question.decisions}
        if question.date is not None:
            asked |= {"date": question.date, "time": question.time}
        self._count(space, calls=1)
        reply = self._post("search", {"space": space, "word_cap": word_cap, **asked})
        try:
            # Before it is parsed, so that no error or item can hold the key.
            return _items_in(jsontext.loads(without_secret(reply.decode(), self._client.secret)))
        except (InputError, UnicodeError, RecursionError) as error:
            raise ServiceError("bad_reply", storable(f"{_FORM} {error}", self._client.secret)) from None

    def delete(self, space: str) -> None:
        self._forget(space)
        self._post("delete", {"space": space}, also_fine=_NO_SUCH_ROUTE)

    def _post(self, route: str, body: dict[str, Any], also_fine: Sequence[int] = ()) -> bytes:
        reply = self._client.post(route, body)
        if not 200 <= reply.status < 300 and reply.status not in also_fine:
            said = reply.data[:_MOST_BYTES_QUOTED].decode(errors="replace")
            raise refusal(reply.status, f"/{route} gave {reply.status}. {said}", reply.headers, self._client.secret)
        return reply.data


def _as_sent(turn: Turn) -> dict[str, Any]:
    fields = asdict(turn.message) | {"key": turn.key, "words": word_count(turn.message)}
    if turn.date is None:
        del fields["speaker"], fields["date"]
    return fields


def _items_in(reply: Any) -> list[Item]:
    """A reply that has keys means what it always did, whatever else it has."""
    if isinstance(reply, dict) and reply.get("keys") is not None:
        return [Item(sources=jsontext.convert(reply, _Keys).keys)]
    items = [Item(found.text or "", found.sources or ()) for found in jsontext.convert(reply, _Items).items]
    for found in reply["items"]:
        _require_no_misnamed_text(found)
    return items


def _require_no_misnamed_text(found: dict[str, Any]) -> None:
    """Otherwise the reader would get the original messages, and the memory would be credited with their wording."""
    others = [name for name, value in found.items() if isinstance(value, str)]
    if "text" not in found and others:
        raise InputError(
            f'An item has {quoted(others[0])} and no "text". To show the original messages, send "text": "".'
        )
