"""A run as its page and its files show it."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from trials.core.formats import jsontext
from trials.core.formats.tables import Table
from trials.core.memory.built_in import describe
from trials.core.memory.effort import ModelCall
from trials.core.reports.figures import AmendmentNote
from trials.core.reports.report import Report
from trials.core.reports.run.summary import Summary
from trials.core.reports.run.tables import summary_tables
from trials.core.reports.run.wording import dataset_label, findings, run_limits
from trials.core.reports.scores.overview import Overview
from trials.core.reports.scores.sheet import TrialTable
from trials.core.runs.code_version import Product
from trials.core.runs.frozen import EarlierRun
from trials.core.runs.readiness import Ingestion
from trials.core.runs.results import Result
from trials.core.runs.settings import SERVICE_NAMES
from trials.core.runs.spending import Spent, spent_on
from trials.models import Run, RunTrial, User
from trials.queries import runs
from trials.services.runs import score_sheets
from trials.services.runs.stores import store_of

AS_RUN = "These are the trials as they were run, before any exclusion or correction."


class RunView:
    def __init__(self, run: Run, person: User | None) -> None:
        """`person` is who will see it, and is None for a command."""
        self._store = store_of(run)
        if person is not None:
            self._store.open_to(run, person)
        self._person = person
        self.run = run
        self.frozen = runs.frozen_of(run)
        self.task = self._store.task
        self.words = self.task.words
        self.tags = self._store.tags(run)
        self.status, self.message = runs.state_of(run)
        self.summary = runs.summary_of(run)
        self.cautions = runs.cautions(run)
        self.flags = runs.flags(run)
        self.pricing = runs.pricing(run)
        self.limits = run_limits(self.frozen)
        self.dataset = dataset_label(self.frozen)
        self.dataset_status = self.task.status(self.frozen.dataset)

    @property
    def conditions(self) -> list[str]:
        return [describe(shown) for shown in self.tags.values()]

    @property
    def judged_conditions(self) -> list[str]:
        """Those whose answers are written out for an outside judge."""
        return list(self.tags) if self.task.has_hypotheses else []

    @property
    def done(self) -> int:
        return runs.done(self.run)

    @property
    def earlier_runs(self) -> list[EarlierRun]:
        return runs.earlier_runs(self.run)

    @property
    def findings(self) -> list[str]:
        figures = self.report.figures if self.report else None
        return list(findings(self.frozen, self.outcomes, self.tags, figures)) if self.outcomes else []

    @cached_property
    def outcomes(self) -> Summary | None:
        """The summary as it stands after any exclusion or correction, so that it agrees with the gates."""
        return self._store.as_amended(self.run, self.summary, self.report) if self.summary else None

    @property
    def is_amended(self) -> bool:
        """Whether some trials no longer count as they were first scored."""
        return self.outcomes is not self.summary

    @property
    def amendments(self) -> Sequence[AmendmentNote]:
        return (self.report and self.report.amendments) or runs.amendments(self.run)

    @property
    def errors_to_retry(self) -> int:
        return 0 if self.status == Run.Status.RUNNING else runs.errors(self.run)

    @cached_property
    def report(self) -> Report | None:
        """None until the run has finished, and then while a worker is computing it."""
        return self._store.report(self.run) if self.summary else None

    @property
    def warnings(self) -> list[str]:
        """The report's own, which come on top of the cautions."""
        return [warning for warning in self.report.warnings if warning not in self.cautions] if self.report else []

    @cached_property
    def overview(self) -> Overview | None:
        return score_sheets.stored_overview(self.run, self.report) if self.report else None

    def sheet(self) -> TrialTable | None:
        return score_sheets.stored_sheet(self.run, self.report) if self.report else None

    @property
    def name(self) -> str:
        """What tells it from the other runs of an experiment."""
        protocol = self.frozen.protocol
        return protocol.model.shown_name + (f" at {protocol.cap:,} words" if protocol.cap else "")

    def bundle(self) -> Iterable[bytes] | None:
        return self._store.bundle(self.run, self._person) if self.summary else None

    @cached_property
    def tables(self) -> dict[str, Table]:
        ingestions = jsontext.convert(self.run.ingestion or [], list[Ingestion])
        if self.summary is None:
            return {}
        tables = summary_tables(self.task, self.outcomes or self.summary, self.tags, ingestions)
        if self.is_amended:
            tables = {name: table._replace(note=f"{table.note} {AS_RUN}".strip()) for name, table in tables.items()}
            amended = tables.pop("outcomes")._replace(note="After every exclusion and correction.")
            tables = {"outcomes": amended} | tables if self.outcomes else tables
        return tables

    @property
    def spent(self) -> Spent:
        """With its warm-up, and with its memories if it was this run that had them make their packets."""
        return spent_on([(self.pricing, self.run.tokens or {})])

    @property
    def memory_calls(self) -> dict[str, list[ModelCall]]:
        """By memory, the trace of each call that it made to a model or an embedder."""
        efforts = self._store.efforts(self.run)
        calls = {name: [call for effort in own for call in effort.model_calls] for name, own in efforts.items()}
        return {name: own for name, own in calls.items() if own}

    @property
    def facts(self) -> dict[str, str]:
        run = self.run
        protocol = self.frozen.protocol
        facts = {"Run": str(run.uuid), "Frozen": f"{run.created_at:%Y-%m-%d %H:%M} UTC", "Hash": run.frozen_hash}
        facts[protocol.dataset_key.capitalize()] = self.dataset
        for key, service in protocol.services().items():
            asked = ", ".join(filter(None, (getattr(service, "kind", None), getattr(service, "model_name", None))))
            answered = self.summary.models.get(key) if self.summary else None
            facts[SERVICE_NAMES[key].capitalize()] = (
                f"{asked} (answered as {', '.join(answered)})" if answered else asked
            )
        if self.pricing.prices:
            facts["Spent"] = str(self.spent)
        if versions := self.frozen.memory_versions:
            facts["Memory versions"] = "; ".join(f"{name}: {version}" for name, version in versions.items())
        if self.summary and self.summary.spaces_left:
            facts["Banks left on the server"] = ", ".join(self.summary.spaces_left)
        return facts | {"Product": str(jsontext.convert(run.product, Product))}

    @cached_property
    def score_of(self) -> Callable[[Result], Any]:
        return self._store.shown_scores(self.run)

    def describe(self, trial: RunTrial) -> dict[str, str]:
        return self._store.describe(self.run, trial)
