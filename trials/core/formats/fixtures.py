"""The files that ship with the package."""

from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

EXAMPLE_PROTOCOLS = (
    "recall-local",
    "recall-hindsight-jev",
    "revision-local",
    "proposed-evaluation",
    "experiment",
    "locomo",
)


def fixture(name: str) -> Traversable:
    """A wheel holds the fixtures inside the package, and a checkout holds them beside it."""
    packaged = files("trials") / "fixtures" / name
    return packaged if packaged.is_file() else Path(__file__).parents[3] / "fixtures" / name
