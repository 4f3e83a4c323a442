"""Anyone's memory system, over the small contract in docs/arms.md."""

from collections.abc import Mapping
from typing import Any

import msgspec
import urllib3

from trials.adapters.calls import ServiceError, as_service_error, secret_of
from trials.core.formats import jsontext
from trials.core.memory.history import Message, PublicHistory
from trials.core.memory.packet import word_count
from trials.core.runs.protocol import Service


class _Found(msgspec.Struct):
    keys: list[str]


class HttpStore:
    def __init__(self, settings: Service) -> None:
        self._settings, self._secret = settings, secret_of(settings)

    def add(self, space: str, messages: Mapping[str, Message]) -> None:
        entries = [msgspec.structs.asdict(m) | {"key": key, "words": word_count(m)} for key, m in messages.items()]
        self._post("add", {"space": space, "messages": entries})

    def search(self, space: str, public: PublicHistory, word_cap: int) -> list[str]:
        asked = {"query": public.question, "cutoff": public.cutoff, "decisions": public.decisions}
        reply = self._post("search", {"space": space, "word_cap": word_cap, **asked})
        try:
            return msgspec.json.decode(reply, type=_Found).keys
        except msgspec.DecodeError as error:
            raise ServiceError("bad_reply", f'/search must reply {{"keys": ["…"]}}. {error}.') from None

    def delete(self, space: str) -> None:
        self._post("delete", {"space": space})

    def _post(self, route: str, body: dict[str, Any]) -> bytes:
        headers = {"Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {self._secret}"} if self._secret else {}
        url, timeout = f"{(self._settings.base_url or '').rstrip('/')}/{route}", self._settings.timeout
        with as_service_error(self._secret):
            reply = urllib3.request(
                "POST", url, body=jsontext.encode(body), headers=headers, timeout=timeout, retries=False
            )
        if not 200 <= reply.status < 300:
            raise ServiceError("server_error" if reply.status >= 500 else "rejected", f"/{route} gave {reply.status}.")
        return reply.data
