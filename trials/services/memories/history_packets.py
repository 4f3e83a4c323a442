"""An outside memory's packets of a corpus's histories."""

from collections.abc import Collection, Sequence
from functools import partial

import msgspec
from django.db.models import QuerySet

from trials.core.formats import jsontext
from trials.core.memory.arm import Arm
from trials.core.memory.effort import Built
from trials.core.memory.packet import with_answer_form
from trials.core.memory.turns import question_of, turns_of
from trials.core.runs.outside_arm import OutsideArm
from trials.models import Packet, PublicPart
from trials.services.memories import building
from trials.services.memories.building import Reading, Watcher
from trials.services.memories.scopes import Scope, copy_from_the_cache
from trials.services.transactions.long_writes import batches


def stored(arm: OutsideArm, scope: Scope, word_cap: int) -> QuerySet[Packet]:
    return Packet.objects.filter(arm=arm.name, arm_version=scope.version_of(arm), word_cap=word_cap)


def use_the_cache(arm: Arm, hashes: Collection[str], scope: Scope, word_caps: Sequence[int]) -> int:
    """Returns how many packets were copied."""
    return sum(
        copy_from_the_cache(Packet.objects.filter(public__in=batch, word_cap=cap), "public", arm, scope)
        for cap in word_caps
        for batch in batches(hashes, 200)
    )


def build(
    arm: OutsideArm, hashes: Collection[str], *, scope: Scope, word_caps: Sequence[int], subject: str, watch: Watcher
) -> None:
    """`hashes` are of the histories' public parts. No history that has a packet at every cap is added again."""
    done = set.intersection(*(set(stored(arm, scope, cap).values_list("public", flat=True)) for cap in word_caps))
    spaces = by_space(hashes)
    due = [partial(_reading, arm, scope, asked, word_caps) for asked in spaces if not done.issuperset(asked)]
    building.build(arm, due, total=len(spaces), subject=subject, watch=watch)


def by_space(hashes: Collection[str]) -> list[list[str]]:
    """Those on one thread share a space. They go in order of hash, so that no order tells which make a pair."""
    spaces: dict[str, list[str]] = {}
    for batch in batches(sorted(set(hashes)), 500):
        for public_hash, thread in PublicPart.objects.filter(pk__in=batch).values_list("pk", "thread"):
            spaces.setdefault(thread or public_hash, []).append(public_hash)
    return [sorted(spaces[name]) for name in sorted(spaces)]


def _reading(arm: OutsideArm, scope: Scope, hashes: list[str], word_caps: Sequence[int]) -> Reading | None:
    missing = {
        cap: set(hashes).difference(stored(arm, scope, cap).filter(public__in=hashes).values_list("public", flat=True))
        for cap in word_caps
    }
    parts = list(PublicPart.objects.filter(pk__in=set().union(*missing.values())).order_by("pk"))
    if not parts:
        return None
    publics = [part.value for part in parts]

    def store(word_cap: int, built: list[Built]) -> None:
        rows = [
            Packet(
                public=part,
                arm=arm.name,
                arm_version=scope.version_of(arm),
                word_cap=word_cap,
                tested=True,
                json=jsontext.encode(with_answer_form(packet, public)).decode(),
                effort=msgspec.to_builtins(effort),
            )
            for part, public, (packet, effort) in zip(parts, publics, built, strict=True)
        ]
        Packet.objects.bulk_create(rows, ignore_conflicts=True)

    return Reading(
        turns_of(publics[0]), list(map(question_of, publics)), [cap for cap in word_caps if missing[cap]], store
    )
