"""A client of the Agent Memory Leaderboard's contract, as its entrants' servers implement it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec

from trials.adapters.calls import status_error, storable, without_secret
from trials.adapters.json_client import JsonClient
from trials.core.errors import InputError, ServiceError
from trials.core.formats import jsontext
from trials.core.memory.interface import Item, Question, Turn
from trials.core.memory.items import Quotations, as_datetime, moment_of_turn, sessions_of
from trials.core.memory.packet import word_count
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.outside_memory import OutsideMemory

T = TypeVar("T")

_MOST_MESSAGES = 20
_MOST_WORDS = 2000
_MAX_QUOTED_CHARS = 2000


class _Added(msgspec.Struct):
    success: bool


class _Result(msgspec.Struct):
    content: str


class _Found(msgspec.Struct):
    data: list[_Result]


class _Batch(NamedTuple):
    session: int
    turns: list[Turn]
    # In Unix milliseconds, for any turn that has no time of its own.
    start: int


def _batches(turns: Sequence[Turn]) -> Iterator[_Batch]:
    """Split each session at the contract's limits. A longer turn goes alone, and whole."""
    for number, session in enumerate(sessions_of(turns), 1):
        start = round(1000 * (session.start or as_datetime(0)).timestamp())
        batch: list[Turn] = []
        words = 0
        for turn in session.turns:
            if batch and (len(batch) == _MOST_MESSAGES or words + word_count(turn.message) > _MOST_WORDS):
                yield _Batch(number, batch, start)
                batch, words = [], 0
            batch.append(turn)
            words += word_count(turn.message)
        yield _Batch(number, batch, start)


def _as_sent(turn: Turn, start: int) -> dict[str, Any]:
    moment = moment_of_turn(turn)
    role = "assistant" if turn.speaker == "assistant" else "user"
    return {"role": role, "content": turn.line, "timestamp": round(1000 * moment.timestamp()) if moment else start}


class AmlMemory(OutsideMemory):
    """A space is a `user_id`. The contract cannot delete one."""

    is_elsewhere = True

    def __init__(self, settings: MemorySettings) -> None:
        super().__init__()
        self._client = JsonClient(settings)
        self._top_k = settings.top_k
        self._quotations: dict[str, Quotations] = {}

    def batches(self, turns: Sequence[Turn]) -> list[Sequence[Turn]]:
        return [batch.turns for batch in _batches(turns)]

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        for ((number, batch),) in self._unsent(space, list(enumerate(_batches(turns), 1)), 1):
            # A retry has the same request_id, by which the server knows not to store the batch twice.
            names = {"request_id": f"{space}-add-{number}", "session_id": f"{space}-session-{batch.session}"}
            messages = [_as_sent(turn, batch.start) for turn in batch.turns]
            if not self._post("add", space, names | {"messages": messages}, _Added).success:
                raise ServiceError("server_error", '/add gave "success": false.')
        self._quotations[space] = Quotations(turns)

    def search(self, space: str, question: Question, word_cap: int) -> list[Item]:
        found = self._post("search", space, {"query": question.text, "top_k": self._top_k}, _Found)
        return [self._quotations[space].item(result.content) for result in found.data]

    def delete(self, space: str) -> None:
        self._forget(space)
        self._quotations.pop(space, None)

    def _post(self, route: str, space: str, body: dict[str, Any], reply_type: type[T]) -> T:
        self._using(space).calls += 1
        reply = self._client.post(route, body | {"user_id": space})
        secret = self._client.secret
        text = without_secret(reply.data.decode(errors="replace"), secret)
        if not 200 <= reply.status < 300:
            said = f"/{route} gave {reply.status}. {text[:_MAX_QUOTED_CHARS]}"
            raise status_error(reply.status, said, reply.headers, secret)
        try:
            return jsontext.convert(jsontext.loads(text), reply_type)
        except InputError as error:
            raise ServiceError(
                "bad_reply", storable(f"The reply of /{route} is not understood. {error}", secret)
            ) from None
