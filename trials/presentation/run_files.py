"""A run's files, all from the same stored rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from django.http import StreamingHttpResponse
from msgspec.structs import asdict

from trials.core.formats import jsontext, markdown
from trials.core.formats.json_lines import as_json_lines
from trials.core.formats.tables import Table
from trials.core.formats.terms import readable_time
from trials.core.reports.figures import PRIMARY, AmendmentNote
from trials.core.reports.scores import tidy
from trials.core.runs.frozen import Frozen
from trials.core.runs.results import Result
from trials.core.stats.values import Estimate
from trials.core.surrogates import utf8_lines
from trials.errors import ConflictError, NotFoundError
from trials.models import Run, User
from trials.presentation import report_files, score_files
from trials.presentation.report_files import Section
from trials.queries import runs
from trials.services.runs.viewing import AS_RUN, RunView

HYPOTHESES = "hypotheses.jsonl"

_REPEATED = ("lead", "rates", "lead-contrasts", "contrasts", "causes", "memories")
_RATE = ("successes", "trials", "estimate", "interval", "clusters", "reason")
_CONTRAST = ("condition", "versus", "estimate", "interval", "clusters", "p", "p_holm", "reason")


def results_json(view: RunView) -> Iterator[bytes]:
    run = view.run
    head = {
        "format": "revbench-run",
        "version": 1,
        "id": str(run.uuid),
        "status": view.status,
        "message": view.message or None,
        "planned": run.planned,
        "frozen_hash": run.frozen_hash,
        "product": run.product,
        "created_at": run.created_at,
        "finished_at": run.finished_at,
        "study": run.study_slug,
        "experiment": run.experiment,
        "flags": view.flags,
        "pricing": view.pricing,
        "tokens": run.tokens or {},
        "spent": view.spent if view.pricing.prices else None,
        **(msgspec.to_builtins(view.summary) or {"summary": None, "paired": None}),
        **_estimates(view),
        "ingestion": run.ingestion,
        "memory_calls": view.memory_calls if view.summary else {},
        "cautions": view.cautions,
        "limits": view.limits,
        "amendments": view.amendments,
        "earlier_runs": view.earlier_runs,
        **runs.document_of(run).content,
    }
    yield jsontext.pretty(head).removesuffix("\n}").encode() + b',\n  "trials": ['
    for index, result in enumerate(runs.results(run)):
        yield (b",\n    " if index else b"\n    ") + jsontext.encode(_trial_entry(view, result))
    yield b"\n  ]\n}\n"


def _estimates(view: RunView) -> dict[str, object]:
    if (report := view.report) is None:
        return dict.fromkeys(("gates", "cluster", "rates", "contrasts"))
    rates = {row.condition: {PRIMARY: row, **row.outcomes} for row in report.figures.conditions}
    return {
        "gates": report.gates_with_sentences() if hasattr(view.frozen.protocol, "gates") else None,
        "cluster": report.words.cluster,
        "rates": {name: {metric: _plain(rate, _RATE) for metric, rate in own.items()} for name, own in rates.items()},
        "contrasts": [_plain(row, _CONTRAST) for row in report.figures.contrasts],
        "memories": report.memories,
        **(
            {"categories": list(tidy.category_records(view.overview))}
            if view.overview and view.task.group_metrics
            else {}
        ),
    }


def _plain(figure: Estimate, keys: Sequence[str]) -> dict[str, object]:
    return {key: getattr(figure, key) for key in keys}


def _trial_entry(view: RunView, result: Result) -> dict[str, object]:
    return {
        view.words.sample: result.sample,
        view.words.condition_key or view.words.condition: result.condition,
        "label": view.tags[result.condition].label,
        "score": view.score_of(result),
        "repeat": result.repeat,
        "success": result.success,
        "draft_grade": result.draft_grade,
        "near_miss": result.near_miss,
        **asdict(result.trace),
        "earlier_attempts": result.earlier_attempts,
    }


def report_md(view: RunView) -> Iterator[bytes]:
    return utf8_lines(_report_lines(view))


def _report_lines(view: RunView) -> Iterator[str]:
    run = view.run
    yield f"# {run.task.capitalize()} run of {markdown.escaped(run.model_name)}\n"
    yield from (f"> {markdown.escaped(caution)}\n" for caution in view.cautions)
    yield from markdown.bullets(f"{name}: {value}" for name, value in view.facts.items())
    if view.summary is None:
        yield f"**This run is {view.status}, with {view.done} of {run.planned} trials done. It has no result.**\n"
        yield markdown.escaped(view.message)
        return
    yield from (f"{markdown.escaped(finding)}\n" for finding in view.findings)
    if view.report and view.report.verdicts:
        yield "## Gates\n"
        yield from markdown.bullets(f"{gate.name}. {sentence}" for gate, sentence in view.report.verdicts)
    if view.report:
        yield f"{markdown.escaped(view.report.source)}\n"
    yield from (f"> {markdown.escaped(warning)}\n" for warning in view.warnings)
    if view.amendments:
        yield "## Amendments\n"
        yield from markdown.bullets(map(_amendment_line, view.amendments))
    estimates = [section.table for section in estimate_sections(view)]
    for table in (*estimates, *view.tables.values(), _successes_by_sample(view)):
        yield from markdown.table(table)
    yield f"## Earlier runs on this {view.frozen.protocol.dataset_key}\n"
    yield from markdown.bullets(list(map(str, view.earlier_runs)) or ["None."])
    yield "## Limits\n"
    yield from markdown.bullets(view.limits)


def _amendment_line(note: AmendmentNote) -> str:
    return f"{readable_time(note.at)}, {note.kind}{f' of {note.history}' if note.history else ''}: {note.text}"


def _successes_by_sample(view: RunView) -> Table:
    rows = [[name, *map(cells.get, view.tags)] for name, cells in runs.successes_by_sample(view.run).items()]
    columns = [view.words.sample.capitalize(), *view.conditions]
    return Table(f"Successes by {view.words.sample}", columns, rows, AS_RUN if view.is_amended else "")


def protocol_md(view: RunView) -> Iterator[bytes]:
    run = view.run
    content = runs.document_of(run).content
    lines = ["# Frozen protocol\n", f"Run {run.uuid}, frozen before its first call. SHA-256: `{run.frozen_hash}`\n"]
    lines += ["## Protocol\n", markdown.block(jsontext.pretty(content["protocol"]), "json")]
    return utf8_lines([*lines, *prompts_and_material(view.frozen, content)])


def prompts_and_material(frozen: Frozen, content: Mapping[str, Any]) -> Iterator[str]:
    # A run's PROTOCOL.md may have been published before its results, so one from release 0.1 keeps its wording.
    reader = "model" if "frozen_version" in content else "worker"
    yield from (f"## The {reader}'s instructions\n", markdown.block(frozen.prompts.instructions))
    if frozen.protocol.reviewer:
        yield from ("## The reviewer's question\n", markdown.block(jsontext.pretty(frozen.prompts.review), "json"))
    dataset = frozen.protocol.dataset_key
    yield from (f"## The {dataset}\n", markdown.block(jsontext.pretty(content[dataset], width=400), "json"))


def estimate_sections(view: RunView) -> list[Section]:
    """The part of the report that a run's own page and REPORT.md repeat."""
    sections = {section.name: section for section in report_files.sections(view.report)} if view.report else {}
    ranked = score_files.sections(view.overview) if view.overview else []
    return ranked + [sections[name] for name in _REPEATED if name in sections]


def report_html(view: RunView) -> list[bytes] | None:
    if view.report is None or view.overview is None:
        return None
    calls = [Section(name, table, {}) for name, table in view.tables.items()]
    return [report_files.as_html(view.report, score_files.sections(view.overview), calls, view.findings)]


def hypotheses_jsonl(view: RunView, condition: str) -> Iterator[bytes] | None:
    """An outside judge takes one answer to each question, so these are the first repeat's."""
    if view.summary is None:
        return None
    return as_json_lines(
        {"question_id": result.sample, "hypothesis": view.task.hypothesis(result, result.trace)}
        for result in runs.results(view.run, condition=condition, repeat=1)
    )


# Each gives None if its file does not exist yet.
FILES: dict[str, Callable[[RunView], Iterable[bytes] | None]] = {
    "report.html": report_html,
    "bundle.zip": RunView.bundle,
    "results.json": results_json,
    "REPORT.md": report_md,
    "PROTOCOL.md": protocol_md,
    **score_files.FILES,
}


def run_download(person: User, run: Run, filename: str) -> StreamingHttpResponse | None:
    """None while a worker is making the file."""
    view = RunView(run, person)
    score_files.require_offered(filename, view.task)
    pieces = FILES[filename](view)
    if pieces is None and run.status != Run.Status.FINISHED:
        raise ConflictError(f"The run has no {filename} until it has finished.")
    return None if pieces is None else report_files.download(pieces, filename)


def hypotheses_download(person: User, run: Run, condition: str) -> StreamingHttpResponse:
    view = RunView(run, person)
    if condition not in view.judged_conditions:
        raise NotFoundError(f"The run has no {HYPOTHESES} for a condition of that name.")
    if (pieces := hypotheses_jsonl(view, condition)) is None:
        raise ConflictError(f"The run has no {HYPOTHESES} until it has finished.")
    return report_files.download(pieces, f"{condition}-{HYPOTHESES}")
