import json
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trials.core.errors import InputError
from trials.core.formats import json_files
from trials.core.formats.json_files import parts_of
from trials.core.formats.text import as_text_stream

PLAIN = st.none() | st.booleans() | st.integers() | st.text(st.characters(), max_size=50)
VALUES = st.recursive(PLAIN, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3))
WHOLE = json.dumps([{"text": "é" * 40, "n": [12345, True]}, {"text": "b" * 90, "n": None}], indent=1)


@pytest.fixture(scope="module", autouse=True)
def _small_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_files, "_CHUNK_CHARS", 7)
        yield


def parts(data):
    with as_text_stream(BytesIO(data if isinstance(data, bytes) else data.encode())) as text:
        return list(parts_of(text))


@given(st.lists(VALUES, max_size=4), st.sampled_from([None, 2]))
def test_a_list_reads_the_same_wherever_the_chunks_end(items, indent):
    assert [part.value for part in parts(json.dumps(items, indent=indent))] == items


def test_an_objects_lists_come_item_by_item():
    assert [(part.path, part.value) for part in parts('{"a": {"b": [1]}, "c": [2, 3], "d": []}')] == [
        ("$.a", {"b": [1]}),
        ("$.c[0]", 2),
        ("$.c[1]", 3),
    ]


def test_a_file_that_is_cut_off_anywhere_is_refused_at_its_end():
    for length in range(1, len(WHOLE)):
        lines = WHOLE[:length].split("\n")
        with pytest.raises(InputError, match=f"line {len(lines)}, column {len(lines[-1]) + 1}: the file is cut off"):
            parts(WHOLE[:length])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (WHOLE.replace("null", "nil"), r"\$\[1\]: not valid JSON at line 11, column 8: Expecting value"),
        ("[1,\n]", "line 2, column 1: remove the comma"),
        ("[1] [2]", "column 5: Extra data"),
        ("[1] x", "column 5: Extra data"),
        ('{"a" 1}', "Expecting ':'"),
        ("[" * 100_000, "nests too deeply"),
        ("[1e99999999999999999999999]", "too large"),
        (b'["caf\xe9"]', "Byte 6 is not valid UTF-8"),
    ],
    ids=range(8),
)
def test_a_fault_is_named_with_its_place(text, said):
    with pytest.raises(InputError, match=said):
        parts(text)


def test_one_part_has_a_limit(monkeypatch):
    monkeypatch.setattr(json_files, "MAX_PART_CHARS", 100)
    with pytest.raises(InputError, match=r"\$\[1\]: it has more than 100 characters"):
        parts(json.dumps(["short", "long" * 100]))
