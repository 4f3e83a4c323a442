"""What release 0.2's command paused goes on with the defaults and the packets of its time."""

import zipfile

import pytest

from tests.released.record_paused import MEMORY_PORT, MODEL_PORT, PROTOCOLS, run_the_strict_example
from tests.support.folders import Folder
from tests.support.memory_server import MemoryServer
from tests.support.samples import DATA
from tests.support.scripted import Scripted
from tests.support.service import Service

pytestmark = [pytest.mark.slow, pytest.mark.any_database]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("paused")) as service, zipfile.ZipFile(DATA / "paused-0.2.zip") as archive:
        archive.extractall(service.folder)
        assert service.run("restore", "backup.zip").returncode == 0
        yield service


@pytest.fixture(scope="module", params=PROTOCOLS)
def resumed(request, bench):
    """The folder before and after, and the two servers. The model meets one passing fault, and one cut."""
    name = request.param
    before = Folder(bench.folder / name)
    with Scripted(MODEL_PORT) as model, MemoryServer(port=MEMORY_PORT) as memory:
        model.fault = lambda service, number: {2: "cut_off", 4: 503}.get(number)
        done = bench.run("run", f"{name}.json", "--out", name)
    assert done.returncode == 0, done.stderr
    return before, Folder(bench.folder / name), model, memory


def test_it_keeps_its_hash(resumed):
    before, after, *_ = resumed
    assert (before.status, after.results["frozen_hash"]) == ("paused", before.results["frozen_hash"])


def test_it_keeps_its_token_limit_and_makes_no_retry(resumed):
    _, after, model, _ = resumed
    assert ({request.body["max_tokens"] for request in model.requests}, after.count("retries")) == ({1024}, 0)


def test_it_keeps_its_packets(resumed):
    assert resumed[-1].calls == []


def test_its_bundle_verifies(resumed, bench):
    done = bench.run("verify", resumed[1].path / "bundle.zip")
    assert done.returncode == 0, done.stdout


def test_the_strict_example_gives_the_same_table(bench):
    with Scripted() as model:
        assert run_the_strict_example(bench, model) == (bench.folder / "strict-summary.csv").read_text()
