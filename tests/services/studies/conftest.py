import pytest

from tests.support.recruits import TWO_SEATS, Visitor
from tests.support.studies import Pilot


@pytest.fixture
def paid(coordinator, private):
    """Two seats of six trials."""
    return Pilot(coordinator, **TWO_SEATS)


@pytest.fixture
def full(paid):
    return [Visitor(paid, name).joined() for name in ("first", "second")]
