"""Runs a memory's program, and removes its processes and its folder when it, or the bench, ends. Even a kill will do.

Usage: guard.py PARENT_PID FOLDER PROGRAM [ARGUMENT]... It imports nothing of the bench, and so starts at once.
"""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

_POLL_SECONDS = 0.1


def main(parent: str, folder: str, *command: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        with subprocess.Popen(command, cwd=folder, start_new_session=True) as program:
            try:
                while program.poll() is None and os.getppid() == int(parent):
                    with suppress(subprocess.TimeoutExpired):
                        program.wait(_POLL_SECONDS)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(program.pid, signal.SIGKILL)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
