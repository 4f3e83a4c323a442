"""A run's three files, all from the same stored rows."""

from collections.abc import Iterator
from typing import Any

import msgspec

from trials.core.formats import jsontext, markdown
from trials.core.formats.tables import Table
from trials.core.memory.built_in import Tag, describe
from trials.core.reports.run import tables
from trials.core.reports.run.summary import Result
from trials.core.surrogates import utf8_lines
from trials.models import Exposure, Run, User
from trials.queries import results, runs
from trials.services.keys import showing


def open_run(*, actor: User | None, run: Run) -> None:
    """A revision run's results show packets and scores, so looking at them exposes."""
    if actor is not None and run.study is not None:
        showing.open_study(actor=actor, study=run.study, road=Exposure.Road.RESULTS)


def results_json(run: Run) -> Iterator[bytes]:
    """Until the run has finished its summary is null, so that an outage is never taken for a score."""
    frozen, (status, message) = runs.frozen_of(run), runs.state_of(run)
    head = {
        "format": "revbench-run",
        "version": 1,
        "id": str(run.uuid),
        "status": status,
        "message": message or None,
        "planned": run.planned,
        "frozen_hash": run.frozen_hash,
        "product": run.product,
        "created_at": run.created_at,
        "finished_at": run.finished_at,
        "study": run.study.slug if run.study else None,
        **(runs.figures_of(run) or {"summary": None, "paired": None}),
        "gates": gates_of(run),
        "ingestion": run.ingestion,
        "cautions": list(tables.cautions(frozen, run.product)),
        "limits": tables.limits(frozen.protocol, frozen.material),
        "earlier_runs": runs.earlier_runs(run),
        **runs.document_of(run),
    }
    yield jsontext.pretty(head).removesuffix("\n}").encode() + b',\n  "trials": ['
    tags = runs.tags(run)
    for index, result in enumerate(runs.results(run)):
        yield (b",\n    " if index else b"\n    ") + jsontext.encode(trial_entry(result, tags[result.column]))
    yield b"\n  ]\n}\n"


def gates_of(run: Run) -> list[dict[str, Any]] | None:
    """A revision run's verdicts, once a worker has computed them."""
    state = results.analysis_of(run.study) if run.study else None
    return state.result["gates"] if state and state.result and not state.stale else None


def trial_entry(result: Result, shown: Tag) -> dict[str, Any]:
    place: dict[str, Any] = {"case": result.row, "mode": result.column}
    if result.score is not None:
        place = {"history": result.row, "arm": result.column, "label": shown.label, "score": result.score}
    outcome = {"repeat": result.repeat, "success": result.success, "draft_grade": result.draft_grade}
    return place | outcome | msgspec.structs.asdict(result.trace) | {"earlier_attempts": result.earlier_attempts}


def facts(run: Run) -> dict[str, str]:
    frozen, figures = runs.frozen_of(run), runs.figures_of(run) or {}
    protocol, revision = frozen.protocol, run.product["revision"]
    found = {"Run": str(run.uuid), "Frozen": f"{run.created_at:%Y-%m-%d %H:%M} UTC", "Hash": run.frozen_hash}
    found |= (
        {"Corpus": f"{frozen.corpus.name}, status {frozen.corpus.status}"}
        if frozen.corpus
        else {"Suite": frozen.material}
    )
    for name, service in protocol.services().items():
        asked = ", ".join(filter(None, (getattr(service, "kind", None), getattr(service, "model", None))))
        answered = figures.get("models", {}).get(name)
        found[name.capitalize()] = f"{asked} (answered as {', '.join(answered)})" if answered else asked
    if figures.get("banks_left"):
        found["Banks left on the server"] = ", ".join(figures["banks_left"])
    return found | {"Product": f"revbench {run.product['version']}" + (f", revision {revision}" if revision else "")}


def earlier_run_lines(run: Run) -> list[str]:
    def differing(differences: list[str] | None) -> str:
        return "not compared" if differences is None else "; ".join(differences) or "nothing differed"

    return [
        f"{e['created_at']}, {e['id']} ({e['status']}): {differing(e['differences'])}" for e in runs.earlier_runs(run)
    ]


def report_md(run: Run) -> Iterator[bytes]:
    return utf8_lines(_report_lines(run))


def _report_lines(run: Run) -> Iterator[str]:
    frozen, figures = runs.frozen_of(run), runs.figures_of(run)
    protocol, tags = frozen.protocol, runs.tags(run)
    yield f"# {protocol.task.capitalize()} run of {markdown.escaped(run.model_name)}\n"
    yield from (f"> {markdown.escaped(caution)}\n" for caution in tables.cautions(frozen, run.product))
    yield from markdown.bullets(f"{name}: {value}" for name, value in facts(run).items())
    if figures is None:
        status, message = runs.state_of(run)
        yield f"**This run is {status}, with {runs.done(run)} of {run.planned} trials done. It has no result.**\n"
        yield markdown.escaped(message)
        return
    yield from (f"{markdown.escaped(finding)}\n" for finding in tables.findings(figures, tags))
    if gates := gates_of(run):
        yield "## Gates\n"
        yield from markdown.bullets(f"{gate['name']}. {gate['sentence']}" for gate in gates)
    by_row = [
        [name, *(f"{sum(trial.success for trial in trials)}/{len(trials)}" for trials in columns.values())]
        for name, columns in runs.grid(run).items()
    ]
    noun = "case" if frozen.suite else "history"
    grid = Table(f"Successes by {noun}", [noun.capitalize(), *map(describe, tags.values())], by_row)
    for table in (*tables.tables(protocol, figures, tags, run.ingestion or []), grid):
        yield from markdown.table(table)
    yield f"## Earlier runs on this {'suite' if frozen.suite else 'corpus'}\n"
    yield from markdown.bullets(earlier_run_lines(run) or ["None."])
    yield "## Limits\n"
    yield from markdown.bullets(tables.limits(protocol, frozen.material))


def protocol_md(run: Run) -> Iterator[bytes]:
    frozen = runs.frozen_of(run)
    document = runs.document_of(run)
    lines = ["# Frozen protocol\n", f"Run {run.uuid}, frozen before its first call. SHA-256: `{run.frozen_hash}`\n"]
    lines += ["## Protocol\n", markdown.block(jsontext.pretty(document["protocol"]), "json")]
    lines += ["## The worker's instructions\n", markdown.block(frozen.prompts.instructions)]
    if frozen.protocol.reviewer:
        lines += ["## The reviewer's question\n", markdown.block(jsontext.pretty(frozen.prompts.review), "json")]
    material = "suite" if frozen.suite else "corpus"
    lines += [f"## The {material}\n", markdown.block(jsontext.pretty(document[material], width=400), "json")]
    return utf8_lines(lines)


FILES = {"results.json": results_json, "REPORT.md": report_md, "PROTOCOL.md": protocol_md}
