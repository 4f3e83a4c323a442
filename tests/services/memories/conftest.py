import json

import pytest
from django.core.management import CommandError, call_command

from tests.support.memory_server import MemoryServer
from tests.support.retelling import Reader, faithfully
from tests.support.runs import register
from tests.support.samples import corpus_of, private_document
from tests.support.studies import grant_private


@pytest.fixture
def memory():
    with MemoryServer(retell=faithfully) as server:
        yield server


@pytest.fixture
def runner(coordinator, scripted, memory):
    """A coordinator with a corpus of four pairs, the scripted reader as its model, and the memory as `mine`."""
    grant_private(coordinator, private_document(2))
    register(scripted)
    scripted.draft = Reader(corpus_of(private_document(2)))
    call_command("addarm", f"mine={memory.url}")
    return coordinator


@pytest.fixture
def command(db, scripted, tmp_path):
    """Runs a protocol by the command, or resumes it, and gives its results."""

    def run(protocol, out="out"):
        (tmp_path / "protocol.json").write_text(json.dumps({"worker": scripted.protocol()["worker"]} | protocol))
        try:
            call_command("run", tmp_path / "protocol.json", "--out", tmp_path / out)
        except CommandError as error:
            if error.returncode != 1:  # Which is a pause.
                raise
        return json.loads((tmp_path / out / "results.json").read_text())

    return run
