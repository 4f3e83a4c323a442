"""A Hindsight server, through its makers' client."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from hindsight_client import Hindsight

from trials.adapters.calls import ServiceError, as_service_error, secret_of, without_secret
from trials.core.runs.protocol import Service

RECALL_BUDGET = "low"
RECALL_TOKENS = 1200


class HindsightMemory:
    def __init__(self, settings: Service) -> None:
        self._settings, self._secret = settings, secret_of(settings)

    def ingest(self, bank: str, text: str) -> None:
        # A user with no source still gets a bank: recall from a missing one is an error, and must stay one.
        self._call(lambda client: client.acreate_bank(bank))
        if text.strip():
            # With a document id, a second attempt replaces the first instead of adding to it.
            reply = self._call(lambda client: client.aretain(bank, text, document_id="source", retain_async=False))
            if not reply.success:
                raise ServiceError("bad_reply", "The server says that it did not store the source.")

    def recall(self, bank: str, query: str) -> list[str]:
        reply = self._call(lambda client: client.arecall(bank, query, budget=RECALL_BUDGET, max_tokens=RECALL_TOKENS))
        return [without_secret(result.text, self._secret) for result in reply.results]

    def delete(self, bank: str) -> None:
        self._call(lambda client: client.adelete_bank(bank))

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
