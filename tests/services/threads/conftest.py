import pytest

from tests.support.runs import register
from tests.support.studies import grant_private
from tests.support.threads import Reader, short_document, short_threads


@pytest.fixture
def private(coordinator):
    """Two families on short threads."""
    return grant_private(coordinator, short_document())


@pytest.fixture
def model(db, scripted):
    register(scripted)
    scripted.draft = Reader(short_threads())
    return scripted
