"""How far each arm gets on threads. Every figure is the oracle's, so none is a model's score."""

import csv
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from itertools import product
from pathlib import Path

from tests.real_services import servers
from tests.real_services.extractor import Extractor
from tests.support.manual import blocks
from trials.adapters.memories import dense
from trials.core.formats import jsontext
from trials.core.memory.built_in import arms_for, public_arms
from trials.core.reports.estimator import results_of
from trials.core.reports.table import TrialTable
from trials.core.tasks.revision.checks.tally import (
    CAPS,
    summarise,
    tally_histories,
)
from trials.core.tasks.revision.corpus import LEVELS
from trials.core.tasks.revision.diagnosis import OBSTACLES, needed_labels, obstacle_counts
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.core.tasks.revision.reference import REFERENCES
from trials.core.tasks.revision.scorer import Scorer
from trials.core.tasks.revision.sealed_packets import packet_under, packets_under

LEXICAL = [name for name, arm in public_arms("thread").items() if arm.capped]
OBSTACLE_CAPS = (512, 2048)
# On threads-m, by arm and level.
TARGETS = {
    ("bm25", "all"): ("in", (20, 70)),
    ("dense", "all"): ("in", (20, 70)),
    ("bm25", "plain"): (">=", 70),
    ("bm25", "full"): ("<=", 20),
    **{("needed_only", level): (">=", 100) for level in LEVELS},
}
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
    """The hardest level, on long threads."""
    arms = arms_for("thread")
    pooled = Table()
    for seed in range(1, 6):
        corpus = generate_corpus("bench", 60, 10_000, seed, style="thread", level="full")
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


def _retrieval(folder, corpus, arm):
    """Rank one arm with the command, and yield its figures."""
    command = [Path(sys.executable).with_name("revbench"), "retrieval", corpus, "--arm", arm, "--out", "results"]
    # Offline, Mem0 fetches nothing, and ranks alike on every machine.
    offline = {"HF_HUB_OFFLINE": "1"} if "=" in arm else {}
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=os.environ | offline, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - started
    assert done.returncode == 0, done.stderr
    results = results_of(jsontext.decode((folder / "results" / "scores.json").read_bytes(), TrialTable))
    (found,) = results.arms
    name = f"{corpus}, {found.setting.arm}"
    by_level = {one.category: 100 * one.rate.estimate for one in found.categories if one.metric == "primary"}
    for level, percent in {"all": 100 * found.rates["primary"].estimate, **by_level}.items():
        target = TARGETS.get((found.setting.arm, level), (None, None)) if corpus == "threads-m" else (None, None)
        yield f"{name}, % grounded, {level}", percent, *target
    for end, value in zip(("low", "high"), found.rates["primary"].interval, strict=True):
        yield f"{name}, % grounded, 95% {end}", 100 * value, None, None
    yield f"{name}, % evidence share", 100 * found.rates["evidence_share"].estimate, None, None
    yield f"{name}, seconds for the command", seconds, None, None
    if "=" in arm:
        lines = (folder / "results" / "figures" / "memories.csv").read_text(encoding="utf-8-sig").splitlines()
        ingestion = float(next(csv.DictReader(lines))["Ingestion, seconds in all"])
        yield f"{name}, seconds to ingest", ingestion, None, None


def reference_arms():
    with tempfile.TemporaryDirectory() as folder:
        for corpus, arm in product(REFERENCES, [*arms_for("thread"), "dense"]):
            yield from _retrieval(Path(folder), corpus, arm)


def reference_memories():
    """It needs the servers that `make test-live` installs, and runs the manual's protocol."""
    (protocol,) = blocks("ranking.md", "toml")
    with servers.hindsight() as url, Extractor() as unused, tempfile.TemporaryDirectory() as folder:
        here = protocol.replace("http://127.0.0.1:8888", url).replace("http://127.0.0.1:8080/v1", unused.url)
        (Path(folder) / "reference.toml").write_text(here)
        for name in ("mem0", "hindsight"):
            yield from _retrieval(Path(folder), "threads-s", f"{name}=reference.toml")
