"""A deletion and a pruning are killed in mid-transaction, again and again, while readers are answering."""

import json
import signal
from itertools import count

import pytest

from tests.support.runs import REVISION

# Runs the work, and dies by SIGKILL just after its nth DELETE statement, which is then not yet committed.
KILLED = """
import os, signal
from django.db import connection
from trials.models import *
from trials.services.operations import deleting, pruning
deletes = []
def die_in_time(execute, sql, *rest):
    result = execute(sql, *rest)
    if sql.startswith("DELETE"):
        deletes.append(sql)
        if len(deletes) == {nth}:
            os.kill(os.getpid(), signal.SIGKILL)
    return result
with connection.execute_wrapper(die_in_time):
    {work}
"""
DELETE_THE_FIRST_RUN = (
    "deleting.ExperimentDeletion(User.objects.named('root'), "
    "deleting.Experiment([Run.objects.earliest('pk')], is_single=True)).carry_out()"
)
LEFT = """
from trials.models import *
print(RunTrial.objects.values("run").distinct().count(), Study.with_deleted.count(), CachedReply.objects.count())
"""


def was_killed(stage, work, nth):
    done = stage.service.run("shell", "--no-imports", "-c", f"exec({KILLED.format(work=work, nth=nth)!r}, {{}})")
    assert done.returncode in (0, -signal.SIGKILL), done.stderr
    return done.returncode != 0


@pytest.mark.parametrize("stage", ["embedded", "shared"], indirect=True)
def test_sigkill_in_the_middle_of_a_deletion_and_of_pruning(stage, scripted):
    protocol = REVISION | {"worker": {"base_url": f"{scripted.url}/v1", "model": "scripted"}, "limit": 3}
    (stage.service.folder / "protocol.json").write_text(json.dumps(protocol))
    for out, flags in (("first", []), ("kept", ["--cache"])):
        assert stage.service.run("run", "protocol.json", "--out", out, *flags).returncode == 0
    kept = f"runs/{stage.admin.get('runs/').json()['results'][0]['id']}/"

    def what_is_kept():
        return [stage.admin.get(kept + name).content for name in ("results.json", "bundle.zip")]

    before = what_is_kept()
    crowd = stage.crowd()
    assert was_killed(stage, DELETE_THE_FIRST_RUN, nth=3)
    for nth in count(2, 3):
        assert (stage.admin.get("runs/").json()["count"], what_is_kept()) == (1, before)
        if not was_killed(stage, "pruning.prune()", nth):
            break
    assert (stage.service.script(LEFT).split(), what_is_kept()) == (["1", "2", "0"], before)
    stage.nothing_was_lost(crowd)
