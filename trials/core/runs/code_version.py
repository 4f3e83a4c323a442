"""Which code made a run."""

import subprocess
from importlib.metadata import version
from pathlib import Path

import msgspec

_CHECKOUT = Path(__file__).parents[3]


class Product(msgspec.Struct, frozen=True):
    version: str
    # These two are known only in a git checkout.
    revision: str | None
    unclean: bool

    def __str__(self) -> str:
        return f"revbench {self.version}" + (f", revision {self.revision}" if self.revision else "")


def this_product() -> Product:
    changes = _git("status", "--porcelain", "--", "benchsite", "trials", "fixtures")
    return Product(version("revbench"), _git("rev-parse", "HEAD"), bool(changes))


def _git(*arguments: str) -> str | None:
    if not (_CHECKOUT / ".git").exists():
        return None
    try:
        run = subprocess.run(["git", *arguments], cwd=_CHECKOUT, capture_output=True, text=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return run.stdout.strip()
