"""For any task whose samples are frozen whole with each run."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.memory.interface import Turn
from trials.core.reports.calls import Summary
from trials.core.reports.estimates import Estimates, Results
from trials.core.reports.run_bundle import RunCover, run_bundle_files, run_estimates, run_results, sample_notes
from trials.core.reports.table import SampleNote
from trials.core.runs import release_0_2
from trials.core.runs.code_version import Product
from trials.core.runs.conditions import Condition, rotated
from trials.core.runs.prompts import Prompt
from trials.core.tasks.task import Group, Sample, SelfContainedTask
from trials.models import Run, RunAnalysis, RunTrial, User
from trials.queries import runs
from trials.services.operations import log
from trials.services.runs import run_bundles
from trials.services.runs.plans import PlannedTrial
from trials.services.runs.stores.base import Resolved, TaskStore, spread_over


class SelfContainedStore(TaskStore):
    task: SelfContainedTask[Any, Any]

    def resolve(self, protocol: Any, person: User | None, folder: Path | None) -> Resolved:
        return Resolved(self.task.load(protocol, folder))

    def count_samples(self, resolved: Resolved) -> int:
        return len(self.task.samples_to_run(resolved.frozen))

    def longest_prompt(self, resolved: Resolved) -> Prompt:
        frozen = resolved.frozen
        prompts = (self.task.prompt(sample.public) for sample in self.task.samples_to_run(frozen))
        longest = max(prompts, key=lambda prompt: len(prompt.question) + sum(map(len, prompt.evidence)))
        cap = max((condition.word_cap for condition in frozen.protocol.conditions() if condition.memory), default=0)
        sources = map(_as_text, self.task.sources(frozen.dataset).values())
        return _with_stand_in(longest, max(sources, key=len, default=""), cap)

    def typical_prompts(self, resolved: Resolved, condition: Condition) -> list[Prompt]:
        sources = self.task.sources(resolved.frozen.dataset)
        prompts = (self.task.prompt(sample.public) for sample in self.typical_samples(resolved))
        cap = condition.word_cap if condition.memory else 0
        return [_with_stand_in(prompt, _as_text(sources.get(prompt.source_owner or "", ())), cap) for prompt in prompts]

    def typical_samples(self, resolved: Resolved) -> Sequence[Sample[Any, Any]]:
        return spread_over(self.task.samples_to_run(resolved.frozen))

    def plan(self, run: Run) -> Iterator[PlannedTrial]:
        protocol = runs.frozen_of(run).protocol
        conditions = protocol.condition_names
        for repeat in range(protocol.repeats):
            for number, sample in enumerate(_samples(self.task, run, run.frozen_hash)):
                for condition in rotated(conditions, number + repeat):
                    yield PlannedTrial(sample.id, number, condition, repeat + 1)

    def samples(self, run: Run, trials: Sequence[RunTrial]) -> list[Sample[Any, Any]]:
        every = _samples(self.task, run, run.frozen_hash)
        return [every[trial.sample_number] for trial in trials]

    def wind_up(self, run: Run, summary: Summary) -> None:
        self._analyse(run, summary)

    def reopen(self, run: Run) -> None:
        self.forget_analysis(run)

    def forget_analysis(self, run: Run) -> None:
        run_bundles.forget(run)

    def analyse(self, run: Run) -> None:
        if summary := runs.summary_of(run):
            self._analyse(run, summary)

    def _analyse(self, run: Run, summary: Summary) -> None:
        if RunAnalysis.objects.filter(run=run).exists():
            return
        frozen = runs.frozen_of(run)
        cover = _cover(run, summary)
        estimates = run_estimates(frozen, cover, runs.results(run))
        files = run_bundle_files(cover, runs.document_of(run), runs.results(run), run_results(frozen, cover, estimates))
        run_bundles.store(run, jsontext.encode(estimates).decode(), files)

    def results(self, run: Run) -> Results | None:
        stored = RunAnalysis.objects.filter(run=run).values_list("figures_json", flat=True).first()
        if stored is None:
            return None
        estimates = jsontext.convert(release_0_2.as_todays_estimates(jsontext.decode(stored, dict)), Estimates)
        return run_results(runs.frozen_of(run), _cover(run, runs.summary_of(run)), estimates)

    def bundle(self, run: Run, person: User | None) -> Iterable[bytes] | None:
        pieces = run_bundles.pieces(run)
        if pieces is not None:
            log.record(actor=person, action="bundle exported", subject=run)
        return pieces

    def sample_notes(self, run: Run) -> dict[str, SampleNote]:
        return sample_notes(runs.frozen_of(run))

    def groups(self, run: Run) -> Sequence[Group]:
        return self.task.groups(runs.frozen_of(run).dataset)

    def describe(self, run: Run, trial: RunTrial) -> dict[str, str]:
        return self.task.describe(_samples(self.task, run, run.frozen_hash)[trial.sample_number])


def _cover(run: Run, summary: Summary | None) -> RunCover:
    product = jsontext.convert(run.product, Product)
    memories = summary.memories if summary else []
    return RunCover(
        format="revbench-run-bundle",
        version=1,
        id=run.uuid,
        frozen_hash=run.frozen_hash,
        product=product,
        cautions=runs.cautions(run, summary),
        amendments=runs.amendments(run),
        memories=memories,
        flags=runs.flags(run, summary),
    )


def _as_text(turns: Sequence[Turn]) -> str:
    return "\n".join(turn.line for turn in turns)


def _with_stand_in(prompt: Prompt, source: str, cap: int) -> Prompt:
    """A memory's evidence is stood in for by as much of the source as the cap allows."""
    from trials.core.memory.methods.splitting import first_words  # `regex` stays out of start-up.

    return replace(prompt, evidence=[first_words(source, cap)]) if cap and source else prompt


@lru_cache(maxsize=8)
def _samples(task: SelfContainedTask[Any, Any], run: Run, frozen_hash: str) -> Sequence[Sample[Any, Any]]:
    return task.samples_to_run(runs.frozen_of(run))
