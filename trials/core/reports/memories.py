"""What a report says of each outside memory."""

from collections.abc import Iterator, Sequence

from trials.core.formats.tables import Cell, Decimals, Percent, Table
from trials.core.memory.effort import MemoryStats

_COLUMNS = (
    "Memory",
    "Packets",
    "Empty",
    "Cut at the cap",
    "With no sources",
    "Ingestion, seconds in all",
    "Median ingestion",
    "Median search",
    "Calls",
    "Input tokens",
    "Output tokens",
)
_NOTE = (
    "Ingestion is the time to fill one space. Times are from when the packets were made, "
    "and overlap above a concurrency of 1. Calls are adds and searches, or for compaction its model's. Tokens are "
    "those of its model and its embedder, or those that a memory elsewhere reported."
)


def memory_table(memories: Sequence[MemoryStats]) -> Table:
    return Table("What each memory took", list(_COLUMNS), list(map(_cells, memories)), _NOTE)


def warnings_about(row: MemoryStats) -> Iterator[str]:
    of_all = f"of {row.packets} packets from {row.memory}"
    if row.empty_packets:
        yield f"{row.empty_packets} {of_all} were empty."
    if row.cut_packets:
        yield f"In {row.cut_packets} {of_all}, the first item was longer than the cap, and was cut."
    if row.packets_without_sources:
        yield f"{row.packets_without_sources} {of_all} name no source, so nothing in them can be cited or traced."
    if row.packets_lacking_some_sources:
        yield (
            f"In {row.packets_lacking_some_sources} {of_all}, some items name no source. "
            "A message that only they tell of counts as not retrieved."
        )
    if row.packets_with_excess_sources:
        yield (
            f"{row.packets_with_excess_sources} {of_all} name more sources than would fit the cap. Figures of evidence "
            "count those that fit. What it claims with them all is given beside, with no rank."
        )
    if row.packets_of_originals:
        yield (
            f"{row.packets_of_originals} {of_all} gave only sources, so the reader got the original messages. "
            "That tests what the memory finds, and not how it words it."
        )
    if row.is_of_two_releases:
        yield f"Release 0.2 made some {of_all}, by other rules than the rest. Start a new run before you publish."
    if row.cut_off_replies:
        yield f"{row.cut_off_replies} of the summaries in {row.memory} were cut off at its model's token limit."


def _cells(row: MemoryStats) -> list[Cell]:
    times = (row.ingestion_seconds, row.median_ingestion_seconds, row.median_search_seconds)
    return [
        row.memory,
        row.packets,
        Percent(row.empty_packets / row.packets) if row.packets else None,
        row.cut_packets,
        row.packets_without_sources,
        *("unknown" if seconds is None else Decimals(seconds) for seconds in times),
        *("unknown" if count is None else count for count in (row.calls, row.input_tokens, row.output_tokens)),
    ]
