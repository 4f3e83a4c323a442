import pytest

from trials.core.errors import InputError
from trials.core.formats import jsontext


@pytest.mark.parametrize(
    ("value", "kind", "place"),
    [
        ({"a": 1, "b": "2", "c": "3"}, dict[str, int], '$["b"]'),
        ([{"a": {"x": 1}, "b]": {"x": 1, "y": None}}], list[dict[str, dict[str, int]]], '$[0]["b]"]["y"]'),
        ({"only": [1, "2"]}, dict[str, list[int]] | None, '$["only"][1]'),
    ],
)
def test_a_fault_in_any_mapping_names_its_member(value, kind, place):
    with pytest.raises(InputError) as refused:
        jsontext.convert(value, kind)
    assert str(refused.value).startswith(f"{place}: expected a whole number")
