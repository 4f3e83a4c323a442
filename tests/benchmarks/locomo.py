"""Evidence recall on LoCoMo's own file, whose path is in LOCOMO. No model reads anything."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from tests.benchmarks.thread_arms import MEM0
from tests.real_services import servers
from tests.real_services.extractor import Extractor
from tests.support.conversations import search_by_overlap
from tests.support.memory_server import MemoryServer
from tests.support.raw_locomo import recalls_by_category
from trials.adapters.memories import dense

BUILT_IN = ("bm25", "dense", "recent")
CAPS = ("512", "2048")


def downloaded():
    if "LOCOMO" not in os.environ:
        sys.exit("Set LOCOMO to the path of locomo10.json, which the project does not ship.")
    return Path(os.environ["LOCOMO"])


def retrieved(suite, *arms, **env):
    command = [Path(sys.executable).with_name("revbench"), "retrieval", suite, "--json", "--arm", *arms]
    printed = subprocess.check_output([*command, "--word-cap", *CAPS], env=os.environ | env)
    return json.loads(printed)["arms"]


def recalls(suite, *arms, **env):
    for found in retrieved(suite, *arms, **env):
        name = f"{found['arm']} at {found['word_cap']}"
        yield f"{name}, source turns in a packet", found["mean_sources"], None, None
        for row in found["categories"]:
            interval = f"{100 * row['low']:.0f} to {100 * row['high']:.0f}"
            yield f"{name}, {row['category']} ({row['cases']}), % ({interval})", 100 * row["estimate"], None, None


def locomo():
    yield from recalls(downloaded(), *BUILT_IN)


def locomo_memories():
    """It needs the servers that `make test-live` installs. Both memories store each turn as it is."""
    suite = downloaded()
    with tempfile.TemporaryDirectory() as folder, servers.hindsight() as url, Extractor() as unused:
        config = MEM0 | {"llm": {"provider": "openai", "config": {"model": "unused", "openai_base_url": unused.url}}}
        described = {
            "mem0": {"kind": "mem0", "config": config, "infer": False},
            "hindsight": {"kind": "hindsight", "base_url": url, "batch": 100, "timeout": 1800},
        }
        protocol = Path(folder) / "memories.json"
        protocol.write_text(json.dumps({"memories": described}))
        dense._model()  # Downloads the embedder.
        for name in described:
            # Offline, Mem0 fetches nothing, and ranks alike on every machine.
            yield from recalls(suite, f"{name}={protocol}", HF_HUB_OFFLINE="1")


def locomo_http():
    with MemoryServer() as server:
        found = retrieved(downloaded(), f"mine={search_by_overlap(server).url}")
    for one in found:
        separately = recalls_by_category(json.loads(downloaded().read_bytes()), one["word_cap"])
        gap = max(abs(row["estimate"] - fmean(separately[row["category"]])) for row in one["categories"])
        yield f"at {one['word_cap']}, the widest gap from a separate computation", gap, "<=", 1e-12
