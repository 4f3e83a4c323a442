import gc
import os
from unittest.mock import patch

import pytest
from django.db import connection
from django.utils.crypto import get_random_string
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from tests.support import samples
from tests.support.certificates import self_signed
from tests.support.installing import forget_packages, write_package
from tests.support.people import Person, run_jobs
from tests.support.runs import SECRET
from tests.support.scripted import Scripted
from tests.support.service import Service, ready_home
from tests.support.studies import Pilot, grant_private
from trials.models import CheckReport, History, Job, Packet
from trials.services.corpora import checks, managing
from trials.services.operations import setup

_DATABASE_FIXTURES = {"django_db_setup", "db", "service", "idle_service", "fresh_service", "bench"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _the_same_examples_each_time():
    """Hypothesis also draws the constants of whichever of our modules are loaded, so a seed alone does not fix them."""
    with patch.object(providers, "_get_local_constants", providers.Constants):
        yield


@pytest.fixture(scope="session", autouse=True)
def _csrf_tokens_that_spell_nothing():
    """Each form holds 64 random letters and digits, which would now and then spell a word that a page must not have."""
    with patch("django.middleware.csrf._get_new_csrf_string", lambda: get_random_string(32, "ab")):
        yield


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker, _folder_for_the_whole_run):
    """The built-in corpus, checked once. Its checks take longer than most tests."""
    with django_db_blocker.unblock():
        setup.load_builtins()
        run_jobs()
        Job.objects.all().delete()
        if connection.vendor == "sqlite":
            ready_home(copy_of=connection.connection)


@pytest.fixture
def unchecked(db):
    """The built-in corpus as on a first start, with its checks still to do."""
    CheckReport.objects.all().delete()
    Packet.objects.all().delete()
    History.objects.update(scorable=None)
    checks.rerun_outdated()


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
    return managing.import_corpus(actor=None, content=samples.sample_corpus())


@pytest.fixture
def private(coordinator):
    return grant_private(coordinator)


@pytest.fixture
def pilot(coordinator, private):
    """Four seats of six trials, which cover the 24 cells once."""
    return Pilot(coordinator)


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
def bench(tmp_path_factory):
    """A bench that is not serving, for a module's commands to share."""
    with Service(tmp_path_factory.mktemp("bench")) as service:
        service.env["SCRIPTED_KEY"] = SECRET
        yield service


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """A real `revbench serve`, with its web server and its Celery worker."""
    with Service(tmp_path_factory.mktemp("service")) as running:
        running.start()
        yield running


@pytest.fixture(scope="session")
def one_certificate(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("certificates"), "localhost")


@pytest.fixture
def scripted(monkeypatch, one_certificate):
    # Each new client loads every trusted certificate, which took longer than its calls. This server needs none.
    monkeypatch.setenv("SSL_CERT_FILE", str(one_certificate))
    monkeypatch.setenv("SCRIPTED_KEY", SECRET)
    with Scripted() as server:
        yield server


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install_package(group, entry, source):
        write_package(tmp_path, group, entry, source)
        monkeypatch.syspath_prepend(tmp_path)
        forget_packages()

    yield install_package
    forget_packages()


@pytest.hookimpl(tryfirst=True)  # Before `-m` picks by marks.
def pytest_collection_modifyitems(items):
    for item in items:
        if _DATABASE_FIXTURES.intersection(item.fixturenames) and not item.get_closest_marker("any_database"):
            item.add_marker("database")


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection walks every library that the tests have imported.
    gc.set_threshold(10_000)


@pytest.fixture(scope="session", autouse=True)
def _folder_for_the_whole_run(tmp_path_factory, worker_id):
    own = tmp_path_factory.getbasetemp()
    Service.shared_folder = own if worker_id == "master" else own.parent


def pytest_runtest_setup():
    # Playwright runs an event loop in the test's thread, which Django mistakes for asynchronous code.
    os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"
