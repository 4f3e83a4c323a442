from argparse import ArgumentParser
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from uuid import uuid4

from django.core.management.base import CommandError

from trials.adapters.calls import secret_of
from trials.adapters.memories import sources
from trials.core.errors import Fault, InputError, ServiceError
from trials.core.formats.json_files import read_document
from trials.core.formats.tables import as_text, first_few
from trials.core.memory.search import SEARCHES
from trials.core.reports.calls import flag_cautions, on_malformed_drafts, scores_line, warnings
from trials.core.reports.estimates import Results
from trials.core.reports.findings import findings, name_of_run, verdict_count, verdicts_in, warnings_about
from trials.core.reports.tables import console_lines
from trials.core.runs.protocol import after_a_name
from trials.management import result_folders
from trials.management.base import (
    BenchCommand,
    add_include_private,
    positive,
    print_lines,
    progress_bars,
    read_input,
    use_database,
    user_named,
    write_output,
)
from trials.models import Run, User
from trials.presentation import report_files, run_files
from trials.services.runs import creating, dry_runs, execution, run_queries, tabulation
from trials.services.runs.stores.base import Resolved
from trials.services.runs.viewing import ExperimentView

_MAX_RUN_WARNINGS = 5


class Command(BenchCommand):
    help = "Run a model protocol or an experiment, or resume it, and write its results, its report and its bundles."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("protocol", metavar="PROTOCOL", help="a TOML or JSON file")
        parser.add_argument("--out", metavar="DIR", type=Path, help="the run's folder")
        parser.add_argument("--dry-run", action="store_true", help="check each service, and estimate calls and cost")
        parser.add_argument("--limit", metavar="N", type=positive, help="read only N families or cases")
        parser.add_argument("--search", choices=SEARCHES, help="how a memory is searched, in place of the protocol's")
        parser.add_argument(
            "--cache", action="store_true", help="reuse earlier runs' packets, and their replies to the same requests"
        )
        parser.add_argument("--require-gates", action="store_true", help="exit with 1 unless every gate is MET")
        parser.add_argument("--retry-errors", action="store_true", help="try the trials that ended in an error again")
        add_include_private(parser)
        parser.add_argument("--owner", metavar="NAME", help="a coordinator who may see the run, as admins always can")

    def handle(
        self, *args: Any, protocol: str, out: Path | None, dry_run: bool, owner: str | None, **options: Any
    ) -> None:
        document = read_document(read_input(protocol))
        if isinstance(document, dict):
            document |= {key: options[key] for key in ("limit", "search") if options[key]}
        use_database()
        sources.import_from(Path(protocol).parent)
        resolved = creating.for_command(document, Path(protocol).parent)
        if dry_run:
            return self._dry_run(resolved)
        if out is None:
            raise InputError("Give --out DIR, or --dry-run.")
        with result_folders.locked(out):
            first = self._run_to_resume(out, resolved) or _new_run(out, resolved, user_named(owner) if owner else None)
            for notice in run_queries.frozen_of(first).notices:
                self.note(notice)
            self._execute(first, resolved, out, retry_errors=options["retry_errors"], use_cache=options["cache"])
            view = _write_results(first, out, options["include_private"])
        if left := view.spaces_left:
            self.note(f"Spaces that were not deleted from the memory: {first_few(left)}.")
        if view.spent:
            self.note(f"Spent: {view.spent}.")
        if view.status != Run.Status.FINISHED:
            raise CommandError(
                f"The {view.experiment.noun} is {view.status}. {view.message}\nRun the same command again to resume."
            )
        if view.results is None:
            raise CommandError("A key has been corrected, and a worker has yet to score the answers again.")
        self._print_results(view, view.results, out)
        if options["require_gates"]:
            _require_gates(view.results)
        return None

    def _run_to_resume(self, out: Path, resolved: Resolved) -> Run | None:
        if (first := result_folders.run_in(out)) is None:
            return None
        experiment = run_queries.experiment_of(first)
        if changes := _obstacles_to_resuming(experiment.runs, resolved):
            raise InputError(f"{out} holds another run. Use a new folder, or undo these changes:", changes)
        execution.reprice(first, resolved.every_run)
        self.note(f"Resuming {experiment.id}, with {experiment.done} of {experiment.planned} trials done.")
        return first

    def _execute(self, first: Run, resolved: Resolved, out: Path, *, retry_errors: bool, use_cache: bool) -> None:
        experiment = run_queries.experiment_of(first)
        retry_errors = retry_errors and experiment.errors > 0
        if not retry_errors and experiment.current.status == Run.Status.FINISHED:
            return
        _require_secrets(resolved)
        write_output(run_files.protocol_md(ExperimentView(experiment, None)), str(out / "PROTOCOL.md"))
        try:
            with progress_bars() as show:
                execution.run_in_this_process(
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

    def _print_results(self, view: ExperimentView, results: Results, out: Path) -> None:
        """Print the results. Scripts read standard output, so a single run's tables go to standard error."""
        gains = ["", *as_text(view.gains), view.gains.note] if view.gains else []
        tables = [*console_lines(results), *gains, "", *findings(results)]
        summaries = [one.summary for one in view.runs if one.summary]
        print_lines(_run_lines(results) if view.is_single else _experiment_lines(results, tables))
        if view.is_single:
            self.note("\n".join(["", *tables, ""]))
        for warning in (*_warnings(view, results), *on_malformed_drafts(view.first.frozen, summaries)):
            self.note(f"Warning: {warning}")
        if view.experiment.errors:
            self.note("To try the errors again, run the same command with --retry-errors.")
        self.note(
            f"Open {out / 'report.html'} or REPORT.md for why answers failed, the cost, and the limits of the claim."
        )
        if view.is_single:
            scores = scores_line(summaries[0], view.first.conditions, results.parts[0].estimates.conditions)
            self.stdout.write(f"Scores{after_a_name(view.flags)}: {scores}")


def _run_lines(results: Results) -> Iterator[str]:
    yield from (f"{arm.name}: {arm.estimates.successes}/{arm.estimates.trials}" for arm in results.arms)
    yield from (f"{judged.gate.name}: {judged.sentence}" for judged in verdicts_in(results))


def _experiment_lines(results: Results, tables: Iterable[str]) -> Iterator[str]:
    judged = verdicts_in(results)
    yield from (*tables, "", verdict_count(judged))
    yield from (f"{gate.name}, {name_of_run(model, cap)}: {sentence}" for model, cap, gate, sentence in judged)


def _warnings(view: ExperimentView, results: Results) -> Iterator[str]:
    """Yield the warnings to print. A single run gets only those about its calls and memories: its report has all."""
    run = view.first
    if view.is_single and run.summary:
        yield from flag_cautions(run.frozen, run.summary, run.pricing)
        yield from warnings(run.frozen, run.summary)
        yield from (warning for memory in results.parts[0].memories for warning in warnings_about(memory))
        return
    heading = results.heading
    yield from heading.warnings + heading.warnings_of_parts[:_MAX_RUN_WARNINGS]
    if (more := len(heading.warnings_of_parts) - _MAX_RUN_WARNINGS) > 0:
        yield f"the report has {more} more about single runs."


def _obstacles_to_resuming(stored: list[Run], resolved: Resolved) -> list[Fault]:
    if len(stored) != len(resolved.every_run):
        return [Fault("worker and word_cap", f"they made {len(stored)} runs, and now make {len(resolved.every_run)}")]
    pairs = zip(stored, resolved.every_run, strict=True)
    found = (creating.obstacles_to_resuming(run_queries.frozen_of(run), today) for run, today in pairs)
    return list(dict.fromkeys(obstacle for obstacles in found for obstacle in obstacles))


def _new_run(out: Path, resolved: Resolved, owner: User | None) -> Run:
    _require_secrets(resolved)
    run_id = uuid4()
    result_folders.mark(out, run_id)
    return creating.freeze(owner=owner, resolved=resolved, run_id=run_id)


def _write_results(first: Run, out: Path, include_private: bool) -> ExperimentView:
    for run in run_queries.together_with(first).filter(status=Run.Status.FINISHED):
        tabulation.analyse_run(run)  # There may be no worker, so the command runs the analysis itself.
    view = ExperimentView(run_queries.experiment_of(first), None)
    result_folders.write_results(view, out, include_private=include_private)
    return view


def _require_gates(results: Results) -> None:
    verdicts = [judged.gate.verdict for judged in verdicts_in(results)]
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
                raise InputError.at(f"{name}.api_key_env", f"{error}{instead}") from None
