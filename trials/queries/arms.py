"""Every arm that this bench can use: built in, plugged in, on a registered server, or uploaded."""

from collections.abc import Iterable
from functools import partial

from trials.adapters.memories import dense, sources
from trials.core.errors import InputError, quoted
from trials.core.memory.arm import Arm
from trials.core.memory.built_in import ARMS, Tag, tag
from trials.core.memory.prebuilt import GivenArm
from trials.core.runs.protocol import Service
from trials.models import CorpusVersion, Endpoint, UploadedArm

SERVER_KINDS = (Endpoint.Kind.HINDSIGHT, Endpoint.Kind.ARM)


def _makers() -> sources.Makers:
    local, servers = sources.local_makers(), Endpoint.objects.filter(in_use=True, kind__in=SERVER_KINDS)
    stored: sources.Makers = {server.name: partial(_on_server, server) for server in servers}
    stored |= {row.name: partial(_uploaded, row) for row in UploadedArm.objects.order_by("name")}
    return local | {name: maker for name, maker in stored.items() if name not in local}


def _on_server(server: Endpoint) -> Arm:
    settings = Service(base_url=server.base_url, api_key_env=server.api_key_env or None)
    return sources.on_server(server.name, settings, server.kind == Endpoint.Kind.HINDSIGHT, server.model)


def _uploaded(row: UploadedArm) -> Arm:
    positions = row.packets.values_list("positions", flat=True)
    return GivenArm(row.name, f"upload {row.version}", lambda public: positions.filter(public=public).first())


def offered() -> list[Tag]:
    return [tag(name) for name in _makers() if name != "dense" or dense.installed()]


def without_packets(version: CorpusVersion) -> set[str]:
    """The uploaded arms that are of another corpus, or of this one before an edit."""
    histories = version.histories.all()
    return {
        arm.name
        for arm in UploadedArm.objects.all()
        if histories.exclude(public__in=arm.packets.values("public")).exists()
    }


def require_known(names: Iterable[str], version: CorpusVersion | None = None) -> None:
    """Loads nothing, so it suits a request."""
    makers, known = _makers(), {arm.name for arm in offered()}
    lacking = without_packets(version) if version else set()
    for index, name in enumerate(names):
        try:
            if name not in known:
                sources.make(name, makers)
            if name in lacking:
                raise InputError(f"{quoted(name)} lacks packets for this corpus. Add its file for this corpus first.")
        except InputError as error:
            raise InputError(f"arms[{index}]: {error}") from None


def named(names: Iterable[str]) -> list[Arm]:
    wanted = list(names)
    makers = sources.local_makers() if ARMS.keys() >= set(wanted) else _makers()
    return [sources.make(name, makers) for name in wanted]
