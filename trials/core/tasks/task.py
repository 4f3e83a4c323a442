"""The `Task` interface, with its samples and metrics. The runner, reports and run pages know no more of a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.formats.tables import listed
from trials.core.memory.interface import Question, Turn
from trials.core.memory.packet import Packet
from trials.core.memory.search import Search
from trials.core.runs.frozen import Frozen, Prompt, Prompts
from trials.core.runs.packet_builder import Reading, Space
from trials.core.runs.protocol import RunProtocol, chosen
from trials.core.runs.trace import Grade, Trace

Public = TypeVar("Public")
Sealed = TypeVar("Sealed")
LEVEL = "level"
REPEATS_LIMIT = "Repeats ask the same cases again. They are not new scenarios."


class Metric(NamedTuple):
    """A value from 0 to 1 for each trial, whose mean is reported with an interval."""

    name: str
    # The plain name. A plural or a mass noun, so that it reads well both in a sentence and over a column.
    title: str
    # Computes the metric from a trial's grade, or returns None if it does not apply. Unset if a grade is not enough.
    value: Callable[[Grade], float | None] | None = None
    # Arms are ranked by it, and `compare` tests it.
    ranks: bool = False
    # It measures a packet alone, so it can fall while every answer fails anyway. A check for regressions tests it too.
    of_evidence: bool = False
    # Its table is in the body of a report, and not in the appendix.
    leads: bool = False
    # Printed under its table.
    note: str = ""
    # The expected score of random guessing.
    chance: float | None = None
    # One trial can score between 0 and 1, so there is no count of successes.
    is_fraction: bool = False
    lower_is_better: bool = False
    # It is a rate of one kind of wrong answer, which a study computes from the answers and reports apart.
    is_error: bool = False
    # It is also estimated for each category of samples.
    by_category: bool = False
    # Set for a metric of pairs: a pair scores 1 if both its samples score 1 on the metric named here.
    both_score: str = ""
    # Set for a metric that counts every source a memory claims. It names the metric that counts those within the cap.
    claim_on: str = ""


class Causes(NamedTuple):
    """How a task explains its failures."""

    # Plain names, in the order in which a report lists them.
    titles: Mapping[str, str]
    # Takes a grade and its trace's `absence`. Returns a cause for each part of the answer that failed.
    of: Callable[[Grade, str], Sequence[str]]
    # The name of one part of an answer, and the number of parts in a trial.
    unit: str = "answer"
    per_trial: int = 1


def cause_of_failure(grade: Grade, absence: str) -> list[str]:
    """Return why a trial failed, in terms that fit any task. This is the default `Causes.of`."""
    if grade.success or (grade.draft_grade == "ungraded" and not absence):
        return []
    return [absence or ("format" if grade.draft_grade == "malformed" else "wrong")]


COMMON_CAUSES = Causes(
    {
        "wrong": "Wrong answer",
        "format": "Malformed answer",
        "withheld": "Withheld",
        "refused": "Refused",
        "error": "Call failed",
    },
    cause_of_failure,
)
SUCCESS = Metric("success", "Successes", lambda grade: int(grade.success), ranks=True, leads=True)


@dataclass(frozen=True)
class Metrics:
    """A task's table of metrics. Every column, rate, rank and gate in a report comes from it."""

    table: Sequence[Metric]
    # The name of the metric that says whether a trial succeeded.
    success: str = SUCCESS.name
    causes: Causes = COMMON_CAUSES
    # If true, every sample has equal weight in a mean. Otherwise every cluster has, whatever its size.
    pooled: bool = False

    def __iter__(self) -> Iterator[Metric]:
        return iter(self.table)

    def __getitem__(self, name: str) -> Metric:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Metric]:
        return {metric.name: metric for metric in self.table}

    @property
    def lead(self) -> str:
        """The name of the first metric besides success that has `leads` set, or ""."""
        return next((metric.name for metric in self.table if metric.leads and metric.name != self.success), "")

    def scores(self, grade: Grade) -> dict[str, float | None]:
        """Return a trial's score on each metric, for the table of trials."""
        return {metric.name: metric.value(grade) for metric in self.table if metric.value}


class Sample(msgspec.Struct, Generic[Public, Sealed], frozen=True):
    """One thing to answer. The prompt is made from `public` and `packet`. Only the scorer sees `sealed`."""

    id: str
    # Samples of one cluster are not independent, so intervals are taken over clusters.
    cluster: str
    public: Public
    sealed: Sealed
    # A run with a `limit` takes its samples from each category in turn.
    category: str = ""
    # If the task has `sources`: the name of the source that holds the answer, and the query for the memory.
    source: str = ""
    question: Question = Question("")
    # The memory's packet, which the store adds. It stays None under a condition that has no packets.
    packet: Packet | None = None
    # False if the memory never names the sources of its text.
    is_traced: bool = True


class Source(NamedTuple):
    """A text that a memory is given to read, such as a conversation."""

    # A hash of its turns.
    stamp: str
    turns: Callable[[], Sequence[Turn]]
    has_turns: bool
    words: int
    # The same text, for a memory that each trial searches itself. Only the recall modes have such a memory.
    searched: Sequence[Turn] = ()


class SampleInfo(NamedTuple):
    # The sample's columns in trials.csv.
    columns: dict[str, str | None]
    # The facts shown on a trial's page.
    facts: dict[str, str]
    # The public and sealed parts, as hashed to tell whether two runs had the same sample. Never change them.
    hashed: tuple[object, object]


class Group(msgspec.Struct, frozen=True):
    """Samples that get their own estimates, such as those of one category."""

    name: str
    samples: tuple[str, ...]
    # The group leaves out samples whose expected answers are disputed.
    without_disputed: bool = False
    # A caveat to show beside the group's estimates.
    note: str = ""


class Words(NamedTuple):
    """A task's terms for pages and reports. `sample` is also a trial's key in results.json."""

    # One sentence, for the page that starts a run.
    purpose: str
    sample: str
    condition: str
    cluster: str
    clusters: str
    # How a withheld answer scores.
    withholding: str = "A withheld answer or an error is no success."
    # The word for an unsuccessful answer.
    miss: str = "wrong"
    # A condition's key in results.json, if it is not `condition`.
    condition_key: str = ""
    # The word for a group of samples.
    category: str = "category"


class Caveats(NamedTuple):
    # What the task's results cannot show.
    limits: Sequence[str] = (REPEATS_LIMIT,)
    # What a reader of this run's report must know first.
    cautions: Sequence[str] = ()


class Task(ABC, Generic[Public, Sealed]):
    """A dataset's samples, a prompt for each, a score and its metrics. It keeps no state, and calls no service."""

    name: str
    words: Words
    protocol_type: type[RunProtocol]
    dataset_type: type[Any]
    prompts: Prompts
    metrics = Metrics([SUCCESS])
    # The values of a sample's column `LEVEL`, from the easiest up. Each is a group, unless `groups` gives others.
    levels: Sequence[str] = ()
    searches: Sequence[Search] = ("once",)
    # Increase this when any trace would get a different grade, and keep grading by `frozen.scorer_version`.
    scorer_version = 1
    # Returns a trial's answer as exported for an external judge. None if the task exports no such files.
    hypothesis: Callable[[Grade, Trace], str] | None = None

    def load(self, protocol: Any, folder: Path | None) -> Frozen:
        """Read and freeze the dataset that a protocol names. Only commands pass a `folder`, and may read files.

        Corpora and suites can be in the database, so the stores load those.
        """
        raise InputError(f"The {self.name} task has no dataset of its own.")

    def freeze(self, protocol: RunProtocol, dataset: Any, notices: Sequence[str] = ()) -> Frozen:
        if protocol.search not in (None, *self.searches):
            raise InputError.at("$.search", f"this {protocol.dataset_key} takes only {listed(self.searches)}.")
        return Frozen(protocol, self.prompts, dataset, self.scorer_version, self.name, tuple(notices))

    def samples(self, dataset: Any) -> Sequence[Sample[Public, Sealed]]:
        """Return the samples of a dataset that is frozen with the run. A corpus's samples come from its store."""
        return ()

    def sources(self, dataset: Any, transcripts: Callable[[str], Sequence[Turn]]) -> Mapping[str, Source]:
        """Return the texts that memories read, by name. `transcripts` loads a stored conversation by its hash."""
        return {}

    @abstractmethod
    def prompt(self, public: Public, packet: Packet | None) -> Prompt: ...

    @abstractmethod
    def score(self, sample: Sample[Public, Sealed], trace: Trace, frozen: Frozen) -> Grade:
        """Grade a trial. Every trace must get a grade, even one with no draft."""

    def load_scorer(self) -> None:
        """Import the scorer's slow dependencies now, before several threads try to at once."""
        return

    def describe(self, sample: Sample[Public, Sealed], dataset: Any) -> SampleInfo:
        columns: dict[str, str | None] = {self.words.cluster: sample.cluster, self.words.sample: sample.id}
        return SampleInfo(
            columns, {"Question": self.prompt(sample.public, None).question}, (sample.public, sample.sealed)
        )

    def groups(self, dataset: Any) -> Sequence[Group]:
        return ()

    def has_groups(self, dataset: Any) -> bool:
        return any(metric.by_category for metric in self.metrics)

    def caveats(self, protocol: RunProtocol) -> Caveats:
        return Caveats()


def prompt_of(task: Task[Any, Any], sample: Sample[Any, Any]) -> Prompt:
    prompt = task.prompt(sample.public, sample.packet)
    return prompt if sample.is_traced else replace(prompt, origins=None, claimed_origins=None)


def limit_counts(task: Task[Any, Any]) -> str:
    """Return what `limit` counts, as a plural noun: samples if the metrics are pooled, and otherwise clusters."""
    return f"{task.words.sample}s" if task.metrics.pooled else task.words.clusters


def limited(task: Task[Any, Any], samples: Sequence[Sample[Any, Any]], limit: int | None) -> Sequence[Sample[Any, Any]]:
    """Return the samples that a run with this `limit` takes, drawn from each category in turn."""
    if limit is None:
        return samples
    unit = attrgetter("id" if task.metrics.pooled else "cluster")
    categories: dict[str, list[str]] = {}
    for sample in samples:
        categories.setdefault(sample.category, []).append(unit(sample))
    units = chosen((categories[name] for name in sorted(categories)), limit)
    return [sample for sample in samples if unit(sample) in units]


def packet_key(stamp: str, question: Question) -> str:
    """Return the storage key of the packet for a question about the source whose hash is `stamp`."""
    return jsontext.digest([stamp, *filter(None, (question.text, question.date, question.time))])


def spaces_of(samples: Iterable[Sample[Any, Any]], sources: Mapping[str, Source]) -> list[Space]:
    """Return a space for each source that the samples ask about. A repeated question is asked once."""
    asked: dict[str, dict[str, Question]] = {}
    for sample in samples:
        if source := sources.get(sample.source):
            asked.setdefault(sample.source, {})[packet_key(source.stamp, sample.question)] = sample.question
    return [
        Space(list(questions), partial(Reading, sources[name].turns, list(questions.values())), sources[name].has_turns)
        for name, questions in asked.items()
    ]


def no_transcripts(stamp: str) -> Sequence[Turn]:
    """Stand in for `transcripts` when a caller of `Task.sources` loads no conversation."""
    raise LookupError(stamp)
