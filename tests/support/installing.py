"""Installs a package with one module and one entry point, as pip would."""

import sys

from trials.adapters.memories import sources
from trials.adapters.memories.sources import installed_memories
from trials.core.memory.methods import arms


def write_package(folder, group, entry, source):
    (folder / "my_memory.py").write_text(source)
    (metadata := folder / "my_memory-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: my-memory\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[{group}]\n{entry}\n")


def forget_packages():
    sources._plug_ins.cache_clear()
    installed_memories.cache_clear()
    arms.installed_readouts.cache_clear()
    sys.modules.pop("my_memory", None)
