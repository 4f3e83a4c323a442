"""A Hindsight server, through its makers' client."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

from hindsight_client import Hindsight

from trials.adapters.calls import as_service_error, secret_of, without_secret
from trials.core.errors import ServiceError
from trials.core.memory.interface import Item, Question, Turn
from trials.core.runs.settings import Service

_BATCH = 200
# The server cuts at a number of tokens and the bench at a number of words, so more is asked for than can fit.
_TOKENS_A_WORD = 4


class HindsightMemory:
    """A space is a bank, and each turn is a document in it, so that a result leads back to its turn."""

    def __init__(self, settings: Service, budget: Literal["low", "mid"]) -> None:
        """`budget` is how hard the server searches."""
        self._settings = settings
        self._secret = secret_of(settings)
        self._budget = budget

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        # With nothing to hold it is still made: a search of a missing bank is an error, and must stay one.
        self._call(lambda client: client.acreate_bank(space))
        # With a document id, a second attempt replaces the first instead of adding to it.
        documents = [{"content": text, "document_id": turn.key} for turn in turns if (text := turn.line.strip())]
        for start in range(0, len(documents), _BATCH):
            self._retain(space, documents[start : start + _BATCH])

    def _retain(self, space: str, documents: list[dict[str, str]]) -> None:
        if not self._call(lambda client: client.aretain_batch(space, documents, retain_async=False)).success:
            raise ServiceError("bad_reply", "The server says that it did not store what it was given.")

    def search(self, space: str, question: Question, word_cap: int) -> list[Item]:
        most = word_cap * _TOKENS_A_WORD
        reply = self._call(lambda client: client.arecall(space, question.text, budget=self._budget, max_tokens=most))
        # A result that the server drew from several documents has no id, and so no source.
        return [
            Item(without_secret(found.text, self._secret), (found.document_id,) if found.document_id else ())
            for found in reply.results
        ]

    def delete(self, space: str) -> None:
        self._call(lambda client: client.adelete_bank(space))

    def _call(self, request: Callable[[Hindsight], Awaitable[Any]]) -> Any:
        """A client belongs to one event loop, so each call has both to itself, in a thread that has no other loop."""
        settings = self._settings

        async def call() -> Any:
            client = Hindsight(settings.base_url or "", api_key=self._secret, timeout=settings.timeout, max_attempts=1)
            try:
                return await asyncio.wait_for(request(client), settings.timeout)
            finally:
                await client.aclose()  # type: ignore[no-untyped-call]

        with as_service_error(self._secret), ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, call()).result()
