"""The report of a run whose samples are frozen with it."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal
from uuid import UUID

import msgspec

from trials.core.formats.tables import Cell, Table
from trials.core.memory.built_in import Tag
from trials.core.memory.effort import MemoryFigures
from trials.core.reports.figures import PRIMARY, AmendmentNote, Figures
from trials.core.reports.report import EXPLORATORY, RATE_COLUMNS, READER_COLUMNS, Report, rate_cells
from trials.core.reports.run.wording import material_of, run_limits
from trials.core.runs.code_version import Product
from trials.core.runs.flags import after_a_name
from trials.core.runs.frozen import Frozen
from trials.core.runs.results import Result
from trials.core.stats.values import Observation
from trials.core.tasks.registry import task_of
from trials.core.tasks.task import Sample


class RunCover(msgspec.Struct, frozen=True):
    """Which run this is. A bundle holds it as cover.json."""

    format: Literal["revbench-run-bundle"]
    version: Literal[1]
    id: UUID
    frozen_hash: str
    product: Product
    # What a reader must know first. It depends on the calls, so it is stored and not worked out from run.json.
    cautions: list[str] = []
    amendments: list[AmendmentNote] = []
    memories: list[MemoryFigures] = []
    flags: list[str] = []


def run_figures(
    frozen: Frozen, samples: Iterable[Sample[Any, Any]], results: Iterable[Result], flags: Sequence[str]
) -> Figures:
    from trials.core.reports.estimator import Estimator  # SciPy stays out of start-up.

    task = task_of(frozen)
    clusters = {sample.id: sample.cluster for sample in samples}
    observed: dict[tuple[str, str], list[Observation]] = {}
    for result in results:
        for metric, value in {PRIMARY: int(result.success), **result.metrics}.items():
            observation = Observation(clusters[result.sample], result.sample, "model", value)
            observed.setdefault((result.condition, metric), []).append(observation)
    tags = {name: Tag(name, name, None) for name in frozen.protocol.condition_names}
    estimator = Estimator(
        tags, lambda condition, metric: observed.get((condition, metric), []), task.words.cluster, flags=flags
    )
    return estimator.figures([metric.name for metric in task.metrics])


class RunReport(Report):
    def __init__(self, figures: Figures, frozen: Frozen, cover: RunCover) -> None:
        protocol = frozen.protocol
        self._task = task_of(frozen)
        amended = f", amendments: {len(cover.amendments)}" if cover.amendments else ""
        name = f"{cover.id}{after_a_name(cover.flags)}"
        super().__init__(
            figures=figures,
            words=self._task.words,
            title=f"{protocol.task.capitalize()} run of {protocol.model.model_name}",
            source=f"Run {name}, read by the model {protocol.model.model_name}{amended}. "
            f"{protocol.material_key.capitalize()} {material_of(frozen)}.",
            imprint=f"Made by {cover.product}. Lock hash {cover.frozen_hash}",
            cautions=cover.cautions,
            amendments=cover.amendments or None,
            limits=run_limits(frozen),
            memories=cover.memories,
        )

    def tables(self) -> dict[str, Table]:
        common = super().tables()
        rows: list[list[Cell]] = [
            [row.condition, metric.title, *rate_cells(rate), rate.reason]
            for row in self.figures.conditions
            for metric in self._task.metrics
            if (rate := row.outcomes[metric.name]).trials
        ]
        columns = [self.words.condition.capitalize(), "Metric", *RATE_COLUMNS, "Note"]
        return {
            "rates": common["rates"],
            "contrasts": common["contrasts"].without(READER_COLUMNS),
            "metrics": Table("Other rates", columns, rows, EXPLORATORY),
            "memories": common["memories"],
        }
