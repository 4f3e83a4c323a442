import errno
import resource
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.faults.conftest import READY, Stage
from tests.support.service import wait_for
from tests.support.studies import PROTOCOL


@pytest.fixture
def small_disk():
    with tempfile.TemporaryDirectory(prefix="revbench-disk-") as folder:
        mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", folder], capture_output=True)
        if mount.returncode:
            pytest.skip("Mounting a small disk needs root.")
        yield Path(folder)
        subprocess.run(["umount", "--lazy", folder], check=True)


def is_full(ballast):
    """Takes whatever room there is."""
    with ballast.open("ab", buffering=0) as file, pytest.raises(OSError, match=f"Errno {errno.ENOSPC}"):
        any(not file.write(bytes(2**20)) for _ in range(512))
    return True


@pytest.mark.parametrize("embedded", [True, False], ids=["embedded", "shared"])
def test_a_full_disk(small_disk, tmp_path, embedded):
    """It holds the database, the bench's home and the embedded broker."""
    with ExitStack() as stack:
        stage = Stage(stack, tmp_path, embedded=embedded, disk=small_disk)
        ballast = small_disk / "ballast"
        stage.admin.post("studies/", json=PROTOCOL | {"slug": "second", "word_cap": 99})
        stage.jobs_finish()
        crowd = stage.crowd()
        assert stage.admin.post("studies/second/lock/").status_code == 202
        wait_for(lambda: is_full(ballast) and crowd.statuses[503] > 200, 120)
        ballast.unlink()
        if not embedded:
            stage.postgres.start_if_stopped()  # It shuts down if it cannot write its log.
        # The disk may have been full for all five attempts at a job that was under way.
        stage.may_end_as = {"lock_study:failed"}
        stage.nothing_was_lost(crowd)
        stage.admin.post("studies/second/lock/")
        wait_for(lambda: stage.admin.get("studies/second/").json()["status"] == "LOCKED")
        wait_for(lambda: stage.readiness() == READY)


@pytest.mark.parametrize("stage", ["embedded"], indirect=True)
def test_a_disk_that_takes_no_write_at_all(stage):
    """Staged with a limit on file size, which needs no root."""

    def allow(size):
        for pid in stage.service.family():
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    stage.jobs_finish()
    crowd = stage.crowd()
    allow(0)
    wait_for(lambda: crowd.statuses[503] > 16)
    allow(resource.RLIM_INFINITY)
    stage.nothing_was_lost(crowd)
