"""Reads the audit's rows and counts, and the adjudication queue."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet, Subquery, Sum, Value

from trials.access import first_or_404
from trials.core.memory.built_in import Tag, tag
from trials.models import Amendment, Analysis, AuditRow, AuditTotal, Cell, CellTotal, Corpus, Note, Ruling, Study
from trials.models.audit import FAILURE_BITS, UNANSWERED
from trials.services.studies.study_queries import basis_of, excluded_readers

# The filters that choose which trials and decisions are considered. They set a rate's denominator.
_POPULATION = ("reader", "arm", "kind", "family", "expected")
# Stored totals cannot answer these filters, but each leaves few enough rows to count directly.
_NARROW = ("reader", "family", "tag")
_TOTALLED = ("arm", "kind", "exposed", "excluded", "is_target", "expected", "given", "failure_bits", "cause")
_TRIALS = {
    "blind": Q(exposed=False, excluded=False),
    "exposed": Q(exposed=True, excluded=False),
    "excluded": Q(excluded=True),
    "all": Q(),
}
_NUMBER = Sum("weight", default=0)
_COUNTS = {
    "answers": Count("submission", distinct=True),
    "stances": Count("stance", distinct=True),
    "failed": Count("pk", filter=Q(failure_bits__gt=0)),
    "unsupported": Count("pk", filter=Q(cause="retrieval")),
}


@dataclass
class Scope:
    """A study's submissions, or the practice on a corpus. A person must get one through `keys.showing`."""

    corpus: Corpus
    study: Study | None

    def tag(self, arm: str) -> Tag:
        return self.study.tag(arm) if self.study else tag(arm)

    def audit_rows(self, *, by_index: bool = False) -> QuerySet[Any]:
        """Return the rows, annotated with `excluded`. `by_index` forces the use of the index on study and id."""
        exclusion = Amendment.objects.filter(
            study=OuterRef("study"), kind=Amendment.Kind.EXCLUSION, history=OuterRef("history")
        )
        excluded: Exists | Q = Exists(exclusion)
        if self.excluded_readers:
            excluded |= Q(reader__in=self.excluded_readers)
        if self.study is None:
            found = AuditRow.objects.filter(study=None, corpus=self.corpus)
        elif by_index:
            # With an equality filter, PostgreSQL scans the primary key instead, through every earlier study's rows.
            found = AuditRow.objects.filter(study__id__range=[self.study.pk] * 2).order_by("study_id", "pk")
        else:
            found = AuditRow.objects.filter(study=self.study)
        return found.annotate(excluded=excluded, weight=Value(1)).alias(kind=F("history__kind"))

    @cached_property
    def excluded_readers(self) -> set[str | None]:
        return excluded_readers(self.study) if self.study else set()

    @cached_property
    def stored_choices(self) -> dict[str, list[str]] | None:
        """The filter choices that a worker stored, or None unless its totals are up to date."""
        fresh = Analysis.objects.filter(study=self.study, basis=basis_of(self.study)) if self.study else None
        return None if fresh is None else fresh.values_list("choices", flat=True).first()

    def countable(self, filters: Mapping[str, str]) -> QuerySet[Any]:
        """Return stored totals if they can be used, or else audit rows. Either way, sum `weight` to count rows."""
        if self.stored_choices is None or any(map(filters.get, _NARROW)):
            return self.audit_rows()
        return AuditTotal.objects.filter(analysis=self.study.pk if self.study else 0)


def _population(found: QuerySet[Any], filters: Mapping[str, str]) -> QuerySet[Any]:
    found = found.filter(_TRIALS[filters.get("trials") or "blind"])
    if filters.get("decision"):
        found = found.filter(is_target=filters["decision"] == "target")
    return found.filter(**{name: filters[name] for name in _POPULATION if filters.get(name)})


def _listed(found: QuerySet[Any], filters: Mapping[str, str]) -> QuerySet[Any]:
    found = _population(found, filters).filter(
        **{name: filters[name] for name in ("given", "cause") if filters.get(name)}
    )
    failure = filters.get("failure")
    if failure in ("any", "none"):
        found = found.filter(Q(failure_bits=0) if failure == "none" else Q(failure_bits__gt=0))
    elif failure:
        found = found.alias(hit=F("failure_bits").bitand(FAILURE_BITS[failure])).filter(hit__gt=0)
    if filters.get("tag"):
        found = found.filter(pk__in=Note.objects.filter(tag=filters["tag"]).values("row"))
    return found


def rows(scope: Scope, filters: Mapping[str, str]) -> QuerySet[Any]:
    wide = scope.study is not None and not any(map(filters.get, _NARROW))
    found = scope.audit_rows(by_index=True) if wide else scope.audit_rows().order_by("pk")
    return _listed(found, filters).select_related("history").prefetch_related("notes")


def row_count(scope: Scope, filters: Mapping[str, str]) -> int:
    return int(_listed(scope.countable(filters), filters).aggregate(number=_NUMBER)["number"])


def failures_by_arm(scope: Scope, filters: Mapping[str, str]) -> dict[str, tuple[int, Counter[str]]]:
    """Return, for each arm, its number of decisions, and the number of listed rows that failed, by cause."""
    everyone = _population(scope.countable({**filters, "tag": ""}), filters)
    table = {
        arm: (total, Counter[str]())
        for arm, total in everyone.values_list("arm").annotate(number=_NUMBER).order_by("arm")
    }
    failed = _listed(scope.countable(filters), filters).exclude(cause="")
    for arm, cause, count in failed.values_list("arm", "cause").annotate(number=_NUMBER):
        if arm in table:
            table[arm][1][cause] = count
    return table


def trial_counts(scope: Scope) -> dict[str, int]:
    counts = dict.fromkeys(_TRIALS, 0)
    targets = scope.countable({}).filter(is_target=True)  # A trial has two decisions, of which one is the target.
    for exposed, excluded, number in targets.values_list("exposed", "excluded").annotate(number=_NUMBER):
        counts["excluded" if excluded else "exposed" if exposed else "blind"] += number
        counts["all"] += number
    return counts


def filter_choices(scope: Scope) -> dict[str, list[str]]:
    notes = Note.objects.filter(row__study=scope.study, row__corpus=scope.corpus)
    return (scope.stored_choices or present_choices(scope)) | {"tag": _values(notes, "tag")}


def present_choices(scope: Scope) -> dict[str, list[str]]:
    found = scope.audit_rows().annotate(kind=F("kind"))
    return {name: _values(found, name) for name in ("reader", "arm", "kind", "family")}


def present_totals(scope: Scope) -> list[dict[str, Any]]:
    alike = scope.audit_rows().annotate(kind=F("kind")).values(*_TOTALLED).annotate(number=_NUMBER)
    return [{"weight": fields.pop("number"), **fields} for fields in alike]


def _values(found: QuerySet[Any], column: str) -> list[str]:
    return [value for value in found.order_by(column).values_list(column, flat=True).distinct() if value]


def one_row(scope: Scope, row_id: int) -> Any:
    found = scope.audit_rows().filter(pk=row_id)
    return first_or_404(found.select_related("history__public", "submission__session__packet"))


def attributed_causes(study: Study) -> dict[tuple[str, str, str], dict[str, str]]:
    """Return the causes that were settled by a companion arm, by (history, arm, reader) and then by decision."""
    causes: dict[tuple[str, str, str], dict[str, str]] = {}
    if study.rewritten_arms or study.agents:
        found = AuditRow.objects.filter(study=study, cause__in=("rewriting", "reader"))
        for history, arm, reader, decision_id, cause in found.values_list(
            "history__name", "arm", "reader", "decision_id", "cause"
        ):
            causes.setdefault((history, arm, reader), {})[decision_id] = cause
    return causes


def present_cell_totals(scope: Scope) -> QuerySet[Any]:
    """Count each cell's blind, well-formed answers from the audit's rows, as the fields of a `CellTotal`."""
    found = scope.audit_rows().filter(exposed=False).exclude(cause__in=UNANSWERED)
    found = found.exclude(reader__in=scope.excluded_readers)
    totals: QuerySet[Any] = found.values("cell_id", "arm", "excluded", name=F("history__name")).annotate(**_COUNTS)
    return totals


def queue(scope: Scope) -> QuerySet[Any]:
    """Return the cells to adjudicate: those with a blind, well-formed answer that is not grounded, or with a ruling.

    Cells without a ruling come first, and among them those whose packet held enough evidence.
    """
    stored = CellTotal.objects.filter(analysis__study=scope.study).values(
        "cell_id", "arm", "excluded", "name", *_COUNTS
    )
    totals: QuerySet[Any] = present_cell_totals(scope) if scope.stored_choices is None else stored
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
    return first_or_404(cells.select_related("history__public", "packet", "study").filter(pk=cell_id))


def rows_of(scope: Scope, of_cell: Cell) -> QuerySet[Any]:
    """Return a cell's rows, with excluded readers' last. They are ordered by random id, so as to identify nobody."""
    is_set_aside = Q(reader__in=scope.excluded_readers) if scope.excluded_readers else Value(False)
    rows: QuerySet[Any] = scope.audit_rows().filter(cell=of_cell).annotate(of_excluded_reader=is_set_aside)
    return rows.select_related("submission").order_by("of_excluded_reader", "submission", "pk")
