"""Splits a run's concurrency into shares, keeps each share's slots full of trials, and stores their results.

A share is the part of the concurrency that one job or command has. Each of its slots is a thread that runs one trial at
a time. These are not a study's slots, which are places in its schedule.
"""

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from math import ceil
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import Any, NamedTuple
from uuid import UUID

from django.db import connection, transaction
from django.utils import timezone
from msgspec.structs import asdict, replace

from trials.core.formats import jsontext
from trials.core.memory.arm import ArmError
from trials.core.runs.agent import Searcher
from trials.core.runs.calling import StoppedError
from trials.core.runs.frozen import Frozen
from trials.core.runs.pipeline import Attempt, NotReadyError, probe, reply_key
from trials.core.runs.trace import Call, Failure, Result, Trace
from trials.core.tasks.registry import task_of
from trials.core.tasks.task import Sample, prompt_of
from trials.models import CachedReply, Run, RunShare, RunTrial
from trials.services.memories.packets import store_bodies
from trials.services.operations import jobs
from trials.services.operations.jobs import LEASE
from trials.services.runs import pausing, run_queries, searching
from trials.services.runs.connecting import connection_of
from trials.services.runs.searching import SpaceKeeper, Visit
from trials.services.runs.stores import store_of
from trials.services.runs.stores.base import Ended
from trials.services.runs.traces import Shortened, Traces, shorten
from trials.services.transactions.locks import give_back_connection, insert_rows, lock_run_row

# The most workers that can share one run.
MAX_SHARES = 4
# Results are saved, and the run's status is read again, at about this interval or sooner.
_SAVE_EVERY_SECONDS = 0.5
_POLL_SECONDS = 0.1
_SAVE = """
    UPDATE trials_runtrial
    SET taken = %s, disposition = %s, success = %s, result_json = %s, is_shortened = %s, packet_id = %s WHERE id = %s
"""


# Shares. A function that changes a share or takes trials needs its caller to hold the run's lock.


def open_shares(run: Run, most: int) -> list[RunShare]:
    """Create and return up to `most` shares, for the part of the run's concurrency that no share has."""
    frozen = run_queries.frozen_of(run)
    concurrency = frozen.protocol.concurrency
    most = 1 if frozen.agents else most  # See `searching`.
    held = dict(run.shares.values_list("pk", "slots"))
    run.trials.filter(taken=True).exclude(share__in=list(held)).update(taken=False)  # Their share is gone.
    free = concurrency - sum(held.values())
    size = ceil(concurrency / most)
    return [run.shares.create(slots=min(size, free - start)) for start in range(0, free, size)]


def claim_share(share: RunShare, holder: UUID) -> None:
    """Become the share's holder, and release any trials that an earlier holder had taken."""
    RunShare.objects.filter(pk=share.pk).update(holder=holder)
    _release_trials(share)


def _still_holds(share: RunShare, holder: UUID) -> bool:
    """Record a heartbeat, and return whether `holder` still holds the share."""
    return bool(RunShare.objects.filter(pk=share.pk, holder=holder).update(seen_at=timezone.now()))


def leave_share(share: RunShare, holder: UUID) -> None:
    if RunShare.objects.filter(pk=share.pk, holder=holder).delete()[0]:
        _release_trials(share)


def any_share_active(run: Run) -> bool:
    """Return whether a share is active. A lost job is sent again, but a killed command's share must expire."""
    return (run.shares.filter(seen_at__gt=timezone.now() - LEASE) if run.by_command else run.shares).exists()


def any_trial_waiting(run: Run) -> bool:
    return run.trials.filter(disposition="", taken=False).exists()


def _take_trials(run: Run, share: RunShare, needed: int, spare: int) -> list[RunTrial]:
    """Take `needed` waiting trials, and `spare` more if that leaves enough to fill every other share's slots."""
    frozen = run_queries.frozen_of(run)
    for_others = frozen.protocol.concurrency - share.slots
    waiting = run.trials.filter(disposition="", taken=False).exclude(condition__in=list(frozen.agents))
    if spare and for_others and not waiting[needed + spare + for_others :].exists():
        spare = 0
    trials = list(waiting[: needed + spare])
    run.trials.filter(pk__in=[trial.pk for trial in trials]).update(taken=True, share=share.pk)
    return trials


def _release_trials(share: RunShare) -> None:
    RunTrial.objects.filter(run=share.run_id, taken=True, share=share.pk).update(taken=False)


class _CacheKey(NamedTuple):
    """Where a reply is cached. The fields are named after the columns of `CachedReply`."""

    key: str
    place: str


def _cache_key(call: Call, trial: RunTrial, frozen: Frozen) -> _CacheKey | None:
    protocol = frozen.protocol
    condition = next(condition for condition in protocol.conditions() if condition.name == trial.condition)
    key = reply_key(call, condition, frozen.prompts, trial.repeat)
    place = jsontext.digest([protocol.model.shown_name, condition.word_cap, trial.condition, trial.sample])[:16]
    return _CacheKey(key, place) if key else None


def _cache_replies(run: Run, batch: Iterable[Ended]) -> None:
    """Cache the replies of these trials' calls. A failed call has no reply, so errors are never cached."""
    frozen = run_queries.frozen_of(run)
    rows = [
        (*cache_key, run.pk, jsontext.encode(call.reply).decode())
        for trial, _, result, _ in batch
        for call in result.trace.calls
        if call.reply is not None and not call.cached and (cache_key := _cache_key(call, trial, frozen))
    ]
    # The rows are sorted so that two runs which store the same replies cannot deadlock.
    insert_rows(CachedReply, (*_CacheKey._fields, "run_id", "json"), sorted(rows), on_conflict="DO NOTHING")


def _find_cached_reply(cache_key: _CacheKey, own_runs: Collection[int]) -> Any:
    """Return another run's reply to this request. Prefer the same trial's, so that a cached run repeats its scores."""
    replies = CachedReply.objects.filter(key=cache_key.key).exclude(run__in=own_runs).order_by("pk")
    found = replies.filter(place=cache_key.place).first() or replies.first()
    return jsontext.decode(found.json, dict) if found else None


def _save_results(run: Run, batch: Sequence[Ended], shortened: Mapping[int, Shortened]) -> str | None:
    """Save a batch of results, and return any reason to pause. The caller holds the run's lock.

    A trial that already has a result keeps it.
    """
    trials = RunTrial.objects.filter(pk__in=[ended.trial.pk for ended in batch]).order_by()
    still_open = {pk for pk, disposition in trials.values_list("pk", "disposition") if not disposition}
    not_copied = [ended for ended in batch if not ended.result.trace.copied]
    pausing.count_calls(run, (call for ended in not_copied for call in ended.result.trace.calls))
    _cache_replies(run, not_copied)
    batch = [ended for ended in batch if ended.trial.pk in still_open]
    stored = [shortened[ended.trial.pk] for ended in batch]
    store_bodies(short.body for short in stored if short.body)
    with connection.cursor() as cursor:
        cursor.executemany(_SAVE, list(map(_save_parameters, batch, stored)))
    store_of(run).record(run, [ended for ended in batch if ended.result.trace.disposition != "postponed"])
    return pausing.note_results(run, batch)


def _shortened(ended: Ended, frozen: Frozen) -> Shortened:
    result = ended.result
    return shorten(jsontext.encode(result), result.trace.evidence, ended.sample.packet, frozen.prompts.instructions)


def _save_parameters(ended: Ended, stored: Shortened) -> tuple[Any, ...]:
    """Return the parameters of `_SAVE`. A postponed trial stays open, with its trace, so no finished call repeats."""
    result = ended.result
    disposition = "" if result.trace.disposition == "postponed" else result.trace.disposition
    return False, disposition, result.success, stored.text, stored.is_shortened, stored.packet_id, ended.trial.pk


class _Taken(NamedTuple):
    trial: RunTrial
    sample: Sample[Any, Any]
    # The same trial's trace in an earlier run of the experiment, if that had the same prompt.
    copied: Trace | None
    # The result of the trial's last attempt.
    earlier: Result | None
    # Set if the model searches for itself.
    visit: Visit | None


class _Lane:
    """A run whose trials the loop takes."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.frozen = run_queries.frozen_of(run)
        self.store = store_of(run)
        self.connection = connection_of(run.uuid, self.frozen)

    def whole(self, trial: RunTrial) -> Result:
        return Traces(self.run, self.store).whole(trial)


class _LookUp(NamedTuple):
    """A slot thread's request that the loop's thread read the reply cache."""

    cache_key: _CacheKey
    reply: Future[Any]


class TrialLoop:
    """Runs one share's trials. Each slot has a thread for its calls, and only the calling thread uses the database.

    The loop holds a few spare trials and saves results in batches, so a free slot seldom waits for the database.
    """

    def __init__(self, share: RunShare, holder: UUID, on_saved: Callable[[int], None], *, use_cache: bool) -> None:
        """`on_saved` is called after each save, with the number of trials that gained a result."""
        self._share = share
        self._on_saved = on_saved
        self._holder = holder
        runs = [share.run, *(run for run in searching.followers(share.run) if run.is_prepared)]
        self._lanes = {run.pk: _Lane(run) for run in runs}
        self._batch_size = max(1, share.slots // 2)
        self._use_cache = use_cache
        self._own_runs = list(run_queries.together_with(share.run).values_list("pk", flat=True))
        self._copied_from = run_queries.runs_to_copy(share.run)
        # Trials that no thread has started. None tells a thread to end.
        self._waiting = SimpleQueue[_Taken | None]()
        # None says that a space has been filled or deleted.
        self._inbox = SimpleQueue[Ended | _LookUp | Exception | None]()
        self._keeper = SpaceKeeper(runs, share.slots, partial(self._inbox.put, None))
        # By trial, for those that are held or unsaved.
        self._visits: dict[int, Visit] = {}
        # The number of trials that are waiting or under way.
        self._held = 0
        self._unsaved: list[Ended] = []
        self._saved_at = 0.0
        self._stop = Event()
        self._failure: Exception | None = None

    def run(self) -> None:
        """Run trials until none is left, the run is paused or cancelled, or the worker is told to stop.

        If a space cannot be filled, this raises the error once the trials under way have been saved.
        """
        with self._keeper.keeping(self._heartbeat):
            self._run_trials()
        if self._failure:
            raise self._failure

    def _run_trials(self) -> None:
        for _ in range(self._share.slots):
            # A daemon thread, unlike an executor's, lets Ctrl-C end the process without waiting for a slow model.
            Thread(target=self._work, daemon=True).start()
        try:
            self._save_and_take()
            while self._held or self._unsaved or (self._keeper.is_busy and not self._stop.is_set()):
                self._collect()
                if self._is_time_to_save():
                    self._save_and_take()
        except KeyboardInterrupt:
            self._stop.set()
            self._save_and_take()
            raise
        finally:
            self._stop_starting_trials()
            for _ in range(self._share.slots):
                self._waiting.put(None)

    @transaction.atomic
    def _heartbeat(self) -> bool:
        return self._may_go_on(lock_run_row(self._share.run_id))

    def _may_go_on(self, run: Run) -> bool:
        """Store what the memories have spent, and record a heartbeat. The caller holds the run's lock."""
        if tokens := self._keeper.take_tokens():
            pausing.count_tokens(run, tokens)
        return _still_holds(self._share, self._holder) and not jobs.stopping.is_set() and pausing.may_continue(run)

    def _work(self) -> None:
        while taken := self._waiting.get():
            try:
                self._inbox.put(self._attempt(*taken))
            except Exception as error:
                self._inbox.put(error)

    def _collect(self) -> None:
        """Wait briefly for the slot threads, then handle all their messages: results, cache look-ups and exceptions."""
        with suppress(Empty):
            message = self._inbox.get(timeout=_POLL_SECONDS)
            while not isinstance(message, Exception):
                if isinstance(message, _LookUp):
                    message.reply.set_result(_find_cached_reply(message.cache_key, self._own_runs))
                elif message is None:
                    self._saved_at = 0
                else:
                    self._held -= 1
                    self._unsaved.append(message)
                message = self._inbox.get_nowait()
            raise message

    def _stop_starting_trials(self) -> None:
        self._stop.set()
        self._keeper.stop()
        with suppress(Empty):
            while self._waiting.get_nowait():
                self._held -= 1

    def _is_time_to_save(self) -> bool:
        return (
            time.monotonic() - self._saved_at >= _SAVE_EVERY_SECONDS
            or len(self._unsaved) >= self._batch_size
            or (bool(self._unsaved) and self._held < self._share.slots)
            or any(ended.result.trace.error for ended in self._unsaved)  # An error may pause the run.
        )

    def _save_and_take(self) -> None:
        self._saved_at = time.monotonic()
        taken: list[RunTrial] = []
        self._postpone_those_of_lost_spaces()
        shortened = {one.trial.pk: _shortened(one, self._lanes[one.trial.run_id].frozen) for one in self._unsaved}
        with transaction.atomic():
            run = lock_run_row(self._share.run_id)
            self._save(run, shortened)
            if self._may_go_on(run) and not self._stop.is_set():
                taken = self._take(run)
            else:
                self._stop_starting_trials()
        # Emptied at once, or Ctrl-C during the lines below would save the batch again and count its tokens twice.
        saved, self._unsaved = self._unsaved, []
        self._hand_out(taken)
        self._tend_spaces(saved)
        self._on_saved(sum(ended.result.trace.disposition != "postponed" for ended in saved))
        give_back_connection()

    def _postpone_those_of_lost_spaces(self) -> None:
        """Keep a search of a space that may have been emptied from becoming a score."""
        searched = [(ended, visit) for ended in self._unsaved if (visit := self._visits.get(ended.trial.pk))]
        lost = self._keeper.lost_spaces() if searched else set()
        for ended, visit in searched:
            if visit.opened.live.name in lost:
                ended.result.trace.disposition = "postponed"
                ended.result.trace.error = Failure("recall", "connection", "Another process deleted a space in use.")

    def _save(self, leader: Run, shortened: Mapping[int, Shortened]) -> None:
        for run_id, lane in self._lanes.items():
            batch = [ended for ended in self._unsaved if ended.trial.run_id == run_id]
            if batch or run_id == leader.pk:
                run = leader if run_id == leader.pk else lock_run_row(run_id)
                if batch and (reason := _save_results(run, batch, shortened)):
                    pausing.pause(leader, reason)
                lane.connection.save(run)

    def _take(self, run: Run) -> list[RunTrial]:
        slots = self._share.slots
        has_cost_limit = run_queries.pricing(run).max_cost is not None
        if has_cost_limit and not (self._has_more_to_do(run) and pausing.may_spend(run)):
            return []
        # With no spares, each result is stored and paid for before the next trial starts in its slot.
        spares = 0 if slots == 1 or has_cost_limit else slots
        visits = {visit.trial_id: visit for visit in self._keeper.take(slots + spares - self._held)}
        self._visits |= visits
        held = self._held + len(visits)
        needed = max(0, slots - held)
        spare = slots + spares - held - needed
        visiting = list(RunTrial.objects.filter(pk__in=visits)) if visits else []
        return visiting + (_take_trials(run, self._share, needed, spare) if needed + spare else [])

    def _has_more_to_do(self, run: Run) -> bool:
        unsaved = sum(ended.trial.pk in self._visits for ended in self._unsaved)
        return self._keeper.trials_left > unsaved or any_trial_waiting(run)

    def _hand_out(self, taken: Sequence[RunTrial]) -> None:
        for run_id, lane in self._lanes.items():
            own = [trial for trial in taken if trial.run_id == run_id]
            for trial, sample in zip(own, lane.store.samples(lane.run, own) if own else (), strict=True):
                self._held += 1
                visit = self._visits.get(trial.pk)
                earlier = lane.whole(trial) if trial.result_json else None
                self._waiting.put(_Taken(trial, sample, self._trace_to_copy(trial), earlier, visit))

    def _tend_spaces(self, saved: Sequence[Ended]) -> None:
        ended = [visit for one in saved if (visit := self._visits.pop(one.trial.pk, None))]
        if self._stop.is_set():
            return
        try:
            self._keeper.tend(ended)
        except (ArmError, StoppedError) as error:
            self._failure = error
            self._stop_starting_trials()

    def _trace_to_copy(self, trial: RunTrial) -> Trace | None:
        if trial.run_id != self._share.run_id or (run := self._copied_from.get(trial.condition)) is None:
            return None
        original = run.trials.exclude(disposition="").filter(position=trial.position, sample=trial.sample)
        same = original.filter(condition=trial.condition, repeat=trial.repeat).first()
        return replace(Traces(run, store_of(run)).whole(same).trace, copied=True) if same else None

    def _cached_reply(self, trial: RunTrial, call: Call) -> Any:
        """Return a call's cached reply, or None. This runs in a slot's thread, so it asks the loop's thread to look."""
        if not (self._use_cache and (cache_key := _cache_key(call, trial, self._lanes[trial.run_id].frozen))):
            return None
        asked = _LookUp(cache_key, Future())
        self._inbox.put(asked)
        return asked.reply.result()

    def _attempt(
        self,
        trial: RunTrial,
        sample: Sample[Any, Any],
        copied: Trace | None,
        earlier: Result | None,
        visit: Visit | None,
    ) -> Ended:
        lane = self._lanes[trial.run_id]
        task = task_of(lane.frozen)
        pipeline = lane.connection.pipelines[trial.condition]
        searcher = effort = None
        if visit:
            space, budget = visit.opened, lane.frozen.protocol.budget
            searcher = Searcher(space.live, space.asked[visit.key], budget, partial(task.prompt, sample.public))
        if (trace := copied) is None:
            cached_reply = partial(self._cached_reply, trial)
            earlier_trace = earlier.trace if earlier else None
            trace = Attempt(pipeline, prompt_of(task, sample), earlier_trace, self._stop, cached_reply, searcher).run()
        if visit and searcher:
            effort = visit.effort(searcher.used)
            # A trial that a failed call cut short keeps the empty packet.
            if not trace.error and trace.disposition != "postponed":
                sample = replace(sample, packet=(packet := searcher.packet()))
                if not visit.is_traced(packet):
                    trace.origins = trace.claimed_origins = None
        grade = task.score(sample, trace, lane.frozen)
        result = Result(**asdict(grade), sample=sample.id, condition=trial.condition, repeat=trial.repeat, trace=trace)
        if earlier:
            result.earlier_attempts = [*earlier.earlier_attempts, earlier.trace]
        if earlier and not copied and trace.error and trace.disposition == "error":
            # If a trial fails again while its service answers a probe, the trial is at fault. It may be too long.
            with suppress(NotReadyError):
                probe([pipeline], trace.error.service, "a probe")
                result.service_is_up = True
        return Ended(trial, sample, result, effort)
