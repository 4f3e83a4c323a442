"""How far each arm gets on threads. Every figure is the oracle's, so none is a model's score."""

import os
from collections import Counter
from contextlib import closing
from functools import partial

from msgspec.structs import replace

from tests.real_services import servers
from tests.real_services.extractor import Extractor
from trials.adapters.memories import dense, sources
from trials.core.memory.built_in import arms_for, public_arms
from trials.core.memory.items import question_of, turns_of
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.tasks.revision.checks.tally import (
    CAPS,
    OBSTACLES,
    needed_labels,
    obstacle_counts,
    summarise,
    tally_histories,
)
from trials.core.tasks.revision.corpus import by_thread
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.core.tasks.revision.scorer import Scorer
from trials.core.tasks.revision.sealed_packets import packet_under, packets_under

LEXICAL = [name for name, arm in public_arms("thread").items() if arm.capped]
OBSTACLE_CAPS = (512, 2048)
MEM0 = {
    "embedder": {"provider": "fastembed", "config": {"model": dense.MODEL}},
    "vector_store": {"provider": "qdrant", "config": {"embedding_model_dims": 384}},
}


class Table:
    """Counts by arm and cap."""

    def __init__(self):
        self._counts = {}

    def add(self, arm, cap, history, packet):
        scorer = Scorer(history, packet)
        counts = self._counts.setdefault((arm, cap), Counter())
        counts.update(obstacle_counts(history, scorer.understood))
        counts.update(histories=1, grounded=scorer.score(scorer.oracle_answer).primary, share=scorer.evidence_share)

    def percent(self, arm, cap, part="grounded", whole="histories"):
        counts = self._counts[arm, cap]
        return 100 * counts[part] / counts[whole]

    def rows(self, prefix):
        for arm, cap in sorted(self._counts):
            name = f"{prefix}{arm} at {cap}"
            yield f"{name}, % grounded", self.percent(arm, cap), None, None
            if cap in OBSTACLE_CAPS:
                yield f"{name}, % evidence share", self.percent(arm, cap, "share"), None, None
                for obstacle in OBSTACLES:
                    kept = self.percent(arm, cap, f"kept_{obstacle}", f"behind_{obstacle}")
                    yield f"{name}, % kept under {obstacle}", kept, None, None


def fill_in(tables, arms, histories):
    for history in histories:
        for arm in arms:
            for cap in CAPS:
                packet = packet_under(arm, history, cap)
                for table in tables:
                    table.add(arm.name, cap, history, packet)


def tabling(tables, arms, histories, word_cap):
    """It fills the tables as the checks reach each thread, so that no arm indexes a thread twice."""
    fill_in(tables, [arm for arm in arms if arm.capped], histories)
    return packets_under(arms, histories, word_cap)


def thread_seeds():
    arms = arms_for("thread")
    pooled = Table()
    for seed in range(1, 6):
        corpus = generate_corpus("bench", seed=seed, style="thread")
        table = Table()
        tally = tally_histories(corpus.histories, list(arms.values()), 512, partial(tabling, [table, pooled]))
        checks = summarise([tally], list(arms), corpus.status, 512)
        grounded = {row.arm: row.grounded for row in checks.oracle}
        yield f"seed {seed}: failed checks", len(checks.failed), "<=", 0
        yield f"seed {seed}: shortcut accuracy", checks.preflight[-1].accuracy, "<=", 0.56
        yield from ((f"seed {seed}: {arm}", grounded[arm], ">=", 480) for arm in ("full_history", "needed_only"))
        for cap, most in ((512, 40), (2048, 85)):
            best = max(table.percent(arm, cap) for arm in LEXICAL)
            yield f"seed {seed}: the best lexical arm at {cap}, %", best, "<=", most
        yield f"seed {seed}: keyword_tracker at 2048, %", table.percent("keyword_tracker", 2048), ">=", 40
        needed = [label for history in corpus.histories for label in needed_labels(history)]
        shares = Counter(obstacle for label in needed for obstacle in label.obstacles or ["none"])
        yield f"seed {seed}: needed records with no obstacle, %", 100 * shares.pop("none") / len(needed), "<=", 50
        yield f"seed {seed}: those with the rarest obstacle, %", 100 * min(shares.values()) / len(needed), ">=", 5
    yield from pooled.rows("all seeds: ")


def ask_at_every_cap(table, memory, histories):
    turns = turns_of(histories[0].public)
    with memory.temporary_space() as space:
        memory.add(space, turns, max(CAPS))
        for history in histories:
            for cap in CAPS:
                items, _ = memory.search(space, question_of(history.public), cap)
                table.add(memory.name, cap, history, memory.packet_of(items, turns, cap))


def thread_subset():
    """It needs the servers that `make test-live` installs. Both memories store each message as it is."""
    corpus = generate_corpus("subset", 3, 2000, 1, style="thread")
    table = Table()
    arms = [*(arm for arm in arms_for("thread").values() if arm.capped), dense.Dense()]
    fill_in([table], arms, [history for histories in by_thread(corpus.histories) for history in histories])
    os.environ["HF_HUB_OFFLINE"] = "1"  # Mem0 then fetches nothing, and ranks alike on every machine.
    with servers.hindsight() as url, Extractor() as unused:
        config = MEM0 | {"llm": {"provider": "openai", "config": {"model": "unused", "openai_base_url": unused.url}}}
        described = {
            "mem0": MemorySettings(kind="mem0", config=config, infer=False),
            "hindsight": MemorySettings(kind="hindsight", base_url=url, batch=100, timeout=3600),
        }
        for name, settings in described.items():
            with closing(sources.outside_arm(name, replace(settings, shows_originals=True))) as memory:
                for histories in by_thread(corpus.histories):
                    ask_at_every_cap(table, memory, histories)
    yield from table.rows("")
