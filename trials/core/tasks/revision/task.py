"""The revision task and its protocol, as the runner sees them."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Annotated

import msgspec
from msgspec.structs import replace

from trials.core.errors import Fault, InputError
from trials.core.formats.text import unwrap
from trials.core.memory.arm import arm_faults
from trials.core.memory.built_in import BUILT_IN
from trials.core.memory.history import PublicHistory, Style
from trials.core.memory.packet import DEFAULT_WORD_CAP, MAX_WORD_CAP, Packet
from trials.core.memory.search import AGENT, DEFAULT_SEARCH, SEARCHES
from trials.core.runs.frozen import Frozen, Prompt, Prompts, object_schema, prompts_with
from trials.core.runs.protocol import Condition, RunProtocol
from trials.core.runs.trace import DraftGrade, Grade, Trace
from trials.core.stats.values import Gate, gate_faults
from trials.core.tasks.revision.answer import ACTIONS
from trials.core.tasks.revision.corpus import LEVELS, History, Level
from trials.core.tasks.revision.instructions import LIMITS, PRIVATE_CHAT, instructions_text, with_the_question
from trials.core.tasks.revision.metrics import ERROR_MEANINGS, GATE_METRICS, METRICS
from trials.core.tasks.revision.scorer import OUTCOMES, SCORER_VERSION, recipe, scorer_of
from trials.core.tasks.task import LEVEL, REPEATS_LIMIT, Caveats, Sample, SampleInfo, Task, Words

NO_ANSWER = {
    "withheld": "The reviewer withheld the answer.",
    "refused": "The model refused, or its provider's filter stopped it.",
    "error": "A call failed, so there is no answer.",
}

_PRIVATE = (
    "The corpus holds private chat, which goes to this run's model and memories. The bundle and the traces "
    "are written only if you ask to include private text."
)
_IDS = {"type": "array", "items": {"type": "string"}}
_DECISION = object_schema(
    decision_id={"type": "string"},
    action={"type": "string", "enum": list(ACTIONS)},
    selected_option_id={"type": ["string", "null"]},
    decisive_premise_ids=_IDS,
    unresolved_premise_ids=_IDS,
    evidence_ids=_IDS,
)
_ID_KEYS = tuple(key for key in _DECISION["properties"] if key != "action")
_ANSWER = object_schema(decisions={"type": "array", "items": _DECISION, "minItems": 2, "maxItems": 2})


class RevisionProtocol(RunProtocol, frozen=True, kw_only=True):
    dataset_key = "corpus"

    corpus: str = ""
    arms: Annotated[tuple[str, ...], msgspec.Meta(max_length=50)] = ()
    word_cap: Annotated[int, msgspec.Meta(ge=1, le=MAX_WORD_CAP)] = DEFAULT_WORD_CAP
    gates: Annotated[tuple[Gate, ...], msgspec.Meta(max_length=50)] = ()

    def conditions(self) -> list[Condition]:
        return [Condition(arm, self.model, arm, self.word_cap, self.reviewer) for arm in self.arms]

    def faults(self) -> Iterator[Fault]:
        yield from (Fault(key, "a revision run needs it.") for key in ("corpus", "arms") if not getattr(self, key))
        yield from arm_faults(self.arms)
        yield from gate_faults(self.gates, self.arms, GATE_METRICS, ERROR_MEANINGS)


class CorpusStamp(msgspec.Struct):
    """What a run freezes in place of its corpus, which is too large to copy for each run, and holds the keys."""

    name: str
    status: str
    content_hash: str
    # The versions of the built-in arms.
    recipe: str = ""
    style: Style = "labelled"

    def __post_init__(self) -> None:
        # `recipe` starts with the scorer's version, which a run freezes separately.
        self.recipe = re.sub(r"^scorer=\d+ ?", "", self.recipe)


def prompts_for(style: Style) -> Prompts:
    return prompts_with(f"{instructions_text(style)}\n\n", _ANSWER, id_keys=_ID_KEYS)


class RevisionTask(Task[PublicHistory, History]):
    name = "revision"
    words = Words(
        purpose="The model reads every history under each arm, and its answers can be audited like a person's.",
        sample="history",
        condition="arm",
        cluster="family",
        clusters="families",
        category=LEVEL,
        withholding="A success is a fully right answer. A withheld answer, a refusal or an error scores 0.",
    )
    protocol_type = RevisionProtocol
    dataset_type = CorpusStamp
    prompts = prompts_for("labelled")
    metrics = METRICS
    levels = tuple(LEVELS)
    searches = SEARCHES
    scorer_version = SCORER_VERSION

    def freeze(self, protocol: RunProtocol, dataset: CorpusStamp, notices: Sequence[str] = ()) -> Frozen:
        versions = recipe(BUILT_IN[name] for name in protocol.condition_names if name in BUILT_IN)
        assert isinstance(protocol, RevisionProtocol)
        if protocol.search == AGENT and dataset.style != "thread":
            raise InputError.at("$.search", "a model searches for itself on threads, and this corpus is labelled.")
        protocol = replace(protocol, search=protocol.search or DEFAULT_SEARCH[dataset.style])
        if dataset.status == PRIVATE_CHAT:
            notices = list(dict.fromkeys([*notices, _PRIVATE]))
        frozen = super().freeze(protocol, replace(dataset, recipe=versions), notices)
        return replace(frozen, prompts=prompts_for(dataset.style))

    def prompt(self, history: PublicHistory, packet: Packet | None) -> Prompt:
        assert packet is not None
        # A person sees the decisions' ids and the cutoff on the page, whatever the question says.
        asked = "; ".join(f"{decision.id} for {decision.project}" for decision in history.decisions)
        question = f"{history.question}\nThe cutoff is {history.cutoff_as_shown}. The decisions are {asked}."
        return Prompt(
            "\n".join([question, *with_the_question(history, packet)]),
            packet.lines(),
            choices=_choices(history, packet),
            packet_words=packet.words,
        )

    def score(self, sample: Sample[PublicHistory, History], trace: Trace, frozen: Frozen) -> Grade:
        assert sample.packet is not None
        scorer = scorer_of(frozen.scorer_version)(sample.sealed, sample.packet)
        score = scorer.score_text(answer_in(trace, frozen.protocol))
        grade: DraftGrade = "malformed" if score.format_error else "right" if score.primary else "wrong"
        if trace.absence:
            score = replace(scorer.score_text(""), format_error=NO_ANSWER[trace.absence])
        return Grade(
            success=bool(score.primary),
            draft_grade=None if trace.draft is None or trace.refusal else grade,
            metrics={name: value for name in OUTCOMES[1:] if (value := getattr(score, name)) is not None},
            score=msgspec.to_builtins(score),
        )

    def describe(self, sample: Sample[PublicHistory, History], dataset: CorpusStamp) -> SampleInfo:
        history = sample.sealed
        return SampleInfo(columns_of(history), {}, (history.public, history.sealed))

    def has_groups(self, dataset: CorpusStamp) -> bool:
        return dataset.style == "thread"

    def caveats(self, protocol: RunProtocol) -> Caveats:
        return Caveats((*LIMITS, REPEATS_LIMIT))


def _choices(history: PublicHistory, packet: Packet) -> dict[str, Collection[str]]:
    """Return the ids that the prompt offers for each field of an answer."""
    premises = packet.premises
    return {
        "decision_id": [decision.id for decision in history.decisions],
        "selected_option_id": packet.options,
        "decisive_premise_ids": premises,
        "unresolved_premise_ids": premises,
        "evidence_ids": packet.record_ids,
    }


def history_columns(
    family: str, pair: str | None, name: str, kind: str | None, level: Level | None = None
) -> dict[str, str | None]:
    """Return a history's columns in trials.csv. Only one on a thread has a level."""
    columns = {"family": family, "pair": pair or None, "history": name, "kind": kind or None}
    return columns | {LEVEL: level} if level else columns


def columns_of(history: History) -> dict[str, str | None]:
    level = history.level if history.public.style == "thread" else None
    return history_columns(history.family, history.pair, history.id, history.kind, level)


def answer_in(trace: Trace, protocol: RunProtocol) -> str:
    return unwrap(trace.draft or "") if protocol.unwrap else trace.draft or ""
