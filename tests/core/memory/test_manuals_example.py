"""With the memory that the manual gives as its example."""

import re
from pathlib import Path

import pytest

from tests.support.samples import sample_corpus
from trials.adapters.memories.conformance import check_arm
from trials.core.memory.history import Message
from trials.core.memory.interface import Question, Turn
from trials.core.memory.memory_arm import MemoryArm

MANUAL = (Path(__file__).parents[3] / "docs" / "development.md").read_text()


@pytest.fixture
def memory():
    names = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1], names)
    return names["LongestFirst"]()


def test_it_passes_as_an_arm(memory):
    histories = [history.public for history in sample_corpus().histories]
    assert [outcome.passed for outcome in check_arm(MemoryArm("longest", memory), histories, 100, 0)] == [True] * 4


def test_it_finds_a_source(memory):
    memory.add("space", [Turn("source", Message(type="chatter", text="The port is 8443."))])
    assert [item.text for item in memory.search("space", Question("Which port?"), 20)] == ["The port is 8443."]
