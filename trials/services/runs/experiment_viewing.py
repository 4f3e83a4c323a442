"""An experiment as its page and its files show it. Every figure is one that its runs have stored."""

from functools import cached_property

from trials.core.reports.scores.experiment import Verdict
from trials.core.reports.scores.overview import Overview
from trials.core.reports.scores.sheet import TrialTable, joined, joined_heading
from trials.core.runs.flags import after_a_name, flags_of_any
from trials.core.runs.spending import Spent
from trials.models import User
from trials.queries.experiments import Experiment
from trials.services.runs import spending
from trials.services.runs.viewing import RunView


class ExperimentView:
    def __init__(self, experiment: Experiment, person: User | None) -> None:
        """`person` is who will see it, and is None for a command."""
        self.experiment = experiment
        self.runs = [RunView(run, person) for run in experiment.runs]
        self.first = self.runs[0]
        self.status, self.message = experiment.state
        self.flags = flags_of_any(view.flags for view in self.runs)
        self.max_cost = self.runs[-1].pricing.max_cost

    @property
    def title(self) -> str:
        return f"{self.first.run.task.capitalize()} experiment on {self.first.run.dataset_and_version}"

    @property
    def source(self) -> str:
        dataset = f"{self.first.frozen.protocol.dataset_key.capitalize()} {self.first.dataset}"
        amendments = sum(len(view.amendments) for view in self.runs)
        amended = f", amendments: {amendments}" if amendments else ""
        return f"Experiment {self.experiment.id}{after_a_name(self.flags)}{amended}. {dataset}."

    @cached_property
    def overview(self) -> Overview | None:
        """None until every run has finished, and a worker has computed its figures."""
        own = {view.name: view.overview for view in self.runs if view.overview}
        if len(own) < len(self.runs):
            return None
        heading = joined_heading({name: overview.heading for name, overview in own.items()}, self.source)
        return Overview(heading, [figures for overview in own.values() for figures in overview.settings])

    def sheet(self) -> TrialTable | None:
        if self.overview is None:
            return None
        sheets = [sheet for view in self.runs if (sheet := view.sheet())]
        return joined(sheets, self.overview.heading) if len(sheets) == len(self.runs) else None

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """None is given until all are there."""
        return [
            Verdict(view.frozen.protocol.model.shown_name, view.frozen.protocol.cap, gate, sentence)
            for view in self.runs
            if self.overview and view.report
            for gate, sentence in view.report.verdicts
        ]

    @cached_property
    def spent(self) -> Spent | None:
        """None unless something has a price."""
        return spending.spent(self.first.run) if any(view.pricing.prices for view in self.runs) else None

    @property
    def facts(self) -> dict[str, str]:
        first = self.first.facts
        facts = {"Experiment": str(self.experiment.id), "Frozen": first["Frozen"], "Hash": self.experiment.frozen_hash}
        for view in self.runs:
            facts[f"Model {view.frozen.protocol.model.shown_name}"] = view.facts["Model"]
        if self.spent:
            facts["Spent"] = str(self.spent)
        return facts | {name: first[name] for name in ("Reviewer", "Memory versions", "Product") if name in first}
