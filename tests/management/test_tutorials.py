"""The tutorials' commands work, and print what the manual shows. The one in the browser is with the browser tests."""

import json
import os
from pathlib import Path

import pytest

from tests.support import conversations
from tests.support.manual import blocks_in_order
from tests.support.threads import Reader
from tests.support.tutorials import Follower
from trials.core import load_corpus

pytestmark = [pytest.mark.slow, pytest.mark.any_database]


def test_comparing_memories(idle_service, scripted):
    with Follower("compare-memories", idle_service, scripted) as reader:
        reader.follow(1)
        scripted.draft = Reader(load_corpus(reader.folder / "teams.json"))
        reader.follow()
    assert (reader.folder / "results/report.html").exists()


def test_the_public_benchmark(idle_service, scripted):
    """The project ships no LoCoMo. With LOCOMO set to the real file, the table's figures are checked too."""
    real = os.environ.get("LOCOMO")
    document = json.loads(Path(real).read_text()) if real else conversations.locomo()
    (idle_service.folder / "locomo10.json").write_text(json.dumps(document))
    scripted.draft = conversations.gold_reader(document)
    with Follower("public-benchmark", idle_service, scripted) as reader:
        for block in blocks_in_order("tutorials/compare-memories.md"):
            if "memory.py" in (block.filename or block.text):
                reader.do(block)
        reader.follow(1)
        table = reader.left.popleft()
        reader.do(table if real else table._replace(text=table.text.splitlines()[0]))
        reader.follow(2)
        for figure in ("Token F1", "Token F1 on answerable questions", "Exact success", "Evidence recall"):
            assert f"{figure}, with ranks" in reader.printed
            assert (f"{figure} by category" in reader.printed) == ("answerable" not in figure)
        reader.follow()
