import json

import pytest
from django.core.management import call_command

from tests.support.conversations import gold_reader, search_by_overlap
from tests.support.memory_server import MemoryServer


@pytest.fixture
def memory():
    with MemoryServer() as server:
        yield search_by_overlap(server)


@pytest.fixture
def command(db, scripted, memory, tmp_path):
    """Runs a file by the command, or resumes it, and gives its results. By default the reader knows every answer."""

    def run(document, *flags, out="out", reader=None, **changes):
        scripted.draft = reader or gold_reader(document)
        (tmp_path / "talks.json").write_bytes(
            document if isinstance(document, bytes) else json.dumps(document).encode()
        )
        protocol = {"suite": "talks.json", "arms": ["mine"], "memories": {"mine": memory.settings()}, "repeats": 1}
        protocol |= {"worker": scripted.protocol()["worker"]} | changes
        (tmp_path / "protocol.json").write_text(json.dumps({k: v for k, v in protocol.items() if v is not None}))
        call_command("run", tmp_path / "protocol.json", "--out", tmp_path / out, *flags)
        results = tmp_path / out / "results.json"
        return json.loads(results.read_text()) if results.exists() else None

    return run
