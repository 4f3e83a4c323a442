"""Stores the figures and the bundle of a run that has no study, and gives the bundle back, a part at a time."""

import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import chain
from uuid import uuid4

from django.db import transaction

from trials.core.formats.archives import write_archive
from trials.core.reports.bundles import Files
from trials.models import BundlePart, Run, RunAnalysis
from trials.services.transactions.long_writes import write_in_batches
from trials.services.transactions.row_locks import lock_run_row

PART_BYTES = 8 * 1024**2


def store(run: Run, figures_json: str, files: Files) -> None:
    """If two do this at once, the first to end wins. Nothing shows a part until the analysis names it."""
    attempt = uuid4()
    with tempfile.TemporaryFile() as bundle:
        write_archive(bundle, files)
        bundle.seek(0)
        first = bundle.read(PART_BYTES)
        parts = (
            BundlePart(run=run, attempt=attempt, data=data) for data in iter(partial(bundle.read, PART_BYTES), b"")
        )
        write_in_batches(parts, BundlePart.objects.bulk_create, size=1)
    with transaction.atomic():
        lock_run_row(run.pk)
        stored = {"figures_json": figures_json, "bundle": first, "rest": attempt}
        _, is_first = RunAnalysis.objects.get_or_create(run=run, defaults=stored)
        if not is_first:
            BundlePart.objects.filter(run=run, attempt=attempt).delete()


def forget(run: Run) -> None:
    """The parts of an attempt that is under way are left to it."""
    analysis = RunAnalysis.objects.filter(run=run)
    BundlePart.objects.filter(run=run, attempt__in=analysis.values("rest")).delete()
    analysis.delete()


def pieces(run: Run) -> Iterator[bytes] | None:
    analysis = RunAnalysis.objects.filter(run=run).defer("figures_json").first()
    if analysis is None:
        return None
    parts = BundlePart.objects.filter(run=run, attempt=analysis.rest) if analysis.rest else BundlePart.objects.none()
    part_ids = list(parts.order_by("pk").values_list("pk", flat=True))
    rest = (bytes(BundlePart.objects.get(pk=part_id).data) for part_id in part_ids)
    return chain([bytes(analysis.bundle)], rest)
