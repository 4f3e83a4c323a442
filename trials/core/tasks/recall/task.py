"""The recall task, as the runner sees it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.formats.text import unwrap
from trials.core.memory.history import Message
from trials.core.memory.interface import Question, Turn
from trials.core.memory.packet import Packet
from trials.core.runs.frozen import Frozen, Prompt, object_schema, prompts_with
from trials.core.runs.protocol import RunProtocol
from trials.core.runs.trace import DraftGrade, Grade, Trace
from trials.core.tasks.recall.grading import grade_draft, succeeded
from trials.core.tasks.recall.protocol import BUILTIN_SUITE, RecallProtocol
from trials.core.tasks.recall.suite import Suite, turns_from
from trials.core.tasks.task import (
    REPEATS_LIMIT,
    SUCCESS,
    Caveats,
    Metric,
    Metrics,
    Sample,
    SampleInfo,
    Source,
    Task,
    Words,
)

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
# Increment it when any search would find other passages.
_BUILTIN_MEMORY_VERSION = "2"


class Asked(NamedTuple):
    user: str
    question: str


class Expected(NamedTuple):
    # None if the user's source does not hold the answer.
    answer: str | None


class RecallTask(Task[Asked, Expected]):
    name = "recall"
    words = Words(
        "Measures what a memory and a reviewer add to a model.",
        "case",
        "mode",
        "case",
        "cases",
        withholding="A clarify on a null case is both withheld and a success.",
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
    # Version 1 had no near misses, and unwrapped only a <think> block that had its opening tag.
    # Version 2 accepted 3.10 for 3.1.
    scorer_version = 3

    def freeze(self, protocol: RunProtocol, dataset: Suite, notices: Sequence[str] = ()) -> Frozen:
        memory = protocol.services().get("memory")
        versions = {"builtin": _BUILTIN_MEMORY_VERSION} if memory and memory.base_url is None else {}
        return replace(super().freeze(protocol, dataset, notices), memory_versions=versions)

    def samples(self, dataset: Suite) -> list[Sample[Asked, Expected]]:
        return [
            Sample(
                id=case.id,
                cluster=case.id,
                public=Asked(case.user, case.question),
                sealed=Expected(None if case.expected is None else str(case.expected)),
                category="unanswerable" if case.expected is None else "answerable",
                source=case.user,
                question=Question(case.question),
            )
            for case in dataset.cases
        ]

    def sources(self, dataset: Suite, transcripts: Callable[[str], Sequence[Turn]]) -> dict[str, Source]:
        """Return the sources by user. A user with no text gets an empty one."""
        texts: dict[str, list[str]] = {user: [] for user in dataset.users}
        for source in dataset.sources:
            texts[source.user].append(source.text)
        return {user: _source_of(user, "\n\n".join(own)) for user, own in texts.items()}

    def prompt(self, public: Asked, packet: Packet | None) -> Prompt:
        if packet is None:
            return Prompt(public.question, source_owner=public.user)
        return Prompt(public.question, packet.lines(), source_owner=public.user, packet_words=packet.words)

    def score(self, sample: Sample[Asked, Expected], trace: Trace, frozen: Frozen) -> Grade:
        expected = sample.sealed.answer
        grade, near_miss = _grade_of(trace, sample, frozen)
        success = succeeded(trace, grade, expected)
        metrics = {"null" if expected is None else "known": int(success)}
        return Grade(success=success, draft_grade=grade, near_miss=near_miss, metrics=metrics)

    def describe(self, sample: Sample[Asked, Expected], dataset: Suite) -> SampleInfo:
        user, question = sample.public
        # Only conversations fill the last two columns. They are here so that the two tasks' files can be joined.
        columns = {"case": sample.id, "user": user, "category": sample.category, "f1": None, "evidence_recall": None}
        facts = {"Question": question, "Asked by": user, "Expected": jsontext.pretty(sample.sealed.answer)}
        return SampleInfo(columns, facts, ((user, question, ()), sample.sealed))

    def caveats(self, protocol: RunProtocol) -> Caveats:
        is_lenient = isinstance(protocol, RecallProtocol) and protocol.grader == "lenient"
        limits = (_BUILTIN_LIMIT, *_LIMITS) if protocol.dataset_name == BUILTIN_SUITE else _LIMITS
        return Caveats(limits, [_LENIENT] if is_lenient else [])


def _source_of(user: str, text: str) -> Source:
    turns = turns_from(user, text)
    whole = [Turn("source", Message(type="chatter", text=text))]
    return Source(jsontext.digest([user, turns]), lambda: turns, bool(turns), len(text.split()), whole)


def _grade_of(trace: Trace, sample: Sample[Asked, Expected], frozen: Frozen) -> tuple[DraftGrade | None, bool]:
    """Return the draft's grade, and whether it was a near miss."""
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
