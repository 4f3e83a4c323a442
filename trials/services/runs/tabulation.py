"""Builds a finished run's table of trials and completes its estimates. Both are stored, so no request computes them.

The estimator sees a run twice. First the store has it compute the base results: the rates, contrasts and verdicts that
go in the bundle, from nothing but what the bundle holds, so that `verify` can repeat them. For a revision run, that is
its study's submissions. Then this module builds the table behind trials.csv from the run's own trials, which also have
tokens, cost and time, and has the estimator add ranks and usage.
"""

import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from trials.core.formats import jsontext
from trials.core.memory.arm import companion_name
from trials.core.memory.built_in import takes_a_rank
from trials.core.memory.effort import MODEL_PART
from trials.core.reports.calls import run_limits
from trials.core.reports.estimates import Estimates, Part, Results
from trials.core.reports.study.estimates import StudyEstimates
from trials.core.reports.table import (
    ArmNote,
    Row,
    TrialTable,
    as_excluded,
    is_damaged,
    row_needs_prompts,
    row_of,
    trial_table,
    with_claims,
)
from trials.core.runs.pipeline import Ingestion
from trials.core.runs.spending import SEARCHED, UNREPORTED, Tokens, added, of_memory, scaled
from trials.core.tasks.registry import task_of
from trials.models import Job, Run, RunScores
from trials.services.operations import jobs
from trials.services.runs import run_packets, run_queries
from trials.services.runs.stores import store_of
from trials.services.runs.traces import Traces
from trials.services.studies import analysis
from trials.services.transactions.locks import lock_run_row

# The prefix of `RunScores.basis`. A row without it is from an earlier release, and is computed again.
_FORMAT = "2:"

# The kind and the subject of the jobs that `request_backfill` queues.
ANALYSE = "analyse_run"
_BACKFILL_SUBJECT = "reports of earlier runs"


def analyse_run(run: Run) -> None:
    """Compute everything that a finished run's files need, unless it is up to date."""
    store_of(run).analyse(run)
    tabulate(run)


def analyse_study(study_id: int, step: Callable[[], None]) -> None:
    """Job: analyse a study. If it holds a run's answers, update that run's table to follow the study's amendments."""
    analysis.analyse(study_id, step)
    for run in Run.objects.filter(study=study_id):
        tabulate(run)


def tabulate(run: Run) -> None:
    """Store the run's table of trials and completed estimates, unless they are up to date.

    This does nothing until the bundle has its estimates. Whatever computes those calls this again.
    """
    from trials.core.reports.estimator import Estimator  # SciPy stays out of start-up.

    run = Run.objects.get(pk=run.pk)
    base = base_results(run)
    if base is None or _stored(run, base).exists():
        return
    table = _table_of(run, base)
    ((place, rows),) = table.by_model_and_cap().items()
    (part,) = base.parts
    estimates = Estimator(table, rows).completed(part.estimates)
    stored = {
        "basis": _basis(run, base),
        "overview_json": jsontext.encode(Part(*place, table.arms, estimates, part.memories, part.amendments)).decode(),
        "sheet": zlib.compress(jsontext.encode(table), 1),
    }
    with transaction.atomic():
        run = lock_run_row(run.pk)
        if (base := base_results(run)) and _basis(run, base) == stored["basis"]:
            RunScores.objects.update_or_create(run=run, defaults=stored)


def stored_results(runs: Sequence[Run]) -> Iterator[Results | None]:
    """Yield the completed estimates of each of an experiment's runs, or None if they are missing or stale."""
    stored = RunScores.objects.defer("sheet").in_bulk([run.pk for run in runs])
    for run, base in zip(runs, _base_results(runs), strict=True):
        scores = stored.get(run.pk)
        if base is None or scores is None or scores.basis != _basis(run, base):
            yield None
        else:
            part_type: Any = Part[StudyEstimates] if run.study else Part[Estimates]
            yield Results(base.heading, [jsontext.decode(scores.overview_json, part_type)])


def stored_table(run: Run) -> TrialTable | None:
    """Return the run's table of trials, or None if it is missing or stale."""
    base = base_results(run)
    data = _stored(run, base).values_list("sheet", flat=True).first() if base else None
    return jsontext.decode(zlib.decompress(data), TrialTable) if data else None


def base_results(run: Run) -> Results | None:
    """Return a finished run's results before ranks and usage are added, or None."""
    return _base_results([run])[0]


def _base_results(runs: Sequence[Run]) -> list[Results | None]:
    finished = [run for run in runs if run.status == Run.Status.FINISHED]
    found = dict(zip(finished, store_of(runs[0]).results(finished), strict=True)) if finished else {}
    for run, results in found.items():
        if results:
            results.heading.limits = run_limits(run_queries.frozen_of(run))
    return list(map(found.get, runs))


def _stored(run: Run, base: Results) -> QuerySet[RunScores]:
    return RunScores.objects.filter(run=run, basis=_basis(run, base))


def _basis(run: Run, base: Results) -> str:
    """Hash the facts on which the scores depend. The report's sentences are left out, since releases rephrase them."""
    facts = [len(base.parts[0].amendments), base.heading.flags, run_queries.pricing(run).changes]
    return _FORMAT + jsontext.digest(facts)[:32]


def _table_of(run: Run, base: Results) -> TrialTable:
    store = store_of(run)
    frozen = run_queries.frozen_of(run)
    protocol = frozen.protocol
    rows = _rows(run)
    arms = {}
    for condition in protocol.conditions():
        own = [row for row in rows if row.arm == condition.name]
        label = base.parts[0].arms[condition.name].label
        is_over_the_cap = any(row.word_cap and row.packet_words > row.word_cap for row in own)
        # With retries = 0 the server is scored along with the model, so an arm with many errors keeps its rank.
        damaged = protocol.model.retries > 0 and is_damaged([row.disposition for row in own])
        ranked = takes_a_rank(condition.name, label) and not is_over_the_cap and not damaged
        arms[condition.name] = ArmNote(
            label, ranked, condition.ignores_the_cap, base.parts[0].arms[condition.name].search
        )
    return trial_table(base.heading, arms, store.sample_notes(run), rows, task_of(frozen).groups(frozen.dataset))


def _rows(run: Run) -> list[Row]:
    metrics = task_of(run_queries.frozen_of(run)).metrics
    protocol = run_queries.frozen_of(run).protocol
    pricing = run_queries.pricing(run)
    amended = store_of(run).amended(run)
    ingestion = _ingestion_by_condition(run)
    rows = []
    for result in Traces(run, store_of(run)).with_prompts(row_needs_prompts):
        corrected = amended(result)
        row = row_of(corrected or result, metrics, protocol, pricing, ingestion.get(result.condition, {}))
        rows.append(row if corrected else as_excluded(row))
    return with_claims(rows, metrics)


def _ingestion_by_condition(run: Run) -> dict[str, Tokens]:
    """Return one trial's share of its memory's tokens, split equally among all trials that read the same packets."""
    protocol = run_queries.frozen_of(run).protocol
    conditions = protocol.conditions()
    trials_each = run.planned / len(conditions)
    models = len({run_queries.frozen_of(one).protocol.model.shown_name for one in run_queries.together_with(run)})
    agents = run_queries.frozen_of(run).agents.values()
    shares: dict[str, Tokens] = {}
    for memory, efforts in run_packets.efforts(run).items():
        readers = [one.name for one in conditions if one.memory == memory]
        readers = readers or [one.name for one in conditions if one.memory == companion_name(memory)]
        tokens = of_memory(memory, added(*(_or_unknown(effort.usage) for effort in efforts)))
        runs = 1 if memory in agents else models  # A searching trial's effort is its own share already.
        shares |= dict.fromkeys(readers, scaled(tokens, 1 / (runs * trials_each * max(1, len(readers)))))
    on_a_server = {one.name for one in conditions if one.searched and one.searched.base_url}
    for one in jsontext.convert(run.ingestion or [], list[Ingestion]):
        if one.condition in on_a_server:
            shares[one.condition] = scaled(of_memory(SEARCHED, _or_unknown(one.usage)), 1 / trials_each)
    return shares


def _or_unknown(usage: Tokens | None) -> Tokens:
    return {MODEL_PART: {UNREPORTED: 1}} if usage is None else usage


@transaction.atomic
def request_backfill() -> None:
    """Queue a job for each run that an earlier release finished without a report, a bundle or a table of trials."""
    up_to_date = RunScores.objects.filter(basis__startswith=_FORMAT).values("run")
    lacking = Run.objects.filter(status=Run.Status.FINISHED).exclude(pk__in=up_to_date)
    under_way = Job.objects.filter(subject=_BACKFILL_SUBJECT, lease_until__isnull=False).values("target")
    run_ids = lacking.exclude(pk__in=under_way).values_list("pk", flat=True)
    jobs.enqueue(kind=ANALYSE, subject=_BACKFILL_SUBJECT, steps_by_target=[(run_id, 1) for run_id in run_ids])


def backfill(run_id: int, step: Callable[[], None]) -> None:
    for run in Run.objects.filter(pk=run_id):  # It may have been deleted.
        analyse_run(run)
