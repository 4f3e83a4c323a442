"""The revision task for Inspect AI: `inspect eval revbench/revision -T corpus=FILE -T arm=bm25`."""

from collections.abc import Iterator
from contextlib import closing, nullcontext
from functools import lru_cache

import msgspec
from inspect_ai import Task, task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, GenerateConfig
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import TaskState, generate

from trials.adapters.memories import sources
from trials.core import Arm, Corpus, InputError, Packet, build_prompt, load_corpus, score_answer
from trials.core.evaluation import scorable_histories
from trials.core.formats import text
from trials.core.memory.arm import require_within_cap
from trials.core.memory.built_in import describe
from trials.core.memory.history import Thread
from trials.core.memory.packet import DEFAULT_WORD_CAP
from trials.core.memory.search import DEFAULT_SEARCH, Search, require_search
from trials.core.runs.packet_builder import OutsideArm
from trials.core.tasks.revision.corpus import by_thread
from trials.core.tasks.revision.sealed_packets import packets_under
from trials.core.tasks.revision.task import columns_of

_SCORES = ("primary", "action_only", "target", "control")

# The task and its scorer both need it, and a corpus of threads is slow to read.
_load = lru_cache(maxsize=1)(load_corpus)


@task
def revision(
    corpus: str, arm: str = "bm25", word_cap: int = DEFAULT_WORD_CAP, unwrap: bool = True, search: Search | None = None
) -> Task:
    """Does a model know when to keep, change or defer a decision, given what a memory kept?

    Args:
        corpus: The path of a corpus file, or a reference corpus's name.
        arm: A built-in arm, or an installed arm or memory.
        word_cap: The most words that a packet may hold.
        unwrap: Remove one closed <think> block and one code fence from each reply before scoring it.
        search: "once" or "checklist". By default, the checklist on threads.
    """
    require_search(search)
    if not isinstance(word_cap, int) or word_cap < 1:
        raise InputError("word_cap must be a whole number of 1 or more.")
    _load.cache_clear()
    content = _load(corpus)
    method = sources.make(arm, sources.local_makers()).searching(search or DEFAULT_SEARCH[content.style])
    with closing(method) if isinstance(method, OutsideArm) else nullcontext():
        samples = list(_samples(content, method, word_cap))
    return Task(
        dataset=MemoryDataset(samples, name=content.name),
        solver=generate(),
        scorer=grounded(corpus, unwrap),
        config=GenerateConfig(temperature=0),
        metadata={
            "status": content.status,
            "corpus_hash": content.content_hash(),
            "arm": describe(method),
            "search": method.search,
        },
    )


def _samples(corpus: Corpus, arm: Arm, word_cap: int) -> Iterator[Sample]:
    for histories in by_thread(scorable_histories(corpus)):
        for history, packets in zip(histories, packets_under([arm], histories, word_cap), strict=True):
            packet = require_within_cap(arm, packets[arm], history.id, word_cap)
            instructions, question = build_prompt(history.public, packet)
            about = columns_of(history)
            yield Sample(
                id=history.id,
                input=[
                    ChatMessageSystem(content=instructions["content"]),
                    ChatMessageUser(content=question["content"]),
                ],
                target=msgspec.json.encode(history.sealed.key).decode(),
                metadata={**about, "packet": msgspec.to_builtins(packet.as_stored())},
            )


@scorer(metrics={name: [mean(), stderr(cluster="family")] for name in _SCORES})
def grounded(corpus: str, unwrap: bool = True) -> Scorer:
    """The bench's own scorer. It reads the corpus itself, so `inspect score` can use it on a log."""
    histories = {history.id: history for history in _load(corpus).histories}

    async def score(state: TaskState, target: Target) -> Score:
        history = histories[state.metadata["history"]]
        stored = msgspec.convert(state.metadata["packet"], Packet)
        packet = stored.restored(lambda _: Thread(history.public.messages))
        reply = state.output.completion
        found = score_answer(history, packet, text.unwrap(reply) if unwrap else reply)
        return Score(
            value={name: getattr(found, name) for name in _SCORES}, answer=reply, explanation=found.format_error
        )

    return score
