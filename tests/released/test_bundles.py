import pytest
from django.core.management import call_command

from tests.released.record_backup import RUNS
from tests.support.samples import DATA


@pytest.mark.parametrize("kind", ["study", *RUNS])
def test_each_kind_of_bundle_that_release_0_2_wrote_verifies(kind, capfd):
    call_command("verify", DATA / f"bundle-{kind}-0.2.zip")
    assert capfd.readouterr().out.startswith("OK  ")
