"""Anyone's memory system, over the small contract in docs/arms.md."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict

from trials.adapters.failures import refusal
from trials.adapters.json_client import JsonClient
from trials.core.errors import ServiceError
from trials.core.memory.interface import Item, Question, Turn
from trials.core.memory.packet import word_count
from trials.core.runs.settings import Service


class _Found(msgspec.Struct):
    keys: list[str]


class HttpMemory:
    def __init__(self, settings: Service) -> None:
        self._client = JsonClient(settings)

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        messages = [asdict(turn.message) | {"key": turn.key, "words": word_count(turn.message)} for turn in turns]
        self._post("add", {"space": space, "messages": messages})

    def search(self, space: str, question: Question, word_cap: int) -> list[Item]:
        asked = {"query": question.text, "cutoff": question.cutoff, "decisions": question.decisions}
        reply = self._post("search", {"space": space, "word_cap": word_cap, **asked})
        try:
            return [Item(sources=(key,)) for key in msgspec.json.decode(reply, type=_Found).keys]
        except msgspec.DecodeError as error:
            raise ServiceError("bad_reply", f'/search must reply {{"keys": ["…"]}}. {error}.') from None

    def delete(self, space: str) -> None:
        self._post("delete", {"space": space})

    def _post(self, route: str, body: dict[str, Any]) -> bytes:
        reply = self._client.post(route, body)
        if not 200 <= reply.status < 300:
            raise refusal(reply.status, f"/{route} gave {reply.status}.", reply.headers, None)
        return reply.data
