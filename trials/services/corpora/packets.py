from collections.abc import Collection

from trials.core.formats import jsontext
from trials.core.memory.arm import Arm
from trials.core.memory.built_in import build_packet
from trials.core.memory.companion import CompanionArm, sources_of
from trials.core.memory.packet import DEFAULT_WORD_CAP
from trials.models import History, Packet


def packet_for(*, history: History, arm: Arm, word_cap: int = DEFAULT_WORD_CAP) -> Packet:
    return packets_for(histories=[history], arms=[arm], word_cap=word_cap)[history.public_id, arm.name]


def packets_for(
    *, histories: Collection[History], arms: Collection[Arm], word_cap: int
) -> dict[tuple[str, str], Packet]:
    """Stored packets by public hash and arm name. Any that is missing is built now.

    An outside memory's are made beforehand, several at a time, by `services.memories.history_packets`.
    """
    wanted = {(history.public_id, arm.name): (history, arm) for history in histories for arm in arms}

    def stored() -> dict[tuple[str, str], Packet]:
        rows = Packet.objects.filter(public__in=[h.public_id for h in histories], word_cap=word_cap)
        found = {(row.public_id, row.arm, row.arm_version): row for row in rows}
        return {key: row for key, (_, arm) in wanted.items() if (row := found.get((*key, str(arm.version))))}

    packets = stored()
    missing = [_build(history, arm, word_cap) for key, (history, arm) in wanted.items() if key not in packets]
    if not missing:
        return packets
    Packet.objects.bulk_create(missing, batch_size=200, ignore_conflicts=True)
    return stored()


def _build(history: History, arm: Arm, word_cap: int) -> Packet:
    public = history.public.value
    if isinstance(arm, CompanionArm):
        packet = sources_of(packet_for(history=history, arm=arm.principal, word_cap=word_cap).value, public)
    else:
        packet = build_packet(arm, public, word_cap)
    return Packet(
        public_id=history.public_id,
        arm=arm.name,
        arm_version=str(arm.version),
        word_cap=word_cap,
        tested=arm.label_for(public, word_cap, packet) is None,
        json=jsontext.encode(packet).decode(),
    )
