"""Models that search for themselves: what the bench spends on a search, and how real memories do."""

import json
import time
from contextlib import nullcontext

import pandas as pd

from tests.benchmarks.running import CONCURRENCY, by_command
from tests.benchmarks.stage import bench, store
from tests.benchmarks.stand_in import stand_in
from tests.real_services import servers
from tests.support.agents import by_name, reader_of, search_as
from tests.support.samples import WORKED_ANSWER
from tests.support.scripted import Scripted
from trials.core.tasks.revision.reference import reference_corpus

AGENT = {"task": "revision", "search": "agent", "word_cap": 2048, "repeats": 1}


def searches():
    """A search's CPU is the difference between runs with 16 searches a trial and with one. That includes a turn."""
    with bench(embedded=True) as service, stand_in() as model:
        model.answer_with(WORKED_ANSWER)
        store(service, "corpus", 8, 10_000, "--style=thread")
        memory = {"kind": "http", "base_url": model.url, "concurrency": 8}
        for arm in ("grep", "bm25", "http"):
            protocol = AGENT | {"corpus": "corpus", "arms": [arm], "repeats": 4, "search_words": 128}
            protocol |= {"worker": {"base_url": model.url, "model": "0.2"}, "memories": {"http": memory}}
            by_command(service, protocol | {"max_searches": 1, "limit": 1})  # So that the bytecode is cached.
            _, least_cpu, least = by_command(service, protocol | {"max_searches": 1})
            model.seen()
            _, cpu, results = by_command(service, protocol)
            more = sum(trial["searches"] for trial in results["trials"]) - len(least["trials"])
            yield f"{arm}: CPU milliseconds for a search", 1000 * (cpu - least_cpu) / more, "<=", 3
            yield f"{arm}: trials at once", model.seen()["most"], ">=", CONCURRENCY


def _on_threads_s(memory, changes):
    with bench(embedded=True) as service, Scripted() as model:
        search_as(model, by_name, reader_of(reference_corpus("threads-s")))
        protocol = AGENT | {"corpus": "threads-s", "search": ["checklist", "agent"], "word_cap": 4096}
        protocol |= {"arms": ["real"], "memories": {"real": memory}} if memory else {"arms": ["grep", "bm25"]}
        protocol |= {"worker": {"base_url": model.url, "model": "scripted"}, "concurrency": 4} | changes
        (service.folder / "protocol.json").write_text(json.dumps(protocol))
        started = time.perf_counter()
        done = service.run("run", "protocol.json", "--out", "out", seconds=3600, AML_KEY=servers.AML_KEY)
        assert done.returncode == 0, done.stderr
        trials = pd.read_csv(service.folder / "out/trials.csv")
    for (arm, search), own in trials.groupby(["arm", "search"]):
        yield f"{arm}, {search}: fully right of {len(own)}", own["primary"].sum(), None, None
        yield f"{arm}, {search}: evidence share", own["evidence_share"].mean(), None, None
    yield "seconds", time.perf_counter() - started, None, None


def plain_memories():
    """It needs the servers that `make test-live` installs. Basic Memory reads what it can in about half an hour."""
    for name in ("built in", "mcp-memory", "aml", "mcp-basic-memory"):
        changes = {"limit": 2} if name == "mcp-basic-memory" else {}
        with servers.tam() if name == "aml" else nullcontext(name != "built in" and servers.example(name)) as memory:
            for what, *rest in _on_threads_s(memory, changes):
                yield f"{name}: {what.removeprefix('real, ')}", *rest
