"""The base classes of arms, the helpers that arms share, and the companion arm."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import NamedTuple, Self

from msgspec.structs import replace

from trials.core.errors import FailureKind, Fault, InputError, quoted
from trials.core.memory.history import PublicHistory, Style, ThreadHistory, cache_last_result
from trials.core.memory.packet import Packet, packet_at, packet_of, positions_of, word_counts
from trials.core.memory.search import Search, in_turn, queries_for, with_places

ARM_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,59}$"
# Ends the name of a companion arm.
SUFFIX = "_sources"
# Labels of built-in arms.
MECHANISM_NOT_TESTED = "MECHANISM_NOT_TESTED"
CEILING = "CEILING"

_WRONG_STYLE = {
    "thread": "needs each record's type, projects and time, and a thread has no such labels.",
    "labelled": "is for threads, and this corpus is labelled.",
}


class ArmError(Exception):
    """An arm could not give a packet. The message names the arm."""

    def __init__(self, message: str, kind: FailureKind = "rejected") -> None:
        super().__init__(message)
        self.kind = kind


class Arm(ABC):
    """A memory method. It gets a history's public part and a word cap, and nothing else."""

    name: str
    title = ""
    # Change it when any history would get another packet. Cached packets and stored tables are keyed by it.
    version: int | str = 1
    # A warning that must be shown wherever the arm is named.
    label: str | None = None
    capped = True
    # True if packets are made outside the bench, so that the checks ask for each one only once.
    remote = False
    # The kinds of history that it can read.
    styles: tuple[Style, ...] = ("labelled", "thread")
    # True if it returns a ranked result for any query, so that several results can be merged.
    is_searchable = False
    search: Search = "once"

    def searching(self, search: Search) -> Self:
        """Return the arm as searched in this way. One that is not searchable is always asked once."""
        if not self.is_searchable or search == self.search:
            return self
        arm = copy(self)
        arm.search = search
        return arm

    @property
    def packet_version(self) -> str:
        """Its version and its search, which together decide its packets."""
        return str(self.version) if self.search == "once" else f"{self.version}+{self.search}"

    @abstractmethod
    def select(self, public: PublicHistory, word_cap: int) -> Iterable[int]:
        """Return the positions of the messages to keep."""

    def kept_of(self, public: PublicHistory, word_cap: int) -> Iterable[int]:
        """Return the positions of a packet's messages. `public` has its answer form, which `select` never gets."""
        return self.select(without_answer_form(public), word_cap)

    def packet_for(self, public: PublicHistory, word_cap: int) -> Packet:
        require_style(self, public.style)
        return packet_at(public, self.kept_of(public, word_cap))

    def label_for(self, public: PublicHistory, word_cap: int, packet: Packet) -> str | None:
        """Return the arm's warning, or None if it does not apply to this packet."""
        return self.label


class _Searched(NamedTuple):
    arm: "RankingArm"
    public: PublicHistory
    queries: list[str]
    rankings: list[Sequence[int]]


class RankingArm(Arm):
    """An arm that ranks the messages for a query, and keeps the best that fit."""

    is_searchable = True
    # A history is asked about at several caps in a row, so the last searches are kept.
    _last: _Searched | None = None

    @abstractmethod
    def ranking(self, public: PublicHistory) -> Sequence[int]:
        """Return the positions of the messages that match `public.question`, best first."""

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        return fill(public, self.ranking(public), word_cap)

    def kept_of(self, public: PublicHistory, word_cap: int) -> set[int]:
        return fill(public, in_turn(self._searched(public).rankings), word_cap)

    def packet_for(self, public: PublicHistory, word_cap: int) -> Packet:
        packet = super().packet_for(public, word_cap)
        if public.style != "thread":
            return packet
        searched = self._searched(public)
        ids = (([public.messages[position].id or ""] for position in ranking) for ranking in searched.rankings)
        return with_places(packet, searched.queries, ids)

    def _searched(self, public: PublicHistory) -> _Searched:
        last = self._last
        if last is None or last.arm is not self or last.public is not public:
            blind = without_answer_form(public)
            queries = queries_for(public, self.search)
            asked = (blind if query == blind.question else replace(blind, question=query) for query in queries)
            rankings = list(map(self.ranking, asked))
            self._last = last = _Searched(self, public, queries, rankings)
        return last


class PacketArm(Arm):
    """An arm whose packets are made elsewhere, and may be in a memory's own words."""

    remote = True

    @abstractmethod
    def packet_for(self, public: PublicHistory, word_cap: int) -> Packet: ...

    def select(self, public: PublicHistory, word_cap: int) -> list[int]:
        """Return the positions of the records whose ids the packet shows."""
        return positions_of(public, self.packet_for(public, word_cap).record_ids)


def require_style(arm: Arm, style: Style) -> None:
    if style not in arm.styles:
        raise InputError(f"{arm.name} {_WRONG_STYLE[style]}")


def require_within_cap(arm: Arm, packet: Packet, history: str, word_cap: int) -> Packet:
    if arm.capped and packet.words > word_cap:
        raise InputError(f"{arm.name} kept {packet.words} words of {history}, and the cap is {word_cap}.")
    return packet


@cache_last_result
def without_answer_form(public: PublicHistory) -> PublicHistory:
    """Remove a thread's lists of options and premises, which a memory must not see."""
    return replace(public, options={}, premises={}) if isinstance(public, ThreadHistory) else public


@cache_last_result
def _fewest(words: Sequence[int]) -> int:
    return min(words, default=0)


def fill(public: PublicHistory, wanted: Iterable[int], word_cap: int, kept: Iterable[int] = ()) -> set[int]:
    """Add messages to `kept` in the order wanted, skipping any that does not fit."""
    chosen = set(kept)
    words = word_counts(public.messages)
    room = word_cap - sum(words[position] for position in chosen)
    shortest = _fewest(words)
    for position in wanted:
        if room < shortest:
            break
        if words[position] <= room and position not in chosen:
            chosen.add(position)
            room -= words[position]
    return chosen


@cache_last_result
def queried_records(public: PublicHistory) -> Sequence[int]:
    """Return the positions of the queried projects' policies, then decisions, then notes, each newest first."""
    priority = {"policy": 0, "decision": 1, "note": 2}
    projects = public.projects
    ranked = sorted(
        (priority[message.type], -(message.effective_at or 0), -position)
        for position, message in enumerate(public.messages)
        if message.type in priority and not projects.isdisjoint(message.scope)
    )
    return [-rank[2] for rank in ranked]


def arm_faults(arms: Sequence[str]) -> Iterator[Fault]:
    """Yield a fault for each repeated arm. The services check that each arm exists."""
    for index, name in enumerate(arms):
        if name in arms[:index]:
            yield Fault(f"arms[{index}]", f"{quoted(name)} is listed twice.")


def require_distinct(arms: Sequence[Arm]) -> None:
    if faults := list(arm_faults([arm.name for arm in arms])):
        raise InputError("The arms were refused.", faults)


def companion_name(name: str) -> str:
    return name + SUFFIX


class CompanionArm(PacketArm):
    """Shows the original messages that another arm, its principal, names as sources."""

    capped = False

    def __init__(self, principal: Arm) -> None:
        self.principal = principal
        self.name = companion_name(principal.name)
        self.version = principal.version
        self.styles = principal.styles
        self.search = principal.search

    def packet_for(self, public: PublicHistory, word_cap: int) -> Packet:
        """Return the sources alone. Runs and studies use `sources_of`, which adds the context of a thread's records."""
        return packet_of(public, self.principal.packet_for(public, word_cap).record_ids)
