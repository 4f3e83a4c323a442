"""The files that ship with the package."""

from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

from trials.core.corpus import Corpus
from trials.core.files.corpus import parse_corpus

ILLUSTRATIVE = "illustrative"
EXAMPLE_PROTOCOLS = ("recall-local", "recall-hindsight-jev", "revision-local", "proposed-evaluation")


def fixture(name: str) -> Traversable:
    """A wheel holds the fixtures inside the package, and a checkout holds them beside it."""
    packaged = files("trials") / "fixtures" / name
    return packaged if packaged.is_file() else Path(__file__).parents[3] / "fixtures" / name


@cache
def illustrative_corpus() -> Corpus:
    return parse_corpus(fixture(f"{ILLUSTRATIVE}.corpus.json").read_bytes())
