"""A program that was written against a release keeps working."""

import hashlib

import pytest
from django.core.management import call_command

from tests.released.interfaces import NEEDS, promises, shown_in
from tests.released.record import GENERATED
from tests.support.samples import DATA

# Placeholders in a command's help, by today's name. No program depends on them.
RENAMED = {"command retrieval needs CORPUS_OR_SUITE": "command retrieval needs SUITE"}


@pytest.fixture(scope="module")
def today():
    return set(promises())


@pytest.fixture(params=sorted(DATA.glob("interfaces-*.txt")), ids=lambda path: path.stem)
def released(request):
    return set(request.param.read_text().splitlines())


def test_every_released_route_field_flag_and_name_in_the_manual_is_still_there(released, today):
    kept = {line for line in released if NEEDS not in line and not line.startswith("generate ")}
    manual = "\n".join(page.read_text() for page in (DATA.parents[1] / "docs").rglob("*.md"))
    assert shown_in(manual, kept) - today == set()


def test_no_released_command_or_function_needs_a_new_argument(released, today):
    today = {RENAMED.get(line, line) for line in today}
    demands = {line for line in today if NEEDS in line and line.partition(NEEDS)[0] in released}
    assert demands - released == set()


def test_a_seed_generates_the_released_bytes(released, capfdbinary):
    call_command("generate", *GENERATED)
    assert f"generate {hashlib.sha256(capfdbinary.readouterr().out).hexdigest()}" in released
