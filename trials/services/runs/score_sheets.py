"""Computes a finished run's score sheet and overview, and stores them, so that no request has to."""

import zlib
from collections.abc import Callable

from django.db import transaction
from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.memory.arm import CEILING
from trials.core.memory.companion import companion_name
from trials.core.memory.effort import MODEL_PART
from trials.core.reports.estimator import is_damaged
from trials.core.reports.report import Report
from trials.core.reports.run.wording import dataset_label, run_limits
from trials.core.reports.scores.overview import Overview, overview_of
from trials.core.reports.scores.sheet import EXCLUDED, ArmNote, Heading, Row, TrialTable, row_of, sheet_of, with_claims
from trials.core.runs.readiness import Ingestion
from trials.core.runs.spending import SEARCHED, UNREPORTED, Tokens, added, of_memory, scaled
from trials.models import Run, RunScores
from trials.queries import runs
from trials.services.runs.stores import store_of
from trials.services.studies import analysis
from trials.services.transactions.row_locks import lock_run_row


def analyse_run(run: Run) -> None:
    """All that a finished run's files need, now. Nothing that is up to date is computed again."""
    store_of(run).analyse(run)
    tabulate(run)


def analyse_study(study_id: int, step: Callable[[], None]) -> None:
    """If the study holds a run's answers, that run's sheet follows its amendments."""
    analysis.analyse(study_id, step)
    for run in Run.objects.filter(study=study_id):
        tabulate(run)


def tabulate(run: Run) -> None:
    """It does nothing until the run has a report, and whatever computes that calls this again."""
    run = Run.objects.get(pk=run.pk)
    report = _report(run)
    if report is None or RunScores.objects.filter(run=run, basis=_basis(run, report)).exists():
        return
    sheet = _sheet(run, report)
    stored = {
        "basis": _basis(run, report),
        "overview_json": jsontext.encode(overview_of(sheet)).decode(),
        "sheet": zlib.compress(jsontext.encode(sheet), 1),
    }
    with transaction.atomic():
        run = lock_run_row(run.pk)
        if (report := _report(run)) and _basis(run, report) == stored["basis"]:
            RunScores.objects.update_or_create(run=run, defaults=stored)


def stored_overview(run: Run, report: Report) -> Overview | None:
    """None unless it is up to date."""
    text = RunScores.objects.filter(run=run, basis=_basis(run, report)).values_list("overview_json", flat=True).first()
    return jsontext.decode(text, Overview) if text else None


def stored_sheet(run: Run, report: Report) -> TrialTable | None:
    """None unless it is up to date."""
    data = RunScores.objects.filter(run=run, basis=_basis(run, report)).values_list("sheet", flat=True).first()
    return jsontext.decode(zlib.decompress(data), TrialTable) if data else None


def _report(run: Run) -> Report | None:
    return store_of(run).report(run) if run.status == Run.Status.FINISHED else None


def _basis(run: Run, report: Report) -> str:
    """Of stored facts and no sentence, since a later release may word a report in another way."""
    return jsontext.digest([len(report.amendments or ()), report.figures.flags, runs.pricing(run).changes])


def _sheet(run: Run, report: Report) -> TrialTable:
    store = store_of(run)
    frozen = runs.frozen_of(run)
    protocol = frozen.protocol
    rows = _rows(run)
    # An arm that has left the bench can no longer say that it is uncapped, but its packets show it.
    uncapped = store.uncapped(run) | {row.arm for row in rows if row.word_cap and row.packet_words > row.word_cap}
    tags = store.tags(run)
    arms = {}
    for condition in protocol.conditions():
        label = tags[condition.name].label
        dispositions = [row.disposition for row in rows if row.arm == condition.name]
        # A protocol that allows no retry has chosen to score the server along with the model.
        damaged = protocol.model.retries > 0 and is_damaged(dispositions)
        ranked = condition.name not in uncapped and label != CEILING and not damaged
        arms[condition.name] = ArmNote(label, ranked, condition.ignores_the_cap)
    heading = Heading(
        task=run.task,
        variant=frozen.variant,
        dataset=dataset_label(frozen),
        scorer_version=frozen.scorer_version,
        flags=report.figures.flags,
        source=report.source,
        warnings=report.warnings,
        limits=run_limits(frozen),
    )
    return sheet_of(heading, arms, store.sample_notes(run), rows, store.groups(run))


def _rows(run: Run) -> list[Row]:
    store = store_of(run)
    protocol = runs.frozen_of(run).protocol
    place = protocol.model.shown_name, protocol.cap, runs.pricing(run)
    standing_scores = store.standing_scores(run)
    ingestion = _ingestion_by_condition(run)
    rows = []
    for result in runs.results(run):
        scores = standing_scores(result)
        row = row_of(
            result, scores or dict.fromkeys(store.task.scores_of(result)), *place, ingestion.get(result.condition, {})
        )
        rows.append(row if scores else replace(row, disposition=EXCLUDED))
    return with_claims(rows, store.task)


def _ingestion_by_condition(run: Run) -> dict[str, Tokens]:
    """One trial's share of its memory's tokens. Every trial that read the same packets bears an equal one."""
    protocol = runs.frozen_of(run).protocol
    conditions = protocol.conditions()
    trials_each = run.planned / len(conditions)
    models = sum(runs.frozen_of(one).protocol.cap == protocol.cap for one in runs.together_with(run))
    shares: dict[str, Tokens] = {}
    for memory, efforts in store_of(run).efforts(run).items():
        readers = [one.name for one in conditions if one.memory == memory]
        readers = readers or [one.name for one in conditions if one.memory == companion_name(memory)]
        tokens = of_memory(memory, added(*(_or_unknown(effort.usage) for effort in efforts)))
        shares |= dict.fromkeys(readers, scaled(tokens, 1 / (models * trials_each * max(1, len(readers)))))
    on_a_server = {one.name for one in conditions if one.searched and one.searched.base_url}
    for one in jsontext.convert(run.ingestion or [], list[Ingestion]):
        if one.condition in on_a_server:
            shares[one.condition] = scaled(of_memory(SEARCHED, _or_unknown(one.usage)), 1 / trials_each)
    return shares


def _or_unknown(usage: Tokens | None) -> Tokens:
    return {MODEL_PART: {UNREPORTED: 1}} if usage is None else usage
