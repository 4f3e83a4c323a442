"""The time, calls and tokens that a memory spent on its packets, and statistics on those packets."""

from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import median
from typing import NamedTuple

from msgspec import Struct

from trials.core.memory.packet import Packet

# The parts of a memory that can use tokens. All usage that an outside memory reports is counted as its model's.
MODEL_PART = "model"
EMBEDDER_PART = "embedder"


class ModelCall(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """The trace of a call that a memory made through the bench's client. Prompts are not kept: there are too many."""

    part: str
    # The name under which the server answered.
    model: str | None = None
    request_id: str | None = None
    input_tokens: int
    output_tokens: int
    seconds: float
    waited: float = 0.0
    proxy: str | None = None
    # The kind and the message of each attempt that failed.
    failures: tuple[str, ...] = ()


class Effort(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What one packet cost. Ingestion into a space is charged to the first packet taken from that space."""

    # None unless a space was filled for this packet.
    ingestion_seconds: float | None = None
    search_seconds: float = 0.0
    calls: int = 0
    # None if the memory does not report them.
    input_tokens: int | None = None
    output_tokens: int | None = None
    # Replies of the memory's own model that ended at its token limit.
    cut_off_replies: int = 0
    # Billable tokens by part. Ingestion is split among the word caps that share the space. Release 0.2 stored none.
    usage: Mapping[str, Mapping[str, float]] | None = None
    model_calls: tuple[ModelCall, ...] = ()
    searches: int = 0
    empty_searches: int = 0
    # Searches that the memory failed on, though it still answered others. Only a model's own queries can be.
    failed_searches: int = 0


class Built(NamedTuple):
    packet: Packet
    # None if no memory was called for the packet.
    effort: Effort | None


class MemoryStats(Struct, kw_only=True):
    memory: str
    packets: int
    empty_packets: int
    # Packets whose first item was longer than the cap.
    cut_packets: int
    # Packets that hold text and name no source.
    packets_without_sources: int
    # Packets in which only some items name a source.
    packets_lacking_some_sources: int
    # Packets of original messages, because the memory gave sources and no text.
    packets_of_originals: int
    # Packets that name more sources than would fit the cap.
    packets_with_excess_sources: int = 0
    # True if the bench was upgraded from release 0.2 while the run was paused with only some packets made.
    is_of_two_releases: bool = False
    searches: int = 0
    empty_searches: int = 0
    failed_searches: int = 0
    cut_off_replies: int
    spaces: int
    # Each of these is None where it is not known.
    ingestion_seconds: float | None
    median_ingestion_seconds: float | None
    median_search_seconds: float | None
    calls: int | None
    input_tokens: int | None
    output_tokens: int | None


def memory_stats(name: str, built: Iterable[Built]) -> MemoryStats:
    counts = Counter[str]()
    efforts = []
    for packet, effort in built:
        counts["all"] += 1
        counts["empty"] += not packet.words
        counts["cut"] += any(item.cut for item in packet.items)
        counts["no sources"] += not packet.names_sources
        counts["some sources"] += packet.names_sources and not all(item.names_sources for item in packet.items)
        # By its words, since a study's record keeps no chatter, and a packet may hold nothing else.
        counts["originals"] += bool(packet.words and not packet.items)
        counts["excess"] += packet.counted is not None
        efforts += [effort] if effort else []
    ingestions = [effort.ingestion_seconds for effort in efforts if effort.ingestion_seconds is not None]
    return MemoryStats(
        memory=name,
        packets=counts["all"],
        empty_packets=counts["empty"],
        cut_packets=counts["cut"],
        packets_without_sources=counts["no sources"],
        packets_lacking_some_sources=counts["some sources"],
        packets_of_originals=counts["originals"],
        packets_with_excess_sources=counts["excess"],
        is_of_two_releases=len({effort.usage is None for effort in efforts}) == 2,
        cut_off_replies=sum(effort.cut_off_replies for effort in efforts),
        searches=sum(effort.searches for effort in efforts),
        empty_searches=sum(effort.empty_searches for effort in efforts),
        failed_searches=sum(effort.failed_searches for effort in efforts),
        spaces=len(ingestions),
        ingestion_seconds=sum(ingestions) if ingestions else None,
        median_ingestion_seconds=median(ingestions) if ingestions else None,
        median_search_seconds=median(effort.search_seconds for effort in efforts) if efforts else None,
        calls=_total(effort.calls for effort in efforts),
        input_tokens=_total(effort.input_tokens for effort in efforts),
        output_tokens=_total(effort.output_tokens for effort in efforts),
    )


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
