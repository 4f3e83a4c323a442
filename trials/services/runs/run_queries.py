"""Reads runs, experiments and recall suites. A single run is an experiment of one."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet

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
    access.require_role(person, Role.COORDINATOR)
    runs = Run.objects.all() if access.has_role(person, Role.ADMIN) else Run.objects.filter(owner=person)
    return runs.select_related("study__version").order_by("-pk")


def run(person: User, run_id: UUID) -> Run:
    found = run_by(person).filter(uuid=run_id).first()
    if found is None:
        raise NotFoundError(access.NOTHING_HERE)
    return found


def frozen_of(of_run: Run) -> Frozen:
    return _frozen(of_run, of_run.frozen_hash)


@lru_cache(maxsize=32)
def _frozen(of_run: Run, frozen_hash: str) -> Frozen:
    """Every trial needs it, it never changes, and a large suite is slow to read."""
    return read_frozen(document_of(of_run).content)


def document_of(of_run: Run) -> FrozenRunDocument:
    return FrozenRunDocument(FrozenRun.objects.get(run=of_run).json)


def cautions(of_run: Run, summary: Summary | None = None) -> list[str]:
    """`summary` is for a run that is about to finish, and has yet to store its own."""
    product = jsontext.convert(of_run.product, Product)
    return list(run_cautions(frozen_of(of_run), product, summary or summary_of(of_run), pricing(of_run)))


def flags(of_run: Run, summary: Summary | None = None) -> list[str]:
    """`summary` is for a run that is about to finish, and has yet to store its own."""
    summary = summary or summary_of(of_run)
    cached = bool(summary and (summary.has_cached_packets or summary.total("cached_trials")))
    return flags_of(frozen_of(of_run).protocol, cached=cached, repriced=of_run.pricing is not None)


def pricing(of_run: Run) -> Pricing:
    return jsontext.convert(of_run.pricing, Pricing) if of_run.pricing else pricing_of(frozen_of(of_run))


def together_with(of_run: Run) -> QuerySet[Run]:
    """The runs of its experiment in order, or else itself alone."""
    together = {"experiment": of_run.experiment} if of_run.experiment else {"pk": of_run.pk}
    return Run.objects.filter(**together).order_by("pk")


def caps(of_run: Run) -> list[int]:
    """Of its whole experiment."""
    return sorted({frozen_of(one).protocol.cap for one in together_with(of_run)})


def at_the_smallest_cap(of_run: Run) -> Run | None:
    """The same model's first run in the experiment, unless this is that one."""
    model = frozen_of(of_run).protocol.model
    earlier = together_with(of_run).filter(pk__lt=of_run.pk, model_name=of_run.model_name)
    return next((one for one in earlier if frozen_of(one).protocol.model == model), None)


def tags(of_run: Run) -> dict[str, Tag]:
    """How each condition is shown."""
    tag_of = of_run.study.tag if of_run.study else tag
    return {name: tag_of(name) for name in frozen_of(of_run).protocol.condition_names}


def condition_names(of_run: Run) -> dict[str, str]:
    """Each condition's name, with any warning that must go with it."""
    return {name: describe(shown) for name, shown in tags(of_run).items()}


def amendments(of_run: Run) -> list[AmendmentNote]:
    return jsontext.convert(of_run.amendments, list[AmendmentNote])


def earlier_runs(of_run: Run) -> list[EarlierRun]:
    stored = FrozenRun.objects.values_list("earlier_runs", flat=True).get(run=of_run)
    return jsontext.convert(stored, list[EarlierRun])


def summary_of(of_run: Run) -> Summary | None:
    """None until the run has finished, so that an outage is never taken for a score."""
    return read_summary(of_run.figures_json) if of_run.figures_json else None


def done(of_run: Run) -> int:
    return of_run.trials.exclude(disposition="").count()


def errors(of_run: Run) -> int:
    return of_run.trials.filter(disposition="error").count()


def job_failure(of_run: Run) -> str | None:
    """Why the workers gave up on a run that still counts as running."""
    failed = Job.objects.filter(subject=str(of_run), status=Job.Status.FAILED)
    return failed.values_list("error", flat=True).first() if of_run.status == Run.Status.RUNNING else None


def state_of(of_run: Run) -> tuple[str, str]:
    """The status and the message to show."""
    if failure := job_failure(of_run):
        return Run.Status.PAUSED.value, f"A worker failed: {failure}"
    return str(of_run.status), of_run.message


def result_of(trial: RunTrial) -> Result:
    return read_result(trial.result_json)


def results(of_run: Run, **only: object) -> Iterator[Result]:
    """`only` filters by the columns of a trial. Few are fetched at once, since one can hold a whole conversation."""
    trials = of_run.trials.filter(**only).exclude(disposition="")
    return map(read_result, trials.values_list("result_json", flat=True).iterator(25))


def grid(of_run: Run, sample_numbers: range | None = None) -> dict[str, dict[str, list[RunTrial]]]:
    """For each sample and each condition, its trials in order of repeat."""
    trials = of_run.trials.defer("result_json").order_by("sample_number", "repeat")
    if sample_numbers is not None:
        trials = trials.filter(sample_number__gte=sample_numbers.start, sample_number__lt=sample_numbers.stop)
    conditions = frozen_of(of_run).protocol.condition_names
    rows: dict[str, dict[str, list[RunTrial]]] = {}
    for trial in trials:
        rows.setdefault(trial.sample, {name: [] for name in conditions})[trial.condition].append(trial)
    return rows


def endpoints(person: User) -> QuerySet[Endpoint]:
    access.require_role(person, Role.COORDINATOR)
    return Endpoint.objects.filter(in_use=True)


# An experiment is the runs that were frozen together from one protocol. A single run is an experiment of one.


class Experiment(NamedTuple):
    # In the order in which they take turns.
    runs: list[Run]
    # It is one run, which goes by the run's own id and has the files of a run.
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
        """It vouches for all that its runs froze, and for their number."""
        return self.first.frozen_hash if self.is_single else jsontext.digest([run.frozen_hash for run in self.runs])

    @property
    def current(self) -> Run:
        """The one whose turn it is, or else the last."""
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
    """The run with all the others of its experiment, read afresh."""
    return Experiment(list(together_with(run).select_related("study")), is_single=run.experiment is None)


def as_experiment(run: Run) -> Experiment:
    """The run by itself, even if it is one of several."""
    return Experiment([run], is_single=True)


def find_experiment(person: User, *, run_id: UUID | None = None, experiment_id: UUID | None = None) -> Experiment:
    """By either id."""
    if run_id:
        return as_experiment(run(person, run_id))
    first = run_by(person).filter(experiment=experiment_id).last()
    if first is None:
        raise NotFoundError(access.NOTHING_HERE)
    return experiment_of(first)


def first_runs(among: QuerySet[Run]) -> QuerySet[Run]:
    """One for each experiment, and every run that is in none."""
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
