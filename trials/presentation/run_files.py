"""The files of a run or an experiment, made from its stored results."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import msgspec
from django.http import StreamingHttpResponse
from django.utils.text import slugify
from msgspec import UNSET
from msgspec.structs import asdict

from trials import access
from trials.core.errors import utf8_lines
from trials.core.formats import jsontext
from trials.core.formats.json_files import as_json_lines
from trials.core.formats.table_files import markdown_block, markdown_paragraphs, markdown_text
from trials.core.reports.estimates import PRIMARY, Results
from trials.core.reports.findings import verdicts_in
from trials.core.reports.table import TrialTable
from trials.core.reports.tidy import category_records, summary_records, tidy_csv, trial_records
from trials.core.runs.frozen import Frozen
from trials.core.runs.trace import Result
from trials.core.stats.values import Estimate
from trials.core.tasks.registry import task_of
from trials.core.tasks.task import Words
from trials.errors import ConflictError, NotFoundError
from trials.models import Run, User
from trials.presentation import report_files
from trials.presentation.downloads import includes_private
from trials.presentation.reports import Report, frozen_exhibits, report_of
from trials.services.runs import run_queries, tabulation
from trials.services.runs.run_queries import Experiment
from trials.services.runs.viewing import ExperimentView, RunView

HYPOTHESES = "hypotheses.jsonl"
TABLE_FILE = "scores.json"
_RATE = ("successes", "trials", "estimate", "interval", "clusters", "reason")
_CONTRAST = ("condition", "versus", "estimate", "interval", "clusters", "p", "p_holm", "reason")
# Every file that a run or an experiment can have. `offered` says which a given one has.
FILENAMES = (
    "report.html",
    "bundle.zip",
    "results.json",
    "REPORT.md",
    "PROTOCOL.md",
    "trials.csv",
    "summary.csv",
    "categories.csv",
    TABLE_FILE,
)

# By file name, a function that returns the file's bytes, or None if there is no such file yet.
Writers = dict[str, Callable[[], Iterable[bytes] | None]]


class RunFiles:
    """Writes the files of a run or an experiment. A writer returns None if its file does not exist yet."""

    def __init__(self, view: ExperimentView, *, include_private: bool = False) -> None:
        self.view = view
        # Of a private corpus, the bundle and the traces are left out unless they are asked for.
        self._has_text = include_private or not access.is_private(view.dataset_status)

    @cached_property
    def report(self) -> Report | None:
        return report_of(self.view.results, self.view) if self.view.results else None

    @cached_property
    def _table(self) -> TrialTable | None:
        return self.view.table()

    def offered(self) -> Writers:
        view = self.view
        results = view.results
        files: Writers = {
            "report.html": lambda: report_files.as_html(self.report) if self.report else None,
            "results.json": lambda: _run_json(view, self._has_text) if view.is_single else _experiment_json(view),
            "REPORT.md": lambda: report_files.as_markdown(self.report) if self.report else _unfinished_md(view),
            "PROTOCOL.md": partial(protocol_md, view),
            "trials.csv": lambda: tidy_csv(trial_records(self._table)) if self._table else None,
            "summary.csv": lambda: tidy_csv(summary_records(results)) if results else None,
            TABLE_FILE: lambda: _as_json(self._table) if self._table else None,
        }
        if view.is_single:
            files["bundle.zip"] = view.first.bundle if self._has_text else lambda: None
        if view.has_categories:
            files["categories.csv"] = lambda: tidy_csv(category_records(results)) if results else None
        return files

    def figures(self) -> report_files.Files:
        return report_files.figure_files(self.report) if self.report else {}

    def hypotheses(self, condition: str) -> Iterator[bytes] | None:
        """Write one condition's answers for an outside judge, which takes one to each question: the first repeat's."""
        hypothesis = self.view.task.hypothesis
        if self.view.first.summary is None or hypothesis is None:
            return None
        return as_json_lines(
            {"question_id": result.sample, "hypothesis": hypothesis(result, result.trace)}
            for result in run_queries.results(self.view.first.run, condition=condition, repeat=1)
        )


def files_of_table(table: TrialTable, results: Results, report: Report) -> Writers:
    """Return the files of trials that no run stored, under the names that a run gives them."""
    return {
        "report.html": partial(report_files.as_html, report),
        "REPORT.md": partial(report_files.as_markdown, report),
        "trials.csv": partial(tidy_csv, trial_records(table)),
        "summary.csv": partial(tidy_csv, summary_records(results)),
        "categories.csv": lambda: tidy_csv(category_records(results)) if table.groups else None,
        TABLE_FILE: partial(_as_json, table),
    }


def _as_json(table: TrialTable) -> list[bytes]:
    return [jsontext.encode(table), b"\n"]


def download(
    person: User, experiment: Experiment, filename: str, query: Mapping[str, Any]
) -> StreamingHttpResponse | None:
    """Return a file as a download, or None while a worker is making it."""
    view = ExperimentView(experiment, person)
    include_private = includes_private(query)
    if filename == "bundle.zip":
        access.require_shareable(view.dataset_status, include_private)
    if (write := RunFiles(view, include_private=include_private).offered().get(filename)) is None:
        raise NotFoundError(f"Only conversations and threads give {filename}.")
    pieces = write()
    if pieces is None and view.status != Run.Status.FINISHED:
        raise ConflictError(f"The {experiment.noun} has no {filename} until it has finished.")
    return None if pieces is None else report_files.download(pieces, filename)


def hypotheses_download(person: User, run: Run, condition: str) -> StreamingHttpResponse:
    view = ExperimentView(run_queries.as_experiment(run), person)
    if condition not in view.judged_conditions:
        raise NotFoundError(f"The run has no {HYPOTHESES} for a condition of that name.")
    if (pieces := RunFiles(view).hypotheses(condition)) is None:
        raise ConflictError(f"The run has no {HYPOTHESES} until it has finished.")
    return report_files.download(pieces, f"{condition}-{HYPOTHESES}")


def folder_of(number: int, view: RunView) -> str:
    """Return the folder for one of an experiment's runs. The number keeps apart two names that slugify alike."""
    protocol = view.frozen.protocol
    parts = (number, slugify(protocol.model.shown_name.replace("/", "-"))[:60], protocol.cap, view.search)
    return "runs/" + "-".join(str(part) for part in parts if part)


def _json_head(view: ExperimentView) -> dict[str, object]:
    return {
        "format": f"revbench-{view.experiment.noun}",
        "version": 1,
        "id": view.experiment.id,
        "status": view.status,
        "message": view.message or None,
        "frozen_hash": view.experiment.frozen_hash,
        "flags": view.flags,
        "spent": view.spent,
        "limits": view.limits,
    }


def _experiment_json(view: ExperimentView) -> list[bytes]:
    results = view.results
    content = _json_head(view) | {
        "runs": [
            {
                "id": one.run.uuid,
                "model": one.frozen.protocol.model.shown_name,
                "word_cap": one.frozen.protocol.cap,
                **({"search": one.search} if one.search else {}),
                "status": one.status,
                "frozen_hash": one.run.frozen_hash,
                "folder": folder_of(number, one),
            }
            for number, one in enumerate(view.runs, 1)
        ],
        "summary": results and list(summary_records(results)),
        "gates": results
        and [{"model": one.model, "word_cap": one.word_cap, **one.as_record()} for one in verdicts_in(results)],
        "cautions": results and results.heading.all_warnings,
    }
    return [f"{jsontext.pretty(content, width=400)}\n".encode()]


def _run_json(whole: ExperimentView, with_traces: bool) -> Iterator[bytes]:
    """Stream a run's results.json. The traces go one by one, since together they may not fit in memory."""
    view = whole.first
    run = view.run
    head = _json_head(whole) | {
        "planned": run.planned,
        "product": run.product,
        "created_at": run.created_at,
        "finished_at": run.finished_at,
        "study": run.study_slug,
        "experiment": run.experiment,
        "pricing": view.pricing,
        "tokens": run.tokens or {},
        **(msgspec.to_builtins(view.summary) or {"summary": None, "paired": None}),
        **_estimates(view),
        "ingestion": run.ingestion,
        "memory_calls": view.memory_calls if view.summary else {},
        "cautions": view.cautions,
        "amendments": view.amendments,
        "earlier_runs": whole.earlier_runs,
        **run_queries.document_of(run).content,
    }
    if not with_traces:
        yield f"{jsontext.pretty(head | {'left_out': 'The trials and packets, which hold private chat.'})}\n".encode()
        return
    yield jsontext.pretty(head).removesuffix("\n}").encode() + b',\n  "trials": ['
    traces = view.traces()
    for index, result in enumerate(traces.exported()):
        yield (b",\n    " if index else b"\n    ") + jsontext.encode(_trial_entry(view, whole.task.words, result))
    yield b'\n  ],\n  "packets": {'
    for index, (name, lines) in enumerate(traces.large_packets()):
        yield b'%s\n    "%s": %s' % (b"," if index else b"", name.encode(), jsontext.encode(lines))
    yield b"\n  }\n}\n"


def _estimates(view: RunView) -> dict[str, object]:
    if (results := view.results or tabulation.base_results(view.run)) is None:
        return dict.fromkeys(("gates", "cluster", "rates", "contrasts"))
    (part,) = results.parts
    rates = {arm.condition: {PRIMARY: arm, **arm.outcomes} for arm in part.estimates.conditions}
    estimates: dict[str, object] = {
        "gates": [one.as_record() for one in verdicts_in(results)] if hasattr(view.frozen.protocol, "gates") else None,
        "cluster": results.heading.words.cluster,
        "rates": {name: {metric: _plain(rate, _RATE) for metric, rate in own.items()} for name, own in rates.items()},
        "contrasts": [_plain(row, _CONTRAST) for row in part.estimates.contrasts],
        "memories": part.memories,
    }
    if task_of(view.frozen).has_groups(view.frozen.dataset):
        estimates["categories"] = list(category_records(results))
    return estimates


def _plain(estimate: Estimate, keys: Sequence[str]) -> dict[str, object]:
    return {key: getattr(estimate, key) for key in keys}


def _trial_entry(view: RunView, words: Words, result: Result) -> dict[str, object]:
    return {
        words.sample: result.sample,
        words.condition_key or words.condition: result.condition,
        "label": view.tags[result.condition].label,
        "score": view.score_of(result),
        "repeat": result.repeat,
        "success": result.success,
        "draft_grade": result.draft_grade,
        "near_miss": result.near_miss,
        **{key: value for key, value in asdict(result.trace).items() if value is not UNSET},
        "earlier_attempts": result.earlier_attempts,
    }


def _unfinished_md(view: ExperimentView) -> Iterator[bytes]:
    experiment = view.experiment
    progress = f"{experiment.done} of {experiment.planned} trials done"
    return utf8_lines(
        [
            f"# {markdown_text(view.title)}\n",
            f"**This {experiment.noun} is {view.status}, with {progress}. It has no result.**\n",
            *markdown_paragraphs([view.message, *view.first.cautions]),
            *report_files.exhibits_as_markdown(frozen_exhibits(view)),
        ]
    )


def protocol_md(view: ExperimentView) -> Iterator[bytes]:
    return utf8_lines(_protocol_lines(view))


def _protocol_lines(view: ExperimentView) -> Iterator[str]:
    experiment = view.experiment
    yield "# Frozen protocol\n"
    name = f"{experiment.noun.capitalize()} {experiment.id}"
    yield f"{name}, frozen before its first call. SHA-256: `{experiment.frozen_hash}`\n"
    if not view.is_single:
        yield "That is the hash of this list of its runs' hashes, as JSON with no spaces:\n"
        yield markdown_block(jsontext.encode([run.frozen_hash for run in experiment.runs]).decode(), "json")
    for one in view.runs:
        if view.is_single:
            yield "## Protocol\n"
        else:
            yield f"## {markdown_text(one.name)}\n"
            yield f"Run {one.run.uuid}. SHA-256: `{one.run.frozen_hash}`\n"
        yield markdown_block(jsontext.pretty(run_queries.document_of(one.run).content["protocol"]), "json")
    yield from _prompts_and_dataset(view.first.frozen, run_queries.document_of(experiment.first).content)


def _prompts_and_dataset(frozen: Frozen, content: Mapping[str, Any]) -> Iterator[str]:
    # A run's PROTOCOL.md may have been published before its results, so one from release 0.1 keeps its wording.
    reader = "model" if "frozen_version" in content else "worker"
    yield from (f"## The {reader}'s instructions\n", markdown_block(frozen.prompts.instructions))
    if frozen.protocol.reviewer:
        yield from (
            "## The reviewer's question\n",
            markdown_block(jsontext.pretty(frozen.prompts.review), "json"),
        )
    dataset = frozen.protocol.dataset_key
    yield from (f"## The {dataset}\n", markdown_block(jsontext.pretty(content[dataset], width=400), "json"))
