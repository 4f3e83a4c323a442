"""Queries about the arms that this bench can use: built in, installed, registered or uploaded."""

from collections.abc import Collection, Iterable

from django.db.models import QuerySet

from trials.adapters.memories import sources
from trials.adapters.memories.sources import installed_memories
from trials.core.errors import InputError, quoted
from trials.core.memory.arm import SUFFIX, companion_name
from trials.core.memory.built_in import Tag, require_fit, tag
from trials.core.runs.memory_kinds import MEMORY_KINDS
from trials.errors import ConflictError
from trials.models import CorpusVersion, Endpoint, Packet, UploadedArm


def registered() -> QuerySet[Endpoint]:
    return Endpoint.objects.filter(in_use=True, kind__in=MEMORY_KINDS)


def why_withdrawn(endpoints: Iterable[str]) -> str | None:
    """Return an error message if any of these endpoints is out of use, or else None."""
    withdrawn = Endpoint.objects.filter(name__in=list(endpoints), in_use=False).first()
    if withdrawn is None:
        return None
    return f"The endpoint {quoted(withdrawn.name)} is no longer in use. An admin can put it back."


def withdrawn_among(names: Iterable[str]) -> list[str]:
    """Return the out-of-use memories behind these arms, except any whose name an installed or uploaded arm has."""
    principals = {name.removesuffix(SUFFIX) for name in names}
    withdrawn = Endpoint.objects.filter(kind__in=MEMORY_KINDS, in_use=False, name__in=principals)
    namesakes = [*installed_memories(), *UploadedArm.objects.values_list("name", flat=True)]
    return list(withdrawn.exclude(name__in=namesakes).values_list("name", flat=True))


def require_free_name(name: str, endpoint: Endpoint | None = None) -> None:
    """Refuse a name for `endpoint`, or for a new uploaded arm, if another arm or its companion has it."""
    others = Endpoint.objects.filter(kind__in=MEMORY_KINDS)
    if endpoint and endpoint.pk:
        others = others.exclude(pk=endpoint.pk)
    principals = {*others.values_list("name", flat=True), *UploadedArm.objects.values_list("name", flat=True)}
    # An endpoint of this kind holds the settings of the installed memory with its name.
    own = {name} if endpoint and endpoint.kind == "python" else set()
    principals |= installed_memories().keys() - own
    if name in principals or name in set(sources.local_names()) - own:
        raise ConflictError(f"There is already an arm named {quoted(name)}. Choose another name.")
    if name.endswith(SUFFIX) or companion_name(name) in principals:
        raise ConflictError(f"NAME{SUFFIX} is kept for the arm that shows the sources of NAME. Choose another name.")


def outside_memories() -> list[str]:
    return list(dict.fromkeys([*installed_memories(), *registered().values_list("name", flat=True)]))


def any_outside_memory(names: Iterable[str]) -> bool:
    """Return whether any of these arms needs an outside memory to build its packets."""
    wanted = set(names)
    return any(wanted & {name, companion_name(name)} for name in outside_memories())


def offered(*, with_companions: bool = True) -> list[Tag]:
    """Return the tag of every arm that a protocol may name."""
    names = [*sources.local_names(), *outside_memories(), *UploadedArm.objects.order_by("name")]
    with_originals = showing_originals()
    principals = [name for name in (*outside_memories(), *_uploaded_with_items()) if name not in with_originals]
    companions = map(companion_name, principals) if with_companions else ()
    return [tag(name) for name in dict.fromkeys([*map(str, names), *companions])]


def showing_originals() -> set[str]:
    """Return the registered memories whose packets show the original messages, not their own words."""
    return {endpoint.name for endpoint in registered() if endpoint.options.get("shows_originals")}


def _uploaded_with_items() -> list[str]:
    return [arm.name for arm in UploadedArm.objects.order_by("name") if arm.packets.exclude(items_json="").exists()]


def own_words(names: Iterable[str]) -> dict[str, bool | None]:
    """Return whether each arm shows a memory's own words, with None for a memory that has yet to give a packet."""
    rewriting = {endpoint.name for endpoint in registered() if MEMORY_KINDS[endpoint.kind].rewrites}
    certain = (rewriting - showing_originals()) | set(_uploaded_with_items())
    unknown = set(outside_memories()) - certain - showing_originals()
    return {name: _latest_has_items(name) if name in unknown else name in certain for name in names}


def _latest_has_items(name: str) -> bool | None:
    latest = Packet.objects.filter(arm=name).select_related("body").order_by("-pk")[:20]
    return next((bool(row.value.items) for row in latest if row.value.words), None)


def without_packets(version: CorpusVersion) -> set[str]:
    """Return the uploaded arms that lack packets for this version: they are for another corpus, or predate an edit."""
    histories = version.histories.all()
    return {
        arm.name
        for arm in UploadedArm.objects.all()
        if histories.exclude(public__in=arm.packets.values("public")).exists()
    }


def require_known(names: Iterable[str], version: CorpusVersion | None = None, declared: Collection[str] = ()) -> None:
    """Raise `InputError` for an arm that is unknown or does not suit `version`. No arm is loaded, so this is quick.

    `declared` are the memories that a protocol describes itself.
    """
    own = [*declared, *map(companion_name, declared)]
    known = list(dict.fromkeys([*(arm.name for arm in offered()), *own]))
    lacking = without_packets(version) if version else set()
    for index, name in enumerate(names):
        try:
            sources.require_among(name, known)
            if version:
                require_fit(name, version.style)
            if name not in own and lacking & {name, name.removesuffix(SUFFIX)}:
                raise InputError(f"{quoted(name)} lacks packets for this corpus. Add its file for this corpus first.")
        except InputError as error:
            raise InputError.at(f"arms[{index}]", str(error)) from None
