"""Keep the web server and the workers running, and stop them together. This needs only the standard library."""

import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from types import FrameType
from typing import NoReturn

_GRACE_SECONDS = 8
_PR_SET_PDEATHSIG = 1
_ARGUMENTS_VARIABLE = "REVBENCH_SUPERVISE"


def become_supervisor(commands: Sequence[list[str]], listener: socket.socket | None = None) -> NoReturn:
    """Replace this process with a bare Python supervisor, which frees the 70 MB that Django and migrations took."""
    if listener:
        listener.set_inheritable(True)
    arguments = json.dumps({"commands": commands, "listener": listener.fileno() if listener else None})
    sys.stdout.flush()
    sys.stderr.flush()
    # The supervisor ignores `sys.argv`. It is passed on so that `ps` still shows `revbench serve`.
    argv = [sys.executable, "-P", "-m", __name__, *sys.argv]
    os.execve(sys.executable, argv, os.environ | {_ARGUMENTS_VARIABLE: arguments})


def _child_environment() -> dict[str, str]:
    defaults = {
        "OPENBLAS_NUM_THREADS": "1",  # Threads inside NumPy only compete with the other processes.
        "CELERY_SKIP_CHECKS": "1",  # Django's checks would load every page's code into each worker.
    }
    return defaults | dict(os.environ)


def _supervise(commands: Sequence[list[str]], listener: int | None) -> None:
    """Run the commands until SIGTERM, SIGINT or SIGHUP, and restart any that exits."""
    stopping = False

    def ask_to_stop(number: int, frame: FrameType | None) -> None:
        nonlocal stopping
        stopping = True

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Respect `nohup`.
            signal.signal(number, ask_to_stop)
    children = [_start(command, listener) for command in commands]
    try:
        while not stopping:
            time.sleep(0.2)
            for index, child in enumerate(children):
                if child.poll() is not None and not stopping:
                    sys.stderr.write(f"{commands[index][3]} ended with status {child.returncode}. Restarting it.\n")
                    _kill_group(child)
                    time.sleep(1)
                    children[index] = _start(commands[index], listener)
    finally:
        _stop(children)


def _start(command: list[str], listener: int | None) -> subprocess.Popen[bytes]:
    # A separate process group keeps Ctrl-C from reaching a child before its parent has asked it to stop.
    return subprocess.Popen(
        command,
        env=_child_environment(),
        stdin=subprocess.DEVNULL,
        pass_fds=[listener] if listener is not None and f"fd://{listener}" in command else [],
        process_group=0,
        preexec_fn=_end_with_parent if sys.platform == "linux" else None,
    )


def _end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _stop(children: Sequence[subprocess.Popen[bytes]]) -> None:
    for child in children:
        child.terminate()
    deadline = time.monotonic() + _GRACE_SECONDS
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.wait(max(0, deadline - time.monotonic()))
        # A job that is cut off here is run again after the next start.
        _kill_group(child)


def _kill_group(child: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()


if __name__ == "__main__":
    _supervise(**json.loads(os.environ.pop(_ARGUMENTS_VARIABLE)))
