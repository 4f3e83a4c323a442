import pytest

from tests.real_services import servers


@pytest.fixture(scope="session")
def llama():
    with servers.llama() as url:
        yield url


@pytest.fixture(scope="session")
def hindsight():
    with servers.hindsight() as url:
        yield url
