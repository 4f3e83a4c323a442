"""A Hindsight server as an arm. Each message is a document, so a memory maps back to the record that it came from."""

from collections.abc import Mapping

from trials.adapters.calls import ServiceError
from trials.adapters.memories.hindsight import HindsightMemory
from trials.core.memory.history import Message, PublicHistory
from trials.core.memory.packet import render

_BATCH = 200
# The server cuts at a number of tokens and the bench at a number of words, so more is asked for than can fit.
_TOKENS_A_WORD = 4


class HindsightStore(HindsightMemory):
    def add(self, space: str, messages: Mapping[str, Message]) -> None:
        self.ingest(space, "")
        items = [{"content": text, "document_id": key} for key, m in messages.items() if (text := render(m).strip())]
        for start in range(0, len(items), _BATCH):
            self._retain(space, items[start : start + _BATCH])

    def _retain(self, space: str, items: list[dict[str, str]]) -> None:
        if not self._call(lambda client: client.aretain_batch(space, items, retain_async=False)).success:
            raise ServiceError("bad_reply", "The server says that it did not store the messages.")

    def search(self, space: str, public: PublicHistory, word_cap: int) -> list[str]:
        most = word_cap * _TOKENS_A_WORD
        reply = self._call(lambda client: client.arecall(space, public.question, budget="mid", max_tokens=most))
        # A memory that the server drew from several documents has no id, and credits no record.
        return [result.document_id for result in reply.results if result.document_id]
