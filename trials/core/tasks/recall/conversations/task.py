"""The recall task on a suite of conversations, and its protocol."""

from collections.abc import Callable, Sequence
from functools import partial

from trials.core.formats import jsontext
from trials.core.formats.text import unwrap
from trials.core.memory.built_in import public_arms
from trials.core.memory.history import moment_of
from trials.core.memory.interface import Question, Turn
from trials.core.memory.methods.arms import Bm25, NoMemory
from trials.core.memory.packet import Packet
from trials.core.memory.search import AGENT
from trials.core.runs.frozen import Frozen, Prompt, object_schema, prompts_with
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.protocol import RunProtocol
from trials.core.runs.trace import Grade, Trace
from trials.core.tasks.recall.conversations import scoring
from trials.core.tasks.recall.conversations.scoring import Key
from trials.core.tasks.recall.conversations.suite import ConversationSuite, groups_of, notices_of
from trials.core.tasks.recall.protocol import RecallProtocol
from trials.core.tasks.task import REPEATS_LIMIT, Caveats, Group, Sample, SampleInfo, Source, Task, Words

DEFAULT_WORD_CAP = 2048
# The arms that need no labels.
BUILT_IN_ARMS = (*public_arms("thread"), "dense")

_NO_JUDGE = (
    "No model judges the answers. These are not the figures of LongMemEval's official judge, nor of any other, and "
    "cannot be set beside those."
)

# No prompt shows a sample reply, because a weak model copies it.
_INSTRUCTIONS = (
    "Answer the question about a long conversation from the evidence alone. A line of evidence may start with the "
    "date on which it was said, and its speaker. Work out a time such as last week from that date. "
    'Reply with one JSON object and nothing else. Its only key is "answer". '
    "Its value is a short answer of a few words, not put in a sentence, or null if the evidence does not give one. "
    "Put commas between several things. Write a date as its day, the name of its month and its year.\n"
)
_LIMITS = (
    _NO_JUDGE,
    "Token F1 and exact success compare words, so a right answer in other words scores low.",
    "Evidence recall counts a memory's sources, as far as the cap. It does not show that its words kept the fact.",
    "A model may have met a public benchmark in its training. The arm no_memory shows what it answers unaided.",
    REPEATS_LIMIT,
)
# What an outside judge is given in place of a null answer.
_ABSTAINING = "The conversation does not give the answer."


class ConversationProtocol(RecallProtocol, frozen=True, kw_only=True):
    # A recall protocol whose suite holds conversations. Every packet is made before the first trial.
    searched_kinds = ("builtin",)
    built_in_arms = {name: None if name == NoMemory.name else name for name in BUILT_IN_ARMS}

    @property
    def cap(self) -> int:
        return self.word_cap or DEFAULT_WORD_CAP

    def memory_of_the_modes(self) -> str | MemorySettings:
        return Bm25.name if self.memory.kind == "builtin" else super().memory_of_the_modes()


def _hypothesis(grade: Grade, trace: Trace) -> str:
    """Return the answer for an outside judge. A malformed draft is passed on as it is, since a judge can read it."""
    if any(grade.metrics.values()):
        return _ABSTAINING
    as_drafted = trace.draft if trace.disposition == "answered" and grade.draft_grade == "malformed" else None
    return grade.score["answer"] or as_drafted or ""


class ConversationTask(Task[Question, Key]):
    name = "conversations"
    words = Words(
        purpose="Compares memories on questions about long conversations, such as LoCoMo's and LongMemEval's.",
        sample="case",
        condition="arm",
        cluster="conversation",
        clusters="conversations",
        withholding="A clarify counts as abstaining. Any other withheld answer, and an error, scores 0.",
        miss="not exact",
        condition_key="mode",
    )
    protocol_type = ConversationProtocol
    dataset_type = ConversationSuite
    prompts = prompts_with(_INSTRUCTIONS, object_schema(answer={"type": ["string", "null"]}))
    metrics = scoring.METRICS
    searches = ("once", AGENT)
    hypothesis = staticmethod(_hypothesis)
    # Version 1 accepted 3.10 for 3.1, and 1.5 for 15.
    scorer_version = 2

    def freeze(self, protocol: RunProtocol, dataset: ConversationSuite, notices: Sequence[str] = ()) -> Frozen:
        return super().freeze(protocol, dataset, [*notices_of(dataset), *notices])

    def samples(self, dataset: ConversationSuite) -> list[Sample[Question, Key]]:
        hashes = dataset.hashes
        samples = []
        for case in dataset.cases:
            question = Question(case.question, date=case.date, time=case.time)
            key = Key(case.conversation, case.expected, case.scoring, case.evidence, case.category, case.also_accepted)
            samples.append(
                Sample(case.id, case.cluster, question, key, case.category or "", hashes[case.conversation], question)
            )
        return samples

    def sources(self, dataset: ConversationSuite, transcripts: Callable[[str], Sequence[Turn]]) -> dict[str, Source]:
        """Return the conversations by the hash of their turns, so that identical ones are ingested once."""
        return {
            one.hash: Source(one.hash, partial(transcripts, one.hash), bool(one.turns), one.words)
            for one in dataset.conversations
        }

    def prompt(self, public: Question, packet: Packet | None) -> Prompt:
        dated = f"\nThe question is asked on {moment_of(public.date, public.time)}." if public.date else ""
        if packet is None:
            return Prompt(public.text + dated, origins=[])
        return Prompt(
            public.text + dated,
            packet.lines(),
            origins=packet.counted_origins,
            claimed_origins=packet.origins if packet.counted else None,
            packet_words=packet.words,
        )

    def load_scorer(self) -> None:
        scoring.stemmer()

    def score(self, sample: Sample[Question, Key], trace: Trace, frozen: Frozen) -> Grade:
        draft = None if trace.refusal else trace.draft
        draft = unwrap(draft) if draft and frozen.protocol.unwrap else draft
        return scoring.grade(sample.sealed, trace, draft, is_first_scorer=frozen.scorer_version == 1)

    def describe(self, sample: Sample[Question, Key], dataset: ConversationSuite) -> SampleInfo:
        key = sample.sealed
        columns = {"case": sample.id, "user": key.conversation, "cluster": sample.cluster, "category": key.category}
        if dataset.errata:
            columns["disputed"] = "true" if sample.id in dataset.errata.disputed else "false"
        facts = {
            "Question": self.prompt(sample.public, None).question,
            "Conversation": key.conversation,
            "Category": key.category,
            "Rubric" if key.scoring == "none" else "Expected": jsontext.pretty(key.expected),
            "Also accepted": ", ".join(map(jsontext.pretty, key.also_accepted)),
        }
        hashed = (key.conversation, sample.source, sample.public, (), None), key[1:] if key.also_accepted else key[1:5]
        return SampleInfo(columns, {name: text for name, text in facts.items() if text}, hashed)

    def caveats(self, protocol: RunProtocol) -> Caveats:
        return Caveats(_LIMITS, [_NO_JUDGE])

    def groups(self, dataset: ConversationSuite) -> list[Group]:
        return groups_of(dataset)
