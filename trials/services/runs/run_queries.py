"""Reads runs, experiments and recall suites. A single run is an experiment of one."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet
from msgspec.structs import replace

from trials import access
from trials.core.errors import InputError, quoted, suggestion
from trials.core.formats import jsontext
from trials.core.memory.built_in import Tag, describe, tag
from trials.core.memory.interface import Turn
from trials.core.reports.calls import Summary, read_summary, run_cautions
from trials.core.reports.estimates import AmendmentNote
from trials.core.runs.frozen import EarlierRun, Frozen, FrozenRunDocument, Product
from trials.core.runs.protocol import flags_of
from trials.core.runs.spending import Pricing, pricing_of
from trials.core.runs.trace import Result, read_result
from trials.core.tasks.recall.conversations.assembly import turns_in
from trials.core.tasks.recall.conversations.longmemeval import as_its_authors_score_it
from trials.core.tasks.recall.conversations.suite import ConversationSuite
from trials.core.tasks.recall.protocol import BUILTIN_SUITE
from trials.core.tasks.recall.suite import Suite
from trials.core.tasks.recall.suite_files import builtin_suite
from trials.core.tasks.registry import read_frozen
from trials.errors import NotFoundError
from trials.models import Endpoint, FrozenRun, Job, RecallSuite, Role, Run, RunTrial, Transcript, User


def run_by(person: User) -> QuerySet[Run]:
    """Return the runs that a coordinator may see, newest first. An admin sees them all."""
    access.require_role(person, Role.COORDINATOR)
    runs = Run.objects.all() if access.has_role(person, Role.ADMIN) else Run.objects.filter(owner=person)
    return runs.select_related("study__version").order_by("-pk")


def run(person: User, run_id: UUID) -> Run:
    found = run_by(person).filter(uuid=run_id).first()
    if found is None:
        raise NotFoundError(access.NOTHING_HERE)
    return found


def frozen_of(run: Run) -> Frozen:
    return vars(run).get("frozen") or _frozen(run, run.frozen_hash)


def load_frozen(runs: Sequence[Run]) -> None:
    """Keep the frozen protocols of an experiment on its runs, since the cache cannot hold so many.

    The runs have one dataset, so they share the first's.
    """
    if len(runs) > 1:
        dataset = frozen_of(runs[0]).dataset
        by_id = {run.pk: run for run in runs}
        for run_id, text in FrozenRun.objects.filter(run__in=runs).values_list("run", "json").iterator(10):
            vars(by_id[run_id])["frozen"] = replace(read_frozen(FrozenRunDocument(text).content), dataset=dataset)


@lru_cache(maxsize=32)
def _frozen(run: Run, frozen_hash: str) -> Frozen:
    """Cache the frozen protocol: every trial needs it, it never changes, and a large suite is slow to parse."""
    return read_frozen(document_of(run).content)


def document_of(run: Run) -> FrozenRunDocument:
    return FrozenRunDocument(FrozenRun.objects.get(run=run).json)


def cautions(run: Run, summary: Summary | None = None) -> list[str]:
    """Return the report's cautions. Pass `summary` for a run that is finishing and has yet to store its own."""
    product = jsontext.convert(run.product, Product)
    return list(run_cautions(frozen_of(run), product, summary or summary_of(run), pricing(run)))


def flags(run: Run, summary: Summary | None = None) -> list[str]:
    """Return the run's flags, such as for cached replies. `summary` is as in `cautions`."""
    summary = summary or summary_of(run)
    cached = bool(summary and (summary.has_cached_packets or summary.total("cached_trials")))
    return flags_of(frozen_of(run).protocol, cached=cached, repriced=run.pricing is not None)


def pricing(run: Run) -> Pricing:
    return jsontext.convert(run.pricing, Pricing) if run.pricing else pricing_of(frozen_of(run))


def together_with(run: Run) -> QuerySet[Run]:
    """Return the runs of this run's experiment in order, or the run alone if it is in none."""
    together = {"experiment": run.experiment} if run.experiment else {"pk": run.pk}
    return Run.objects.filter(**together).order_by("pk")


def caps(run: Run) -> list[int]:
    """Return the word caps of the run's whole experiment, in ascending order."""
    return sorted({frozen_of(one).protocol.cap for one in together_with(run)})


def runs_to_copy(run: Run) -> dict[str, Run]:
    """Return, by condition, the same model's first earlier run in the experiment that has the same prompts."""
    frozen = frozen_of(run)
    wanted = {frozen.setting_of(condition) for condition in frozen.protocol.conditions()}
    found: dict[str, Run] = {}
    for earlier in together_with(run).filter(pk__lt=run.pk, model_name=run.model_name):
        if (own := frozen_of(earlier)).protocol.model == frozen.protocol.model:
            found = {one.name: earlier for one in own.protocol.conditions() if own.setting_of(one) in wanted} | found
    return found


def tags(run: Run) -> dict[str, Tag]:
    """Return how each condition is labelled, by its name."""
    tag_of = run.study.tag if run.study else tag
    return {name: tag_of(name) for name in frozen_of(run).protocol.condition_names}


def condition_names(run: Run) -> dict[str, str]:
    """Return each condition's display name, with any warning that must go with it."""
    return {name: describe(shown) for name, shown in tags(run).items()}


def amendments(run: Run) -> list[AmendmentNote]:
    return jsontext.convert(run.amendments, list[AmendmentNote])


def earlier_runs(run: Run) -> list[EarlierRun]:
    stored = FrozenRun.objects.values_list("earlier_runs", flat=True).get(run=run)
    return jsontext.convert(stored, list[EarlierRun])


def summary_of(run: Run) -> Summary | None:
    """Return the run's summary. It is None until the run has finished, so that an outage is never taken for a score."""
    return read_summary(run.figures_json) if run.figures_json else None


def done(run: Run) -> int:
    return run.trials.exclude(disposition="").count()


def state_of(run: Run) -> tuple[str, str]:
    """Return the status and the message to show. A running run whose job has failed for good is shown as paused."""
    if run.status == Run.Status.RUNNING and (
        job := Job.objects.filter(subject=str(run), status=Job.Status.FAILED).first()
    ):
        return Run.Status.PAUSED.value, f"A worker failed: {job.error}"
    return str(run.status), run.message


def result_of(trial: RunTrial) -> Result:
    """Return a trial's result as stored, without its evidence and instructions. `traces.Traces` restores those."""
    return read_result(trial.result_json)


def results(run: Run, **only: object) -> Iterator[Result]:
    """Yield the stored results of the trials that match `only`. An earlier release's can be large, so fetch few."""
    trials = run.trials.filter(**only).exclude(disposition="")
    return map(read_result, trials.values_list("result_json", flat=True).iterator(25))


def grid(run: Run, sample_numbers: range | None = None) -> dict[str, dict[str, list[RunTrial]]]:
    """Return the trials by sample and then by condition, in order of repeat."""
    trials = run.trials.defer("result_json").order_by("sample_number", "repeat")
    if sample_numbers is not None:
        trials = trials.filter(sample_number__gte=sample_numbers.start, sample_number__lt=sample_numbers.stop)
    conditions = frozen_of(run).protocol.condition_names
    rows: dict[str, dict[str, list[RunTrial]]] = {}
    for trial in trials:
        rows.setdefault(trial.sample, {name: [] for name in conditions})[trial.condition].append(trial)
    return rows


def endpoints(person: User) -> QuerySet[Endpoint]:
    access.require_role(person, Role.COORDINATOR)
    return Endpoint.objects.filter(in_use=True)


class Experiment(NamedTuple):
    """The runs that were frozen together from one protocol. A single run is an experiment of one."""

    # In the order in which they run.
    runs: list[Run]
    # True for one run by itself, which uses the run's own id and has a run's files.
    is_single: bool

    @property
    def first(self) -> Run:
        return self.runs[0]

    @property
    def id(self) -> UUID:
        return self.first.uuid if self.is_single or self.first.experiment is None else self.first.experiment

    @property
    def noun(self) -> str:
        return "run" if self.is_single else "experiment"

    @property
    def frozen_hash(self) -> str:
        """A hash that covers everything its runs froze, and their number."""
        return self.first.frozen_hash if self.is_single else jsontext.digest([run.frozen_hash for run in self.runs])

    @property
    def current(self) -> Run:
        """The first unfinished run, or the last run if all have finished."""
        return next((run for run in self.runs if run.status != Run.Status.FINISHED), self.runs[-1])

    @property
    def state(self) -> tuple[str, str]:
        """The status and the message to show."""
        status, message = state_of(self.current)
        return Run.Status.RUNNING.value if status == Run.Status.WAITING and not self.is_single else status, message

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(run.model_name for run in self.runs))

    @property
    def planned(self) -> int:
        return sum(run.planned for run in self.runs)

    @property
    def done(self) -> int:
        return RunTrial.objects.filter(run__in=self.runs).exclude(disposition="").count()

    @property
    def errors(self) -> int:
        return RunTrial.objects.filter(run__in=self.runs, disposition="error").count()


def experiment_of(run: Run) -> Experiment:
    """Return the run's whole experiment, freshly read."""
    return Experiment(list(together_with(run).select_related("study")), is_single=run.experiment is None)


def as_experiment(run: Run) -> Experiment:
    """Return an experiment of this run alone, even if the run is one of several."""
    return Experiment([run], is_single=True)


def find_experiment(person: User, *, run_id: UUID | None = None, experiment_id: UUID | None = None) -> Experiment:
    """Return a run alone by `run_id`, or a whole experiment by `experiment_id`, if the person may see it."""
    if run_id:
        return as_experiment(run(person, run_id))
    first = run_by(person).filter(experiment=experiment_id).last()
    if first is None:
        raise NotFoundError(access.NOTHING_HERE)
    return experiment_of(first)


def first_runs(among: QuerySet[Run]) -> QuerySet[Run]:
    """Keep the first run of each experiment, and every run that is in none."""
    earlier = Run.objects.filter(experiment=OuterRef("experiment"), pk__lt=OuterRef("pk"))
    return among.filter(~Exists(earlier))


def suite_names() -> list[str]:
    return [BUILTIN_SUITE, *RecallSuite.objects.filter(retired_at=None).values_list("name", flat=True)]


def conversation_suites() -> list[str]:
    return list(RecallSuite.objects.exclude(conversation_count=None).values_list("name", flat=True))


def usable_suite(name: str) -> Suite | ConversationSuite:
    suite = stored_suite(name)
    if name not in suite_names():
        raise InputError(f"The suite {quoted(name)} is retired. An author can restore it in the admin site.")
    return suite


def turns_of(transcript_hash: str) -> list[Turn]:
    return turns_in(transcript_hash, bytes(Transcript.objects.get(pk=transcript_hash).packed))


def every_suite_name() -> list[str]:
    """Return the names that `stored_suite` takes, with those of retired suites."""
    return [BUILTIN_SUITE, *RecallSuite.objects.values_list("name", flat=True)]


def stored_suite(name: str) -> Suite | ConversationSuite:
    if name == BUILTIN_SUITE:
        return builtin_suite()
    row = RecallSuite.objects.filter(name=name).first() if name.isprintable() else None
    if row is None:
        raise NotFoundError(f"There is no stored suite {quoted(name)}.{suggestion(name, suite_names())}")
    if row.conversation_count is None:
        return jsontext.decode(row.json, Suite)
    return as_its_authors_score_it(jsontext.decode(row.json, ConversationSuite))


def suite_notices(name: str) -> list[str]:
    return RecallSuite.objects.filter(name=name).values_list("notices", flat=True).first() or []
