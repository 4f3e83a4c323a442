"""The folder of a run or an experiment."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TypeVar
from uuid import UUID

from filelock import FileLock, Timeout

from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.formats.text import decode_text
from trials.core.reports.scores.sheet import TrialTable
from trials.core.tasks.registry import every_task
from trials.management.base import read_input, write_output
from trials.models import Run
from trials.presentation import experiment_files, run_files
from trials.presentation.score_files import SHEET_FILE
from trials.services.runs.experiment_viewing import ExperimentView
from trials.services.runs.stores import store_of
from trials.services.runs.viewing import RunView

View = TypeVar("View")

_MARKER = ".revbench-run"


@contextmanager
def holding(out: Path) -> Iterator[None]:
    """The system frees this lock when a process dies, so a killed run resumes at once."""
    make_folder(out)
    try:
        lock = FileLock(out / f"{_MARKER}.lock", blocking=False).acquire()
    except Timeout:
        raise InputError(f"Another `revbench run` is using {out}.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from None
    with lock:
        yield


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None


def holds_results(folder: Path) -> bool:
    return any((folder / name).exists() for name in (_MARKER, "results.json", SHEET_FILE))


def mark(out: Path, run_id: UUID) -> None:
    """Before the run is stored, so that a kill at any point leaves either no run or one that the folder names."""
    write_output([json.dumps({"id": str(run_id)}).encode()], str(out / _MARKER))


def run_in(out: Path) -> Run | None:
    """Of an experiment, the first."""
    try:
        run = Run.objects.filter(uuid=UUID(json.loads((out / _MARKER).read_text())["id"])).first()
    except (OSError, ValueError, KeyError):
        run = None
    if run is None and any((out / name).exists() for name in run_files.FILES):
        raise InputError(
            f"{out} holds a run that this bench does not know. Check REVBENCH_HOME, or use another folder."
        )
    return run


def write_run(view: RunView, out: Path) -> None:
    report_html = cache(run_files.report_html)
    _write(run_files.FILES | dict.fromkeys(store_of(view.run).html_files, report_html), view, out)
    for condition in view.judged_conditions:
        write = partial(run_files.hypotheses_jsonl, condition=condition)
        _write({run_files.HYPOTHESES: write}, view, out / "conditions" / condition)


def write_experiment(view: ExperimentView, out: Path) -> None:
    for folder, run in experiment_files.folders(view).items():
        write_run(run, out / folder)
    _write(experiment_files.FILES, view, out)
    figures = experiment_files.figure_files(view)
    for pattern in ("ranks-*", "categories-*", "usage.*", "verdicts.*", "*-by-*.svg"):
        for earlier in (out / "figures").glob(pattern):
            earlier.unlink()  # It may be of the experiment as it stood before a retry.
    if figures:
        write_files(figures, out / "figures")


def write_files(files: Mapping[str, Callable[[], Iterable[bytes]]], out: Path) -> None:
    make_folder(out)
    for name, write in files.items():
        write_output(write(), str(out / name))


def _write(files: Mapping[str, Callable[[View], Iterable[bytes] | None]], view: View, out: Path) -> None:
    make_folder(out)
    for name, write in files.items():
        if (pieces := write(view)) is not None:
            write_output(pieces, str(out / name))
        else:
            (out / name).unlink(missing_ok=True)  # It would be of the run as it stood before a retry.


def read_sheet(folder: Path) -> TrialTable:
    path = folder / SHEET_FILE
    if not folder.is_dir():
        raise InputError("it is not a folder.")
    if not path.exists() and holds_results(folder):
        raise InputError(f"it has no {SHEET_FILE}. Run its `revbench run` again, which finishes it or adds that file.")
    if not path.exists():
        raise InputError("it holds no run.")
    try:
        sheet = jsontext.convert(jsontext.loads(decode_text(read_input(str(path)))), TrialTable)
    except InputError as error:
        raise InputError(f"its {SHEET_FILE} cannot be read. {error}") from None
    if sheet.heading.task_key not in every_task():
        raise InputError("its task is one that this release does not know.")
    if not all(row.arm in sheet.arms and row.sample in sheet.samples for row in sheet.rows):
        raise InputError(f"its {SHEET_FILE} has a row for an arm or a sample that it does not describe.")
    return sheet
