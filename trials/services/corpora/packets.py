"""Stored packets. Any that is missing is built when it is first asked for."""

from collections.abc import Collection

from trials.core.formats import jsontext
from trials.core.memory.arm import Arm, CompanionArm
from trials.core.memory.packet import DEFAULT_WORD_CAP
from trials.core.runs.packet_builder import build_packets, reading_of
from trials.core.tasks.revision.sealed_packets import packet_under, rests_on_the_key, sources_of
from trials.models import History, Packet
from trials.services.keys import sealed
from trials.services.memories.scopes import Scope

# Enough for the built-in arms, whose packets everyone shares.
_SHARED = Scope()


def packet_for(*, history: History, arm: Arm, word_cap: int = DEFAULT_WORD_CAP, scope: Scope = _SHARED) -> Packet:
    return packets_for(histories=[history], arms=[arm], word_cap=word_cap, scope=scope)[history.public_id, arm.name]


def packets_for(
    *, histories: Collection[History], arms: Collection[Arm], word_cap: int, scope: Scope = _SHARED
) -> dict[tuple[str, str], Packet]:
    """By public hash and arm name.

    An outside memory's are made beforehand, several at a time, by `services.memories.building`.
    """
    by_thread = sorted(histories, key=lambda history: history.thread_name or "")
    wanted = {(history.public_id, arm.name): (history, arm) for history in by_thread for arm in arms}

    def stored() -> dict[tuple[str, str], Packet]:
        rows = Packet.objects.filter(public__in=[h.public_id for h in histories], word_cap=word_cap)
        found = {(row.public_id, row.arm, row.arm_version): row for row in rows}
        return {key: row for key, cell in wanted.items() if (row := found.get((*key, _version_for(*cell, scope))))}

    packets = stored()
    missing = [_build(history, arm, word_cap, scope) for key, (history, arm) in wanted.items() if key not in packets]
    if not missing:
        return packets
    Packet.objects.bulk_create(missing, batch_size=200, ignore_conflicts=True)
    return stored()


def _version_for(history: History, arm: Arm, scope: Scope) -> str:
    """A packet that rests on the key is made again when the key changes."""
    is_sealed = rests_on_the_key(arm, "thread" if history.thread_name else "labelled")
    return scope.version_of(arm) + (f"+{history.content_hash[:16]}" if is_sealed else "")


def _build(history: History, arm: Arm, word_cap: int, scope: Scope) -> Packet:
    public = history.public.value
    if isinstance(arm, CompanionArm):
        principal = packet_for(history=history, arm=arm.principal, word_cap=word_cap, scope=scope)
        packet = sources_of(principal.value, sealed.load(history))
    elif rests_on_the_key(arm, public.style):
        packet = packet_under(arm, sealed.load(history), word_cap)
    else:
        ((packet, _),) = build_packets(arm, reading_of([public]), [word_cap])[word_cap]
    return Packet(
        public_id=history.public_id,
        arm=arm.name,
        arm_version=_version_for(history, arm, scope),
        word_cap=word_cap,
        tested=arm.label_for(public, word_cap, packet) is None,
        json=jsontext.encode(packet.as_stored()).decode(),
    )
