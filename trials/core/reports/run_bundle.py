"""The estimates and the bundle of a run whose dataset is frozen with it, and how that bundle is verified."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any, Literal
from uuid import UUID

import msgspec
from msgspec.structs import asdict, replace

from trials.core.errors import InputError, quoted
from trials.core.formats import jsontext
from trials.core.formats.json_files import as_json_lines
from trials.core.formats.jsontext import FrozenDocument
from trials.core.memory.built_in import tag
from trials.core.memory.effort import MemoryStats
from trials.core.reports.bundles import (
    Files,
    Verification,
    differences,
    flag_faults,
    json_file,
    readme_file,
    require_known_scorer,
)
from trials.core.reports.calls import dataset_label, run_limits
from trials.core.reports.estimates import AmendmentNote, Estimates, Part, Results
from trials.core.reports.findings import few_clusters_warning, warnings_about
from trials.core.reports.table import ArmNote, Heading, SampleNote, graded_row, trial_table, with_claims
from trials.core.runs.frozen import Frozen, Product
from trials.core.runs.protocol import after_a_name
from trials.core.runs.trace import Grade, Result, Trace
from trials.core.tasks.registry import read_frozen, samples_to_run, task_of
from trials.core.tasks.task import Sample, Task, no_transcripts

COVER = "cover.json"
_MAX_FROZEN_BYTES = 512 * 1024**2
_MEANINGS = {
    COVER: "The run's id, the hash of run.json, the release that made it, and any cautions and amendments.",
    "run.json": "The protocol, the prompts and the samples with their answers, as frozen before the first call.",
    "trials.jsonl": 'Each trial, with its calls and its grade. "row" is its sample, and "column" its condition.',
    "packets.jsonl": 'Any evidence of over 64 KiB. A trial has its "name" in place of these "lines".',
    "report.json": 'The figures. An "arm" is a condition, and "families" counts the clusters behind an interval.',
}


class RunCover(msgspec.Struct, frozen=True):
    """A run's identity, cautions and amendments. A bundle holds it as cover.json."""

    format: Literal["revbench-run-bundle"]
    version: Literal[1]
    id: UUID
    frozen_hash: str
    product: Product
    # What a reader must know first. These depend on the calls, so they cannot be derived from run.json.
    cautions: list[str] = []
    amendments: list[AmendmentNote] = []
    memories: list[MemoryStats] = []
    flags: list[str] = []


def sample_notes(task: Task[Any, Any], dataset: Any, samples: Iterable[Sample[Any, Any]]) -> dict[str, SampleNote]:
    """Describe samples for a table of trials. Folders of results hold these fingerprints, so never change them."""
    sources = task.sources(dataset, no_transcripts)
    stamps = {name: jsontext.digest(source.searched) for name, source in sources.items() if source.searched}
    notes = {}
    for sample in samples:
        columns, _, (public, sealed) = task.describe(sample, dataset)
        hashed = {"id": sample.id, "cluster": sample.cluster, "public": public, "sealed": sealed}
        fingerprint = jsontext.digest([hashed, stamps.get(sample.source)])[:16]
        notes[sample.id] = SampleNote(sample.cluster, fingerprint, columns)
    return notes


def run_estimates(frozen: Frozen, cover: RunCover, results: Iterable[Result]) -> Estimates:
    """Compute the bundle's report.json."""
    from trials.core.reports.estimator import Estimator  # SciPy stays out of start-up.

    task = task_of(frozen)
    metrics = task.metrics
    rows = [graded_row(metrics, one, model="", arm=one.condition, word_cap=None, sample=one.sample) for one in results]
    notes = _arm_notes(frozen)
    groups = task.groups(frozen.dataset)
    samples = {sample.id: SampleNote(sample.cluster, "", {}) for sample in samples_to_run(frozen)}
    table = trial_table(_heading(frozen, cover), notes, samples, with_claims(rows, metrics), groups)
    by_arm = {arm: [row for row in rows if row.arm == arm] for arm in notes}
    unclaimed = [one.name for one in metrics if one.claim_on and all(row.scores[one.name] is None for row in rows)]
    return Estimator(table, by_arm).estimates(without=unclaimed, lead=metrics.lead)


def run_results(frozen: Frozen, cover: RunCover, estimates: Estimates) -> Results:
    heading = _heading(frozen, cover)
    heading.warnings = [
        *few_clusters_warning(estimates, heading.words),
        *(warning for memory in cover.memories for warning in warnings_about(memory)),
        *cover.cautions,
    ]
    protocol = frozen.protocol
    place = protocol.model.shown_name, protocol.cap or None
    return Results(heading, [Part(*place, _arm_notes(frozen), estimates, cover.memories, cover.amendments)])


def _arm_notes(frozen: Frozen) -> dict[str, ArmNote]:
    return {
        one.name: ArmNote(tag(one.name).label, search=frozen.search_of(one) if frozen.protocol.search else None)
        for one in frozen.protocol.conditions()
    }


def _heading(frozen: Frozen, cover: RunCover) -> Heading:
    protocol = frozen.protocol
    amended = f", amendments: {len(cover.amendments)}" if cover.amendments else ""
    return Heading(
        task=frozen.task,
        dataset=dataset_label(frozen),
        scorer_version=frozen.scorer_version,
        flags=cover.flags,
        source=f"Run {cover.id}{after_a_name(cover.flags)}, read by the model {protocol.model.model_name}{amended}. "
        f"{protocol.dataset_key.capitalize()} {dataset_label(frozen)}.",
        imprint=f"Made by {cover.product}. Lock hash {cover.frozen_hash}",
        limits=run_limits(frozen),
    )


def run_bundle_files(
    cover: RunCover,
    document: FrozenDocument,
    trials: Iterable[Result],
    packets: Iterable[tuple[str, Sequence[str]]],
    results: Results,
) -> Files:
    """Yield the bundle's files. `packets` are the large ones, which `trials` only name, and are read after those."""
    heading = results.heading
    opening = [heading.source, heading.imprint, "", "Check it with `revbench verify`. It holds every expected answer."]
    opening += cover.cautions
    yield "README.txt", readme_file(opening, _MEANINGS, heading.limits)
    yield COVER, json_file(cover)
    yield "run.json", json_file(document.content)
    yield "trials.jsonl", as_json_lines(trials)
    yield "packets.jsonl", as_json_lines({"name": name, "lines": lines} for name, lines in packets)
    yield "report.json", json_file(results.parts[0].estimates)


class RunVerification(Verification):
    def _read(self) -> None:
        self._cover = self._document(COVER, RunCover)
        self.lock_hash = self._cover.frozen_hash

    def _recompute(self) -> Iterator[str]:
        content = self._parsed("run.json", self._archive.read("run.json", _MAX_FROZEN_BYTES), dict)
        if jsontext.digest(content) != self.lock_hash:
            raise InputError("run.json: the protocol, the prompts or the samples are not what was frozen.")
        frozen = read_frozen(content)
        task = task_of(frozen)
        if frozen.protocol.dataset_key == "corpus":
            raise InputError(f"run.json: a {task.name} run has a study's bundle, and this is not one.")
        require_known_scorer("run.json", frozen.scorer_version, task.scorer_version)
        samples = {sample.id: sample for sample in samples_to_run(frozen)}
        missing = set(product(samples, frozen.protocol.condition_names, range(1, frozen.protocol.repeats + 1)))
        regraded = []
        cached = False
        for result in self._each_row("trials.jsonl", Result):
            place = (result.sample, result.condition, result.repeat)
            if place not in missing:
                raise InputError(f"{_trial_label(*place)} is not the one result of a planned trial.")
            missing.remove(place)
            cached |= result.trace.cached
            grade = task.score(samples[result.sample], result.trace, frozen)
            stored = {name: getattr(result, name) for name in Grade.__struct_fields__}
            yield from differences(f"{_trial_label(*place)}: grade", stored, grade)
            regraded.append(replace(result, **asdict(grade), trace=Trace(), earlier_attempts=[]))
        yield from (f"{_trial_label(*place)} is missing." for place in sorted(missing))
        yield from flag_faults(COVER, self._cover.flags, frozen.protocol, cached=cached)
        estimates = run_estimates(frozen, self._cover, regraded)
        yield from self._check_report(run_results(frozen, self._cover, estimates))


def _trial_label(sample: str, condition: str, repeat: int) -> str:
    return f"trials.jsonl: {quoted(sample)} under {quoted(condition)}, repeat {repeat}"
