"""The name of every arm that this bench can use: built in, plugged in, on a registered server, or uploaded."""

from collections.abc import Iterable, Mapping

from django.db.models import QuerySet

from trials.adapters.memories import sources
from trials.core.errors import InputError, quoted
from trials.core.memory.built_in import Tag, tag
from trials.models import CorpusVersion, Endpoint, Packet, UploadedArm

SERVER_KINDS = (Endpoint.Kind.HINDSIGHT, Endpoint.Kind.ARM)


def servers() -> QuerySet[Endpoint]:
    return Endpoint.objects.filter(in_use=True, kind__in=SERVER_KINDS)


def any_on_a_server(names: Iterable[str]) -> bool:
    return servers().filter(name__in=list(names)).exists()


def with_stored_packets(versions: Mapping[str, str], word_cap: int) -> list[str]:
    """Of these arms, each with its version, the servers that have given packets before."""
    names = servers().filter(name__in=versions).values_list("name", flat=True)
    return [n for n in names if Packet.objects.filter(arm=n, arm_version=versions[n], word_cap=word_cap).exists()]


def offered() -> list[Tag]:
    stored = [*servers(), *UploadedArm.objects.order_by("name")]
    return [tag(name) for name in dict.fromkeys([*sources.local_names(), *map(str, stored)])]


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
    known = [arm.name for arm in offered()]
    lacking = without_packets(version) if version else set()
    for index, name in enumerate(names):
        try:
            sources.require_among(name, known)
            if name in lacking:
                raise InputError(f"{quoted(name)} lacks packets for this corpus. Add its file for this corpus first.")
        except InputError as error:
            raise InputError(f"arms[{index}]: {error}") from None
