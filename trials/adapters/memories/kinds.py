"""Makes the arm of an outside memory of any kind. No client is loaded until the memory is called."""

import pkgutil
from functools import partial
from importlib.metadata import PackageNotFoundError, version

from trials.adapters.memories.installed import entry_point_of
from trials.core.errors import InputError, quoted
from trials.core.formats import jsontext
from trials.core.runs.frozen import RANKING_BY
from trials.core.runs.memory_kinds import (
    MEMORY_KINDS,
    MemorySettings,
    completed_memory,
    memory_faults,
    what_shapes_its_packets,
)
from trials.core.runs.outside_memory import OutsideMemory
from trials.core.runs.packet_builder import OutsideArm


def outside_arm(name: str, settings: MemorySettings) -> OutsideArm:
    settings = completed_memory(name, settings)
    if faults := list(memory_faults(settings)):
        raise InputError(f"{name} cannot be used.", faults)
    shapes = [
        MEMORY_KINDS[settings.kind].version,
        _package_version(settings),
        settings.shows_originals is True,
        what_shapes_its_packets(settings),
    ]
    stamp = jsontext.digest(shapes)[:12]
    stamp = stamp if settings.version is None else f"{quoted(str(settings.version), 40)[1:-1][:150]} ({stamp})"
    whole = partial(_with_rankers, stamp, settings)
    return OutsideArm(name, settings, whole, partial(_connect, settings))


def _with_rankers(stamp: str, settings: MemorySettings) -> str:
    if settings.kind != "mem0":
        return stamp
    from trials.adapters.memories.mem0_setup import rankers_of

    return stamp + RANKING_BY + " and ".join(rankers_of(settings))


def _package_version(settings: MemorySettings) -> str | None:
    if settings.kind == "python":
        package = entry_point_of(settings).dist
        return package.version if package else None
    try:
        return version("mem0ai") if settings.kind == "mem0" else None
    except PackageNotFoundError:
        raise InputError('Mem0 needs the extra of that name. In a checkout: pip install ".[mem0]"') from None


def _connect(settings: MemorySettings) -> OutsideMemory:
    memory: OutsideMemory = pkgutil.resolve_name(f"{__package__}.{MEMORY_KINDS[settings.kind].client}")(settings)
    return memory
