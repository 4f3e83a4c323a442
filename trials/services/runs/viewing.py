"""What pages and files show of an experiment and its runs. Estimates are read as a worker stored them."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.formats.tables import Table
from trials.core.memory.built_in import describe
from trials.core.memory.effort import ModelCall
from trials.core.memory.search import with_search
from trials.core.reports.calls import dataset_label, run_limits
from trials.core.reports.comparison import MOST_COMPARED
from trials.core.reports.estimates import AmendmentNote, Results, joined_parts
from trials.core.reports.findings import name_of_run
from trials.core.reports.table import TrialTable, joined, joined_heading
from trials.core.reports.tables import gain_table
from trials.core.runs.frozen import EarlierRun, Product
from trials.core.runs.protocol import after_a_name, flags_of_any
from trials.core.runs.settings import SERVICE_NAMES
from trials.core.runs.spending import Spent, spent_on
from trials.core.runs.trace import Result
from trials.core.tasks.registry import task_of
from trials.errors import ConflictError
from trials.models import Exposure, Run, RunTrial, Study, User
from trials.services.keys import showing
from trials.services.runs import run_packets, run_queries, tabulation
from trials.services.runs.run_queries import Experiment
from trials.services.runs.stores import model_answers, store_of
from trials.services.runs.traces import Traces
from trials.services.studies import reports
from trials.services.studies.study_queries import readers_of


class RunView:
    """One run of an `ExperimentView`."""

    def __init__(self, run: Run, person: User | None, results: Results | None) -> None:
        self._store = store_of(run)
        # The estimates. None until the run has finished and a worker has computed them.
        self.results = results
        self._person = person
        self.run = run
        self.frozen = run_queries.frozen_of(run)
        self.name = name_of_run(self.frozen.protocol.model.shown_name, self.frozen.protocol.cap)
        # Set if its experiment has several searches.
        self.search: str | None = None
        self.tags = run_queries.tags(run)
        self.conditions = {name: describe(shown) for name, shown in self.tags.items()}
        self.status, self.message = run_queries.state_of(run)
        self.summary = run_queries.summary_of(run)
        self.cautions = run_queries.cautions(run)
        self.flags = run_queries.flags(run)
        self.pricing = run_queries.pricing(run)

    @property
    def done(self) -> int:
        return self.run.planned if self.summary else run_queries.done(self.run)

    @property
    def amendments(self) -> Sequence[AmendmentNote]:
        return (self.results and self.results.parts[0].amendments) or run_queries.amendments(self.run)

    def traces(self) -> Traces:
        return Traces(self.run, self._store)

    def bundle(self) -> Iterable[bytes] | None:
        return self._store.bundle(self.run, self._person) if self.summary else None

    @property
    def services(self) -> dict[str, str]:
        """Each service's kind and model, with the model names that its replies gave."""
        described = {}
        for key, service in self.frozen.protocol.services().items():
            asked = ", ".join(filter(None, (getattr(service, "kind", None), getattr(service, "model_name", None))))
            answered = self.summary.models.get(key) if self.summary else None
            note = f" (answered as {', '.join(answered)})" if answered else ""
            described[SERVICE_NAMES[key].capitalize()] = asked + note
        return described

    @property
    def memory_calls(self) -> dict[str, list[ModelCall]]:
        """The trace of each call that a memory made to a model or an embedder, by memory."""
        efforts = run_packets.efforts(self.run)
        calls = {name: [call for effort in own for call in effort.model_calls] for name, own in efforts.items()}
        return {name: own for name, own in calls.items() if own}

    @cached_property
    def score_of(self) -> Callable[[Result], Any]:
        return model_answers.scores_with_causes(self.run)

    def describe(self, trial: RunTrial) -> dict[str, str]:
        """Return the facts that a trial's page shows about its sample."""
        (sample,) = self._store.samples(self.run, [trial])
        return task_of(self.frozen).describe(sample, self.frozen.dataset).facts


class ExperimentView:
    """The data behind every page and file of a run or an experiment."""

    def __init__(self, experiment: Experiment, person: User | None) -> None:
        """`person` is the viewer, or None for a command."""
        self.experiment = experiment
        self.is_single = experiment.is_single
        studies = [run.study for run in experiment.runs if run.study]
        if person and studies:  # Results show packets and scores, so viewing them is an exposure.
            showing.open_studies(actor=person, studies=studies, source=Exposure.Source.RESULTS)
        run_queries.load_frozen(experiment.runs)
        results = tabulation.stored_results(experiment.runs)
        self.runs = [RunView(run, person, own) for run, own in zip(experiment.runs, results, strict=True)]
        if len({view.frozen.protocol.search for view in self.runs}) > 1:
            for view in self.runs:
                view.search = view.frozen.protocol.search
                view.name = with_search(view.name, view.search)
        self.first = self.runs[0]
        self.task = task_of(self.first.frozen)
        self.status, self.message = experiment.state
        self.flags = flags_of_any(view.flags for view in self.runs)
        self.max_cost = self.runs[-1].pricing.max_cost
        self.limits = run_limits(self.first.frozen)
        self.has_categories = self.task.has_groups(self.first.frozen.dataset)
        self.dataset_status = self.first.frozen.dataset_status

    @property
    def title(self) -> str:
        """The title to show until there are results."""
        run = self.first.run
        models = ", ".join(self.experiment.models)
        return f"{run.task.capitalize()} {self.experiment.noun} of {models} on {run.dataset_and_version}"

    @cached_property
    def results(self) -> Results | None:
        """The estimates of all runs together. None until every run has its own."""
        if self.is_single:
            return self.first.results
        own = {view.name: view.results for view in self.runs if view.results}
        if len(own) < len(self.runs):
            return None
        frozen = self.first.frozen
        count = sum(len(view.amendments) for view in self.runs)
        amended = f", amendments: {count}" if count else ""
        dataset = f"{frozen.protocol.dataset_key.capitalize()} {dataset_label(frozen)}"
        source = f"Experiment {self.experiment.id}{after_a_name(self.flags)}{amended}. {dataset}."
        heading = joined_heading({name: results.heading for name, results in own.items()}, source)
        return Results(heading, joined_parts([part for results in own.values() for part in results.parts]))

    def table(self) -> TrialTable | None:
        """Return the table of trials of all runs together, or None whenever `results` is None."""
        tables = [table for view in self.runs if self.results and (table := tabulation.stored_table(view.run))]
        return joined(tables, self.results.heading) if self.results and len(tables) == len(self.runs) else None

    @cached_property
    def gains(self) -> Table | None:
        """What a model's own searches gain, if the experiment sets them beside another search."""
        agents = {bool(view.frozen.agents) for view in self.runs}
        if len(agents) < 2 or not (self.results and self.results.leading_metrics and (table := self.table())):
            return None
        from trials.core.reports.estimator import search_gains  # SciPy stays out of start-up.

        metric = self.results.leading_metrics[0]
        return gain_table(search_gains(table, metric.name), metric, table.heading)

    @property
    def judged_conditions(self) -> list[str]:
        """The conditions whose answers are exported for an outside judge."""
        return list(self.first.tags) if self.is_single and self.task.hypothesis else []

    @cached_property
    def spent(self) -> Spent | None:
        """The cost so far, including the warm-up and any packets that these runs built. None if nothing is priced."""
        if not any(view.pricing.prices for view in self.runs):
            return None
        return spent_on((view.pricing, view.run.tokens or {}) for view in self.runs)

    @property
    def spaces_left(self) -> list[str]:
        return [space for view in self.runs if view.summary for space in view.summary.spaces_left]

    @property
    def earlier_runs(self) -> list[EarlierRun]:
        return run_queries.earlier_runs(self.first.run)

    @property
    def facts(self) -> dict[str, str]:
        """What was frozen, and where the calls went."""
        run = self.first.run
        frozen = self.first.frozen
        facts = {
            self.experiment.noun.capitalize(): str(self.experiment.id),
            "Frozen": f"{run.created_at:%Y-%m-%d %H:%M} UTC",
            "Hash": self.experiment.frozen_hash,
            frozen.protocol.dataset_key.capitalize(): dataset_label(frozen),
            **self.first.services,
        }
        if not self.is_single:
            del facts["Model"]
            facts |= {f"Model {view.frozen.protocol.model.shown_name}": view.services["Model"] for view in self.runs}
        facts["Memory versions"] = "; ".join(f"{name}: {version}" for name, version in frozen.memory_versions.items())
        if searching := next((view.frozen.protocol for view in self.runs if view.frozen.agents), None):
            each = f"{searching.search_words:,} words" if searching.search_words else "a quarter of the cap"
            facts["A model's own searches"] = f"At most {searching.budget.max_searches}, each of up to {each}"
        facts["Spaces left on the server"] = ", ".join(self.spaces_left)
        facts["Product"] = str(jsontext.convert(run.product, Product))
        return {name: value for name, value in facts.items() if value}


def tables_of(*, actor: User, studies: Sequence[Study], runs: Sequence[Run]) -> dict[str, TrialTable]:
    """Return the tables of trials of the studies and runs to compare, by short name. Record the actor's exposure."""
    if len(studies) + len(runs) > MOST_COMPARED:
        raise InputError(f"Choose up to {MOST_COMPARED} studies or runs.")
    found = {study.slug: _study_table(actor, study) for study in studies}
    found |= {run.short_name: ExperimentView(run_queries.as_experiment(run), actor).table() for run in runs}
    if missing := [name for name, table in found.items() if table is None]:
        raise ConflictError(f"{missing[0]} has no report yet. It must be closed, and a worker must compute it.")
    return {name: table for name, table in found.items() if table}


def _study_table(actor: User, study: Study) -> TrialTable | None:
    if run := readers_of(study).run:
        return ExperimentView(run_queries.as_experiment(run), actor).table()
    finished = study.closed_at and reports.finished_report(actor=actor, study=study)
    return reports.table_by_cell(study, finished[0]) if finished else None
