from collections.abc import Iterator
from functools import lru_cache
from uuid import UUID

from django.db.models import QuerySet

from trials import access
from trials.core.formats import jsontext
from trials.core.memory.built_in import Tag, describe, tag
from trials.core.reports.calls import Summary, read_summary, run_cautions
from trials.core.reports.estimates import AmendmentNote
from trials.core.runs.frozen import EarlierRun, Frozen, FrozenRunDocument, Product
from trials.core.runs.protocol import flags_of
from trials.core.runs.spending import Pricing, pricing_of
from trials.core.runs.trace import Result, read_result
from trials.core.tasks.registry import read_frozen
from trials.errors import NotFoundError
from trials.models import Endpoint, FrozenRun, Job, Role, Run, RunTrial, User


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
