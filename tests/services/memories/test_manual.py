"""The manual's way from nothing to a first result."""

import json
import tomllib

import pytest
from django.core.management import call_command

from tests.support.manual import blocks
from tests.support.threads import oven_document
from trials.core.tasks.registry import read_run_protocol

(SOURCE,) = blocks("memories.md", "python")
PROTOCOL, PACKAGE, *OTHERS = map(tomllib.loads, blocks("memories.md", "toml"))


@pytest.fixture
def notes(install):
    ((group, entries),) = PACKAGE["project"]["entry-points"].items()
    install(group, f"notes = {entries['notes']}", SOURCE)


def test_the_example_is_short():
    assert len(SOURCE.splitlines()) < 30


def test_it_passes_checkarm(notes, capsys):
    call_command("checkarm", "notes", "--wait", "1")
    assert capsys.readouterr().out.count("PASS") == 5


def test_its_protocol_gives_a_result(notes, command, scripted):
    scripted.draft = lambda asked: "{}"
    results = command(PROTOCOL | {"worker": scripted.protocol()["worker"]})
    assert results["rates"]["notes"]["pair_correct"]["trials"] == 16
    assert results["memories"][0]["empty_packets"] == 0


def test_it_reads_a_thread_too(notes, command, scripted, tmp_path):
    (tmp_path / "oven.json").write_text(json.dumps(oven_document()))
    scripted.draft = lambda asked: "{}"
    results = command(PROTOCOL | {"corpus": "oven.json", "worker": scripted.protocol()["worker"]})
    assert "[R1] On 2031-04-01, Ines said: Up by six trays" in json.dumps(results["trials"])


@pytest.mark.parametrize("stated", OTHERS)
def test_each_other_protocol_is_accepted(stated):
    protocol = {"arms": list(stated["memories"]), "worker": PROTOCOL["worker"]} | stated
    assert read_run_protocol(protocol).completed().outside_memories().keys() == stated["memories"].keys()
