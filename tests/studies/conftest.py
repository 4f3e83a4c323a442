import pytest

from tests.support.studies import Pilot, grant_private
from trials.models import Job


@pytest.fixture
def private(coordinator):
    Job.objects.all().delete()  # The built-in corpus's checks are slow, and no study waits for them.
    return grant_private(coordinator)


@pytest.fixture
def pilot(coordinator, private):
    """Four seats of six trials, which cover the 24 cells once."""
    return Pilot(coordinator)
