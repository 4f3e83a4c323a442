"""What a report warns of in a memory's packets."""

import pytest
from msgspec.structs import replace

from tests.support.samples import sample_corpus
from trials.core import Item
from trials.core.memory.effort import Built, memory_stats
from trials.core.memory.items import packet_from, turns_of
from trials.core.reports.findings import warnings_about

TURNS = turns_of(sample_corpus().histories[0].public)
SOURCED = Item("Said.", [TURNS[0].key])


def warnings(items):
    return list(warnings_about(memory_stats("mine", [Built(packet_from(items, TURNS, 100), None)])))


def test_items_with_text_and_sources_need_no_warning():
    assert warnings([SOURCED]) == []


@pytest.mark.parametrize(
    ("items", "said"),
    [
        ([], "were empty"),
        ([Item("Said.")], "from mine name no source"),
        ([SOURCED, Item("Said too.")], "some items name no source"),
        ([Item(sources=SOURCED.sources)], "the reader got the original messages"),
    ],
)
def test_each_shortcoming_has_one_warning(items, said):
    (warning,) = warnings(items)
    assert said in warning


def test_a_packet_of_chatter_counts_alike_once_a_study_has_dropped_its_text():
    chatter = next(turn for turn in TURNS if turn.id is None)
    packet = packet_from([Item(sources=[chatter.key])], TURNS, 100)
    as_in_a_record = replace(packet, messages=())
    assert memory_stats("mine", [Built(as_in_a_record, None)]) == memory_stats("mine", [Built(packet, None)])
