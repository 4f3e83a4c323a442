"""The recall task, as the runner sees it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.formats.wrapping import unwrap
from trials.core.memory.history import Message
from trials.core.memory.interface import Turn
from trials.core.runs.frozen import Frozen
from trials.core.runs.prompts import Prompt, object_schema, prompts_with
from trials.core.runs.protocol import RunProtocol
from trials.core.runs.results import DraftGrade, Grade
from trials.core.runs.trace import Trace
from trials.core.tasks.metrics import SUCCESS, Metric, Metrics
from trials.core.tasks.recall.grading import grade_draft, succeeded
from trials.core.tasks.recall.protocol import BUILTIN_SUITE, RecallProtocol
from trials.core.tasks.recall.suite import Suite
from trials.core.tasks.recall.suite_files import load_suite
from trials.core.tasks.task import REPEATS_LIMIT, Sample, SelfContainedTask, Words

# No prompt shows a sample reply, because a weak model copies it.
_INSTRUCTIONS = (
    "Answer the question about the user's project from the evidence alone. "
    'Reply with one JSON object and nothing else. Its only key is "answer". '
    "Its value is the bare fact, copied exactly and not put in a sentence, or null if the evidence does not "
    "state it.\n"
)
_LIMITS = (
    REPEATS_LIMIT,
    "Modes without memory measure behaviour when context is missing.",
    "Sending a question to another user's bank does not test authorization.",
)
_BUILTIN_LIMIT = (
    "The built-in suite is small, synthetic and exploratory. It was written for this product, with nothing held out."
)
_LENIENT = "The grader was lenient, so an answer that differs only in typography or a number's form counts as right."
# Raise it when any search would find other passages.
_BUILTIN_MEMORY_VERSION = "2"


class Asked(NamedTuple):
    user: str
    question: str
    # Where the packet was made before the first trial.
    evidence: Sequence[str] = ()
    packet_words: int | None = None


class Expected(NamedTuple):
    # None where the user's source does not hold it.
    answer: str | None


class RecallTask(SelfContainedTask[Asked, Expected]):
    name = "recall"
    purpose = "Measures what a memory and a reviewer add to a model."
    words = Words(
        "case", "mode", "case", "cases", withholding="A clarify on a null case is both withheld and a success."
    )
    protocol_type = RecallProtocol
    dataset_type = Suite
    prompts = prompts_with(_INSTRUCTIONS, object_schema(answer={"type": ["string", "null"]}))
    metrics = Metrics(
        [
            SUCCESS,
            Metric("known_successes", "Known cases", lambda grade: grade.metrics.get("known")),
            Metric("null_successes", "Null cases", lambda grade: grade.metrics.get("null")),
        ]
    )
    # The first knew no near misses, and unwrapped only a <think> block that had its opening tag.
    # The second took 3.10 for 3.1.
    scorer_version = 3
    reviews_itself = True

    def load(self, protocol: RecallProtocol, folder: Path | None) -> Frozen:
        assert folder is not None
        notices: list[str] = []
        source = folder / protocol.source if protocol.source else None
        suite = load_suite(folder / protocol.suite, source, protocol.encoding, notices.append)
        # The content is frozen, so moving its file changes nothing.
        return self.frozen(replace(protocol, suite=suite.name, source=None), suite, notices)

    def samples(self, dataset: Suite) -> list[Sample[Asked, Expected]]:
        return [
            Sample(c.id, c.id, Asked(c.user, c.question), Expected(None if c.expected is None else str(c.expected)))
            for c in dataset.cases
        ]

    def sources(self, dataset: Suite) -> dict[str, list[Turn]]:
        """A user's whole source is one turn. A user with none still gets a space."""
        texts: dict[str, list[str]] = {user: [] for user in dataset.users}
        for source in dataset.sources:
            texts[source.user].append(source.text)
        return {user: [Turn("source", Message(type="chatter", text="\n\n".join(own)))] for user, own in texts.items()}

    def prompt(self, public: Asked) -> Prompt:
        return Prompt(public.question, public.evidence, source_owner=public.user, packet_words=public.packet_words)

    def score(self, sample: Sample[Asked, Expected], trace: Trace, frozen: Frozen) -> Grade:
        expected = sample.sealed.answer
        grade, near_miss = _grade_of(trace, sample, frozen)
        success = succeeded(trace, grade, expected)
        metrics = {"null" if expected is None else "known": int(success)}
        return Grade(success=success, draft_grade=grade, near_miss=near_miss, metrics=metrics)

    def identity(self, sample: Sample[Asked, Expected]) -> object:
        return Sample(sample.id, sample.cluster, sample.public[:3], sample.sealed)

    def category(self, sample: Sample[Asked, Expected]) -> str:
        return "unanswerable" if sample.sealed.answer is None else "answerable"

    def columns_of(self, sample: Sample[Asked, Expected]) -> dict[str, str | None]:
        # These two columns are filled only for conversations, whose files can then be joined with these.
        unscored = dict.fromkeys(("f1", "evidence_recall"))
        return {"case": sample.id, "user": sample.public.user, "category": self.category(sample), **unscored}

    def memory_versions(self, protocol: RunProtocol) -> dict[str, str]:
        memory = protocol.services().get("memory")
        return {"builtin": _BUILTIN_MEMORY_VERSION} if memory and memory.base_url is None else {}

    def cautions(self, protocol: RunProtocol) -> Sequence[str]:
        return [_LENIENT] if isinstance(protocol, RecallProtocol) and protocol.grader == "lenient" else []

    def describe(self, sample: Sample[Asked, Expected]) -> dict[str, str]:
        expected = jsontext.pretty(sample.sealed.answer)
        return {"Question": sample.public.question, "Asked by": sample.public.user, "Expected": expected}

    def limits(self, protocol: RunProtocol) -> Sequence[str]:
        return (_BUILTIN_LIMIT, *_LIMITS) if protocol.dataset_name == BUILTIN_SUITE else _LIMITS


def _grade_of(trace: Trace, sample: Sample[Asked, Expected], frozen: Frozen) -> tuple[DraftGrade | None, bool]:
    """The draft's grade, and whether it was a near miss."""
    protocol = frozen.protocol
    assert isinstance(protocol, RecallProtocol)
    if trace.draft is None or trace.refusal:
        return None, False
    is_first_scorer = frozen.scorer_version == 1
    draft = unwrap(trace.draft, needs_opening_tag=is_first_scorer) if protocol.unwrap else trace.draft
    expected = sample.sealed.answer
    grade = grade_draft(draft, expected, drops_any_zeros=frozen.scorer_version < 3)
    if grade == "near_miss" and frozen.scorer_version >= 3:
        own = (source.text for source in frozen.dataset.sources if source.user == sample.public.user)
        grade = grade_draft(draft, expected, "\n".join(own))
    if grade == "near_miss":
        return "right" if protocol.grader == "lenient" else "wrong", not is_first_scorer
    return grade, False
