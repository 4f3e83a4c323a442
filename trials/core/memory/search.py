"""How a memory is searched for one packet: once, with a checklist of queries, or by the model that reads it."""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Final, Literal, TypeVar, get_args

from msgspec.structs import replace

from trials.core.errors import InputError, quoted
from trials.core.formats.tables import listed
from trials.core.memory.history import PublicHistory, Style, ThreadHistory
from trials.core.memory.packet import Packet, SearchResult

T = TypeVar("T", bound=Hashable)

# These make a packet before anyone reads it.
PacketSearch = Literal["once", "checklist"]
Search = Literal[PacketSearch, "agent"]
PACKET_SEARCHES: tuple[Search, ...] = get_args(PacketSearch)
SEARCHES: tuple[Search, ...] = get_args(Search)
AGENT: Final = "agent"
ONLY_MODELS_SEARCH = "only a model searches for itself, in a run. Give once or checklist."
DEFAULT_SEARCH: dict[Style, Search] = {"labelled": "once", "thread": "checklist"}

# A packet records the places of this many more results of each search than it has room for.
_PLACES_BEYOND = 40


def require_search(search: object) -> None:
    """Refuse anything but a search that makes packets without a model."""
    if search == AGENT:
        raise InputError.at("search", ONLY_MODELS_SEARCH)
    if search is not None and search not in PACKET_SEARCHES:
        raise InputError(f"There is no search {quoted(str(search))}. Give {' or '.join(PACKET_SEARCHES)}.")


def with_search(arm: str, search: str | None) -> str:
    """Name an arm where several searches of it stand side by side. No arm's own name has a space."""
    return f"{arm} ({search})" if search else arm


def without_search(name: str) -> str:
    return name.partition(" (")[0]


def queries_for(public: PublicHistory, search: Search) -> list[str]:
    """Return the queries, which are made from the question and the answer form's names alone."""
    if search != "checklist":
        return [public.question]
    queries = [public.question, policy_query(public)]
    premises = sorted(public.premises.values()) if isinstance(public, ThreadHistory) else []
    for decision in public.decisions:
        queries.append(decision_query(public, decision.project))
        queries += [premise_query(decision.project, premise) for premise in premises]
    return queries


def policy_query(public: PublicHistory) -> str:
    if options := _options(public):
        return f"Which policy chooses between {listed(options)}?"
    return f"Which policy applies to {listed([decision.project for decision in public.decisions])}?"


def decision_query(public: PublicHistory, project: str) -> str:
    options = _options(public)
    return f"Which did {project} choose: {', '.join(options)}?" if options else f"Which decision did {project} take?"


def premise_query(project: str, premise: str) -> str:
    return f"{project}: {premise}"


def _options(public: PublicHistory) -> list[str]:
    """Return the options' names. A labelled history has only their ids, which no query may hold."""
    return sorted(public.options.values()) if isinstance(public, ThreadHistory) else []


def in_turn(results: Iterable[Iterable[T]]) -> Iterator[T]:
    """Merge ranked results, by taking from each in turn its best item that has not been taken yet."""
    taken = set[T]()
    waiting = deque(map(iter, results))
    while waiting:
        result = waiting.popleft()
        for item in result:
            if item not in taken:
                taken.add(item)
                waiting.append(result)
                yield item
                break


def with_places(packet: Packet, queries: Sequence[str], results: Iterable[Iterable[Iterable[str]]]) -> Packet:
    """Record where each message came in each search. `results` gives the ids behind each item of each result."""
    depth = len(packet.items or packet.messages) // len(queries) + _PLACES_BEYOND
    searches = []
    for query, result in zip(queries, results, strict=True):
        places: dict[str, int] = {}
        for place, ids in enumerate(islice(result, depth), 1):
            for message_id in ids:
                places.setdefault(message_id, place)
        searches.append(SearchResult(query, depth, places))
    return replace(packet, searches=tuple(searches))
