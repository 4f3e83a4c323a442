"""Lock, write and read the output folder of a run, an experiment or a retrieval."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from uuid import UUID

from filelock import FileLock, Timeout

from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.formats.tables import first_few
from trials.core.formats.text import decode_text
from trials.core.reports.estimates import Results
from trials.core.reports.explanation import CASEBOOK_FILE, Casebook
from trials.core.reports.table import TrialTable
from trials.core.tasks.registry import TASKS
from trials.management.base import read_input, write_output
from trials.models import Run
from trials.presentation import report_files, run_files
from trials.presentation.reports import report_of
from trials.presentation.run_files import TABLE_FILE
from trials.services.runs import run_queries
from trials.services.runs.viewing import ExperimentView

_MARKER = ".revbench-run"
# The files that an experiment or a retrieval writes under figures/. Any other file there belongs to the user.
_FIGURES: tuple[str, ...] = (
    "ranks-*",
    "categories-*",
    "usage.*",
    "gains.*",
    "verdicts.*",
    "gates.*",
    "failures.*",
    "memories.*",
    "*-by-*.svg",
    "rates.*",
    "rates-*",
    "contrasts.*",
    "metrics.*",
    "lacked.*",
    "lacked-*",
    "lost-by-*",
    "cap-shares.*",
)


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Lock the folder. The operating system frees the lock when a process dies, so a killed run can resume at once."""
    _make_folder(out)
    try:
        lock = FileLock(out / f"{_MARKER}.lock", blocking=False).acquire()
    except Timeout:
        raise InputError(f"Another `revbench run` is using {out}.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from None
    with lock:
        yield


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None


def holds_results(folder: Path) -> bool:
    return any((folder / name).exists() for name in (_MARKER, "results.json", TABLE_FILE))


def mark(out: Path, run_id: UUID) -> None:
    """Record the run's id in the folder. Call this before storing the run, so that a kill leaves no orphaned run."""
    write_output([json.dumps({"id": str(run_id)}).encode()], str(out / _MARKER))


def run_in(out: Path) -> Run | None:
    """Return the run that the folder names, if any. For an experiment that is its first run."""
    try:
        run = Run.objects.filter(uuid=UUID(json.loads((out / _MARKER).read_text())["id"])).first()
    except (OSError, ValueError, KeyError):
        run = None
    if run is None and any((out / name).exists() for name in run_files.FILENAMES):
        raise InputError(
            f"{out} holds a run that this bench does not know. Check REVBENCH_HOME, or use another folder."
        )
    return run


def write_results(view: ExperimentView, out: Path, *, include_private: bool) -> None:
    """Write the result files. An experiment also gets a subfolder for each of its runs."""
    for number, one in enumerate(view.runs, 1) if not view.is_single else ():
        alone = ExperimentView(run_queries.as_experiment(one.run), None)
        write_results(alone, out / run_files.folder_of(number, one), include_private=include_private)
    files = run_files.RunFiles(view, include_private=include_private)
    write_files(files.offered(), out)
    for condition in view.judged_conditions:
        write_files({run_files.HYPOTHESES: partial(files.hypotheses, condition)}, out / "conditions" / condition)
    if not view.is_single:
        _write_figures(files.figures(), out)


def require_room_for_retrieval(out: Path) -> None:
    """Refuse a folder that cannot be written to, or that holds a run. An earlier retrieval's files are replaced."""
    if any((out / name).exists() for name in (_MARKER, "results.json")):
        raise InputError(f"{out} holds a model's run, whose files this would replace. Give --out another folder.")
    _make_folder(out)


def write_retrieval(table: TrialTable, results: Results, casebook: Casebook | None, out: Path) -> None:
    report = report_of(results)
    write_files(run_files.files_of_table(table, results, report), out)
    _write_figures(report_files.figure_files(report), out)
    if casebook:
        write_output([jsontext.encode(casebook), b"\n"], str(out / CASEBOOK_FILE), private=True)  # It shows keys.
    else:
        (out / CASEBOOK_FILE).unlink(missing_ok=True)


def _write_figures(figures: report_files.Files, out: Path) -> None:
    for pattern in _FIGURES:
        for earlier in (out / "figures").glob(pattern):
            earlier.unlink()  # It may be of results that have since been replaced.
    if figures:
        write_files(figures, out / "figures")


def write_files(files: Mapping[str, Callable[[], Iterable[bytes] | None]], out: Path) -> None:
    """Write each file. If its content is not ready, remove any existing copy, which would predate a retry."""
    _make_folder(out)
    for name, write in files.items():
        if (pieces := write()) is not None:
            write_output(pieces, str(out / name))
        else:
            (out / name).unlink(missing_ok=True)


def read_table(folder: Path) -> TrialTable:
    path = folder / TABLE_FILE
    if not folder.is_dir():
        raise InputError("it is not a folder.")
    if not path.exists() and holds_results(folder):
        raise InputError(f"it has no {TABLE_FILE}. Run its `revbench run` again, which finishes it or adds that file.")
    if not path.exists():
        inside = [str(found.parent) for found in sorted(folder.glob(f"*/{TABLE_FILE}"))]
        raise InputError("it holds no run." + f" These do: {first_few(inside)}." * bool(inside))
    try:
        table = jsontext.convert(jsontext.loads(decode_text(read_input(str(path)))), TrialTable)
    except InputError as error:
        raise InputError(f"its {TABLE_FILE} cannot be read. {error}") from None
    if table.heading.task not in TASKS:
        raise InputError("its task is one that this release does not know.")
    if not all(row.arm in table.arms and row.sample in table.samples for row in table.rows):
        raise InputError(f"its {TABLE_FILE} has a row for an arm or a sample that it does not describe.")
    return table
