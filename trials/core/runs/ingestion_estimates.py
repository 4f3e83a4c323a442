"""Has a memory fill one small space, and scales what that took to a whole run."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from math import exp
from statistics import fmean
from typing import NamedTuple

from trials.core.memory.effort import MODEL_PART
from trials.core.memory.interface import Question, Turn
from trials.core.memory.packet import Packet, word_count
from trials.core.runs.outside_memory import Used
from trials.core.runs.packet_builder import OutsideArm, Space, as_question
from trials.core.runs.protocol import spread_over
from trials.core.runs.spending import CHARACTERS_A_TOKEN, Tokens, added, scaled

# The small space has this many batches. Of a memory that takes all its turns at once, it has this many turns.
_BATCHES = 12
_TURNS = 200


class IngestionEstimate(NamedTuple):
    # To add and to search.
    calls: int
    # To its own model and embedder.
    model_calls: int
    # By part.
    tokens: Tokens
    seconds: float
    # By cap, the words of a packet. It has only the caps for which the small space shows that.
    packet_words: dict[int, int]
    # By cap, the words of the originals behind a packet, which its companion arm shows.
    source_words: dict[int, int]


class _Scale(NamedTuple):
    """How many times the small space the whole run is, by two measures."""

    by_batches: float
    by_text: float
    # The characters by which the run's batches together are longer than as many of the small space's.
    more_text: float


class _Trial(NamedTuple):
    """What the small space took."""

    adding: Used
    # Each of these has one for each cap.
    reading: list[Used]
    searching: list[Used]
    packets: list[Packet]


def estimate(arm: OutsideArm, spaces: Sequence[Space], word_caps: Sequence[int]) -> IngestionEstimate:
    """Raises `ArmError` if the memory fails."""
    spaces = [space for space in spaces if space.has_turns]
    questions = sum(len(space.keys) for space in spaces)
    with closing(arm):
        sizes, (turns, question) = _survey(arm, spread_over(spaces))
        batches = arm.memory.batches(turns)[:_BATCHES]
        in_batches = [turn for batch in batches for turn in batch]
        small = in_batches[:_TURNS] if len(batches) == 1 else in_batches
        trial = _try(arm, small, question, word_caps)
    all_batches, all_text = (len(spaces) * fmean(size) for size in zip(*sizes, strict=True))
    by_batches = all_batches / max(1, len(batches))
    by_text = all_text / max(1, _characters(small))
    scale = _Scale(by_batches, by_text, all_text - by_batches * _characters(small))
    if len(small) < len(in_batches):  # Nothing shows how the memory splits its one batch, so all grows with the text.
        scale = _Scale(by_text, by_text, 0)
    ingesting = [trial.adding, *trial.reading]

    def total(figure: Callable[[Used], float], times: float = scale.by_batches) -> float:
        return times * sum(map(figure, ingesting)) + questions * sum(map(figure, trial.searching))

    tokens = added(
        # The facts that are written and embedded grow with the text, but each batch gives one whole summary.
        _ingested(trial.adding, scale, scale.by_text),
        *(_ingested(used, scale, scale.by_batches) for used in trial.reading),
        *(scaled(used.tokens, questions) for used in trial.searching),
    )
    packets = dict(zip(word_caps, trial.packets, strict=True))
    return IngestionEstimate(
        calls=round(total(lambda used: used.calls, by_batches)),
        model_calls=round(total(lambda used: len(used.model_calls))),
        tokens=tokens,
        seconds=total(lambda used: used.seconds) / min(arm.settings.concurrency, max(1, len(spaces))),
        packet_words={cap: packet.words for cap, packet in packets.items() if _is_nearly_all(small, turns)},
        source_words={cap: _source_words(packet, small, turns, cap) for cap, packet in packets.items()},
    )


def _survey(arm: OutsideArm, typical: Iterable[Space]) -> tuple[list[tuple[int, int]], tuple[Sequence[Turn], Question]]:
    """The batches and the characters of each typical space, and the space that has most turns."""
    sizes = []
    longest: tuple[Sequence[Turn], Question] = (), Question("Is anything recorded?")
    for space in typical:
        reading = space.read()
        turns = reading.turns()
        question = as_question(reading.asked[0])
        sizes.append((len(arm.memory.batches(turns)), _characters(turns)))
        longest = (turns, question) if len(turns) > len(longest[0]) else longest
    return sizes or [(0, 0)], longest


def _try(arm: OutsideArm, turns: Sequence[Turn], question: Question, word_caps: Sequence[int]) -> _Trial:
    with arm.temporary_space() as space:
        trial = _Trial(arm.fill(space, turns), [], [], [])
        for cap in word_caps:
            trial.reading.append(arm.read_for_cap(space, cap))
            items, used = arm.search(space, question, cap)
            trial.searching.append(used)
            trial.packets.append(arm.packet_of(items, turns, cap))
    if not any(used.tokens for used in (trial.adding, *trial.reading, *trial.searching)):
        trial.adding.tokens = arm.memory.unreported()
    return trial


def _source_words(packet: Packet, small: Sequence[Turn], whole: Sequence[Turn], word_cap: int) -> int:
    """`packet` is from the small space. One from the whole space is taken to fill the cap with items like its own."""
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


def _ingested(used: Used, scale: _Scale, times: float) -> Tokens:
    """The model's input is the same prompt for each batch, and that batch's text. All else is scaled by `times`."""
    tokens = {part: dict(counts) for part, counts in scaled(used.tokens, times).items()}
    if measured := used.tokens.get(MODEL_PART, {}).get("input_tokens"):
        more = scale.more_text / CHARACTERS_A_TOKEN
        tokens[MODEL_PART]["input_tokens"] = max(measured, measured * scale.by_batches + more)
    return tokens


def _characters(turns: Sequence[Turn]) -> int:
    return sum(len(turn.line) for turn in turns)
