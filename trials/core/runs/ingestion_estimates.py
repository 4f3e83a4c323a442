"""Estimates a run's ingestion by having the memory fill one small space, and scaling up what that took."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from math import exp
from statistics import fmean
from typing import NamedTuple

from trials.core.memory.effort import MODEL_PART
from trials.core.memory.history import PublicHistory
from trials.core.memory.interface import Question, Turn
from trials.core.memory.packet import Packet, word_count
from trials.core.runs.outside_memory import Used
from trials.core.runs.packet_builder import OutsideArm, Space
from trials.core.runs.protocol import spread_over
from trials.core.runs.spending import CHARACTERS_PER_TOKEN, Tokens, added, scaled

# The size of the small space: in batches, or in turns if the memory takes all its turns at once.
_BATCHES = 12
_TURNS = 200

_Asked = PublicHistory | Question


class IngestionEstimate(NamedTuple):
    # Calls to the memory, to add and to search.
    calls: int
    # The memory's own calls to its model and embedder.
    model_calls: int
    # By part of the memory, such as its model or its embedder.
    tokens: Tokens
    seconds: float
    # The words in a packet, by cap. Empty unless the small space is nearly a whole one.
    packet_words: dict[int, int]
    # The words in the source messages behind a packet, which its companion arm shows, by cap.
    source_words: dict[int, int]


class _Scale(NamedTuple):
    """How many times larger the whole run is than the small space, in batches and in characters."""

    by_batches: float
    by_text: float
    # The run's characters beyond what it would have if its batches were as long as the small space's.
    more_text: float


class _Measured(NamedTuple):
    """What the small space took."""

    adding: Used
    # These three have an entry for each cap.
    reading: list[Used]
    searching: list[Used]
    packets: list[Packet]


def estimate(arm: OutsideArm, spaces: Sequence[Space], word_caps: Sequence[int], times: int = 1) -> IngestionEstimate:
    """Estimate what it takes to fill the spaces and ask each question `times`. May raise `ArmError`."""
    spaces = [space for space in spaces if space.has_turns]
    questions = times * sum(len(space.keys) for space in spaces)
    with closing(arm):
        sizes, (turns, question) = _survey(arm, spread_over(spaces))
        batches = arm.memory.batches(turns)[:_BATCHES]
        in_batches = [turn for batch in batches for turn in batch]
        small = in_batches[:_TURNS] if len(batches) == 1 else in_batches
        measured = _measure(arm, small, question, word_caps)
    all_batches, all_text = (len(spaces) * fmean(size) for size in zip(*sizes, strict=True))
    by_batches = all_batches / max(1, len(batches))
    by_text = all_text / max(1, _characters(small))
    scale = _Scale(by_batches, by_text, all_text - by_batches * _characters(small))
    if len(small) < len(in_batches):  # How the memory splits its one batch is unknown, so scale by text alone.
        scale = _Scale(by_text, by_text, 0)
    ingesting = [measured.adding, *measured.reading]

    def total(value_of: Callable[[Used], float], factor: float = scale.by_batches) -> float:
        return factor * sum(map(value_of, ingesting)) + questions * sum(map(value_of, measured.searching))

    tokens = added(
        # The facts that are written and embedded grow with the text, but each batch gives one whole summary.
        _scaled_tokens(measured.adding, scale, scale.by_text),
        *(_scaled_tokens(used, scale, scale.by_batches) for used in measured.reading),
        *(scaled(used.tokens, questions) for used in measured.searching),
    )
    packets = dict(zip(word_caps, measured.packets, strict=True))
    return IngestionEstimate(
        calls=round(total(lambda used: used.calls, by_batches)),
        model_calls=round(total(lambda used: len(used.model_calls))),
        tokens=tokens,
        seconds=total(lambda used: used.seconds) / min(arm.settings.concurrency, max(1, len(spaces))),
        packet_words={cap: packet.words for cap, packet in packets.items() if _is_nearly_all(small, turns)},
        source_words={cap: _source_words(packet, small, turns, cap) for cap, packet in packets.items()},
    )


def _survey(arm: OutsideArm, typical: Iterable[Space]) -> tuple[list[tuple[int, int]], tuple[Sequence[Turn], _Asked]]:
    """Return each space's size in batches and characters, and the turns and first question of the longest."""
    sizes = []
    longest: tuple[Sequence[Turn], _Asked] = (), Question("Is anything recorded?")
    for space in typical:
        reading = space.read()
        turns = reading.turns()
        sizes.append((len(arm.memory.batches(turns)), _characters(turns)))
        longest = (turns, reading.asked[0]) if len(turns) > len(longest[0]) else longest
    return sizes or [(0, 0)], longest


def _measure(arm: OutsideArm, turns: Sequence[Turn], question: _Asked, word_caps: Sequence[int]) -> _Measured:
    with arm.temporary_space() as space:
        measured = _Measured(arm.fill(space, turns), [], [], [])
        for cap in word_caps:
            measured.reading.append(arm.read_for_cap(space, cap))
            packet, used = arm.answer(space, turns, question, cap)
            measured.searching.append(used)
            measured.packets.append(packet)
    if not any(used.tokens for used in (measured.adding, *measured.reading, *measured.searching)):
        measured.adding.tokens = arm.memory.unreported()
    return measured


def _source_words(packet: Packet, small: Sequence[Turn], whole: Sequence[Turn], word_cap: int) -> int:
    """Estimate a whole space's source words from the small space's packet, assuming similar items fill the cap."""
    if not packet.items:
        return word_cap
    by_id = {turn.id: position for position, turn in enumerate(small)}
    named = [{*item.origins, *map(by_id.__getitem__, item.ids_in_text)} for item in packet.items]
    words = [word_count(turn.message) for turn in small]
    if _is_nearly_all(small, whole):
        return sum(words[position] for position in set[int]().union(*named))
    with_repeats = sum(words[position] for own in named for position in own) * word_cap / max(1, packet.words)
    in_all = sum(word_count(turn.message) for turn in whole)
    return round(in_all * (1 - exp(-with_repeats / in_all)))  # As if each item drew its sources at random.


def _is_nearly_all(small: Sequence[Turn], whole: Sequence[Turn]) -> bool:
    return len(small) >= 0.9 * len(whole)


def _scaled_tokens(used: Used, scale: _Scale, times: float) -> Tokens:
    """Scale tokens by `times`, except the model's input, which is a fixed prompt for each batch plus its text."""
    tokens = {part: dict(counts) for part, counts in scaled(used.tokens, times).items()}
    if input_tokens := used.tokens.get(MODEL_PART, {}).get("input_tokens"):
        more = scale.more_text / CHARACTERS_PER_TOKEN
        tokens[MODEL_PART]["input_tokens"] = max(input_tokens, input_tokens * scale.by_batches + more)
    return tokens


def _characters(turns: Sequence[Turn]) -> int:
    return sum(len(turn.line) for turn in turns)
