"""Stores a run with its protocol, before any call is made. Its trials are planned later, outside the request."""

from collections.abc import Callable
from uuid import UUID, uuid4

import msgspec
from django.db import transaction

from trials.core.errors import InputError
from trials.core.runs.code_version import this_product
from trials.core.runs.frozen import EarlierRun, Frozen
from trials.core.studies.schedule.design import MAX_TRIALS
from trials.core.tasks.registry import read_frozen
from trials.models import FrozenRun, Run, User
from trials.queries import runs
from trials.services.operations import log
from trials.services.runs.stores import store_for
from trials.services.runs.stores.base import Resolved

_EARLIER_RUNS_COMPARED = 20


def freeze(
    *,
    owner: User | None,
    resolved: Resolved,
    run_id: UUID | None = None,
    begin: Callable[[Run], None] = lambda run: None,
) -> Run:
    """A command gives `run_id`, and hosts the run itself. `begin` is called inside the transaction that stores it."""
    frozen = read_frozen(resolved.frozen.document().content)  # As it will be read back, where a default of 0 is 0.0.
    document = frozen.document()
    protocol = frozen.protocol
    store = store_for(protocol.task)
    run = Run(
        uuid=run_id or uuid4(),
        owner=owner,
        by_command=run_id is not None,
        task=protocol.task,
        material=protocol.material_name,
        model_name=protocol.model.model_name or "",
        frozen_hash=document.hash,
        product=msgspec.to_builtins(this_product()),
        planned=count_trials(resolved),
    )
    earlier = msgspec.to_builtins(_earlier_runs(run, frozen))
    store.store_material(resolved)
    with transaction.atomic():
        store.attach(run, frozen)
        run.save()
        FrozenRun.objects.create(run=run, json=document.text, earlier_runs=earlier)
        log.record(actor=owner, action="run frozen", subject=run, detail=run.frozen_hash)
        begin(run)
    return run


def count_trials(resolved: Resolved) -> int:
    """Raises whatever freezing would raise about the material."""
    protocol = resolved.frozen.protocol
    trials = store_for(protocol.task).count_samples(resolved) * len(protocol.conditions()) * protocol.repeats
    if trials > MAX_TRIALS:
        raise InputError(f"That makes {trials:,} trials. The limit is {MAX_TRIALS:,}.")
    return trials


def _earlier_runs(run: Run, frozen: Frozen) -> list[EarlierRun]:
    same = Run.objects.filter(task=run.task, material=run.material, owner=run.owner).order_by("-pk")
    return [
        EarlierRun(
            id=str(earlier.uuid),
            created_at=earlier.created_at.isoformat(timespec="seconds"),
            status=str(earlier.status),
            differences=runs.frozen_of(earlier).differences(frozen) if index < _EARLIER_RUNS_COMPARED else None,
        )
        for index, earlier in enumerate(same)
    ]
