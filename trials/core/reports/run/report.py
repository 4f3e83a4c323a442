"""The report of a run whose samples are frozen with it."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal
from uuid import UUID

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from trials.core.formats.tables import Cell, Table
from trials.core.memory.effort import MemoryStats
from trials.core.reports.figures import PRIMARY, AmendmentNote, ArmContrast, Estimates
from trials.core.reports.groups import CategoryEstimate, figures_by_group
from trials.core.reports.report import EXPLORATORY, RATE_COLUMNS, READER_COLUMNS, Lead, Report, rate_cells
from trials.core.reports.run.wording import dataset_label, run_limits
from trials.core.runs.code_version import Product
from trials.core.runs.flags import after_a_name
from trials.core.runs.frozen import Frozen
from trials.core.runs.results import Result
from trials.core.stats.values import Observation
from trials.core.tasks.registry import task_of
from trials.core.tasks.task import Sample, SelfContainedTask, Task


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
    memories: list[MemoryStats] = []
    flags: list[str] = []


class RunFigures(Estimates, kw_only=True):
    """Only a task that has groups or fractions sets these."""

    # By condition.
    categories: dict[str, list[CategoryEstimate]] | UnsetType = UNSET
    # On the first of the task's fractions.
    lead_contrasts: Sequence[ArmContrast] | UnsetType = UNSET


def run_figures(
    frozen: Frozen, samples: Iterable[Sample[Any, Any]], results: Iterable[Result], flags: Sequence[str]
) -> RunFigures:
    from trials.core.reports.estimator import Estimator  # SciPy stays out of start-up.

    task = task_of(frozen)
    assert isinstance(task, SelfContainedTask)
    clusters = {sample.id: sample.cluster for sample in samples}
    observed: dict[tuple[str, str], list[Observation]] = {}
    for result in results:
        for metric, value in task.observations(result).items():
            if value is not None:
                observation = Observation(clusters[result.sample], result.sample, "model", value)
                observed.setdefault((result.condition, metric), []).append(observation)

    def observe(condition: str, metric: str) -> list[Observation]:
        return observed.get((condition, task.success_column if metric == PRIMARY else metric), [])

    tags = task.tags(frozen.protocol)
    estimator = Estimator(tags, observe, task.words.cluster, flags=flags, pooled=task.pooled)
    figures = RunFigures(**asdict(estimator.figures([*task.fractions, *(metric.name for metric in task.metrics)])))
    if task.fractions:
        figures.lead_contrasts = estimator.other_contrasts(next(iter(task.fractions)), ())
    if groups := task.groups(frozen.dataset):
        figures.categories = {
            name: figures_by_group(task, groups, {metric: observe(name, metric) for metric in task.group_metrics})
            for name in tags
        }
    return figures


class RunReport(Report):
    def __init__(self, figures: RunFigures, frozen: Frozen, cover: RunCover) -> None:
        protocol = frozen.protocol
        self._task = task_of(frozen)
        amended = f", amendments: {len(cover.amendments)}" if cover.amendments else ""
        name = f"{cover.id}{after_a_name(cover.flags)}"
        super().__init__(
            figures=figures,
            words=self._task.words,
            title=f"{protocol.task.capitalize()} run of {protocol.model.model_name}",
            source=f"Run {name}, read by the model {protocol.model.model_name}{amended}. "
            f"{protocol.dataset_key.capitalize()} {dataset_label(frozen)}.",
            imprint=f"Made by {cover.product}. Lock hash {cover.frozen_hash}",
            cautions=cover.cautions,
            amendments=cover.amendments or None,
            limits=run_limits(frozen),
            lead=_lead(self._task, figures),
            memories=cover.memories,
        )

    @property
    def unit(self) -> str:
        return self._task.unit

    def _tables(self) -> dict[str, Table]:
        common = super()._tables()
        rows: list[list[Cell]] = [
            [self.names[row.condition], metric.title, *rate_cells(rate), rate.reason]
            for row in self.figures.conditions
            for metric in self._task.metrics
            if (rate := row.outcomes[metric.name]).trials
        ]
        columns = [self.words.condition.capitalize(), "Metric", *RATE_COLUMNS, "Note"]
        of_the_lead = {name: common[name].without(READER_COLUMNS) for name in common if name.startswith("lead")}
        return of_the_lead | {
            "rates": common["rates"],
            "contrasts": common["contrasts"].without(READER_COLUMNS),
            "metrics": Table("Other rates", columns, rows, EXPLORATORY),
            "memories": common["memories"],
        }


def _lead(task: Task[Any, Any], figures: RunFigures) -> Lead | None:
    if figures.lead_contrasts is UNSET:
        return None
    metric, title = next(iter(task.fractions.items()))
    meaning = f"It is a mean over {task.words.sample}s, and its intervals are over {task.words.clusters}."
    return Lead(metric, title, meaning, figures.lead_contrasts, is_a_fraction=True)
