import json
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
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
from trials.core.runs.frozen import Frozen
from trials.core.tasks.revision import corpus as core
from trials.core.tasks.revision.solving.scorability import why_unscorable
from trials.management.base import BenchCommand, corpus_argument, read_input, use_database, user_named, write_output
from trials.models import Run, Study, User
from trials.presentation import report_files as study_report
from trials.queries import results, runs
from trials.services.runs import documents, freezing, resolving, runner, steps
from trials.services.studies import analysis, reports

_MARKER = ".revbench-run"


class Command(BenchCommand):
    help = "Run a model protocol, or resume it, and write results.json, REPORT.md and PROTOCOL.md."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("protocol", metavar="PROTOCOL", help="a TOML or JSON file")
        parser.add_argument("--out", metavar="DIR", type=Path, help="the run's folder")
        parser.add_argument("--dry-run", action="store_true", help="check each service and print the planned calls")
        parser.add_argument("--owner", metavar="NAME", help="a coordinator who may see the run, as admins always can")

    def handle(
        self, *args: Any, protocol: str, out: Path | None, dry_run: bool, owner: str | None, **options: Any
    ) -> None:
        document = read_document(read_input(protocol))
        use_database()
        frozen, content = resolving.for_command(document, Path(protocol).parent)
        for notice in frozen.notices:
            self.note(notice)
        if dry_run:
            _require_secrets(frozen)
            freezing.check_corpus(frozen)
            return self._dry_run(frozen, content)
        if out is None:
            raise InputError("Give --out DIR, or --dry-run.")
        with _holding(out):
            run = self._same_run(out, frozen) or self._new_run(
                out, frozen, content, user_named(owner) if owner else None
            )
            if run.status != Run.Status.FINISHED:
                _require_secrets(frozen)
            write_output(documents.protocol_md(run), str(out / "PROTOCOL.md"))
            run = run if run.status == Run.Status.FINISHED else self._drive(run)
            if run.study is not None and run.study.closed_at is not None:
                _write_study(run.study, out)
            for name in ("results.json", "REPORT.md"):
                write_output(documents.FILES[name](run), str(out / name))
        figures = runs.figures_of(run)
        if figures is None:
            raise CommandError(f"The run is {run.status}. {run.message}\nRun the same command again to resume.")
        for column, counts in figures["summary"].items():
            self.stdout.write(f"{describe(runs.tags(run)[column])}: {counts['successes']}/{counts['trials']}")
        for gate in documents.gates_of(run) or ():
            self.stdout.write(f"{gate['name']}: {gate['sentence']}")
        self.note(f"Read {out / 'REPORT.md'} for what these figures mean, and their limits.")
        return None

    def _same_run(self, out: Path, frozen: Frozen) -> Run | None:
        try:
            run = Run.objects.filter(uuid=UUID(json.loads((out / _MARKER).read_text())["id"])).first()
        except (OSError, ValueError, KeyError):
            run = None
        if run is None:
            if any((out / name).exists() for name in documents.FILES):
                raise InputError(
                    f"{out} holds a run that this bench does not know. Check REVBENCH_HOME, or use another folder."
                )
            return None
        if changes := runs.frozen_of(run).differences(frozen):
            raise InputError(f"{out} holds another run. Use a new folder, or undo these changes:", changes)
        self.note(f"Resuming {run.uuid}, with {runs.done(run)} of {run.planned} trials done.")
        return run

    def _new_run(self, out: Path, frozen: Frozen, content: core.Corpus | None, owner: User | None) -> Run:
        _require_secrets(frozen)
        run_id = uuid4()
        # Written first, so that a kill at any point leaves either no run or one that the folder names.
        write_output([json.dumps({"id": str(run_id)}).encode()], str(out / _MARKER))
        return freezing.freeze(owner=owner, frozen=frozen, run_id=run_id, content=content)

    def _drive(self, run: Run) -> Run:
        try:
            with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
                task = bar.add_task("Preparing", total=run.planned)
                return runner.drive(
                    run=run,
                    report=lambda done, total: bar.update(task, description="Trials", completed=done, total=total),
                )
        except KeyboardInterrupt:
            steps.pause(run, "It was interrupted.")
            self.note("Interrupted. Run the same command again to resume.")
            raise

    def _dry_run(self, frozen: Frozen, content: core.Corpus | None) -> None:
        protocol = frozen.protocol
        if frozen.suite is not None:
            rows, users = len(frozen.suite.cases), len(frozen.suite.users)
        else:
            rows, users = sum(not why_unscorable(h) for h in (content or corpus_argument(protocol.corpus)).histories), 0
        each, with_memory = rows * protocol.repeats, len(protocol.memory_modes)
        trials, reviewed = each * len(protocol.columns), each * sum(map(protocol.reviews, protocol.columns))
        planned = {
            "worker": f"{'at most ' if reviewed else ''}{trials} calls, and 1 to warm up",
            "memory": f"{each * with_memory} recalls, {with_memory} to warm up, {users * with_memory} banks to fill",
            "reviewer": f"at most {2 * reviewed} calls",
        }
        self.stdout.write(f"{trials} trials")
        try:
            checked = dict(runner.check_services(frozen))
        except ServiceError as error:
            raise CommandError(str(error)) from None
        for service, problem in checked.items():
            self.stdout.write(f"{service}: {'FAIL' if problem else 'OK'}, {planned[service]}")
        if problems := [problem for problem in checked.values() if problem]:
            raise CommandError("\n".join(problems))


def _write_study(study: Study, out: Path) -> None:
    """No worker need be running, so the command does a worker's part."""
    if (bundle := reports.bundle(actor=None, study=study)) is None:
        analysis.analyse(study.pk, lambda: None)
        bundle = reports.bundle(actor=None, study=study)
    if bundle is not None and (report := results.analysis_of(study).result):
        write_output([bundle], str(out / "bundle.zip"))
        write_output(study_report.document(report, "report", "html"), str(out / "study-report.html"))


def _require_secrets(frozen: Frozen) -> None:
    for name, service in frozen.protocol.services().items():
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
