"""Measures what takes the database's space, and removes the caches and whatever else nothing uses."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from django.db.models import Count, Exists, Max, OuterRef, QuerySet, Sum
from django.db.models.functions import Length

from trials import access, models
from trials.errors import ConflictError
from trials.models import Cell, Corpus, Packet, RecallSuite, Role, Run, SourcePacket, Study, User, log
from trials.services.memories import packets
from trials.services.operations import sweeping
from trials.services.runs import catalogue, run_packets, run_queries, traces
from trials.services.runs.stores import store_of
from trials.services.transactions.locks import batches

_LARGEST = 10
_LONG_TRACES = "traces that repeat their packets"


class Usage(NamedTuple):
    """Some rows, and the size of their content. Indexes and the short columns are not counted."""

    what: str
    rows: int
    size: int


def _usage(what: str, *parts: tuple[QuerySet[Any], str]) -> Usage:
    sums = [rows.aggregate(rows=Count("pk"), size=Sum(Length(column), default=0)) for rows, column in parts]
    return Usage(what, sum(one["rows"] for one in sums), sum(one["size"] for one in sums))


def usage(actor: User) -> list[Usage]:
    """Return the sizes of each kind of content, the largest first."""
    access.require_role(actor, Role.ADMIN)
    kinds: dict[str, list[tuple[Any, str]]] = {
        "Traces of model runs": [(models.RunTrial, "result_json")],
        "Frozen runs": [(models.FrozenRun, "json")],
        "Cached replies": [(models.CachedReply, "json")],
        "Packets": [(models.PacketBody, "packed")],
        "Bundles": [(models.Bundle, "content"), (models.RunAnalysis, "bundle"), (models.BundlePart, "data")],
        "Histories": [(models.PublicPart, "json")],
        "Threads": [(models.StoredThread, "json")],
        "Suites": [(RecallSuite, "json")],
        "Conversations": [(models.Transcript, "packed")],
        "Answers": [(models.Submission, "answer")],
    }
    found = [_usage(what, *((table.objects.all(), column) for table, column in own)) for what, own in kinds.items()]
    return sorted(found, key=lambda one: -one.size)


def largest_runs(actor: User) -> list[tuple[Run, int]]:
    """Return the runs whose traces are largest, each with that size."""
    runs = run_queries.run_by(actor)
    sizes = models.RunTrial.objects.filter(run__in=runs).values_list("run").annotate(size=Sum(Length("result_json")))
    largest = dict(sizes.order_by("-size")[:_LARGEST])
    by_id = runs.in_bulk(largest)
    return [(by_id[run_id], size) for run_id, size in largest.items() if run_id in by_id]


class _Unused(NamedTuple):
    what: str
    # Checked again as each row is deleted.
    rows: QuerySet[Any]
    column: str
    ids: list[Any]

    def usage(self) -> Usage:
        return _usage(self.what, *((self.rows.filter(pk__in=ids), self.column) for ids in batches(self.ids, 500)))


def _among(what: str, rows: QuerySet[Any], column: str, used: Iterable[Any] = ()) -> _Unused:
    return _Unused(what, rows, column, list(set(rows.values_list("pk", flat=True)).difference(used)))


def _unused() -> Iterator[_Unused]:
    yield _among("cached replies", models.CachedReply.objects.all(), "json")
    yield _among("cached packets of histories", _cached_packets(), "body__packed", _packets_of_runs(Packet))
    yield _among("cached packets of suites", SourcePacket.objects.all(), "body__packed", _packets_of_runs(SourcePacket))
    yield _among("unused packet contents", sweeping.unused_bodies(), "packed")
    yield _among("unused conversations", models.Transcript.objects.all(), "packed", _transcripts_in_use())
    # A run with no analysis may be storing its parts just now.
    other_attempt = models.RunAnalysis.objects.filter(run=OuterRef("run")).exclude(rest=OuterRef("attempt"))
    yield _among("unused bundle parts", models.BundlePart.objects.filter(Exists(other_attempt)), "data")


def _cached_packets() -> QuerySet[Packet]:
    """Return the packets that no trial shows, apart from those that a lock or a corpus's next checks will use."""
    rows = sweeping.unreferenced(Packet.objects.all(), (Cell, "packet"), (models.TrialSession, "packet"))
    scopes = [packets.scope_of_checks(corpus) for corpus in Corpus.objects.all()]
    scopes += map(packets.scope_of_lock, Study.objects.filter(status=Study.Status.DESIGN).exclude(version=None))
    in_use = {scope.name for scope in scopes if scope.name}
    versions = rows.values_list("arm_version", flat=True).distinct()
    return rows.exclude(arm_version__in=[one for one in versions if one.rpartition("@")[2] in in_use])


def _packets_of_runs(table: type[Packet] | type[SourcePacket]) -> Iterator[int]:
    for run in Run.objects.filter(study__isnull=table is SourcePacket):
        for _, rows in run_packets.stored_rows(run):
            yield from rows.values_list("pk", flat=True)


def _transcripts_in_use() -> Iterator[str]:
    for name in run_queries.conversation_suites():
        yield from catalogue.transcripts_of(run_queries.stored_suite(name))
    for run in Run.objects.filter(study=None):
        yield from catalogue.transcripts_of(run_queries.frozen_of(run).dataset)


def _newest_users() -> tuple[Any, ...]:
    """Return something that changes when a run or a suite is stored, which may use what seemed unused."""
    suites = models.Event.objects.filter(action="suite stored")
    return Run.with_deleted.aggregate(last=Max("pk"))["last"], suites.aggregate(last=Max("pk"))["last"]


def preview() -> list[Usage]:
    """Return what `prune` would remove."""
    return [_usage(_LONG_TRACES, (traces.unshortened(), "result_json")), *(one.usage() for one in _unused())]


def prune() -> list[Usage]:
    """Remove what nothing uses, in batches that each leave the bench whole. Return what went."""
    sweeping.sweep()
    sweeping.sweep_content()
    removed = [_usage(_LONG_TRACES, (traces.unshortened(), "result_json"))]
    for run in Run.objects.filter(pk__in=traces.unshortened().values("run")):
        traces.Traces(run, store_of(run)).shorten_stored()
    newest = _newest_users()

    def require_no_new_user() -> None:
        if _newest_users() != newest:
            raise ConflictError("A run or a suite was stored meanwhile, so pruning stopped. Run it again.")

    for unused in _unused():
        removed.append(unused.usage())
        sweeping.delete_shared(unused.rows, require_no_new_user, unused.ids)
    log.record(
        actor=None,
        action="pruned",
        subject="the database",
        detail="; ".join(f"{one.what}: {one.rows:,}" for one in removed),
    )
    return removed
