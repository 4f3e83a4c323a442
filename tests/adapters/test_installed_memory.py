"""Someone else's class as a memory."""

from contextlib import closing

import pytest

from tests.support.samples import sample_corpus
from trials.adapters.memories.sources import outside_arm
from trials.core.memory.arm import ArmError
from trials.core.runs.memory_kinds import MemorySettings

_SOURCE = """
import sqlite3, sys, time
from trials.core import Item
class Mine:
    def __init__(self): self.database = sqlite3.connect(":memory:")
    def add(self, space, turns): self.turns = turns
    def delete(self, space): pass
    def search(self, space, question, word_cap): {}
"""


@pytest.fixture
def packet_from(install):
    def packet(search, **settings):
        install("revbench.memories", "mine = my_memory:Mine", _SOURCE.format(search))
        with closing(outside_arm("mine", MemorySettings(kind="python", **settings))) as arm:
            return arm.packet_for(sample_corpus().histories[0].public, 100)

    return packet


def test_it_is_made_and_called_in_one_thread(packet_from):
    assert packet_from("""return [Item(*self.database.execute("SELECT 'Said.'").fetchone())]""").lines() == ["Said."]


def test_it_may_yield_its_items(packet_from):
    assert packet_from("yield Item('Said.')").lines() == ["Said."]


@pytest.mark.parametrize(
    ("search", "said"),
    [
        ("return 1 / 0", r"ZeroDivisionError.*\(in search, \w+\.py, line \d+\)"),
        ("sys.exit(0)", "SystemExit"),
        ("return None", "must return a list"),
        ("return ['Said.']", "must return a list"),
        ("return [Item(5)]", r"items\[0\].text"),
        ("return [Item(object())]", "cannot be used"),
        ("return [Item('Said.', self.turns[0].key)]", r"items\[0\].sources"),
    ],
)
def test_a_broken_one_is_an_error_that_names_it(packet_from, search, said):
    with pytest.raises(ArmError, match=f"^mine failed.*{said}"):
        packet_from(search)


def test_a_slow_one_times_out(packet_from):
    with pytest.raises(ArmError, match="timeout"):
        packet_from("time.sleep(2)", timeout=0.2)


@pytest.mark.parametrize(
    ("search", "kind"),
    [
        ("raise ConnectionResetError", "connection"),
        ("import httpx2; raise httpx2.ReadTimeout('Slow.')", "timeout"),
        ("import urllib.error; raise urllib.error.HTTPError('', 401, 'No.', {}, None)", "rejected"),
        ("raise type('ProtocolTimeout', (Exception,), {'status': 503})", "bad_reply"),
    ],
)
def test_the_class_of_its_exception_decides_the_kind_of_failure(packet_from, search, kind):
    with pytest.raises(ArmError, match=rf"^mine failed \({kind}\)"):
        packet_from(search, retries=0)
