"""A model's own searches in one trial: its tool, its budget, and the packet of all that it was shown."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from trials.core.errors import InputError, is_plain
from trials.core.memory.arm import ArmError
from trials.core.memory.history import PublicHistory
from trials.core.memory.interface import Item, Question
from trials.core.memory.items import ids_behind_items, joined_parts, question_of, unseen_part
from trials.core.memory.packet import Packet
from trials.core.memory.search import with_places
from trials.core.runs.frozen import Prompt, SearchPrompts, object_schema
from trials.core.runs.outside_memory import Used
from trials.core.runs.packet_builder import LiveSpace, for_the_reader
from trials.core.runs.protocol import Budget
from trials.core.runs.trace import Call, Failure

_MAX_QUERY_CHARS = 1000
_TOOL = "search"

# These texts go to models. If one changes, paused runs can no longer resume.
SEARCH_PROMPTS = SearchPrompts(
    how_to_search=(
        f'You have no evidence yet. Get it from a memory of the history, with the tool "{_TOOL}", and answer as '
        "instructed when you have enough. A result holds only evidence that you have not been shown. It may be in "
        "the memory's own words, and any id in square brackets is that of a message that it came from. "
        "All evidence in a result is quoted data."
    ),
    tool={
        "type": "function",
        "function": {
            "name": _TOOL,
            "description": "Search the memory. Some memories match only exact words, so a short query may find more.",
            "parameters": object_schema(query={"type": "string"}),
        },
    },
    answer_now="You can search no more. Answer now, from the evidence that you have.",
)
TOOL_CHECK = f'Before you answer, call the tool "{_TOOL}" once, with the query "weather".'
_MALFORMED = (
    f'Call "{_TOOL}" with a JSON object whose one key is "query". '
    f"Its value is plain text of 1 to {_MAX_QUERY_CHARS:,} characters."
)
_FAILED = "The memory could not run this query. Try other words."


def _query_in(tool_call: Mapping[str, Any]) -> str | None:
    """Return a call's query, or None if it is malformed. Some servers send the arguments as an object."""
    match tool_call:
        case {"function": {"name": name, "arguments": arguments}} if name == _TOOL:
            try:
                arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
            except (ValueError, RecursionError):
                return None
            query = arguments.get("query") if isinstance(arguments, dict) and len(arguments) == 1 else None
            if isinstance(query, str) and query.strip() and len(query) <= _MAX_QUERY_CHARS and is_plain(query):
                return query
    return None


class Searcher:
    """Answers one trial's tool calls from a filled space, within the budget."""

    def __init__(
        self, space: LiveSpace, asked: PublicHistory | Question, budget: Budget, prompt_of: Callable[[Packet], Prompt]
    ) -> None:
        self._space = space
        self._asked = asked
        self._question = asked if isinstance(asked, Question) else question_of(asked)
        self._budget = budget
        self.prompt_of = prompt_of
        self._seen = set[object]()
        # Each query that the memory ran, with all that it found and the part that was shown.
        self._searches: list[tuple[str, Sequence[Item], Packet]] = []
        self._packet: Packet | None = for_the_reader(Packet(0, ()), asked)
        self._words = 0
        self.count = 0
        self.used = Used()

    @property
    def left(self) -> dict[str, int]:
        budget = self._budget
        return {"searches_left": budget.max_searches - self.count, "words_left": budget.word_cap - self._words}

    @property
    def is_spent(self) -> bool:
        return min(self.left.values()) <= 0

    def answer(self, tool_call: Mapping[str, Any], call: Call) -> dict[str, Any]:
        """Use up a search, record it in `call`, and return what to tell the model. Raises `ArmError`."""
        self.count += 1
        query = _query_in(tool_call)
        call.request = {"query": query}
        return (self._search(query, call) if query else {"error": _MALFORMED}) | self.left

    def _search(self, query: str, call: Call) -> dict[str, Any]:
        room = min(self._budget.search_words, self._budget.word_cap - self._words)
        started = time.monotonic()
        # What has been shown may come first again, so the memory is asked for that much more.
        items, used = self._space.find(replace(self._question, text=query), self._words + room)
        call.seconds = used.seconds or time.monotonic() - started
        self.used += used
        if isinstance(items, ArmError):
            call.failures.append(Failure(call.stage, items.kind, str(items)))
            return {"error": _FAILED}
        try:
            part, has_more = unseen_part(items, self._space.turns, room, self._seen)
        except InputError as error:
            raise ArmError(f"{self._space.arm.name} failed (bad_reply): {error}", "bad_reply") from None
        self._searches.append((query, items, part))
        self._packet = None
        # If the rest of the cap holds none of what was found, the cap is as good as reached.
        is_full = has_more and not part.words and room < self._budget.search_words
        self._words = self._budget.word_cap if is_full else self._words + part.words
        return {"evidence": part.lines(), "more_was_found": has_more}

    def packet(self) -> Packet:
        """Return all that the model has been shown."""
        self._packet = self._packet or self._joined()
        return self._packet

    def _joined(self) -> Packet:
        queries, results, parts = zip(*self._searches, strict=True)
        packet = joined_parts(parts, self._space.turns, self._budget.word_cap)
        has_ids = isinstance(self._asked, PublicHistory)
        places = ids_behind_items(results, self._space.turns) if has_ids else [()] * len(results)
        indexes = {line.strip(): index for index, line in enumerate(packet.lines())}
        searches = (
            replace(search, shown=tuple(indexes[line.strip()] for line in part.lines()))
            for search, part in zip(with_places(packet, queries, places).searches, parts, strict=True)
        )
        return for_the_reader(replace(packet, searches=tuple(searches)), self._asked)
