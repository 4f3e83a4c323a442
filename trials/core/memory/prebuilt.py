from collections.abc import Callable, Sequence

from trials.core.formats import jsontext
from trials.core.memory.arm import Arm, ArmError
from trials.core.memory.history import PublicHistory


class PrebuiltArm(Arm):
    """Packets that a memory system made elsewhere. They are never cut to the cap, so one that is over it shows."""

    remote = True

    def __init__(self, name: str, version: str, positions_for: Callable[[str], Sequence[int] | None]) -> None:
        """`positions_for` takes the hash of a public part."""
        self.name = name
        self.version = version
        self._positions_for = positions_for

    def select(self, public: PublicHistory, word_cap: int) -> Sequence[int]:
        positions = self._positions_for(jsontext.digest(public))
        if positions is None:
            raise ArmError(f"{self.name} has no packet for a history. Upload its packets for this corpus as it is now.")
        return positions
