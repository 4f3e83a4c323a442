import json
from itertools import count

import pytest
from django.core.management import CommandError, call_command

from tests.support.folders import Folder
from tests.support.memory_server import MemoryServer


@pytest.fixture
def saved(tmp_path):
    """Saves a document or bytes under a name, and returns the path."""

    def save(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return str(tmp_path / name)

    return save


@pytest.fixture
def run(db, scripted, saved, tmp_path):
    """Runs a protocol on the scripted model, with no option set but those given. `model` adds to its block."""
    numbers = count(1)

    def run(*flags, out=None, model=None, **keys):
        worker = scripted.protocol()["worker"] | (model or {})
        protocol = saved("protocol.json", {"repeats": 1, "worker": worker} | keys)
        if "--dry-run" in flags:
            return call_command("run", protocol, *flags)
        folder = tmp_path / (out or f"out-{next(numbers)}")
        try:
            call_command("run", protocol, "--out", folder, *flags)
        except CommandError as error:
            if error.returncode != 1:  # Which is a pause.
                raise
        return Folder(folder)

    return run


@pytest.fixture
def memory():
    with MemoryServer() as server:
        yield server
