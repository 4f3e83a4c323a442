"""How a memory's items become a packet."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trials.core import InputError, Item, Turn
from trials.core.memory.history import Message
from trials.core.memory.items import MAX_ITEMS, packet_from

TURNS = [
    *(Turn(f"k{n}", Message(id=f"E0{n}", type="note", effective_at=n, text=f"Fact {n}.")) for n in range(1, 6)),
    Turn("chat", Message(type="chatter", text="Lunch is at noon.")),
]


def packet(*items, cap=100):
    return packet_from(items, TURNS, cap)


def test_items_are_shown_in_the_memorys_order_after_their_sources_ids():
    shown = packet(Item("Later.", ["k5"]), Item("Both agree.", ["k1", "k5"]), Item("Noon.", ["chat"]))
    assert shown.lines() == ["[E05] Later.", "[E01, E05] Both agree.", "Noon."]


def test_items_with_no_text_show_the_original_messages_in_history_order():
    assert [message.id for message in packet(Item(sources=["k3"]), Item(sources=["k1"])).messages] == ["E01", "E03"]


def test_among_worded_items_one_with_no_text_shows_its_source():
    assert packet(Item("Said."), Item(sources=["k2"])).lines() == ["Said.", TURNS[1].line]


def test_a_line_that_was_stored_as_it_came_shows_its_id_once():
    assert packet(Item(TURNS[0].line, ["k1"])).lines() == [TURNS[0].line]


@pytest.mark.parametrize("text", ["[E01,E02,E03]", "[E01][E02][E03]", "[E01, E02, E03]", "[ E01 ; E02 E03 ]."])
def test_an_id_costs_one_word_however_it_is_spaced(text):
    assert packet(Item(f"Two words {text}")).words == 5


def test_a_source_costs_one_word():
    assert packet(Item("Two words", ["k1", "k2", "k1"])).words == 4


def test_ids_in_brackets_are_shown_ids_beside_those_of_the_sources():
    assert packet(Item("As [E02] says, unlike E03.", ["k1"])).record_ids == {"E01", "E02"}


def test_an_id_in_brackets_that_was_never_added_is_plain_text():
    assert packet(Item("As [E99] says.")).record_ids == set()


def test_a_source_that_was_never_added_is_an_error():
    with pytest.raises(InputError, match='"other", which was not added'):
        packet(Item("Said.", ["other"]))


def test_an_item_that_does_not_fit_is_skipped():
    assert packet(Item("one two"), Item("three four five"), Item("six"), cap=3).lines() == ["one two", "six"]


def test_a_first_item_that_does_not_fit_is_cut_and_says_so():
    (item,) = packet(Item("one two three [E02]", ["k1"]), Item("four"), cap=3).items
    assert item.line == "[E01] one two"
    assert item.cut


def test_an_id_that_was_cut_off_is_not_shown():
    assert packet(Item("one [E01] two [E02]"), cap=3).record_ids == {"E01"}


def test_text_with_no_spaces_cannot_pass_the_cap_as_one_word():
    assert len(packet(Item("fact_" * 10_000), cap=70).as_text()) == 490


def test_too_many_items_are_an_error():
    with pytest.raises(InputError, match="the limit is"):
        packet(*[Item("a")] * (MAX_ITEMS + 1))


_TEXTS = st.lists(st.sampled_from(["[", "]", "E01", "E02", "E99", ",", " ", "\n", "word", "."]), max_size=25).map(
    "".join
)
_ITEMS = st.builds(Item, _TEXTS, st.lists(st.sampled_from([turn.key for turn in TURNS]), max_size=4))


@given(st.lists(_ITEMS, max_size=5), st.integers(1, 12))
def test_no_packet_is_over_the_cap_or_shows_more_ids_than_words(items, cap):
    shown = packet(*items, cap=cap)
    assert len(shown.record_ids) <= shown.words <= cap
