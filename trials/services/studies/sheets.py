"""A study's histories and answers as a table of trials has them."""

from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.reports.estimates import Results
from trials.core.reports.study.estimates import CellRate
from trials.core.reports.table import ArmNote, Row, SampleNote, TrialTable, trial_table
from trials.core.tasks.revision.task import history_columns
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


def table_by_cell(study: Study, results: Results) -> TrialTable:
    """For comparing a study of people. A row is a cell, whose score is the share of its readers who were right."""
    (part,) = results.parts
    weighting = "Each history counts once, by the share of its readers who were right."
    heading = replace(results.heading, warnings=[*results.heading.warnings, weighting])
    cells = jsontext.convert(Analysis.objects.values_list("cells", flat=True).get(study=study), list[CellRate])
    rows = [
        Row(model=part.model, arm=arm, word_cap=part.word_cap, sample=history, scores={"primary": primary})
        for arm, history, _, _, primary in cells
    ]
    arms = {name: ArmNote(note.label, ranked=False) for name, note in part.arms.items()}
    return trial_table(heading, arms, history_notes(study), rows)
