"""An outside memory's packets for the questions about sources, such as a recall suite's."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial

import msgspec

from trials.core.formats import jsontext
from trials.core.memory.effort import Built, Effort
from trials.core.memory.interface import Question, Turn
from trials.core.memory.packet import Packet
from trials.core.runs.outside_arm import OutsideArm
from trials.models import SourcePacket
from trials.services.memories import building
from trials.services.memories.building import Reading, Watcher
from trials.services.memories.scopes import Scope, copy_from_the_cache
from trials.services.transactions.long_writes import batches


class Source:
    """What one space is given, and all that is asked of it."""

    def __init__(
        self, stamp: str, turns: Callable[[], Sequence[Turn]], questions: Iterable[Question], *, has_turns: bool
    ) -> None:
        """`stamp` is a hash of the turns, which are loaded only when they are needed."""
        self.turns = turns
        self.has_turns = has_turns
        # What each question's packet is stored under.
        self.keys = {
            question: jsontext.digest([stamp, *filter(None, (question.text, question.date, question.time))])
            for question in questions
        }


def use_the_cache(arm: OutsideArm, sources: Collection[Source], scope: Scope, word_caps: Sequence[int]) -> int:
    """Returns how many packets were copied."""
    keys = [key for source in sources for key in source.keys.values()]
    return sum(
        copy_from_the_cache(SourcePacket.objects.filter(asked__in=batch, word_cap=cap), "asked", arm, scope)
        for cap in word_caps
        for batch in batches(keys, 200)
    )


def build(
    arm: OutsideArm,
    sources: Collection[Source],
    *,
    scope: Scope,
    word_caps: Sequence[int],
    subject: str,
    watch: Watcher,
) -> None:
    version = scope.version_of(arm)
    unfinished = [source for source in sources if any(_missing(arm, version, source, cap) for cap in word_caps)]
    due = [partial(_reading, arm, version, source, word_caps) for source in unfinished]
    building.build(arm, due, total=len(sources), subject=subject, watch=watch)


def _missing(arm: OutsideArm, version: str, source: Source, word_cap: int) -> set[str]:
    rows = SourcePacket.objects.filter(arm=arm.name, arm_version=version, word_cap=word_cap)
    asked = rows.values_list("asked", flat=True)
    done = {key for keys in batches(source.keys.values(), 500) for key in asked.filter(asked__in=keys)}
    return set(source.keys.values()) - done


def _reading(arm: OutsideArm, version: str, source: Source, word_caps: Sequence[int]) -> Reading | None:
    by_cap = {cap: keys for cap in word_caps if (keys := _missing(arm, version, source, cap))}
    at_any_cap = set().union(*by_cap.values())
    missing = {question: key for question, key in source.keys.items() if key in at_any_cap}

    def store(word_cap: int, built: list[Built]) -> None:
        place = {"arm": arm.name, "arm_version": version, "word_cap": word_cap}
        new = [
            SourcePacket(
                asked=key,
                json=jsontext.encode(packet.as_stored()).decode(),
                effort=msgspec.to_builtins(effort),
                **place,
            )
            for key, (packet, effort) in zip(missing.values(), built, strict=True)
        ]
        SourcePacket.objects.bulk_create(new, batch_size=100, ignore_conflicts=True)

    return Reading(source.turns(), list(missing), list(by_cap), store) if missing else None


def load(name: str, version: str, word_cap: int, keys: Iterable[str]) -> Iterator[Built]:
    rows = SourcePacket.objects.filter(arm=name, arm_version=version, word_cap=word_cap)
    for batch in batches(keys, 200):
        for row in rows.filter(asked__in=batch):
            yield Built(jsontext.decode(row.json, Packet), jsontext.convert(row.effort, Effort))
