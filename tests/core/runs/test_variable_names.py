import random
import string

import pytest

from trials.core.errors import InputError
from trials.core.runs.settings import is_variable_name
from trials.core.tasks.registry import read_run_protocol

LETTERS_AND_DIGITS = string.ascii_letters + string.digits


@pytest.mark.parametrize(
    "name",
    ["KEY", "OPENAI_API_KEY", "my_key", "hf_token", "HF_TOKEN", "Worker2Key", "LLAMA3_70B_KEY", "OpenRouterStagingKey"],
)
def test_a_name_is_taken(name):
    assert is_variable_name(name)


@pytest.mark.parametrize(
    ("prefix", "alphabet", "length"),
    [
        ("gsk_", LETTERS_AND_DIGITS, 52),
        ("hf_", string.ascii_letters, 34),
        ("AIza", LETTERS_AND_DIGITS + "_", 35),
        ("sk-", LETTERS_AND_DIGITS, 48),
        ("", LETTERS_AND_DIGITS, 32),
        ("", "0123456789abcdef", 32),
    ],
)
def test_keys_in_the_providers_shapes_are_refused(prefix, alphabet, length):
    dice = random.Random(1)
    keys = [prefix + "".join(dice.choices(alphabet, k=length)) for _ in range(200)]
    assert list(filter(is_variable_name, keys)) == []


def test_a_key_is_refused_even_for_a_memory_that_no_mode_uses():
    worker = {"base_url": "http://127.0.0.1:1", "model": "m"}
    document = {"modes": ["baseline"], "worker": worker, "memory": {"api_key_env": "gsk_AbC123xyz456"}}
    with pytest.raises(InputError, match="never the key itself") as refused:
        read_run_protocol(document).completed()
    assert "gsk_" not in str(refused.value)
