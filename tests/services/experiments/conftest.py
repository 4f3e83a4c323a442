import json
from itertools import count

import pytest
from django.core.management import call_command

from tests.support.experiments import PRICE, model_settings
from tests.support.samples import WORKED_ANSWER, private_document


@pytest.fixture
def run(db, scripted, tmp_path):
    """Runs a protocol in this process, and returns its folder. By default a priced model reads 12 histories."""
    (tmp_path / "private.json").write_text(json.dumps(private_document(3)))
    scripted.draft = lambda asked: WORKED_ANSWER
    numbers = count(1)

    def run(*flags, out=None, **keys):
        revision = {"corpus": "private.json", "arms": ["decision_ledger"]} if keys.get("task") != "recall" else {}
        protocol = {"task": "revision", "repeats": 1, "worker": model_settings(scripted, "m", price=PRICE)}
        (tmp_path / "protocol.json").write_text(json.dumps(protocol | revision | keys))
        folder = tmp_path / (out or f"out-{next(numbers)}")
        call_command("run", str(tmp_path / "protocol.json"), "--out", folder, *flags)
        return folder

    return run
