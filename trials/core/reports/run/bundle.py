"""The bundle of a run whose samples are frozen with it, and how one is verified."""

from collections.abc import Iterable, Iterator
from itertools import product

from msgspec.structs import asdict, replace

from trials.core.errors import InputError, quoted
from trials.core.formats import jsontext
from trials.core.formats.frozen import FrozenDocument
from trials.core.formats.json_lines import as_json_lines
from trials.core.reports.bundles import (
    Files,
    Verification,
    differences,
    flag_faults,
    json_file,
    readme_file,
    require_known_scorer,
)
from trials.core.reports.report import Report
from trials.core.reports.run.report import RunCover, RunReport, run_figures
from trials.core.runs.results import Grade, Result
from trials.core.runs.trace import Trace
from trials.core.tasks.registry import read_frozen, task_of
from trials.core.tasks.task import SelfContainedTask

COVER = "cover.json"
_MOST_FROZEN_BYTES = 512 * 1024**2
_MEANINGS = {
    COVER: "The run's id, the hash of run.json, the release that made it, and any cautions and amendments.",
    "run.json": "The protocol, the prompts and the samples with their answers, as frozen before the first call.",
    "trials.jsonl": 'Each trial, with its calls and its grade. "row" is its sample, and "column" its condition.',
    "report.json": 'The figures. An "arm" is a condition, and "families" counts the clusters behind an interval.',
}


def run_bundle_files(cover: RunCover, document: FrozenDocument, results: Iterable[Result], report: Report) -> Files:
    opening = [report.source, report.imprint, "", "Check it with `revbench verify`. It holds every expected answer."]
    opening += cover.cautions
    yield "README.txt", readme_file(opening, _MEANINGS, report.limits)
    yield COVER, json_file(cover)
    yield "run.json", json_file(document.content)
    yield "trials.jsonl", as_json_lines(results)
    yield "report.json", json_file(report.figures)


class RunVerification(Verification):
    def _read(self) -> None:
        self._cover = self._document(COVER, RunCover)
        self.lock_hash = self._cover.frozen_hash

    def _recompute(self) -> Iterator[str]:
        content = self._parsed("run.json", self._archive.read("run.json", _MOST_FROZEN_BYTES), dict)
        if jsontext.digest(content) != self.lock_hash:
            raise InputError("run.json: the protocol, the prompts or the samples are not what was frozen.")
        frozen = read_frozen(content)
        task = task_of(frozen)
        if not isinstance(task, SelfContainedTask):
            raise InputError(f"run.json: a {task.name} run has a study's bundle, and this is not one.")
        require_known_scorer("run.json", frozen.scorer_version, task.scorer_version)
        samples = {sample.id: sample for sample in task.samples_to_run(frozen)}
        unmet = set(product(samples, frozen.protocol.condition_names, range(1, frozen.protocol.repeats + 1)))
        regraded = []
        cached = False
        for result in self._each_row("trials.jsonl", Result):
            place = (result.sample, result.condition, result.repeat)
            if place not in unmet:
                raise InputError(f"{_named(*place)} is not the one result of a planned trial.")
            unmet.remove(place)
            cached |= result.trace.cached
            grade = task.score(samples[result.sample], result.trace, frozen)
            stored = {name: getattr(result, name) for name in Grade.__struct_fields__}
            yield from differences(f"{_named(*place)}: grade", stored, grade)
            regraded.append(replace(result, **asdict(grade), trace=Trace(), earlier_attempts=[]))
        yield from (f"{_named(*place)} is missing." for place in sorted(unmet))
        yield from flag_faults(COVER, self._cover.flags, frozen.protocol, cached=cached)
        figures = run_figures(frozen, samples.values(), regraded, self._cover.flags)
        yield from self._against_the_report(RunReport(figures, frozen, self._cover))


def _named(sample: str, condition: str, repeat: int) -> str:
    return f"trials.jsonl: {quoted(sample)} under {quoted(condition)}, repeat {repeat}"
