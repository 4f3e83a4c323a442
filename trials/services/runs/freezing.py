"""Stores a run or an experiment with its protocol, before any call. Trials are planned later, outside the request."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from uuid import UUID, uuid4

import msgspec
from django.db import transaction

from trials.core.errors import InputError
from trials.core.runs.frozen import EarlierRun, Frozen, this_product
from trials.core.runs.spending import service_name
from trials.core.studies.schedule import MAX_TRIALS
from trials.core.tasks.registry import read_frozen
from trials.models import FrozenRun, Run, User, log
from trials.queries import runs
from trials.services.runs import resolving
from trials.services.runs.stores import store_for
from trials.services.runs.stores.base import Resolved

_EARLIER_RUNS_COMPARED = 20


def freeze(
    *,
    owner: User | None,
    resolved: Resolved,
    run_id: UUID | None = None,
    as_experiment: bool = False,
    use_cache: bool = False,
    begin: Callable[[Run], None] = lambda run: None,
) -> Run:
    """Returns the first run, and the others wait for it. A command gives its `run_id`, and hosts the runs itself.

    `begin` is called with it, inside the transaction that stores them all.
    """
    require_prices_for_the_limit(resolved)
    store = store_for(resolved.frozen.protocol)
    in_common = {
        "owner": owner,
        "by_command": run_id is not None,
        "experiment": uuid4() if as_experiment or resolved.later else None,
        "use_cache": use_cache,
        "product": msgspec.to_builtins(this_product()),
        "planned": count_trials(resolved),
    }
    unsaved = [_unsaved_run(frozen, in_common) for frozen in resolved.every_run]
    first = unsaved[0].run
    first.uuid = run_id or first.uuid
    first.status = Run.Status.RUNNING
    resolved.store_dataset()
    with transaction.atomic():
        for run, frozen, text, earlier in unsaved:
            store.attach(run, frozen)
            run.save()
            FrozenRun.objects.create(run=run, json=text, earlier_runs=msgspec.to_builtins(earlier))
            log.record(actor=owner, action="run frozen", subject=run, detail=run.frozen_hash)
        begin(first)
    return first


def require_prices_for_the_limit(resolved: Resolved) -> None:
    """A limit that left out the calls which cost most would be no limit."""
    prices = resolving.memory_prices(resolved.every_run) if resolved.frozen.protocol.max_cost else {}
    for service in (service for service, price in prices.items() if price is None):
        raise InputError(
            f"max_cost: the {service_name(service)} makes calls that have no price. "
            "Give the memory one, such as price = { input = 0.15, output = 0.60 }."
        )


def count_trials(resolved: Resolved) -> int:
    """Of each run. It raises whatever freezing would raise about the dataset."""
    protocol = resolved.frozen.protocol
    trials = store_for(resolved.frozen.protocol).count_samples(resolved) * len(protocol.conditions()) * protocol.repeats
    if (in_all := trials * len(resolved.every_run)) > MAX_TRIALS:
        raise InputError(f"That makes {in_all:,} trials. The limit is {MAX_TRIALS:,}.")
    return trials


class _Unsaved(NamedTuple):
    run: Run
    frozen: Frozen
    text: str
    earlier: list[EarlierRun]


def _unsaved_run(frozen: Frozen, in_common: Mapping[str, Any]) -> _Unsaved:
    frozen = read_frozen(frozen.document().content)  # As it will be read back, where a default of 0 is 0.0.
    document = frozen.document()
    protocol = frozen.protocol
    run = Run(
        task=protocol.task,
        dataset=protocol.dataset_name,
        model_name=protocol.model.model_name or "",
        frozen_hash=document.hash,
        status=Run.Status.WAITING,
        **in_common,
    )
    return _Unsaved(run, frozen, document.text, _earlier_runs(run, frozen))


def _earlier_runs(run: Run, frozen: Frozen) -> list[EarlierRun]:
    same = Run.objects.filter(task=run.task, dataset=run.dataset, owner=run.owner).order_by("-pk")
    return [
        EarlierRun(
            id=str(earlier.uuid),
            created_at=earlier.created_at.isoformat(timespec="seconds"),
            status=str(earlier.status),
            differences=runs.frozen_of(earlier).differences(frozen) if index < _EARLIER_RUNS_COMPARED else None,
        )
        for index, earlier in enumerate(same)
    ]
