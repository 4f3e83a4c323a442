"""Makes any arm that this bench can use. No memory is called until a packet is asked of it."""

from collections.abc import Iterable, Mapping
from functools import cache, partial

from msgspec.structs import replace

from trials.adapters.memories import sources
from trials.adapters.memories.installed import installed_memories
from trials.core.formats import jsontext
from trials.core.memory.arm import SUFFIX, Arm, CompanionArm
from trials.core.memory.built_in import BUILT_IN
from trials.core.memory.interface import Item
from trials.core.memory.items import Kept, PrebuiltArm
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.packet_builder import OutsideArm
from trials.models import Endpoint, UploadedArm
from trials.queries.arms import registered


def make_arms(names: Iterable[str], declared: Mapping[str, MemorySettings] | None = None) -> list[Arm]:
    """`declared` are the memories that a protocol describes itself."""
    wanted = list(names)
    makers = sources.local_makers() if BUILT_IN.keys() >= set(wanted) else _makers(declared or {})

    @cache
    def make(name: str) -> Arm:
        principal = name.removesuffix(SUFFIX)
        is_companion = name != principal and principal in makers and name not in makers
        return CompanionArm(make(principal)) if is_companion else sources.make(name, makers)

    return list(map(make, wanted))


def principals_of(arms: Iterable[Arm]) -> list[Arm]:
    """Each arm once, whether it is listed itself or through its companion."""
    return list(dict.fromkeys(arm.principal if isinstance(arm, CompanionArm) else arm for arm in arms))


def memories_behind(arms: Iterable[Arm]) -> list[OutsideArm]:
    return [arm for arm in principals_of(arms) if isinstance(arm, OutsideArm)]


def _makers(declared: Mapping[str, MemorySettings]) -> sources.Makers:
    """An admin's settings for an installed memory count, and a protocol's own count above all."""
    makers: sources.Makers = {row.name: partial(_uploaded, row) for row in UploadedArm.objects.order_by("name")}
    endpoints = {endpoint.name: partial(arm_of, endpoint) for endpoint in registered()}
    makers = makers | endpoints | sources.local_makers()
    makers |= {name: maker for name, maker in endpoints.items() if name in installed_memories()}
    return makers | {name: partial(sources.outside_arm, name, settings) for name, settings in declared.items()}


def arm_of(endpoint: Endpoint) -> OutsideArm:
    settings = replace(endpoint.memory_settings, endpoint=endpoint.name)
    return sources.outside_arm(endpoint.name, settings)


def _uploaded(row: UploadedArm) -> Arm:
    def kept_of(public: str) -> Kept | None:
        packet = row.packets.filter(public=public).first()
        if packet and packet.items_json:
            return jsontext.decode(packet.items_json, list[Item])
        return packet.positions if packet else None

    return PrebuiltArm(row.name, f"upload {row.version}", kept_of)
