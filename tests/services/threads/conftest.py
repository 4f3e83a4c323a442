import pytest

from tests.support.studies import grant_private
from tests.support.threads import short_document


@pytest.fixture
def private(coordinator):
    """Two families on short threads."""
    return grant_private(coordinator, short_document())
