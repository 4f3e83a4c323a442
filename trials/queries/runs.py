from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from trials import access
from trials.core.errors import quoted, suggestion
from trials.core.formats import jsontext
from trials.core.memory.built_in import Tag, tag
from trials.core.reports.run.summary import Result
from trials.core.runs.frozen import Frozen, published
from trials.core.runs.protocol import BUILTIN_SUITE
from trials.core.tasks.recall.suite import Suite
from trials.core.tasks.recall.suite_files import builtin_suite
from trials.errors import NotFoundError
from trials.models import Endpoint, FrozenRun, Job, RecallSuite, Role, Run, RunTrial, User


def run_by(person: User) -> QuerySet[Run]:
    access.require_role(person, Role.COORDINATOR)
    runs = Run.objects.all() if access.has_role(person, Role.ADMIN) else Run.objects.filter(owner=person)
    return runs.select_related("study").order_by("-pk")


def run(person: User, run_id: UUID) -> Run:
    found = run_by(person).filter(uuid=run_id).first()
    if found is None:
        raise NotFoundError(access.NOTHING_HERE)
    return found


def frozen_of(of_run: Run) -> Frozen:
    return _frozen(of_run.pk, of_run.frozen_hash)


@lru_cache(maxsize=8)
def _frozen(run_id: int, frozen_hash: str) -> Frozen:
    """Every trial needs it, it never changes, and a large suite is slow to read."""
    return jsontext.decode(FrozenRun.objects.get(run=run_id).json, Frozen)


def document_of(of_run: Run) -> dict[str, Any]:
    """What was frozen, exactly as it was hashed. Files that leave the bench hold this, and never `frozen_of`."""
    return published(FrozenRun.objects.get(run=of_run).json.encode())


def tags(of_run: Run) -> dict[str, Tag]:
    """How each mode or arm is shown."""
    study, columns = of_run.study, frozen_of(of_run).protocol.columns
    return {column: study.tag(column) if study else tag(column) for column in columns}


def earlier_runs(of_run: Run) -> list[dict[str, Any]]:
    return list(FrozenRun.objects.values_list("earlier_runs", flat=True).get(run=of_run))


def figures_of(of_run: Run) -> dict[str, Any] | None:
    return jsontext.decode(of_run.figures_json, dict) if of_run.figures_json else None


def done(of_run: Run) -> int:
    return of_run.trials.exclude(disposition="").count()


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
    return jsontext.decode(trial.result_json, Result)


def results(of_run: Run) -> Iterator[Result]:
    return map(result_of, of_run.trials.exclude(disposition="").iterator(chunk_size=200))


def grid(of_run: Run, row_numbers: range | None = None) -> dict[str, dict[str, list[RunTrial]]]:
    """For each case or history and each mode or arm, its trials in order of repeat."""
    trials = of_run.trials.defer("result_json").order_by("row_number", "repeat")
    if row_numbers is not None:
        trials = trials.filter(row_number__gte=row_numbers.start, row_number__lt=row_numbers.stop)
    columns, rows = frozen_of(of_run).protocol.columns, dict[str, dict[str, list[RunTrial]]]()
    for trial in trials:
        rows.setdefault(trial.row, {column: [] for column in columns})[trial.column].append(trial)
    return rows


def suite_names() -> list[str]:
    return [BUILTIN_SUITE, *RecallSuite.objects.values_list("name", flat=True)]


def stored_suite(name: str) -> Suite:
    if name == BUILTIN_SUITE:
        return builtin_suite()
    row = RecallSuite.objects.filter(name=name).first() if name.isprintable() else None
    if row is None:
        raise NotFoundError(f"There is no stored suite {quoted(name)}.{suggestion(name, suite_names())}")
    return jsontext.decode(row.json, Suite)


def suite_notices(name: str) -> list[str]:
    return RecallSuite.objects.filter(name=name).values_list("notices", flat=True).first() or []


def endpoints(person: User) -> QuerySet[Endpoint]:
    access.require_role(person, Role.COORDINATOR)
    return Endpoint.objects.filter(in_use=True)
