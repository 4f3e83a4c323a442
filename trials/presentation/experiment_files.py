"""An experiment's own files. Each of its runs has those of any run."""

from collections.abc import Callable, Iterable, Iterator

import msgspec
from django.http import StreamingHttpResponse
from django.utils.text import slugify

from trials.core.formats import jsontext, markdown
from trials.core.reports.scores import tidy
from trials.core.reports.scores.experiment import verdict_count, verdict_table
from trials.core.surrogates import utf8_lines
from trials.errors import ConflictError
from trials.models import Run, User
from trials.presentation import report_files, run_files, score_files
from trials.presentation.report_files import Section
from trials.queries import runs
from trials.queries.experiments import Experiment
from trials.services.runs.experiment_viewing import ExperimentView
from trials.services.runs.viewing import RunView


def sections(view: ExperimentView) -> list[Section]:
    if view.overview is None:
        return []
    verdicts = [Section("verdicts", verdict_table(view.verdicts, view.first.words), {})] if view.verdicts else []
    return score_files.sections(view.overview) + verdicts


def figure_files(view: ExperimentView) -> dict[str, Callable[[], Iterable[bytes]]]:
    return report_files.figure_files(sections(view), view.overview.heading) if view.overview else {}


def folders(view: ExperimentView) -> dict[str, RunView]:
    """Where a command puts each run's files. The number keeps apart two names that slugify alike."""
    found = {}
    for number, run in enumerate(view.runs, 1):
        protocol = run.frozen.protocol
        parts = (number, slugify(protocol.model.shown_name.replace("/", "-"))[:60], protocol.cap)
        found["runs/" + "-".join(str(part) for part in parts if part)] = run
    return found


def page_context(view: ExperimentView) -> dict[str, object]:
    return {"view": view, "sections": sections(view), "verdict_count": verdict_count(view.verdicts)}


def _report_html(view: ExperimentView) -> list[bytes] | None:
    if view.overview is None:
        return None
    return [report_files.standalone_html(view.title, "experiments/report.html", page_context(view))]


def _results_json(view: ExperimentView) -> list[bytes]:
    overview = view.overview
    verdicts = [
        {"model": model, "word_cap": cap, **msgspec.to_builtins(gate), "sentence": sentence}
        for model, cap, gate, sentence in view.verdicts
    ]
    content = {
        "format": "revbench-experiment",
        "version": 1,
        "id": view.experiment.id,
        "status": view.status,
        "message": view.message or None,
        "frozen_hash": view.experiment.frozen_hash,
        "flags": view.flags,
        "spent": view.spent,
        "runs": [_run_entry(folder, run) for folder, run in folders(view).items()],
        "summary": overview and list(tidy.summary_records(overview)),
        "gates": overview and verdicts,
        "cautions": overview and overview.heading.all_warnings,
        "limits": view.first.limits,
    }
    return [f"{jsontext.pretty(content, width=400)}\n".encode()]


def _run_entry(folder: str, view: RunView) -> dict[str, object]:
    protocol = view.frozen.protocol
    return {
        "id": view.run.uuid,
        "model": protocol.model.shown_name,
        "word_cap": protocol.cap,
        "status": view.status,
        "frozen_hash": view.run.frozen_hash,
        "folder": folder,
    }


def _report_lines(view: ExperimentView) -> Iterator[str]:
    yield f"# {markdown.escaped(view.title)}\n"
    yield f"{markdown.escaped(view.source)}\n"
    yield from markdown.bullets(f"{name}: {value}" for name, value in view.facts.items())
    if view.overview is None:
        progress = f"{view.experiment.done} of {view.experiment.planned} trials done"
        yield f"**This experiment is {view.status}, with {progress}. It has no result.**\n"
        yield markdown.escaped(view.message)
        return
    yield from (f"> {markdown.escaped(warning)}\n" for warning in view.overview.heading.all_warnings)
    yield f"{markdown.escaped(verdict_count(view.verdicts))}\n"
    for section in sections(view):
        yield from markdown.table(section.table)
    yield f"## Earlier runs on this {view.first.frozen.protocol.dataset_key}\n"
    yield from markdown.bullets(list(map(str, view.first.earlier_runs)) or ["None."])
    yield "## Limits\n"
    yield from markdown.bullets(view.overview.heading.limits)


def _protocol_lines(view: ExperimentView) -> Iterator[str]:
    experiment = view.experiment
    yield "# Frozen protocol\n"
    yield f"Experiment {experiment.id}, frozen before its first call. SHA-256: `{experiment.frozen_hash}`\n"
    yield "That is the hash of this list of its runs' hashes, as JSON with no spaces:\n"
    yield markdown.block(jsontext.encode([run.frozen_hash for run in experiment.runs]).decode(), "json")
    for run in view.runs:
        yield f"## {markdown.escaped(run.name)}\n"
        yield f"Run {run.run.uuid}. SHA-256: `{run.run.frozen_hash}`\n"
        yield markdown.block(jsontext.pretty(runs.document_of(run.run).content["protocol"]), "json")
    yield from run_files.prompts_and_material(view.first.frozen, runs.document_of(experiment.first).content)


# Each gives None if its file does not exist yet.
FILES: dict[str, Callable[[ExperimentView], Iterable[bytes] | None]] = {
    "report.html": _report_html,
    **score_files.FILES,
    "results.json": _results_json,
    "REPORT.md": lambda view: utf8_lines(_report_lines(view)),
    "PROTOCOL.md": lambda view: utf8_lines(_protocol_lines(view)),
}


def experiment_download(person: User, experiment: Experiment, filename: str) -> StreamingHttpResponse | None:
    """None while a worker is making the file."""
    view = ExperimentView(experiment, person)
    score_files.require_offered(filename, view.first.task)
    pieces = FILES[filename](view)
    if pieces is None and view.status != Run.Status.FINISHED:
        raise ConflictError(f"The experiment has no {filename} until it has finished.")
    return None if pieces is None else report_files.download(pieces, filename)
