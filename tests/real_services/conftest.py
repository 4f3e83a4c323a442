import pytest

from tests.real_services import servers
from tests.real_services.extractor import Extractor


@pytest.fixture(scope="session")
def llama():
    with servers.llama() as url:
        yield url


@pytest.fixture(scope="session")
def hindsight():
    with servers.hindsight() as url:
        yield url


@pytest.fixture(scope="session")
def extractor():
    with Extractor() as server:
        yield server


@pytest.fixture(scope="session")
def extracting_hindsight(extractor):
    with servers.hindsight(extractor.url) as url:
        yield url


@pytest.fixture(autouse=True)
def _fresh_extractor(extractor):
    extractor.reset()
