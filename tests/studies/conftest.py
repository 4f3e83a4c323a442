import pytest

from tests.support.studies import Pilot, grant_private


@pytest.fixture
def private(coordinator):
    return grant_private(coordinator)


@pytest.fixture
def pilot(coordinator, private):
    """Four seats of six trials, which cover the 24 cells once."""
    return Pilot(coordinator)
