"""A run as its page and its files show it."""

from functools import cached_property

from trials.core.formats import jsontext
from trials.core.formats.tables import Table
from trials.core.memory.built_in import describe
from trials.core.reports.report import Report
from trials.core.reports.run.tables import summary_tables
from trials.core.reports.run.wording import findings, material_of, run_limits
from trials.core.runs.code_version import Product
from trials.core.runs.frozen import EarlierRun
from trials.core.runs.readiness import Ingestion
from trials.core.runs.settings import SERVICE_NAMES
from trials.models import Run, RunTrial, User
from trials.queries import runs
from trials.services.runs.stores import store_for


class RunView:
    def __init__(self, run: Run, person: User | None) -> None:
        """`person` is who will see it, and is None for a command."""
        self._store = store_for(run.task)
        if person is not None:
            self._store.open_to(run, person)
        self._person = person
        self.run = run
        self.frozen = runs.frozen_of(run)
        self.words = self._store.task.words
        self.tags = self._store.tags(run)
        self.status, self.message = runs.state_of(run)
        self.summary = runs.summary_of(run)
        self.cautions = runs.cautions(run)
        self.limits = run_limits(self.frozen)
        self.material = material_of(self.frozen)
        self.material_status = self._store.task.status(self.frozen.material)

    @property
    def conditions(self) -> list[str]:
        return [describe(shown) for shown in self.tags.values()]

    @property
    def done(self) -> int:
        return runs.done(self.run)

    @property
    def earlier_runs(self) -> list[EarlierRun]:
        return runs.earlier_runs(self.run)

    @property
    def findings(self) -> list[str]:
        return list(findings(self.frozen, self.summary, self.tags)) if self.summary else []

    @cached_property
    def report(self) -> Report | None:
        """None until the run has finished, and then while a worker is computing it."""
        return self._store.report(self.run) if self.summary else None

    @property
    def warnings(self) -> list[str]:
        """The report's own, which come on top of the cautions."""
        return [warning for warning in self.report.warnings if warning not in self.cautions] if self.report else []

    def bundle(self) -> bytes | None:
        return self._store.bundle(self.run, self._person) if self.summary else None

    @cached_property
    def tables(self) -> dict[str, Table]:
        ingestions = jsontext.convert(self.run.ingestion or [], list[Ingestion])
        return summary_tables(self._store.task, self.summary, self.tags, ingestions) if self.summary else {}

    @property
    def facts(self) -> dict[str, str]:
        run = self.run
        protocol = self.frozen.protocol
        facts = {"Run": str(run.uuid), "Frozen": f"{run.created_at:%Y-%m-%d %H:%M} UTC", "Hash": run.frozen_hash}
        facts[protocol.material_key.capitalize()] = self.material
        for key, service in protocol.services().items():
            asked = ", ".join(filter(None, (getattr(service, "kind", None), getattr(service, "model_name", None))))
            answered = self.summary.models.get(key) if self.summary else None
            facts[SERVICE_NAMES[key].capitalize()] = (
                f"{asked} (answered as {', '.join(answered)})" if answered else asked
            )
        if self.summary and self.summary.spaces_left:
            facts["Banks left on the server"] = ", ".join(self.summary.spaces_left)
        return facts | {"Product": str(jsontext.convert(run.product, Product))}

    def describe(self, trial: RunTrial) -> dict[str, str]:
        return self._store.describe(self.run, trial)
