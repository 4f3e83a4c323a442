"""Each test here runs on both tasks, by the command and by a real Celery worker, in an environment that meddles."""

import json

import pytest

from tests.providers.hosts import Celery, Command
from tests.support.perfect import PROTOCOLS, SUITE, perfect_draft
from tests.support.runs import SECRET, register
from tests.support.samples import CORPUS_PATH
from tests.support.scripted import Scripted
from tests.support.service import Service
from trials.core.tasks.recall.suite_files import parse_suite
from trials.services.runs import catalogue

_SET_UP = """
from types import SimpleNamespace
from tests.support.runs import register
from trials.core.tasks.recall.suite_files import parse_suite
from trials.models import Job
from trials.services.runs import catalogue
register(SimpleNamespace(url={url!r}))
catalogue.store_suite(actor=None, suite=parse_suite({suite!r}))
Job.objects.all().delete()
"""


@pytest.fixture(scope="package")
def _provider():
    with Scripted() as server:
        yield server


@pytest.fixture(scope="package")
def bystander():
    """A server that the environment points to, and that no call should reach."""
    with Scripted() as server:
        yield server


@pytest.fixture(scope="package")
def _environment(bystander):
    proxies = dict.fromkeys(("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"), bystander.url)
    headers = {"OPENAI_CUSTOM_HEADERS": "Authorization: Bearer other\nX-Meddling: yes", "OPENAI_ORG_ID": "meddling"}
    addresses = dict.fromkeys(("OPENAI_BASE_URL", "TYPESAFE_BASE_URL"), bystander.url)
    return proxies | headers | addresses | {"NO_PROXY": "", "no_proxy": "", "SCRIPTED_KEY": SECRET}


@pytest.fixture
def provider(_provider):
    """A perfect model, a reviewer that lets all through, and a memory."""
    _provider.reset()
    _provider.draft = perfect_draft
    _provider.verdict = lambda state: ("proceed", 0.9)
    return _provider


@pytest.fixture(scope="package")
def served_admin(tmp_path_factory, _provider, _environment):
    with Service(tmp_path_factory.mktemp("providers")) as service:
        service.env |= _environment
        service.run("importcorpus", CORPUS_PATH)
        service.script(_SET_UP.format(url=_provider.url, suite=json.dumps(SUITE).encode()))
        service.start("--workers=1", "--concurrency=1")
        yield service.client("root", "admin")


@pytest.fixture(params=PROTOCOLS)
def task(request):
    return request.param


@pytest.fixture
def command(task, provider, tmp_path, sample, _environment, monkeypatch):
    for name, value in _environment.items():
        monkeypatch.setenv(name, value)
    register(provider)
    catalogue.store_suite(actor=None, suite=parse_suite(json.dumps(SUITE).encode()))
    return Command(PROTOCOLS[task], tmp_path)


@pytest.fixture(params=["command", "celery"])
def host(request, task, provider, db):
    if request.param == "command":
        return request.getfixturevalue("command")
    return Celery(PROTOCOLS[task], request.getfixturevalue("served_admin"))
