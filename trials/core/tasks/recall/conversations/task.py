"""The recall task on a suite of conversations, as the runner sees it."""

from collections.abc import Sequence
from typing import NamedTuple

from trials.core.formats import jsontext
from trials.core.formats.wrapping import unwrap
from trials.core.memory.history import moment_of
from trials.core.memory.interface import Question
from trials.core.runs.frozen import Frozen
from trials.core.runs.prompts import Prompt, object_schema, prompts_with
from trials.core.runs.protocol import RunProtocol
from trials.core.runs.results import Grade
from trials.core.runs.trace import Trace
from trials.core.tasks.recall.conversations import matching, scoring
from trials.core.tasks.recall.conversations.groups import groups_of
from trials.core.tasks.recall.conversations.notices import notices_of
from trials.core.tasks.recall.conversations.protocol import ConversationProtocol
from trials.core.tasks.recall.conversations.scoring import (
    Key,
)
from trials.core.tasks.recall.conversations.suite import ConversationSuite
from trials.core.tasks.task import REPEATS_LIMIT, Group, Sample, SelfContainedTask, Words

NO_JUDGE = (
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
    NO_JUDGE,
    "Token F1 and exact success compare words, so a right answer in other words scores low.",
    "Evidence recall counts a memory's sources, as far as the cap. It does not show that its words kept the fact.",
    "A model may have met a public benchmark in its training. The arm no_memory shows what it answers unaided.",
    REPEATS_LIMIT,
)
# What an outside judge is given for a null.
_ABSTAINING = "The conversation does not give the answer."


class Asked(NamedTuple):
    conversation: str
    # The hash of its turns.
    transcript: str
    question: Question
    # The rest are filled in from the condition's packet, and are as in `Trace`.
    evidence: Sequence[str] = ()
    origins: list[int] | None = None
    claimed_origins: list[int] | None = None
    packet_words: int | None = None


class ConversationTask(SelfContainedTask[Asked, Key]):
    name = "recall"
    variant = "conversations"
    purpose = "Compares memories on questions about long conversations, such as LoCoMo's and LongMemEval's."
    words = Words(
        sample="case",
        condition="arm",
        cluster="conversation",
        clusters="conversations",
        withholding="A clarify counts as abstaining. Any other withheld answer, and an error, scores 0.",
        miss="not exact",
        limited="cases",
        condition_key="mode",
    )
    protocol_type = ConversationProtocol
    dataset_type = ConversationSuite
    prompts = prompts_with(_INSTRUCTIONS, object_schema(answer={"type": ["string", "null"]}))
    metrics = scoring.METRICS
    has_hypotheses = True
    # The first took 3.10 for 3.1, and 1.5 for 15.
    scorer_version = 2

    def frozen(self, protocol: RunProtocol, dataset: ConversationSuite, notices: Sequence[str] = ()) -> Frozen:
        return super().frozen(protocol, dataset, [*notices_of(dataset), *notices])

    def samples(self, dataset: ConversationSuite) -> list[Sample[Asked, Key]]:
        hashes = dataset.hashes
        samples = []
        for case in dataset.cases:
            question = Question(case.question, date=case.date, time=case.time)
            asked = Asked(case.conversation, hashes[case.conversation], question)
            key = Key(case.expected, case.scoring, case.evidence, case.category, case.also_accepted)
            samples.append(Sample(case.id, case.cluster, asked, key))
        return samples

    def prompt(self, public: Asked) -> Prompt:
        question = public.question
        dated = f"\nThe question is asked on {moment_of(question.date, question.time)}." if question.date else ""
        return Prompt(
            question.text + dated,
            public.evidence,
            origins=public.origins,
            claimed_origins=public.claimed_origins,
            packet_words=public.packet_words,
        )

    def load_scorer(self) -> None:
        matching.stemmer()

    def score(self, sample: Sample[Asked, Key], trace: Trace, frozen: Frozen) -> Grade:
        draft = None if trace.refusal else trace.draft
        draft = unwrap(draft) if draft and frozen.protocol.unwrap else draft
        return scoring.grade(sample.sealed, trace, draft, is_first_scorer=frozen.scorer_version == 1)

    def identity(self, sample: Sample[Asked, Key]) -> object:
        key = sample.sealed
        return Sample(sample.id, sample.cluster, sample.public[:5], key if key.also_accepted else key[:4])

    def hypothesis(self, grade: Grade, trace: Trace) -> str:
        """A judge can read a draft that is not in the form asked for, so it gets that as it is."""
        if any(grade.metrics.values()):
            return _ABSTAINING
        as_drafted = trace.draft if trace.disposition == "answered" and grade.draft_grade == "malformed" else None
        return grade.score["answer"] or as_drafted or ""

    def groups(self, dataset: ConversationSuite) -> list[Group]:
        return groups_of(dataset)

    def category(self, sample: Sample[Asked, Key]) -> str:
        return sample.sealed.category or ""

    def limited_unit(self, sample: Sample[Asked, Key]) -> str:
        return sample.id

    def columns_of(self, sample: Sample[Asked, Key]) -> dict[str, str | None]:
        user = sample.public.conversation
        return {"case": sample.id, "user": user, "cluster": sample.cluster, "category": sample.sealed.category}

    def describe(self, sample: Sample[Asked, Key]) -> dict[str, str]:
        key = sample.sealed
        facts = {
            "Question": self.prompt(sample.public).question,
            "Conversation": sample.public.conversation,
            "Category": key.category,
            "Rubric" if key.scoring == "none" else "Expected": jsontext.pretty(key.expected),
            "Also accepted": ", ".join(map(jsontext.pretty, key.also_accepted)),
        }
        return {name: text for name, text in facts.items() if text}

    def cautions(self, protocol: RunProtocol) -> Sequence[str]:
        return [NO_JUDGE]

    def limits(self, protocol: RunProtocol) -> Sequence[str]:
        return _LIMITS
