"""The adjudication queue, and the answers to one cell."""

from typing import Any

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Subquery, Value

from trials.access import NOTHING_HERE
from trials.errors import NotFoundError
from trials.models import Amendment, Cell, CellTotal, Ruling
from trials.models.audit import UNANSWERED
from trials.queries.audit import Scope

_COUNTS = {
    "answers": Count("submission", distinct=True),
    "stances": Count("stance", distinct=True),
    "failed": Count("pk", filter=Q(failure_bits__gt=0)),
    "unsupported": Count("pk", filter=Q(cause="retrieval")),
}


def present_totals(scope: Scope) -> QuerySet[Any]:
    """Each cell's blind, well-formed answers, counted now, as the fields of a `CellTotal`."""
    found = scope.audit_rows().filter(exposed=False).exclude(cause__in=UNANSWERED)
    found = found.exclude(reader__in=scope.excluded_readers)
    totals: QuerySet[Any] = found.values("cell_id", "arm", "excluded", name=F("history__name")).annotate(**_COUNTS)
    return totals


def queue(scope: Scope) -> QuerySet[Any]:
    """Cells whose blind, well-formed answers differ, or agree against the key. Either way, one is not grounded.

    Those not yet ruled on come first, and among them those whose packet held enough.
    """
    stored = CellTotal.objects.filter(analysis__study=scope.study).values(
        "cell_id", "arm", "excluded", "name", *_COUNTS
    )
    totals: QuerySet[Any] = present_totals(scope) if scope.stored_choices is None else stored
    ruling = Ruling.objects.filter(cell=OuterRef("cell")).order_by("-pk").values("verdict")[:1]
    correction = Amendment.objects.filter(
        study=scope.study, kind=Amendment.Kind.CORRECTION, history__name=OuterRef("name")
    )
    cells: QuerySet[Any] = (
        totals.annotate(verdict=Subquery(ruling), corrected=Exists(correction))
        .filter(Q(failed__gt=0) | Q(verdict__isnull=False))
        .order_by(F("verdict").asc(nulls_first=True), "excluded", "unsupported", "-failed", "cell_id")
    )
    return cells


def cell(scope: Scope, cell_id: int) -> Cell:
    cells = Cell.objects.filter(study=scope.study, qualifying=False)
    found = cells.select_related("history__public", "packet", "study").filter(pk=cell_id).first()
    if found is None:
        raise NotFoundError(NOTHING_HERE)
    return found


def rows_of(scope: Scope, of_cell: Cell) -> QuerySet[Any]:
    """Excluded readers' come last. Otherwise the order is that of random ids, which tells nothing of who is who."""
    is_set_aside = Q(reader__in=scope.excluded_readers) if scope.excluded_readers else Value(False)
    rows: QuerySet[Any] = scope.audit_rows().filter(cell=of_cell).annotate(of_excluded_reader=is_set_aside)
    return rows.select_related("submission").order_by("of_excluded_reader", "submission", "pk")
