"""An outside memory's packets of a corpus's histories."""

from collections.abc import Collection
from functools import partial

import msgspec
from django.db.models import QuerySet

from trials.core.formats import jsontext
from trials.core.memory.effort import Built
from trials.core.memory.memory_arm import question_of, turns_of
from trials.core.memory.packet import with_answer_form
from trials.core.runs.outside_arm import OutsideArm
from trials.models import Packet, PublicPart
from trials.services.memories import building
from trials.services.memories.building import Reading, Watcher


def stored(arm: OutsideArm, word_cap: int) -> QuerySet[Packet]:
    return Packet.objects.filter(arm=arm.name, arm_version=arm.version, word_cap=word_cap)


def build(arm: OutsideArm, hashes: Collection[str], *, word_cap: int, subject: str, watch: Watcher) -> None:
    """`hashes` are of the histories' public parts. No history that has a packet is added again."""
    done = set(stored(arm, word_cap).values_list("public", flat=True))
    # In the order of their hashes, so that not even the order tells the memory which histories make a pair.
    wanted = sorted(set(hashes))
    due = [partial(_reading, arm, public_hash, word_cap) for public_hash in wanted if public_hash not in done]
    building.build(arm, due, total=len(wanted), word_cap=word_cap, subject=subject, watch=watch)


def _reading(arm: OutsideArm, public_hash: str, word_cap: int) -> Reading | None:
    if stored(arm, word_cap).filter(public=public_hash).exists():
        return None
    public = PublicPart.objects.get(pk=public_hash).value

    def store(built: list[Built]) -> None:
        ((packet, effort),) = built
        row = Packet(
            public_id=public_hash,
            arm=arm.name,
            arm_version=arm.version,
            word_cap=word_cap,
            tested=True,
            json=jsontext.encode(with_answer_form(packet, public)).decode(),
            effort=msgspec.to_builtins(effort),
        )
        Packet.objects.bulk_create([row], ignore_conflicts=True)

    return Reading(turns_of(public), [question_of(public)], store)
