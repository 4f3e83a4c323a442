"""The data folder that release 0.1 wrote."""

import json
import zipfile

from tests.support.samples import DATA
from tests.support.service import Service

HOME = DATA / "home-0.1.zip"
# The tokens, the ids of the runs and of the drafted trial, and what the release's API answered.
KNOWN = json.loads(zipfile.Path(HOME, "known.json").read_text())


def released_bench(folder):
    with zipfile.ZipFile(HOME) as archive:
        archive.extractall(folder)
    return Service(folder, DATABASE_URL="", REDIS_URL="")
