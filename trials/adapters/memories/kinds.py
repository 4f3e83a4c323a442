"""Makes the arm of an outside memory of any kind. No client is loaded until the memory is called."""

from functools import cache, partial
from importlib.metadata import EntryPoint, PackageNotFoundError, entry_points, version

from trials.core.errors import InputError, quoted
from trials.core.formats import jsontext
from trials.core.runs.frozen import RANKING_BY
from trials.core.runs.memory_options import completed_memory, memory_faults, what_shapes_its_packets
from trials.core.runs.outside_memory import OutsideMemory
from trials.core.runs.packet_builder import OutsideArm
from trials.core.runs.settings import MemorySettings

ENTRY_POINTS = "revbench.memories"
# Raise one when its memory would be sent anything else, so that cached packets are not reused.
VERSIONS = {"http": 1, "mem0": 1, "hindsight": 2, "compaction": 1, "python": 1}


def outside_arm(name: str, settings: MemorySettings, *, shows_originals: bool = False) -> OutsideArm:
    settings = completed_memory(name, settings)
    shows_originals = shows_originals or settings.shows_originals is True
    if faults := list(memory_faults(settings)):
        raise InputError(f"{name} cannot be used.", faults)
    shapes = [VERSIONS[settings.kind], _package_version(settings), shows_originals, what_shapes_its_packets(settings)]
    stamp = jsontext.digest(shapes)[:12]
    stamp = stamp if settings.version is None else f"{quoted(str(settings.version), 40)[1:-1][:150]} ({stamp})"
    whole = partial(_with_rankers, stamp, settings)
    return OutsideArm(name, settings, whole, partial(_connect, settings), shows_originals=shows_originals)


def _with_rankers(stamp: str, settings: MemorySettings) -> str:
    if settings.kind != "mem0":
        return stamp
    from trials.adapters.memories.mem0_setup import rankers_of

    return stamp + RANKING_BY + " and ".join(rankers_of(settings))


@cache
def installed() -> dict[str, EntryPoint]:
    return {found.name: found for found in entry_points(group=ENTRY_POINTS)}


def _package_version(settings: MemorySettings) -> str | None:
    if settings.kind == "python":
        package = _entry_point(settings).dist
        return package.version if package else None
    try:
        return version("mem0ai") if settings.kind == "mem0" else None
    except PackageNotFoundError:
        raise InputError('Mem0 needs the extra of that name. In a checkout: pip install ".[mem0]"') from None


def _entry_point(settings: MemorySettings) -> EntryPoint:
    name = str(settings.entry_point)
    if name not in installed():
        offered = f"These are: {', '.join(installed())}." if installed() else "None is."
        raise InputError(f"No memory {quoted(name)} is installed in the group {ENTRY_POINTS}. {offered}")
    return installed()[name]


def _connect(settings: MemorySettings) -> OutsideMemory:
    match settings.kind:
        case "http":
            from trials.adapters.memories.http import HttpMemory

            return HttpMemory(settings)
        case "mem0":
            from trials.adapters.memories.mem0 import Mem0Memory

            return Mem0Memory(settings)
        case "hindsight":
            from trials.adapters.memories.hindsight import HindsightMemory

            return HindsightMemory(settings, makes_packets=True)
        case "compaction":
            from trials.adapters.memories.compaction import CompactionMemory

            return CompactionMemory(settings)
        case _:
            from trials.adapters.memories.installed import InstalledMemory

            return InstalledMemory(_entry_point(settings), settings)
