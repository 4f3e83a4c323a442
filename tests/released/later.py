"""A copy of the source, changed as a later release might change it."""

import shutil
import sys
from pathlib import Path

_SOURCE = Path(__file__).parents[2]
NEW_FIELD = "added_later"
_NEW_LINE = f"    {NEW_FIELD}: int = 7\n"
_NEW_SCORER = """
class _FailsEveryAnswer(Scorer):
    def score_text(self, text):
        return super().score_text("")

SCORERS[SCORER_VERSION] = _FailsEveryAnswer
"""
# Each is a file under trials/core, a text that it holds once, and what takes that text's place.
_CHANGES = [
    ("studies/protocol.py", "    simulated: bool = False\n", "{}" + _NEW_LINE),
    ("tasks/recall/protocol.py", "    suite: str = BUILTIN_SUITE\n", "{}" + _NEW_LINE),
    ("tasks/revision/task.py", '    corpus: str = ""\n', "{}" + _NEW_LINE),
    ("tasks/revision/scorer.py", "\nSCORER_VERSION = ", "{}1 + "),
    ("tasks/revision/scorer.py", "def scorer_of(", _NEW_SCORER + "\n{}"),
]


def upgrade(service):
    """From now on the bench has a new field, with a default, in each protocol, and a scorer that scores otherwise."""
    copy = service.folder / "later"
    for name in ("benchsite", "trials", "fixtures"):
        shutil.copytree(_SOURCE / name, copy / name)
    for name, old, new in _CHANGES:
        path = copy / "trials/core" / name
        assert path.read_text().count(old) == 1, name
        path.write_text(path.read_text().replace(old, new.format(old)))
    service.command = [sys.executable, "-m", "benchsite"]
    service.env["PYTHONPATH"] = str(copy)
