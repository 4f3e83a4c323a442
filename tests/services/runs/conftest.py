import pytest

from tests.support.runs import register


@pytest.fixture
def runner(coordinator, scripted):
    """A coordinator on a bench whose endpoints are the scripted server."""
    register(scripted)
    return coordinator
