import pytest

from tests.support.runs import register
from trials.models import Job


@pytest.fixture
def runner(coordinator, scripted):
    """A coordinator on a bench whose endpoints are the scripted server."""
    Job.objects.all().delete()  # The built-in corpus's checks are slow, and no run waits for them.
    register(scripted)
    return coordinator
