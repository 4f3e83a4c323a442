"""Makes any arm that this bench can use, and finds or builds its stored packets."""

import hashlib
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from django.db import transaction
from msgspec.structs import replace

from trials.adapters.memories import sources
from trials.adapters.memories.sources import installed_memories
from trials.core.formats import jsontext
from trials.core.memory import packet as core
from trials.core.memory.arm import SUFFIX, Arm, CompanionArm, companion_name
from trials.core.memory.built_in import BUILT_IN, is_built_in
from trials.core.memory.interface import Item
from trials.core.memory.items import Kept, PrebuiltArm
from trials.core.memory.packet import DEFAULT_WORD_CAP
from trials.core.memory.search import AGENT, Search
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.packet_builder import OutsideArm, build_packets, reading_of
from trials.core.tasks.revision.sealed_packets import packet_under, rests_on_the_key, sources_of
from trials.models import Corpus, Endpoint, History, Job, Packet, PacketBody, Run, SourcePacket, Study, UploadedArm
from trials.services.keys import sealed
from trials.services.memories.arm_queries import registered
from trials.services.runs import run_queries
from trials.services.studies import study_queries
from trials.services.studies.study_queries import readers_of
from trials.services.transactions.locks import batches, insert_rows, lock_shared_content


class Scope(NamedTuple):
    """The run, lock or round of checks that owns some stored packets.

    The bench cannot detect that a memory has changed, so each scope gets its own packets from every arm that is not
    built in. They are stored under "VERSION@NAME", with the arm's version and the scope's name.
    """

    # Empty for the packets that release 0.2 stored, which all its runs and checks shared.
    name: str = ""
    # The version of each arm, if a run has frozen them.
    versions: Mapping[str, str] = {}

    def version_of(self, arm: Arm) -> str:
        frozen = self.versions.get(arm.name) or self.versions.get(companion_name(arm.name))
        return self.stored_version(arm.name, frozen or arm.packet_version)

    def stored_version(self, arm: str, version: str) -> str:
        return f"{version}@{self.name}" if self.name and not is_built_in(arm) else version


# The default scope is enough for the built-in arms, whose packets everyone shares.
_SHARED = Scope()


def scope_of_run(run: Run) -> Scope:
    """Return a run's scope. The runs of an experiment share one."""
    frozen = run_queries.frozen_of(run)
    return Scope((run.experiment or run.uuid).hex[:12] if frozen.version > 2 else "", frozen.memory_versions)


def version_found(run: Run, arm: str, position: int | str = "") -> str:
    """Return the version under which one trial's own searches are stored, or with no `position`, the start of all."""
    version = scope_of_run(run).stored_version(arm, run_queries.frozen_of(run).memory_versions[arm])
    return f"{version}#{run.uuid.hex[:8]}.{position}"


def place_in_run(run: Run, arm: str, version: str) -> dict[str, object]:
    """Return the filter for the packets that a run's trials read under an arm of this frozen version."""
    frozen = run_queries.frozen_of(run)
    place: dict[str, object] = {"arm": arm, "word_cap": frozen.protocol.cap}
    if frozen.searches.get(arm) == AGENT:
        return place | {"arm_version__startswith": version_found(run, arm)}
    return place | {"arm_version": scope_of_run(run).stored_version(arm, version)}


def scope_of_lock(study: Study) -> Scope:
    """Return the scope of a study's latest request to lock. Its job keeps the same packets if it is sent again."""
    if run := readers_of(study).run:
        return scope_of_run(run)
    job = Job.objects.filter(subject=study_queries.lock_subject(study)).order_by("created_at").last()
    return Scope(f"lock{study.pk}.{str(job.pk)[:8] if job else 0}")


def scope_of_checks(corpus: Corpus) -> Scope:
    return Scope(f"checks{corpus.pk}.{corpus.check_round}" if corpus.check_round else "")


def make_arms(
    names: Iterable[str], declared: Mapping[str, MemorySettings] | None = None, search: Search = "once"
) -> list[Arm]:
    """Make the named arms, without calling any memory. `declared` are the memories that a protocol describes itself."""
    wanted = list(names)
    makers = sources.local_makers() if BUILT_IN.keys() >= set(wanted) else _makers(declared or {})

    @cache
    def make(name: str) -> Arm:
        principal = name.removesuffix(SUFFIX)
        is_companion = name != principal and principal in makers and name not in makers
        return CompanionArm(make(principal)) if is_companion else sources.make(name, makers).searching(search)

    return list(map(make, wanted))


def principals_of(arms: Iterable[Arm]) -> list[Arm]:
    """Return each arm once, with a companion replaced by the arm whose sources it shows."""
    return list(dict.fromkeys(arm.principal if isinstance(arm, CompanionArm) else arm for arm in arms))


def memories_behind(arms: Iterable[Arm]) -> list[OutsideArm]:
    """Return the outside memories that these arms or companions need."""
    return [arm for arm in principals_of(arms) if isinstance(arm, OutsideArm)]


def _makers(declared: Mapping[str, MemorySettings]) -> sources.Makers:
    """Return each arm's factory. An endpoint overrides an installed memory, and `declared` overrides all."""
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


class Body(NamedTuple):
    """A packet that is ready to store."""

    hash: str
    content: bytes

    @classmethod
    def of(cls, packet: core.Packet) -> "Body":
        content = jsontext.encode(packet.as_stored())
        return cls(hashlib.sha256(content).hexdigest(), content)


def store_bodies(bodies: Iterable[Body]) -> None:
    """Store the bodies that are new. Call this in the transaction that stores the rows that refer to them."""
    lock_shared_content()
    # Sorted, so that two transactions which store the same bodies cannot deadlock.
    for batch in map(dict, batches(sorted(dict(bodies).items()), 500)):
        new = batch.keys() - PacketBody.objects.filter(pk__in=batch).values_list("pk", flat=True)
        rows = [(name, zlib.compress(batch[name], 1)) for name in sorted(new)]
        insert_rows(PacketBody, ("hash", "packed"), rows, on_conflict="DO NOTHING")


def store_packets(made: Sequence[tuple[Packet | SourcePacket, core.Packet]]) -> None:
    """Store rows of one table, each with its packet. A row that is there already stays as it is."""
    bodies = [Body.of(packet) for _, packet in made]
    rows: list[Any] = [row for row, _ in made]
    for row, body in zip(rows, bodies, strict=True):
        row.body_id = body.hash
    with transaction.atomic():
        store_bodies(bodies)
        type(rows[0]).objects.bulk_create(rows, batch_size=200, ignore_conflicts=True)


def packet_for(*, history: History, arm: Arm, word_cap: int = DEFAULT_WORD_CAP, scope: Scope = _SHARED) -> Packet:
    return packets_for(histories=[history], arms=[arm], word_cap=word_cap, scope=scope)[history.public_id, arm.name]


def packets_for(
    *, histories: Collection[History], arms: Collection[Arm], word_cap: int, scope: Scope = _SHARED
) -> dict[tuple[str, str], Packet]:
    """Return the packets by public hash and arm name, building and storing any that are missing.

    An outside memory's packets are built beforehand, several at a time, by `building.build`.
    """
    by_thread = sorted(histories, key=lambda history: history.thread_name or "")
    wanted = {(history.public_id, arm.name): (history, arm) for history in by_thread for arm in arms}

    def stored() -> dict[tuple[str, str], Packet]:
        rows = Packet.objects.filter(public__in=[h.public_id for h in histories], word_cap=word_cap)
        rows = rows.filter(arm__in=[arm.name for arm in arms]).select_related("body")
        found = {(row.public_id, row.arm, row.arm_version): row for row in rows}
        return {key: row for key, cell in wanted.items() if (row := found.get((*key, _version_for(*cell, scope))))}

    packets = stored()
    missing = [_build(history, arm, word_cap, scope) for key, (history, arm) in wanted.items() if key not in packets]
    if not missing:
        return packets
    store_packets(missing)
    return stored()


def _version_for(history: History, arm: Arm, scope: Scope) -> str:
    """Return the version to store a packet under. If the packet uses the answer key, this changes with the key."""
    is_sealed = rests_on_the_key(arm, "thread" if history.thread_name else "labelled")
    return scope.version_of(arm) + (f"+{history.content_hash[:16]}" if is_sealed else "")


def _build(history: History, arm: Arm, word_cap: int, scope: Scope) -> tuple[Packet, core.Packet]:
    public = history.public.value
    if isinstance(arm, CompanionArm):
        principal = packet_for(history=history, arm=arm.principal, word_cap=word_cap, scope=scope)
        packet = sources_of(principal.value, sealed.load(history))
    elif rests_on_the_key(arm, public.style):
        packet = packet_under(arm, sealed.load(history), word_cap)
    else:
        ((packet, _),) = build_packets(arm, reading_of([public]), [word_cap])[word_cap]
    row = Packet(
        public_id=history.public_id,
        arm=arm.name,
        arm_version=_version_for(history, arm, scope),
        word_cap=word_cap,
        tested=arm.label_for(public, word_cap, packet) is None,
    )
    return row, packet
