"""The companion arm, which shows the original messages behind a memory's own words."""

from trials.core.memory.arm import Arm, PacketArm
from trials.core.memory.history import PublicHistory
from trials.core.memory.packet import Packet, packet_of

SUFFIX = "_sources"


def companion_name(name: str) -> str:
    return name + SUFFIX


def sources_of(packet: Packet, public: PublicHistory) -> Packet:
    return packet_of(public, packet.record_ids)


class CompanionArm(PacketArm):
    capped = False

    def __init__(self, principal: Arm) -> None:
        self.principal = principal
        self.name = companion_name(principal.name)
        self.version = principal.version

    def packet_for(self, public: PublicHistory, word_cap: int) -> Packet:
        """The bench itself derives it from the principal's stored packet, so that the memory is not asked again."""
        return sources_of(self.principal.packet_for(public, word_cap), public)
