from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from trials.core.memory.arm import MECHANISM_NOT_TESTED, ArmError, fill
from trials.core.memory.history import PublicHistory
from trials.core.memory.methods.nearest import NearestProjected
from trials.core.memory.packet import Packet, packet_at

READOUTS = "revbench.readouts"

# Takes the public part and `nn_projected`'s ranking of its positions, and returns positions, best first.
Readout = Callable[[PublicHistory, list[int]], Iterable[int]]


class HmeHybrid(NearestProjected):
    """`nn_projected` plus a field readout. None ships, and without one the two give the same packets."""

    name = "hme_hybrid"
    title = "HME hybrid"
    label = MECHANISM_NOT_TESTED

    @property
    def version(self) -> str:  # type: ignore[override]
        readouts = (f"{found.name}-{found.dist.version if found.dist else 0}" for found in installed_readouts())
        return "+".join([str(NearestProjected.version), *readouts])

    def ranking(self, public: PublicHistory) -> list[int]:
        nearest = super().ranking(public)
        found = installed_readouts()
        if len(found) > 1:
            raise ArmError(f"hme_hybrid takes one readout, and {', '.join(one.name for one in found)} are installed.")
        if not found:
            return nearest
        try:
            readout: Readout = found[0].load()
            wanted = list(readout(public, list(nearest)))
        except Exception as error:
            raise ArmError(f"The readout {found[0].name} failed: {type(error).__name__}: {error}") from error
        if not set(wanted) <= set(nearest):
            raise ArmError(f"The readout {found[0].name} returned something that is no message's position.")
        return wanted

    def label_for(self, public: PublicHistory, word_cap: int, packet: Packet) -> str | None:
        plain = fill(public, super().ranking(public), word_cap)
        return self.label if packet == packet_at(public, plain) else None


@cache
def installed_readouts() -> tuple[EntryPoint, ...]:
    return tuple(entry_points(group=READOUTS))
