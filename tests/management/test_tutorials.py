"""The tutorials' commands work, and print what the manual shows. The one in the browser is with the browser tests."""

import json
import os
from pathlib import Path

import pytest
import yaml

from tests.support import conversations
from tests.support.manual import Block, blocks_in_order
from tests.support.threads import Reader
from tests.support.tutorials import Follower
from trials.core import load_corpus

pytestmark = [pytest.mark.slow, pytest.mark.any_database]


def test_comparing_memories(idle_service, scripted):
    scripted.draft = Reader(load_corpus("threads-s"))
    with Follower("tutorials/compare-memories.md", idle_service, scripted) as reader:
        reader.follow()
    assert (reader.folder / "results/report.html").exists()


@pytest.fixture
def ranked(idle_service):
    """A reader who has saved the README's memory, and followed the page on ranking as far as its job for CI."""
    with Follower("ranking.md", idle_service) as reader:
        (memory,) = (block for block in blocks_in_order("../README.md") if block.filename)
        reader.do(memory)
        while reader.left[0].language != "yaml":
            reader.follow(1)
        yield reader


def run_the_ci_job(reader):
    (job,) = yaml.safe_load(reader.left[0].text)["jobs"].values()
    _install, test = (step["run"] for step in job["steps"] if "run" in step)
    reader.do(Block("sh", test, None))


def test_the_readme_ranks_and_explains_its_memory(ranked):
    ranked.do(blocks_in_order("../README.md")[3])
    assert "To see one, add --history" in ranked.printed


def test_the_ci_job_passes_a_memory_that_has_not_changed(ranked):
    run_the_ci_job(ranked)
    assert "1 passed" in ranked.printed


def test_the_ci_job_fails_a_memory_that_has_begun_to_forget(ranked):
    source = ranked.folder / "my_memory.py"
    source.write_text(source.read_text().replace("for turn in turns]", "for turn in turns[::2]]"))
    with pytest.raises(AssertionError, match=r"\(evidence_share\) fell by"):
        run_the_ci_job(ranked)


def test_the_public_benchmark(idle_service, scripted):
    """The project ships no LoCoMo. With LOCOMO set to the real file, the table's figures are checked too."""
    real = os.environ.get("LOCOMO")
    document = json.loads(Path(real).read_text()) if real else conversations.locomo()
    (idle_service.folder / "locomo10.json").write_text(json.dumps(document))
    scripted.draft = conversations.gold_reader(document)
    with Follower("tutorials/public-benchmark.md", idle_service, scripted) as reader:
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
