"""`evaluate` and `explain`: test memories on a corpus in this process, with a model function or with none."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, product
from pathlib import Path
from time import monotonic
from typing import Any, Literal, NamedTuple

from msgspec import to_builtins
from msgspec.structs import replace

from trials.core.errors import InputError, quoted
from trials.core.formats import text
from trials.core.memory.arm import (
    CEILING,
    Arm,
    ArmError,
    require_distinct,
    require_style,
    require_within_cap,
)
from trials.core.memory.built_in import SAME_AT_EVERY_CAP, USUAL, arm_named, check_new_name
from trials.core.memory.effort import Built, MemoryStats, memory_stats
from trials.core.memory.history import PublicHistory, Style
from trials.core.memory.interface import Item, Memory, Question, Turn
from trials.core.memory.packet import DEFAULT_WORD_CAP, Packet
from trials.core.memory.search import DEFAULT_SEARCH, Search, require_search
from trials.core.reports.explanation import Casebook, Explanation, casebook_in
from trials.core.reports.findings import ORACLE, WORDING_UNTESTED, warnings_about
from trials.core.reports.table import (
    ArmNote,
    Heading,
    SampleNote,
    TrialTable,
    graded_row,
    trial_table,
    with_claims,
)
from trials.core.reports.tables import console_lines
from trials.core.reports.tidy import summary_records, trial_records
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.outside_memory import OutsideMemory
from trials.core.runs.packet_builder import OutsideArm
from trials.core.runs.protocol import PARTIAL, after_a_name, chosen
from trials.core.tasks.revision.corpus import Corpus, History, by_thread
from trials.core.tasks.revision.instructions import KEYS_ARE_PUBLIC, LIMITS, PUBLIC_KEYS
from trials.core.tasks.revision.metrics import EVIDENCE_SHARE, METRICS, grade_of
from trials.core.tasks.revision.reference import load_corpus
from trials.core.tasks.revision.scorer import SCORER_VERSION, scorer_of
from trials.core.tasks.revision.sealed_packets import history_packets
from trials.core.tasks.revision.solver import why_unscorable
from trials.core.tasks.revision.task import RevisionTask, columns_of, prompts_for

Messages = list[dict[str, str]]

_TASK = RevisionTask()
_USUAL_CAP = text.Unstated(DEFAULT_WORD_CAP)


class Reader(NamedTuple):
    name: str
    # Returns the answer to a history, given the packet that was shown.
    answer: Callable[[PublicHistory, Packet], str]


def build_prompt(public: PublicHistory, packet: Packet) -> Messages:
    """Return the chat messages that a run sends for one trial: the instructions, then the question and evidence."""
    prompt = _TASK.prompt(public, packet)
    return prompts_for(public.style).for_model(prompt.question, prompt.evidence)


class Evaluation:
    """`trials` and `summary` are the rows of trials.csv and summary.csv, as dicts. Print it for the ranked table."""

    def __init__(self, table: TrialTable, casebook: Casebook, memories: Mapping[int | None, list[MemoryStats]]) -> None:
        from trials.core.reports.estimator import results_of  # SciPy stays out of start-up.

        self.table = table
        self.casebook = casebook
        self.results = results_of(table)
        shortfalls = {(one.arm, one.word_cap): one.shortfall for one in casebook.shortfalls()}
        for part in self.results.parts:
            part.memories = memories.get(part.word_cap, ())
            for arm in part.estimates.conditions:
                arm.shortfall = shortfalls.get((arm.condition, part.word_cap)) or shortfalls[arm.condition, None]
        self.trials: list[dict[str, Any]] = list(trial_records(table))
        self.summary: list[dict[str, Any]] = list(summary_records(self.results))

    def __repr__(self) -> str:
        is_of_packets = self.results.models == [ORACLE]
        metrics = [METRICS[METRICS.success], METRICS[EVIDENCE_SHARE]] if is_of_packets else []
        return "\n".join(console_lines(self.results, metrics))


def evaluate(
    corpus: Corpus | str | os.PathLike[str],
    model: Callable[[Messages], str] | Literal["oracle"],
    *,
    arms: Sequence[str | Arm] = (),
    memories: Mapping[str, Memory] | None = None,
    word_cap: int | Sequence[int] = _USUAL_CAP,
    repeats: int = 1,
    limit: int | None = None,
    name: str = "model",
    unwrap: bool = True,
    search: Search | None = None,
) -> Evaluation:
    """Have a model, or the oracle, read every scorable history of a corpus under each arm and cap.

    Args:
        corpus: From `load_corpus`, or what that takes, such as "threads-s".
        model: Takes the messages of `build_prompt`, and returns the text of its reply. What it raises is not caught.
            "oracle" is a perfect reader of the messages behind each packet, as in `revbench retrieval`.
        arms: Names of built-in arms, or your own `Arm`s.
        memories: Your own memories, by name. Each reads a history once for all caps.
        word_cap: One cap, or several. By default 512, or 2,048 for the oracle on threads.
        repeats: How often the model is asked each prompt.
        limit: How many families to read, chosen as `revbench run --limit` chooses them.
        name: What the rows call a model.
        unwrap: Remove one closed <think> block and one code fence from each reply before scoring it.
        search: "once" or "checklist". By default, the checklist on threads.
    """
    corpus = corpus if isinstance(corpus, Corpus) else load_corpus(corpus)
    if model == ORACLE:
        reader = None
    elif callable(model):
        reader = Reader(name, partial(_ask, model, unwrap))
    else:
        raise InputError(f'The model must be a function, or "{ORACLE}".')
    if word_cap is _USUAL_CAP:
        word_cap = DEFAULT_WORD_CAP if reader else USUAL[corpus.style].word_cap
    given = [arms] if isinstance(arms, str) else arms
    methods = [arm if isinstance(arm, Arm) else arm_named(arm, corpus.style) for arm in given]
    for title, memory in (memories or {}).items():
        check_new_name(title)
        methods.append(OutsideArm(title, MemorySettings(retries=0), str, partial(_UserMemory, memory)))
    caps = sorted({word_cap} if isinstance(word_cap, int) else set(word_cap))
    _validate(methods, [*(caps or [0]), repeats, 1 if limit is None else limit])
    require_search(search)
    try:
        return read_corpus(corpus, methods, caps, reader=reader, search=search, repeats=repeats, limit=limit)
    except ArmError as error:
        raise InputError(str(error)) from None


def _ask(model: Callable[[Messages], str], unwrap: bool, public: PublicHistory, packet: Packet) -> str:
    reply = model(build_prompt(public, packet))
    if not isinstance(reply, str):
        raise InputError(f"The model must return the text of its reply, and returned {type(reply).__name__}.")
    return text.unwrap(reply) if unwrap else reply


def explain(
    results: Evaluation | str | os.PathLike[str], arm: str | None = None, history: str | None = None
) -> Explanation:
    """Say what to fix in a memory, as `revbench explain` does.

    Args:
        results: From `evaluate`, or a folder of results on a corpus, or a study's bundle.
        arm: The one arm to explain. By default, all.
        history: The id of one history, to see what became of each message that it needs.
    """
    casebook = results.casebook if isinstance(results, Evaluation) else casebook_in(Path(results))
    if casebook is None:
        raise InputError(f"{results} holds no finished results on a corpus.")
    return Explanation(casebook, arm, history)


def read_corpus(
    corpus: Corpus,
    arms: Sequence[Arm],
    caps: Sequence[int],
    *,
    reader: Reader | None = None,
    search: Search | None = None,
    repeats: int = 1,
    limit: int | None = None,
    watch: Callable[[int, int], None] = lambda done, total: None,
) -> Evaluation:
    """Have `reader`, or else the oracle, answer every scorable history under each arm and cap.

    `watch` is called with the threads that are done, and their total. Raises `ArmError` if a memory fails.
    """
    for arm in arms:
        require_style(arm, corpus.style)
    arms = [arm.searching(search or DEFAULT_SEARCH[corpus.style]) for arm in arms]
    histories = scorable_histories(corpus, limit)
    model = reader.name if reader else ORACLE
    casebook = Casebook.empty()
    rows = []
    from_memories: dict[tuple[str, int | None], list[Built]] = {}
    for history, name, cap, built in _packets(histories, arms, caps, watch):
        packet = built.packet
        scorer = scorer_of(SCORER_VERSION)(history, packet)
        casebook.add(history, name, cap, packet, scorer)
        if built.effort:
            from_memories.setdefault((name, cap), []).append(built)
        for repeat in range(1, repeats + 1):
            started = monotonic()
            answer = reader.answer(history.public, packet) if reader else scorer.oracle_reply().as_text()
            seconds = round(monotonic() - started, 4) if reader else None
            grade = grade_of(to_builtins(scorer.score_text(answer)))
            place: dict[str, Any] = {
                "model": model,
                "arm": name,
                "word_cap": cap,
                "sample": history.id,
                "repeat": repeat,
            }
            rows.append(graded_row(METRICS, grade, **place, packet_words=packet.words, seconds=seconds))
    memories: dict[int | None, list[MemoryStats]] = {}
    for (name, cap), own in from_memories.items():
        memories.setdefault(cap, []).append(memory_stats(name, own))
    heading = _heading(corpus, model, limit)
    heading.warnings += _memory_warnings(chain.from_iterable(memories.values()), has_reader=reader is not None)
    samples = {one.id: SampleNote(one.family, one.content_hash()[:16], columns_of(one)) for one in histories}
    table = trial_table(heading, _notes(arms, corpus.style), samples, with_claims(rows, METRICS))
    return Evaluation(table, casebook, memories)


def scorable_histories(corpus: Corpus, limit: int | None = None) -> list[History]:
    families = chosen([(history.family for history in corpus.histories)], limit)
    histories = [history for history in corpus.histories if history.family in families and not why_unscorable(history)]
    if not histories:
        raise InputError(f"The corpus {quoted(corpus.name)} has no scorable history. See its checks.")
    return histories


def _validate(arms: Sequence[Arm], counts: Sequence[int]) -> None:
    if not arms:
        raise InputError("Give arms, memories or both.")
    require_distinct(arms)
    if not all(isinstance(count, int) and count >= 1 for count in counts):
        raise InputError("word_cap, repeats and limit must be whole numbers of 1 or more.")


def _notes(arms: Sequence[Arm], style: Style) -> dict[str, ArmNote]:
    names_searches = style == "thread" or any(arm.search != "once" for arm in arms)
    return {
        arm.name: ArmNote(
            label=arm.label,
            ranked=arm.capped and arm.label != CEILING,
            ignores_the_cap=arm.name in SAME_AT_EVERY_CAP,
            search=arm.search if names_searches else None,
        )
        for arm in arms
    }


def _heading(corpus: Corpus, model: str, limit: int | None) -> Heading:
    flags = [] if limit is None else [PARTIAL]
    dataset = f"{corpus.name}, status {corpus.status}"
    return Heading(
        task=_TASK.name,
        dataset=dataset,
        scorer_version=_TASK.scorer_version,
        flags=flags,
        source=f"Read by {model}{after_a_name(flags)}. Corpus {dataset}.",
        warnings=[WORDING_UNTESTED] * (model == ORACLE)
        + [KEYS_ARE_PUBLIC] * (corpus.status == PUBLIC_KEYS)
        + [*corpus.origin.sentences()],
        limits=list(LIMITS),
    )


def _memory_warnings(memories: Iterable[MemoryStats], *, has_reader: bool) -> list[str]:
    # The oracle reads the original messages of every memory, which the heading says already.
    shown = (one if has_reader else replace(one, packets_of_originals=0) for one in memories)
    return list(dict.fromkeys(warning for one in shown for warning in warnings_about(one)))


def _packets(
    histories: Sequence[History], arms: Sequence[Arm], caps: Sequence[int], watch: Callable[[int, int], None]
) -> Iterator[tuple[History, str, int | None, Built]]:
    """Yield each history, arm name, cap and packet, thread by thread. The cap is None if one packet serves all caps."""
    threads = by_thread(histories)
    with ExitStack() as connected:
        for memory in (arm for arm in arms if isinstance(arm, OutsideArm)):
            connected.callback(memory.close)
        for done, on_one_thread in enumerate(threads):
            watch(done, len(threads))
            own_caps = {arm: caps[:1] if arm.name in SAME_AT_EVERY_CAP else caps for arm in arms}
            built = {arm: history_packets(arm, on_one_thread, own_caps[arm]) for arm in arms}
            for (index, history), arm in product(enumerate(on_one_thread), arms):
                for cap, packets in built[arm].items():
                    require_within_cap(arm, packets[index].packet, history.id, cap)
                    yield history, arm.name, cap if own_caps[arm] == caps else None, packets[index]
    watch(len(threads), len(threads))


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
