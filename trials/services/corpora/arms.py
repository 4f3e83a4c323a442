"""Makes any arm that this bench can use. One on a server gets its client here."""

from collections.abc import Iterable
from functools import partial

from trials.adapters.memories import sources
from trials.core.memory.arm import Arm
from trials.core.memory.built_in import ARMS
from trials.core.memory.prebuilt import PrebuiltArm
from trials.core.runs.settings import Service
from trials.models import Endpoint, UploadedArm
from trials.queries.arms import servers


def _makers() -> sources.Makers:
    local = sources.local_makers()
    stored: sources.Makers = {server.name: partial(_on_server, server) for server in servers()}
    stored |= {row.name: partial(_uploaded, row) for row in UploadedArm.objects.order_by("name")}
    return local | {name: maker for name, maker in stored.items() if name not in local}


def _on_server(server: Endpoint) -> Arm:
    settings = Service(base_url=server.base_url, api_key_env=server.api_key_env or None)
    return sources.on_server(server.name, settings, server.kind == Endpoint.Kind.HINDSIGHT, server.model)


def _uploaded(row: UploadedArm) -> Arm:
    positions = row.packets.values_list("positions", flat=True)
    return PrebuiltArm(row.name, f"upload {row.version}", lambda public: positions.filter(public=public).first())


def make_arms(names: Iterable[str]) -> list[Arm]:
    wanted = list(names)
    makers = sources.local_makers() if ARMS.keys() >= set(wanted) else _makers()
    return [sources.make(name, makers) for name in wanted]


def versions_of(names: Iterable[str]) -> dict[str, str]:
    """No server's client is made, since only the workers need have its key."""
    local = sources.local_makers()
    on_servers = {server.name: server for server in servers() if server.name not in local}
    versions = {}
    for name in names:
        if server := on_servers.get(name):
            is_hindsight = server.kind == Endpoint.Kind.HINDSIGHT
            versions[name] = sources.server_version(server.base_url, is_hindsight, server.model)
        else:
            versions[name] = str(make_arms([name])[0].version)
    return versions
