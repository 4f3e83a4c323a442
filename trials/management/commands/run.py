import json
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

from django.core.management.base import CommandError
from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from trials.adapters.calls import secret_of
from trials.core.errors import InputError, ServiceError
from trials.core.formats.protocol_files import read_document
from trials.core.memory.built_in import describe
from trials.core.reports.run.wording import scores_line, warnings
from trials.core.runs.frozen import Frozen
from trials.core.runs.settings import MODEL
from trials.core.tasks.registry import task_of
from trials.management.base import BenchCommand, read_input, use_database, user_named, write_output
from trials.models import Run, User
from trials.presentation import run_files
from trials.queries import runs
from trials.services.runs import freezing, hosting, resolving
from trials.services.runs.connecting import check_outside_memory, check_services
from trials.services.runs.stores import store_for
from trials.services.runs.stores.base import Resolved
from trials.services.runs.viewing import RunView

_MARKER = ".revbench-run"


class Command(BenchCommand):
    help = "Run a model protocol, or resume it, and write its results, its report and its bundle."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("protocol", metavar="PROTOCOL", help="a TOML or JSON file")
        parser.add_argument("--out", metavar="DIR", type=Path, help="the run's folder")
        parser.add_argument("--dry-run", action="store_true", help="check each service and print the planned calls")
        parser.add_argument("--retry-errors", action="store_true", help="try the trials that ended in an error again")
        parser.add_argument("--owner", metavar="NAME", help="a coordinator who may see the run, as admins always can")

    def handle(
        self, *args: Any, protocol: str, out: Path | None, dry_run: bool, owner: str | None, **options: Any
    ) -> None:
        document = read_document(read_input(protocol))
        use_database()
        resolved = resolving.for_command(document, Path(protocol).parent)
        frozen = resolved.frozen
        if dry_run:
            self._print_notices(frozen)
            return self._dry_run(resolved)
        if out is None:
            raise InputError("Give --out DIR, or --dry-run.")
        with _holding(out):
            run = self._same_run(out, frozen) or self._new_run(out, resolved, user_named(owner) if owner else None)
            self._print_notices(runs.frozen_of(run))  # As they were at its start, before it had packets of its own.
            retry_errors = options["retry_errors"] and runs.errors(run) > 0
            has_calls_to_make = retry_errors or run.status != Run.Status.FINISHED
            if has_calls_to_make:
                _require_secrets(frozen)
            write_output(run_files.protocol_md(RunView(run, None)), str(out / "PROTOCOL.md"))
            run = self._host(run, retry_errors) if has_calls_to_make else run
            view = _write_results(run, out)
        if view.summary is None:
            raise CommandError(f"The run is {run.status}. {run.message}\nRun the same command again to resume.")
        return self._print_scores(view, out)

    def _print_notices(self, frozen: Frozen) -> None:
        for notice in frozen.notices:
            self.note(notice)

    def _print_scores(self, view: RunView, out: Path) -> None:
        outcomes = view.outcomes
        if view.summary is None or outcomes is None:
            raise CommandError("A key has been corrected, and a worker has yet to score the answers again.")
        for name, shown in view.tags.items():
            counts = outcomes.counts(name)
            self.stdout.write(f"{describe(shown)}: {counts['successes']}/{counts['trials']}")
        for gate, sentence in view.report.verdicts if view.report else ():
            self.stdout.write(f"{gate.name}: {sentence}")
        self.stdout.flush()
        for line in view.report.lead_lines() if view.report else ():
            self.note(line)
        for warning in (*warnings(view.frozen, view.summary), *(view.report.memory_warnings() if view.report else ())):
            self.note(f"Warning: {warning}")
        if view.errors_to_retry:
            self.note("To try the errors again, run the same command with --retry-errors.")
        self.note(f"Read {out / 'REPORT.md'} for what these figures mean, and their limits.")
        self.stdout.write(f"Scores: {scores_line(outcomes, view.tags)}")

    def _same_run(self, out: Path, frozen: Frozen) -> Run | None:
        try:
            run = Run.objects.filter(uuid=UUID(json.loads((out / _MARKER).read_text())["id"])).first()
        except (OSError, ValueError, KeyError):
            run = None
        if run is None:
            if any((out / name).exists() for name in run_files.FILES):
                raise InputError(
                    f"{out} holds a run that this bench does not know. Check REVBENCH_HOME, or use another folder."
                )
            return None
        if changes := runs.frozen_of(run).obstacles_to_resuming(frozen):
            raise InputError(f"{out} holds another run. Use a new folder, or undo these changes:", changes)
        self.note(f"Resuming {run.uuid}, with {runs.done(run)} of {run.planned} trials done.")
        return run

    def _new_run(self, out: Path, resolved: Resolved, owner: User | None) -> Run:
        _require_secrets(resolved.frozen)
        run_id = uuid4()
        # Written first, so that a kill at any point leaves either no run or one that the folder names.
        write_output([json.dumps({"id": str(run_id)}).encode()], str(out / _MARKER))
        return freezing.freeze(owner=owner, resolved=resolved, run_id=run_id)

    def _host(self, run: Run, retry_errors: bool) -> Run:
        try:
            with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
                row_for = cache(bar.add_task)
                return hosting.host_in_command(
                    run=run,
                    retry_errors=retry_errors,
                    show_progress=lambda counted, done, total: bar.update(
                        row_for(counted), completed=done, total=total
                    ),
                )
        except KeyboardInterrupt:
            self.note("Interrupted. Run the same command again to resume.")
            raise

    def _dry_run(self, resolved: Resolved) -> None:
        frozen = resolved.frozen
        _require_secrets(frozen)
        trials = freezing.count_trials(resolved)
        self.stdout.write(f"{trials} trials")
        try:
            checked = dict(check_services(frozen, store_for(frozen.protocol.task).longest_prompt(resolved)))
        except ServiceError as error:
            raise CommandError(str(error)) from None
        planned = _planned_calls(frozen, trials)
        for service, problem in checked.items():
            self.stdout.write(f"{service}: {'FAIL' if problem else 'OK'}, {planned[service]}")
        for memory in store_for(frozen.protocol.task).memories(frozen):
            checked[f"memories.{memory.name}"] = problem = check_outside_memory(memory)
            state = "FAIL" if problem else "OK, its packets are made before the trials"
            self.stdout.write(f"{memory.name}: {state}")
        if problems := [problem for problem in checked.values() if problem]:
            raise CommandError("\n".join(problems))


def _planned_calls(frozen: Frozen, trials: int) -> dict[str, str]:
    conditions = frozen.protocol.conditions()
    each = trials // len(conditions)
    with_memory = sum(condition.searched is not None for condition in conditions)
    reviewed = each * sum(condition.reviewer is not None for condition in conditions)
    spaces = with_memory * len(task_of(frozen).sources(frozen.material))
    return {
        MODEL: f"{'at most ' if reviewed else ''}{trials} calls, and 1 to warm up",
        "memory": f"{each * with_memory} recalls, {with_memory} to warm up, {spaces} banks to fill",
        "reviewer": f"at most {2 * reviewed} calls",
    }


def _write_results(run: Run, out: Path) -> RunView:
    store = store_for(run.task)
    if run.status == Run.Status.FINISHED:
        store.analyse(run)  # No worker need be running, so the command does a worker's part.
    view = RunView(run, None)
    report_html = cache(run_files.report_html)
    for name, write in (run_files.FILES | dict.fromkeys(store.html_files, report_html)).items():
        if (pieces := write(view)) is not None:
            write_output(pieces, str(out / name))
        else:
            (out / name).unlink(missing_ok=True)  # It would be of the run as it stood before a retry.
    return view


def _require_secrets(frozen: Frozen) -> None:
    memories = {f"memories.{name}": memory for name, memory in frozen.protocol.outside_memories().items()}
    for name, service in (frozen.protocol.services() | memories).items():
        try:
            secret_of(service)
        except InputError as error:
            instead = (
                ' To review with a chat model instead, set kind = "llm".'
                if getattr(service, "kind", "") == "jev"
                else ""
            )
            raise InputError(f"{name}.api_key_env: {error}{instead}") from None


@contextmanager
def _holding(out: Path) -> Iterator[None]:
    """The system frees this lock when a process dies, so a killed run resumes at once."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock = FileLock(out / f"{_MARKER}.lock", blocking=False).acquire()
    except Timeout:
        raise InputError(f"Another `revbench run` is using {out}.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from None
    with lock:
        yield
