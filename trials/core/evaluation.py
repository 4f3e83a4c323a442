"""`evaluate`: run a model function and memories over a corpus in this process, with no database or server."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from time import monotonic
from typing import Any

from msgspec import to_builtins

from trials.core.errors import InputError, quoted
from trials.core.formats import text
from trials.core.memory.arm import CEILING, Arm, ArmError, arm_faults, require_style, require_within_cap
from trials.core.memory.built_in import SAME_AT_EVERY_CAP, arm_named, check_new_name
from trials.core.memory.history import PublicHistory
from trials.core.memory.interface import Item, Memory, Question, Turn
from trials.core.memory.packet import DEFAULT_WORD_CAP, Packet
from trials.core.reports.table import (
    ArmNote,
    Heading,
    SampleNote,
    TrialTable,
    graded_row,
    trial_table,
    with_claims,
)
from trials.core.reports.tables import console_lines, summary_records, trial_records
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.outside_memory import OutsideMemory
from trials.core.runs.packet_builder import OutsideArm
from trials.core.runs.protocol import PARTIAL, after_a_name, chosen
from trials.core.tasks.revision.corpus import Corpus, History, by_thread
from trials.core.tasks.revision.metrics import grade_of
from trials.core.tasks.revision.scorer import score_answer
from trials.core.tasks.revision.sealed_packets import history_packets
from trials.core.tasks.revision.solver import why_unscorable
from trials.core.tasks.revision.task import RevisionTask, history_columns, prompts_for

Messages = list[dict[str, str]]
# Returns the answer to a history, given the packet that was shown.
Reader = Callable[[History, Packet], str]

_TASK = RevisionTask()


def build_prompt(public: PublicHistory, packet: Packet) -> Messages:
    """Return the chat messages that a run sends for one trial: the instructions, then the question and evidence."""
    prompt = _TASK.prompt(public, packet)
    return prompts_for(public.style).for_model(prompt.question, prompt.evidence)


class Evaluation:
    """`trials` and `summary` are the rows of trials.csv and summary.csv, as dicts. Print it for the ranked table."""

    def __init__(self, table: TrialTable) -> None:
        from trials.core.reports.estimator import results_of  # SciPy stays out of start-up.

        self._results = results_of(table)
        self.trials: list[dict[str, Any]] = list(trial_records(table))
        self.summary: list[dict[str, Any]] = list(summary_records(self._results))

    def __repr__(self) -> str:
        return "\n".join(console_lines(self._results))


def evaluate(
    corpus: Corpus,
    model: Callable[[Messages], str],
    *,
    arms: Sequence[str | Arm] = (),
    memories: Mapping[str, Memory] | None = None,
    word_cap: int | Sequence[int] = DEFAULT_WORD_CAP,
    repeats: int = 1,
    limit: int | None = None,
    name: str = "model",
    unwrap: bool = True,
) -> Evaluation:
    """Have a model read every scorable history of a corpus under each arm and cap.

    Args:
        corpus: From `load_corpus`.
        model: Takes the messages of `build_prompt`, and returns the text of its reply. What it raises is not caught.
        arms: Names of built-in arms, or your own `Arm`s.
        memories: Your own memories, by name. Each reads a history once for all caps.
        word_cap: One cap, or several.
        repeats: How often the model is asked each prompt.
        limit: How many families to read, chosen as `revbench run --limit` chooses them.
        name: What the rows call the model.
        unwrap: Remove one closed <think> block and one code fence from each reply before scoring it.
    """

    def ask(history: History, packet: Packet) -> str:
        reply = model(build_prompt(history.public, packet))
        if not isinstance(reply, str):
            raise InputError(f"The model must return the text of its reply, and returned {type(reply).__name__}.")
        return text.unwrap(reply) if unwrap else reply

    methods = [arm if isinstance(arm, Arm) else arm_named(arm) for arm in ([arms] if isinstance(arms, str) else arms)]
    caps = sorted({word_cap} if isinstance(word_cap, int) else set(word_cap))
    _validate(corpus, methods, memories or {}, [*(caps or [0]), repeats, 1 if limit is None else limit])
    for title, memory in (memories or {}).items():
        methods.append(OutsideArm(title, MemorySettings(retries=0), str, partial(_UserMemory, memory)))
    return Evaluation(read_corpus(corpus, ask, name, methods, caps, repeats, limit))


def read_corpus(
    corpus: Corpus,
    reader: Reader,
    name: str,
    arms: Sequence[Arm],
    caps: Sequence[int],
    repeats: int = 1,
    limit: int | None = None,
) -> TrialTable:
    """Have `reader` answer every scorable history under each arm and cap, and return the scored trials."""
    histories = scorable_histories(corpus, limit)
    notes = {
        arm.name: ArmNote(arm.label, arm.capped and arm.label != CEILING, arm.name in SAME_AT_EVERY_CAP) for arm in arms
    }
    rows = []
    trials = ((*shown, repeat) for shown in _packets(histories, arms, caps) for repeat in range(repeats))
    for history, arm, cap, packet, repeat in trials:
        started = monotonic()
        answer = reader(history, packet)
        seconds = monotonic() - started
        score = score_answer(history, packet, answer)
        grade = grade_of(to_builtins(score))
        place: dict[str, Any] = {"model": name, "arm": arm, "word_cap": cap, "sample": history.id, "repeat": repeat + 1}
        rows.append(graded_row(_TASK.metrics, grade, **place, packet_words=packet.words, seconds=round(seconds, 4)))
    # Fingerprints are left empty, since this table is never stored or compared.
    samples = {h.id: SampleNote(h.family, "", history_columns(h.family, h.pair, h.id, h.kind)) for h in histories}
    return trial_table(_heading(corpus, name, limit), notes, samples, with_claims(rows, _TASK.metrics))


def scorable_histories(corpus: Corpus, limit: int | None = None) -> list[History]:
    families = chosen([(history.family for history in corpus.histories)], limit)
    histories = [history for history in corpus.histories if history.family in families and not why_unscorable(history)]
    if not histories:
        raise InputError(f"The corpus {quoted(corpus.name)} has no scorable history. See its checks.")
    return histories


def _validate(corpus: Corpus, arms: Sequence[Arm], memories: Mapping[str, Memory], counts: Sequence[int]) -> None:
    names = [*(arm.name for arm in arms), *memories]
    if not names:
        raise InputError("Give arms, memories or both.")
    if faults := list(arm_faults(names)):
        raise InputError("The arms were refused.", faults)
    if not all(isinstance(count, int) and count >= 1 for count in counts):
        raise InputError("word_cap, repeats and limit must be whole numbers of 1 or more.")
    for arm in arms:
        require_style(arm, corpus.style)
    for name in memories:
        check_new_name(name)


def _heading(corpus: Corpus, name: str, limit: int | None) -> Heading:
    flags = [] if limit is None else [PARTIAL]
    dataset = f"{corpus.name}, status {corpus.status}"
    source = f"Read by {name}{after_a_name(flags)}. Corpus {dataset}."
    return Heading(task=_TASK.name, dataset=dataset, scorer_version=_TASK.scorer_version, flags=flags, source=source)


def _packets(
    histories: Sequence[History], arms: Sequence[Arm], caps: Sequence[int]
) -> Iterator[tuple[History, str, int | None, Packet]]:
    """Yield each history, arm name, cap and packet, thread by thread. The cap is None if one packet serves all caps."""
    for on_one_thread, arm in product(by_thread(histories), arms):
        serves_all_caps = arm.name in SAME_AT_EVERY_CAP and len(caps) > 1
        try:
            by_cap = history_packets(arm, on_one_thread, caps[:1] if serves_all_caps else caps)
        except ArmError as error:
            raise InputError(str(error)) from None
        for cap, packets in by_cap.items():
            for history, packet in zip(on_one_thread, packets, strict=True):
                checked = require_within_cap(arm, packet, history.id, cap)
                yield history, arm.name, None if serves_all_caps else cap, checked


class _UserMemory(OutsideMemory):
    """A `Memory` that was passed to `evaluate`. It is called in the caller's thread, and its errors are not caught."""

    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self._memory = memory

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        self._memory.add(space, turns)

    def search(self, space: str, question: Question, word_cap: int) -> list[Item]:
        return list(self._memory.search(space, question, word_cap))

    def delete(self, space: str) -> None:
        self._memory.delete(space)
