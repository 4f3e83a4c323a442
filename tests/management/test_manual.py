"""The manual's links lead somewhere, and what it quotes from the code is still so."""

import re
import tomllib

import pytest

from tests.support.manual import DOCS, blocks
from trials.core.formats.json_files import read_document
from trials.core.formats.text import fixture
from trials.core.memory.built_in import BUILT_IN
from trials.core.studies.protocol import study_protocol
from trials.core.tasks.registry import read_sweep
from trials.core.tasks.revision.metrics import METRIC_NAMES

PAGES = [DOCS.parent / "README.md", DOCS.parent / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def prose_of(path):
    return re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL)


def anchors_in(path):
    headings = re.findall(r"^#+ (.+)$", prose_of(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_page_and_a_heading():
    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https:)([^#)]*)#?([^)]*)\)", prose_of(page)):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors_in(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_the_front_page_lists_every_page():
    listed = set(re.findall(r"\]\((.+?)\)", (DOCS / "README.md").read_text()))
    assert {str(page.relative_to(DOCS)) for page in DOCS.rglob("*.md")} - listed == {"README.md"}


def test_the_glossary_has_each_metrics_name():
    glossary = (DOCS / "glossary.md").read_text()
    assert [name for name, title in METRIC_NAMES.items() if f"| `{name}` | {title} |" not in glossary] == []


def test_each_arm_is_listed_with_its_title():
    rows = (DOCS / "arms.md").read_text().splitlines()
    assert [name for name, arm in BUILT_IN.items() if not any(f"`{name}`" in r and arm.title in r for r in rows)] == []


@pytest.mark.parametrize("page", ["studies.md", "recruiting.md"])
def test_the_example_of_a_protocol_is_accepted(page):
    (example,) = blocks(page, "toml")
    assert study_protocol(read_document(example.encode())).slug == "spring"


@pytest.mark.parametrize(
    ("page", "task"), [("runs.md", "revision"), ("searching.md", "revision"), ("recall.md", "recall")]
)
def test_the_opening_example_of_a_run_is_accepted(page, task):
    example = blocks(page, "toml")[0]
    assert read_sweep(read_document(example.encode()))[-1].completed().task == task


def test_the_blocks_for_mcp_are_the_examples_that_the_real_servers_are_tested_with():
    shown = tomllib.loads(next(block for block in blocks("memories.md", "toml") if '"mcp"' in block))["memories"]
    examples = (tomllib.loads(fixture(f"{name}.toml").read_text()) for name in ("mcp-memory", "mcp-basic-memory"))
    assert shown == {name: memory for example in examples for name, memory in example["memories"].items()}
