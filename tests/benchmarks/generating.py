"""The cost of generating a corpus and building its five default packets, and the checks on five seeds."""

import time
from functools import partial

from tests.benchmarks.stage import in_turns
from trials.core import ARMS, build_packet, check_corpus
from trials.core.tasks.revision.files.corpus import write_corpus
from trials.core.tasks.revision.generator.evaluation import generate_corpus

DEFAULT_ARMS = list(ARMS)[:5]


def cpu_seconds(families, messages, seeds):
    started = time.process_time()
    corpus = generate_corpus("bench", families, messages, next(seeds))
    for _ in write_corpus(corpus.name, corpus.status, corpus.histories):
        pass
    for history in corpus.histories:
        for arm in DEFAULT_ARMS:
            build_packet(arm, history.public)
    return time.process_time() - started


def generate():
    sizes = {"default": (60, 400), "ten times the histories": (600, 400), "ten times the messages": (60, 4000)}
    medians = in_turns(5, *(partial(cpu_seconds, *size, iter(range(5))) for size in sizes.values()))
    costs = dict(zip(sizes, medians, strict=True))
    base = costs.pop("default")
    yield "480 histories and their packets, CPU seconds", base, "<=", 15
    yield from ((f"{name}, ratio", cost / base, "<=", 12) for name, cost in costs.items())


def seeds():
    for seed in range(1, 6):
        checks = check_corpus(generate_corpus("bench", seed=seed))
        grounded = {row["arm"]: row["grounded"] for row in checks["oracle"]}
        yield f"seed {seed}: failed checks", sum(not row["passed"] for row in checks["preflight"]), "<=", 0
        yield f"seed {seed}: shortcut accuracy", checks["preflight"][-1]["accuracy"], "<=", 0.6
        yield f"seed {seed}: full_history", grounded["full_history"], ">=", 480
        yield f"seed {seed}: latest_per_premise", grounded["latest_per_premise"], ">=", 480
        yield f"seed {seed}: no_memory", grounded["no_memory"], "<=", 0
        yield from ((f"seed {seed}: {arm}", grounded[arm], "in", (10, 455)) for arm in DEFAULT_ARMS)
