from argparse import ArgumentParser
from pathlib import Path
from typing import Any
from uuid import uuid4

from django.core.management.base import CommandError

from trials.adapters.calls import secret_of
from trials.core.errors import InputError, ServiceError
from trials.core.formats.protocol_files import read_document
from trials.core.memory.built_in import describe
from trials.core.reports.run.wording import flag_cautions, on_malformed_drafts, scores_line, warnings
from trials.core.reports.scores.experiment import verdict_count
from trials.core.reports.scores.tables import console_lines
from trials.core.runs.flags import after_a_name
from trials.core.surrogates import utf8_lines
from trials.management import result_folders
from trials.management.base import (
    BenchCommand,
    positive,
    progress_bars,
    read_input,
    use_database,
    user_named,
    write_output,
)
from trials.models import Run, User
from trials.presentation import experiment_files, report_files, run_files
from trials.queries import experiments, runs
from trials.services.runs import command_execution, dry_runs, freezing, resolving, score_sheets
from trials.services.runs.experiment_viewing import ExperimentView
from trials.services.runs.stores.base import Resolved
from trials.services.runs.viewing import RunView

_MOST_WARNINGS_OF_RUNS = 5
_MOST_SPACES_NAMED = 5
_NOT_SCORED_AGAIN = "A key has been corrected, and a worker has yet to score the answers again."


class Command(BenchCommand):
    help = "Run a model protocol or an experiment, or resume it, and write its results, its report and its bundles."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("protocol", metavar="PROTOCOL", help="a TOML or JSON file")
        parser.add_argument("--out", metavar="DIR", type=Path, help="the run's folder")
        parser.add_argument("--dry-run", action="store_true", help="check each service, and estimate calls and cost")
        parser.add_argument("--limit", metavar="N", type=positive, help="read only N families or cases")
        parser.add_argument(
            "--cache", action="store_true", help="reuse earlier runs' packets, and their replies to the same requests"
        )
        parser.add_argument("--require-gates", action="store_true", help="exit with 1 unless every gate is MET")
        parser.add_argument("--retry-errors", action="store_true", help="try the trials that ended in an error again")
        parser.add_argument("--owner", metavar="NAME", help="a coordinator who may see the run, as admins always can")

    def handle(
        self, *args: Any, protocol: str, out: Path | None, dry_run: bool, owner: str | None, **options: Any
    ) -> None:
        document = read_document(read_input(protocol))
        if options["limit"] and isinstance(document, dict):
            document["limit"] = options["limit"]
        use_database()
        resolved = resolving.for_command(document, Path(protocol).parent)
        if dry_run:
            return self._dry_run(resolved)
        if out is None:
            raise InputError("Give --out DIR, or --dry-run.")
        with result_folders.holding(out):
            first = self._same_run(out, resolved) or _new_run(out, resolved, user_named(owner) if owner else None)
            for notice in runs.frozen_of(first).notices:
                self.note(notice)
            self._carry_out(first, resolved, out, retry_errors=options["retry_errors"], use_cache=options["cache"])
            view = _write_results(first, out)
        if left := [space for run in view.runs if run.summary for space in run.summary.spaces_left]:
            more = f" and {len(left) - _MOST_SPACES_NAMED:,} more" if len(left) > _MOST_SPACES_NAMED else ""
            self.note(f"Spaces that were not deleted from the memory: {', '.join(left[:_MOST_SPACES_NAMED])}{more}.")
        if view.spent:
            self.note(f"Spent: {view.spent}.")
        if view.status != Run.Status.FINISHED:
            what = "experiment" if first.experiment else "run"
            raise CommandError(f"The {what} is {view.status}. {view.message}\nRun the same command again to resume.")
        if first.experiment:
            self._print_experiment(view, out)
        else:
            self._print_run(view.first, out)
        if options["require_gates"]:
            _require_gates(view)
        return None

    def _same_run(self, out: Path, resolved: Resolved) -> Run | None:
        if (first := result_folders.run_in(out)) is None:
            return None
        experiment = experiments.of(first)
        if changes := _obstacles_to_resuming(experiment.runs, resolved):
            raise InputError(f"{out} holds another run. Use a new folder, or undo these changes:", changes)
        command_execution.reprice(first, resolved.every_run)
        self.note(
            f"Resuming {first.experiment or first.uuid}, with {experiment.done} of {experiment.planned} trials done."
        )
        return first

    def _carry_out(self, first: Run, resolved: Resolved, out: Path, *, retry_errors: bool, use_cache: bool) -> None:
        experiment = experiments.of(first)
        retry_errors = retry_errors and experiment.errors > 0
        if not retry_errors and experiment.current.status == Run.Status.FINISHED:
            return
        _require_secrets(resolved)
        view = ExperimentView(experiment, None)
        frozen = experiment_files.FILES["PROTOCOL.md"](view) if first.experiment else run_files.protocol_md(view.first)
        write_output(frozen or (), str(out / "PROTOCOL.md"))
        try:
            with progress_bars() as show:
                command_execution.host(
                    first=first,
                    retry_errors=retry_errors,
                    use_cache=use_cache,
                    show_progress=show,
                    load_more=report_files.load_templates,
                )
        except KeyboardInterrupt:
            self.note("Interrupted. Run the same command again to resume.")
            raise

    def _dry_run(self, resolved: Resolved) -> None:
        for notice in resolved.frozen.notices:
            self.note(notice)
        _require_secrets(resolved)
        problems = []
        try:
            for text, problem in dry_runs.dry_run(resolved):
                self.stdout.write(text)
                problems += [problem] if problem else []
        except ServiceError as error:
            raise CommandError(str(error)) from None
        if problems:
            raise CommandError("\n".join(problems))

    def _print_run(self, view: RunView, out: Path) -> None:
        outcomes = view.outcomes
        if view.summary is None or outcomes is None:
            raise CommandError(_NOT_SCORED_AGAIN)
        for name, shown in view.tags.items():
            counts = outcomes.counts(name)
            self.stdout.write(f"{describe(shown)}: {counts['successes']}/{counts['trials']}")
        for gate, sentence in view.report.verdicts if view.report else ():
            self.stdout.write(f"{gate.name}: {sentence}")
        self.stdout.flush()
        for line in view.report.lead_lines() if view.report else ():
            self.note(line)
        if view.overview:
            self.note("\n".join(["", *console_lines(view.overview), ""]))
        found = [
            *flag_cautions(view.frozen, view.summary, view.pricing),
            *warnings(view.frozen, view.summary),
            *on_malformed_drafts(view.frozen, [view.summary]),
            *(view.report.memory_warnings() if view.report else ()),
        ]
        self._print_warnings(found, view.errors_to_retry)
        self.note(f"Read {out / 'REPORT.md'} for what these figures mean, and their limits.")
        self.stdout.write(f"Scores{after_a_name(view.flags)}: {scores_line(outcomes, view.tags)}")

    def _print_experiment(self, view: ExperimentView, out: Path) -> None:
        if view.overview is None:
            raise CommandError(_NOT_SCORED_AGAIN)
        lines = [*console_lines(view.overview), "", verdict_count(view.verdicts)]
        lines += [f"{gate.name}, {model} at {cap:,} words: {sentence}" for model, cap, gate, sentence in view.verdicts]
        write_output(utf8_lines(lines))
        heading = view.overview.heading
        shown = heading.warnings + heading.warnings_of_parts[:_MOST_WARNINGS_OF_RUNS]
        if more := len(heading.all_warnings) - len(shown):
            shown.append(f"the report has {more} more about single runs.")
        shown += on_malformed_drafts(view.first.frozen, [run.summary for run in view.runs if run.summary])
        self._print_warnings(shown, view.experiment.errors)
        self.note(f"Open {out / 'report.html'} for the charts, and the limits of these figures.")

    def _print_warnings(self, found: list[str], errors: int) -> None:
        for warning in found:
            self.note(f"Warning: {warning}")
        if errors:
            self.note("To try the errors again, run the same command with --retry-errors.")


def _obstacles_to_resuming(stored: list[Run], resolved: Resolved) -> list[str]:
    if len(stored) != len(resolved.every_run):
        return [f"worker and word_cap: they made {len(stored)} runs, and now make {len(resolved.every_run)}"]
    pairs = zip(stored, resolved.every_run, strict=True)
    found = (resolving.obstacles_to_resuming(runs.frozen_of(run), today) for run, today in pairs)
    return list(dict.fromkeys(obstacle for obstacles in found for obstacle in obstacles))


def _new_run(out: Path, resolved: Resolved, owner: User | None) -> Run:
    _require_secrets(resolved)
    run_id = uuid4()
    result_folders.mark(out, run_id)
    return freezing.freeze(owner=owner, resolved=resolved, run_id=run_id)


def _write_results(first: Run, out: Path) -> ExperimentView:
    for run in runs.together_with(first).filter(status=Run.Status.FINISHED):
        score_sheets.analyse_run(run)  # No worker need be running, so the command does a worker's part.
    view = ExperimentView(experiments.of(first), None)
    if first.experiment:
        result_folders.write_experiment(view, out)
    else:
        result_folders.write_run(view.first, out)
    return view


def _require_gates(view: ExperimentView) -> None:
    verdicts = [gate.verdict for run in view.runs if run.report for gate in run.report.figures.gates]
    if not verdicts:
        raise CommandError("--require-gates: the protocol has no gate, so none is MET.")
    if unmet := len(verdicts) - verdicts.count("MET"):
        raise CommandError(f"--require-gates: {unmet} of {len(verdicts)} verdicts are not MET.")


def _require_secrets(resolved: Resolved) -> None:
    for protocol in (frozen.protocol for frozen in resolved.every_run):
        memories = {f"memories.{name}": memory for name, memory in protocol.outside_memories().items()}
        for name, service in (protocol.services() | memories).items():
            try:
                secret_of(service)
            except InputError as error:
                is_jev = getattr(service, "kind", "") == "jev"
                instead = ' To review with a chat model instead, set kind = "llm".' if is_jev else ""
                raise InputError(f"{name}.api_key_env: {error}{instead}") from None
