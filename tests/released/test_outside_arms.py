import json

import pytest

from tests.released.outside_arms import observe
from tests.support.samples import DATA


@pytest.mark.slow
@pytest.mark.any_database
@pytest.mark.parametrize("recorded", sorted(DATA.glob("arms-*.json")), ids=lambda path: path.stem)
def test_a_released_server_and_plug_in_get_the_same_requests_and_give_the_same_packets(idle_service, recorded):
    assert observe(idle_service) == json.loads(recorded.read_text())
