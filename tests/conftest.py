import gc
import os

import pytest
from hypothesis import settings

from tests.support import samples
from tests.support.people import Person
from tests.support.runs import SECRET
from tests.support.scripted import Scripted
from tests.support.service import Service
from trials.services import corpora, setup

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    with django_db_blocker.unblock():
        setup.load_builtins()


@pytest.fixture
def annotator(db):
    return Person("ann", "annotator")


@pytest.fixture
def coordinator(db):
    return Person("coco", "coordinator")


@pytest.fixture
def author(db):
    return Person("ava", "author")


@pytest.fixture
def administrator(db):
    return Person("root", "admin")


@pytest.fixture
def sample(db):
    """The sample corpus, stored as alder-sample."""
    return corpora.import_corpus(actor=None, content=samples.sample_corpus())


@pytest.fixture
def idle_service(tmp_path):
    """A bench of its own, on the database and broker that the environment names, not yet serving."""
    with Service(tmp_path) as service:
        yield service


@pytest.fixture
def fresh_service(tmp_path):
    """The same, as on its very first start."""
    with Service(tmp_path, fresh=True) as service:
        yield service


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """A real `revbench serve`, with its web server and its Celery worker."""
    with Service(tmp_path_factory.mktemp("service")) as running:
        running.start()
        yield running


@pytest.fixture
def scripted(monkeypatch):
    monkeypatch.setenv("SCRIPTED_KEY", SECRET)
    with Scripted() as server:
        yield server


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection walks every library that the tests have imported.
    gc.set_threshold(10_000)


def pytest_runtest_setup():
    # Playwright runs an event loop in the test's thread, which Django mistakes for asynchronous code.
    os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"
