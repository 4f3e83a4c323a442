import sys

import pytest

from trials.adapters.memories import sources
from trials.core.memory.methods import hybrid


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a package with one module and one entry point, as pip would."""

    def forget():
        sources._plug_ins.cache_clear()
        hybrid.installed_readouts.cache_clear()
        sys.modules.pop("my_memory", None)

    def install_package(group, entry, source):
        (tmp_path / "my_memory.py").write_text(source)
        (metadata := tmp_path / "my_memory-1.0.dist-info").mkdir()
        (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: my-memory\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text(f"[{group}]\n{entry}\n")
        monkeypatch.syspath_prepend(tmp_path)
        forget()

    yield install_package
    forget()
