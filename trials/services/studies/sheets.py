"""A study's histories and answers as a score sheet has them."""

from trials.core.formats import jsontext
from trials.core.reports.scores.sheet import ArmNote, Heading, Row, SampleNote, TrialTable, sheet_of
from trials.core.reports.study.figures import CellRate
from trials.core.reports.study.report import StudyReport
from trials.core.tasks.revision.task import RevisionTask, history_columns
from trials.models import Analysis, Study
from trials.services.keys import sealed


def history_notes(study: Study) -> dict[str, SampleNote]:
    """A history whose key was corrected gets the fingerprint of the history as it now stands."""
    assert study.version is not None
    corrected = set(study.amendments.filter(score_version__isnull=False).values_list("history", flat=True))
    notes = {}
    for row in study.version.histories.all():
        content_hash = row.content_hash
        if row.pk in corrected:
            content_hash = sealed.load_corrected(study, row, study.score_version).content_hash()
        columns = history_columns(row.family, row.pair, row.name, row.kind)
        notes[row.name] = SampleNote(row.family, content_hash[:16], columns)
    return notes


def sheet_of_people(study: Study, report: StudyReport) -> TrialTable:
    """It has a row for each cell, whose score is the share of its readers who were right."""
    figures = report.figures
    assert study.manifest is not None
    heading = Heading(
        task=RevisionTask.name,
        dataset=f"{figures.corpus}, status {figures.status}",
        scorer_version=study.manifest["scorer_version"],
        flags=[],
        source=report.source,
        warnings=[*report.warnings, "Each history counts once, by the share of its readers who were right."],
        limits=list(report.limits),
    )
    readers = "SIMULATED readers" if figures.readers == "simulated" else figures.readers
    cells = jsontext.convert(Analysis.objects.values_list("cells", flat=True).get(study=study), list[CellRate])
    rows = [
        Row(model=readers, arm=arm, word_cap=figures.word_cap, sample=history, scores={"primary": primary})
        for arm, history, _, _, primary in cells
    ]
    arms = {arm.condition: ArmNote(arm.label, ranked=False) for arm in figures.conditions}
    return sheet_of(heading, arms, history_notes(study), rows)
