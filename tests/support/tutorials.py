"""Follows a page's code blocks in order, as a reader would in an empty folder."""

import os
import shlex
import socket
import subprocess
import sys
from collections import deque
from pathlib import Path

from tests.support.manual import blocks_in_order, lines_missing
from tests.support.service import free_port, wait_for


class Follower:
    def __init__(self, page, bench, model=None):
        self.bench = bench
        self.folder = bench.folder
        self.left = deque(blocks_in_order(page))
        self.printed = ""
        self._memory = None
        self._memory_port = free_port()
        # The tutorials' ports may be in use here.
        self._ports = {"9000": self._memory_port, "8000": bench.port}
        self._ports |= {"8080": model.url.rpartition(":")[2]} if model else {}
        self._env = bench.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self._memory:
            self._memory.kill()
            self._memory.wait()

    def follow(self, blocks=None):
        """Some more of the blocks, or all that are left."""
        for _ in range(len(self.left) if blocks is None else blocks):
            self.do(self.left.popleft())

    def do(self, block):
        text = self._with_our_ports(block.text)
        if block.filename:
            (self.folder / block.filename).write_text(text)
        elif block.language == "sh":
            self.printed = "".join(map(self._run, text.splitlines()))
        else:
            assert lines_missing(text, self.printed) == [], self.printed

    def _with_our_ports(self, text):
        for theirs, ours in self._ports.items():
            text = text.replace(f"127.0.0.1:{theirs}", f"127.0.0.1:{ours}").replace(f", {theirs})", f", {ours})")
        return text

    def _run(self, line):
        if line == "revbench serve":
            self.bench.start()
            return self.bench.log.read_text()
        if line == "python3 memory.py":
            self._memory = subprocess.Popen(
                shlex.split(line), cwd=self.folder, env=self._env, stderr=subprocess.DEVNULL
            )
            wait_for(self._memory_listens)
            return ""
        done = subprocess.run(line, shell=True, cwd=self.folder, env=self._env, capture_output=True, text=True)
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        for protocol in self.folder.glob("*.toml"):  # The reader puts their own model's address into a printed one.
            protocol.write_text(self._with_our_ports(protocol.read_text()))
        return done.stdout + done.stderr

    def _memory_listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._memory_port)) == 0
