"""The companion arm, which shows the original messages behind a memory's own words."""

from trials.core.memory.arm import Arm, PacketArm
from trials.core.memory.history import PublicHistory
from trials.core.memory.packet import Packet, packet_of

SUFFIX = "_sources"


def companion_name(name: str) -> str:
    return name + SUFFIX


class CompanionArm(PacketArm):
    capped = False

    def __init__(self, principal: Arm) -> None:
        self.principal = principal
        self.name = companion_name(principal.name)
        self.version = principal.version
        self.styles = principal.styles

    def packet_for(self, public: PublicHistory, word_cap: int) -> Packet:
        """The bench derives it from the principal's stored packet, and adds the context of a thread's records."""
        return packet_of(public, self.principal.packet_for(public, word_cap).record_ids)
