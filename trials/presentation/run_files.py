"""A run's files, all from the same stored rows."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import asdict

from trials.core.formats import jsontext, markdown
from trials.core.formats.tables import Table
from trials.core.runs.results import Result
from trials.core.surrogates import utf8_lines
from trials.queries import runs
from trials.services.runs.viewing import RunView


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
        **(msgspec.to_builtins(view.summary) or {"summary": None, "paired": None}),
        "gates": view.gates,
        "ingestion": run.ingestion,
        "cautions": view.cautions,
        "limits": view.limits,
        "earlier_runs": view.earlier_runs,
        **runs.document_of(run).content,
    }
    yield jsontext.pretty(head).removesuffix("\n}").encode() + b',\n  "trials": ['
    for index, result in enumerate(runs.results(run)):
        yield (b",\n    " if index else b"\n    ") + jsontext.encode(_trial_entry(view, result))
    yield b"\n  ]\n}\n"


def _trial_entry(view: RunView, result: Result) -> dict[str, object]:
    return {
        view.words.sample: result.sample,
        view.words.condition: result.condition,
        "label": view.tags[result.condition].label,
        "score": result.score,
        "repeat": result.repeat,
        "success": result.success,
        "draft_grade": result.draft_grade,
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
    if gates := view.gates:
        yield "## Gates\n"
        yield from markdown.bullets(f"{gate['name']}. {gate['sentence']}" for gate in gates)
    for table in (*view.tables.values(), _successes_by_sample(view)):
        yield from markdown.table(table)
    yield f"## Earlier runs on this {view.frozen.protocol.material_key}\n"
    yield from markdown.bullets(list(map(str, view.earlier_runs)) or ["None."])
    yield "## Limits\n"
    yield from markdown.bullets(view.limits)


def _successes_by_sample(view: RunView) -> Table:
    rows = [
        [name, *(f"{sum(trial.success for trial in trials)}/{len(trials)}" for trials in conditions.values())]
        for name, conditions in runs.grid(view.run).items()
    ]
    return Table(f"Successes by {view.words.sample}", [view.words.sample.capitalize(), *view.conditions], rows)


def protocol_md(view: RunView) -> Iterator[bytes]:
    run = view.run
    frozen = view.frozen
    content = runs.document_of(run).content
    # A run's PROTOCOL.md may have been published before its results, so one from release 0.1 keeps its wording.
    reader = "model" if "frozen_version" in content else "worker"
    lines = ["# Frozen protocol\n", f"Run {run.uuid}, frozen before its first call. SHA-256: `{run.frozen_hash}`\n"]
    lines += ["## Protocol\n", markdown.block(jsontext.pretty(content["protocol"]), "json")]
    lines += [f"## The {reader}'s instructions\n", markdown.block(frozen.prompts.instructions)]
    if frozen.protocol.reviewer:
        lines += ["## The reviewer's question\n", markdown.block(jsontext.pretty(frozen.prompts.review), "json")]
    material = frozen.protocol.material_key
    lines += [f"## The {material}\n", markdown.block(jsontext.pretty(content[material], width=400), "json")]
    return utf8_lines(lines)


FILES = {"results.json": results_json, "REPORT.md": report_md, "PROTOCOL.md": protocol_md}
