"""Makes arms: built-in ones, plug-ins and outside memories. A memory's client is loaded only when it is called."""

import pkgutil
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from hashlib import sha256
from importlib.machinery import ModuleSpec
from importlib.metadata import EntryPoint, PackageNotFoundError, entry_points, version
from importlib.util import find_spec
from operator import index
from pathlib import Path

from trials.adapters.memories import dense
from trials.core.errors import InputError, quoted, suggestion
from trials.core.formats import jsontext
from trials.core.formats.text import MAX_NAME_CHARS
from trials.core.memory.arm import Arm, ArmError
from trials.core.memory.built_in import BUILT_IN
from trials.core.memory.history import PublicHistory
from trials.core.memory.packet import Packet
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

# Entry point groups.
_ARMS_GROUP = "revbench.arms"
_MEMORIES_GROUP = "revbench.memories"

_IMPORT_PATH = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
# The folders from which a command imports a memory that is named as MODULE:CLASS. In a server or a worker it is empty.
_import_folders: list[str] = []
_ONLY_COMMANDS_IMPORT = "Only a command takes MODULE:CLASS. To register a memory, install it as an entry point."

Makers = dict[str, Callable[[], Arm]]


def outside_arm(name: str, settings: MemorySettings) -> OutsideArm:
    """Validate a memory's settings and return its arm, whose version hashes everything that affects its packets."""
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
    return OutsideArm(name, settings, partial(_version_here, stamp, settings), partial(_connect, settings))


def _version_here(stamp: str, settings: MemorySettings) -> str:
    """Add what only this machine knows: the source file of a memory that has no package, or Mem0's rankers."""
    if is_import_path(settings.entry_point):
        return f"{stamp}, source {_source_hash(entry_point_of(settings))}"
    if settings.kind != "mem0":
        return stamp
    from trials.adapters.memories.mem0_setup import rankers_of

    return stamp + RANKING_BY + " and ".join(rankers_of(settings))


def _package_version(settings: MemorySettings) -> str | None:
    if is_import_path(settings.entry_point):
        if settings.endpoint:
            raise InputError(_ONLY_COMMANDS_IMPORT)
        return None
    if settings.kind == "python":
        package = entry_point_of(settings).dist
        return package.version if package else None
    if settings.kind == "mcp":
        _require_mcp(settings)
    try:
        return version("mem0ai") if settings.kind == "mem0" else None
    except PackageNotFoundError:
        raise InputError('Mem0 needs the extra of that name. In a checkout: pip install ".[mem0]"') from None


def _require_mcp(settings: MemorySettings) -> None:
    if not (find_spec("mcp") and find_spec("jmespath")):
        raise InputError('A memory over MCP needs the extra of that name. In a checkout: pip install ".[mcp]"')
    import jmespath

    try:
        jmespath.compile(settings.items or "@")
    except (ValueError, RecursionError) as error:
        raise InputError.at("items", f"it is no JMESPath expression. {str(error).splitlines()[0]}") from None


def _connect(settings: MemorySettings) -> OutsideMemory:
    memory: OutsideMemory = pkgutil.resolve_name(f"{__package__}.{MEMORY_KINDS[settings.kind].client}")(settings)
    return memory


def local_makers() -> Makers:
    """Return a factory for every arm that needs no address. An arm is not loaded until its factory is called."""
    makers: Makers = {name: partial(BUILT_IN.__getitem__, name) for name in BUILT_IN} | {"dense": dense.Dense}
    makers |= {found.name: partial(_PlugIn, found) for found in _plug_ins() if found.name not in makers}
    memories = (name for name in installed_memories() if name not in makers)
    return makers | {name: partial(outside_arm, name, MemorySettings(kind="python")) for name in memories}


def local_names() -> list[str]:
    """Return the names in `local_makers` whose dependencies are installed."""
    return [name for name in local_makers() if name != "dense" or dense.installed()]


def require_among(name: str, offered: Collection[str]) -> None:
    if name == "dense":
        dense.require_installed()
    if name not in offered:
        raise InputError(
            f"There is no arm {quoted(name)}.{suggestion(name, offered)} The arms are {', '.join(offered)}."
        )


def make(name: str, makers: Makers) -> Arm:
    require_among(name, makers)
    return makers[name]()


def at_address(name: str, base_url: str, api_key_env: str | None = None) -> OutsideArm:
    """Return the arm of a server that implements the bench's HTTP contract."""
    return outside_arm(name, MemorySettings(kind="http", base_url=base_url, api_key_env=api_key_env))


@cache
def _plug_ins() -> tuple[EntryPoint, ...]:
    return tuple(entry_points(group=_ARMS_GROUP))


class _PlugIn(Arm):
    """Wraps a third-party arm class, and turns its exceptions into an `ArmError` that names it."""

    def __init__(self, found: EntryPoint) -> None:
        self.name = found.name
        self._found = found
        try:
            self._arm = found.load()()
        except Exception as error:
            raise ArmError(f"{self.name} could not be loaded: {type(error).__name__}: {error}") from error
        self.version = f"{found.dist.version if found.dist else 0}+{getattr(self._arm, 'version', 1)}"
        self.remote = bool(getattr(self._arm, "remote", False))
        self.capped = bool(getattr(self._arm, "capped", True))
        if label := getattr(self._arm, "label", None):
            self.label = str(label)[:MAX_NAME_CHARS]

    def label_for(self, public: PublicHistory, word_cap: int, packet: Packet) -> str | None:
        if self.label is None or not hasattr(self._arm, "label_for"):
            return self.label
        with self._as_arm_error():
            return self.label if self._arm.label_for(public, word_cap, packet) else None

    def __copy__(self) -> "_PlugIn":
        """Return a new instance, which has seen no history."""
        return _PlugIn(self._found)

    def select(self, public: PublicHistory, word_cap: int) -> Iterable[int]:
        with self._as_arm_error():
            positions = list(map(index, self._arm.select(public, word_cap)))
        if not all(0 <= position < len(public.messages) for position in positions):
            raise ArmError(f"{self.name} returned a position that no message of this history has.")
        return positions

    @contextmanager
    def _as_arm_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise ArmError(f"{self.name} failed: {type(error).__name__}: {error}") from error


@cache
def installed_memories() -> dict[str, EntryPoint]:
    return {found.name: found for found in entry_points(group=_MEMORIES_GROUP)}


def is_import_path(name: object) -> bool:
    return isinstance(name, str) and bool(_IMPORT_PATH.fullmatch(name))


def import_from(*folders: Path) -> None:
    """Let this process import a memory that is named as MODULE:CLASS, from these folders or the current one."""
    _import_folders[:] = [str(folder.resolve()) for folder in (*folders, Path())]


def _spec_of(found: EntryPoint) -> ModuleSpec:
    with suppress(ImportError, ValueError):
        if spec := find_spec(found.module):
            return spec
    raise InputError(f"There is no module {found.module} in {' or '.join(dict.fromkeys(_import_folders))}.")


def _source_hash(found: EntryPoint) -> str:
    spec = _spec_of(found)
    return sha256(Path(spec.origin).read_bytes()).hexdigest()[:12] if spec.origin and spec.has_location else "unknown"


def entry_point_of(settings: MemorySettings) -> EntryPoint:
    name = str(settings.entry_point)
    if is_import_path(name):
        if not _import_folders:
            raise InputError(_ONLY_COMMANDS_IMPORT)
        # These go last, so that a file of the user's cannot take the place of a package that the bench needs.
        sys.path += [folder for folder in dict.fromkeys(_import_folders) if folder not in sys.path]
        _spec_of(found := EntryPoint(name, name, _MEMORIES_GROUP))
        return found
    if name not in installed_memories():
        offered = f"These are: {', '.join(installed_memories())}." if installed_memories() else "None is."
        raise InputError(f"No memory {quoted(name)} is installed in the group {_MEMORIES_GROUP}. {offered}")
    return installed_memories()[name]
