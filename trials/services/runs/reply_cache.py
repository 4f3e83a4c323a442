"""Keeps every reply of a model or a reviewer, so that a later run can use it in place of a call."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from trials.core.formats import jsontext
from trials.core.runs.frozen import Frozen
from trials.core.runs.pipeline import reply_key
from trials.core.runs.trace import Call
from trials.models import CachedReply, Run, RunTrial
from trials.queries import runs
from trials.services.runs.stores.base import Ended
from trials.services.transactions.long_writes import insert_rows


class Address(NamedTuple):
    """Named as the columns of `CachedReply`."""

    key: str
    place: str


def address_of(call: Call, trial: RunTrial, frozen: Frozen) -> Address | None:
    protocol = frozen.protocol
    condition = next(condition for condition in protocol.conditions() if condition.name == trial.condition)
    key = reply_key(call, condition, frozen.prompts, trial.repeat)
    place = jsontext.digest([protocol.model.shown_name, condition.word_cap, trial.condition, trial.sample])[:16]
    return Address(key, place) if key else None


def keep(run: Run, batch: Iterable[Ended]) -> None:
    """A call that failed has no reply, so no error is kept."""
    frozen = runs.frozen_of(run)
    rows = [
        (*address, run.pk, jsontext.encode(call.reply).decode())
        for trial, _, result in batch
        for call in result.trace.calls
        if call.reply is not None and not call.cached and (address := address_of(call, trial, frozen))
    ]
    # In order, so that two runs which store the same replies cannot each wait for the other.
    insert_rows(CachedReply, (*Address._fields, "run_id", "json"), sorted(rows), on_conflict="DO NOTHING")


def look_up(address: Address, own_runs: Collection[int]) -> Any:
    """That of the same trial if there is one, so that a cached run has the scores of the run that it repeats."""
    replies = CachedReply.objects.filter(key=address.key).exclude(run__in=own_runs).order_by("pk")
    found = replies.filter(place=address.place).first() or replies.first()
    return jsontext.decode(found.json, dict) if found else None
