"""What `checkarm` finds in memories that give their own words."""

import json
import random

import pytest
from django.core.management import CommandError, call_command

from tests.support import retelling
from tests.support.memory_server import MemoryServer
from trials.adapters.memories import sources
from trials.adapters.memories.conformance import check_arm
from trials.core.errors import InputError
from trials.core.memory.arm import ArmError
from trials.core.tasks.revision.generator.evaluation import generate_corpus

PUBLIC = [history.public for history in generate_corpus("sample", 1, 80, "arms").histories]


def outcomes(fault=None, retell=retelling.faithfully):
    with MemoryServer(fault, retell=retell) as server:
        found = {one.check: one for one in check_arm(sources.at_address("mine", server.url), PUBLIC, 300, 0)}
        assert server.spaces == {}
        return found


def failures(*arguments, **options):
    return [check for check, one in outcomes(*arguments, **options).items() if one.passed is False]


def test_a_faithful_memory_passes():
    assert failures() == []


def test_one_that_cannot_give_the_planted_fact_back_fails():
    assert failures(retell=retelling.as_nonsense) == ["planted fact"]


def test_one_that_gives_the_fact_to_another_space_fails_though_it_names_no_source():
    assert "isolation" in failures("shared", retell=retelling.without_sources)


def test_rewording_is_reported_and_is_no_failure():
    dice = random.Random(1)

    def reworded(message):
        return {"text": f"{dice.randrange(10**6)}: {message['text']}", "sources": [message["key"]]}

    found = outcomes(retell=reworded)
    assert "reworded" in found["repeatability"].detail
    assert all(one.passed for one in found.values())


def test_naming_no_sources_is_reported_and_is_no_failure():
    assert outcomes(retell=retelling.without_sources)["sources"].passed is None


def test_the_command_takes_a_memory_from_a_protocol(tmp_path):
    with MemoryServer(retell=retelling.as_nonsense) as server:
        (tmp_path / "run.json").write_text(json.dumps({"memories": {"mine": server.settings()}}))
        with pytest.raises(CommandError, match="planted fact"):
            call_command("checkarm", f"mine={tmp_path / 'run.json'}", "--wait", "1")


def test_a_failure_says_what_was_seen():
    assert "did not give that back" in outcomes(retell=retelling.as_nonsense)["planted fact"].detail


def test_giving_no_text_is_reported():
    assert "original messages" in outcomes(retell=None)["own words"].detail


def test_an_id_in_place_of_a_key_is_not_taken_for_a_leak():
    with pytest.raises(InputError, match="Give the message's key"):
        outcomes(retell=lambda message: {"text": message["text"], "sources": [message["id"]]})


def test_the_body_of_an_error_is_quoted():
    with pytest.raises(ArmError, match=r"/add gave 503\. .*The index is down"):
        outcomes("down")
