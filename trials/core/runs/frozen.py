"""All that is fixed before a run's first call."""

import subprocess
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.runs.prompts import Prompts
from trials.core.runs.protocol import RunProtocol, without_other_task
from trials.core.tasks.recall.suite import Suite

_CHECKOUT = Path(__file__).parents[3]
_MOST_DIFFERENCES = 12


class CorpusStamp(msgspec.Struct, frozen=True):
    name: str
    status: str
    content_hash: str
    # The versions of the scorer and the arms.
    recipe: str = ""


class Frozen(msgspec.Struct, frozen=True):
    protocol: RunProtocol
    prompts: Prompts
    suite: Suite | None = None
    corpus: CorpusStamp | None = None
    # What reading the suite's files gave notice of.
    notices: tuple[str, ...] = ()

    @property
    def material(self) -> str:
        """The suite's name, or the corpus's."""
        return self.suite.name if self.suite else self.protocol.corpus

    def differences(self, other: "Frozen") -> list[str]:
        """What would have to change to get from this to the other. Both have today's keys, with their defaults."""
        old, new = (published(jsontext.encode(replace(frozen, notices=()))) for frozen in (self, other))
        found = list(_differences("", old, new))
        more = [f"and {len(found) - _MOST_DIFFERENCES} more"] if len(found) > _MOST_DIFFERENCES else []
        return found[:_MOST_DIFFERENCES] + more


def published(stored: bytes) -> dict[str, Any]:
    """The document that a run's hash is of, from the bytes that were stored when it was frozen.

    It never passes through `Frozen`, which would add the keys of later releases and so change the hash.
    """
    document: dict[str, Any] = jsontext.decode(stored, dict)
    return document | {"protocol": without_other_task(document["protocol"])}


def _differences(path: str, old: Any, new: Any) -> Iterator[str]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(f"{path}.{key}".lstrip("."), old.get(key), new.get(key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and isinstance(old[0], dict):
        for index, (one, other) in enumerate(zip(old, new, strict=True)):
            yield from _differences(f"{path}[{index}]", one, other)
    else:
        before, after = (jsontext.encode(value).decode() for value in (old, new))
        name = path.removeprefix("protocol.")
        yield f"{name}: {before} became {after}" if len(before + after) <= 160 else f"{name} changed"


def product() -> dict[str, Any]:
    """The product's version and, in a git checkout, its revision and whether the tree is unclean."""
    revision, changes = (
        _git("rev-parse", "HEAD"),
        _git("status", "--porcelain", "--", "benchsite", "trials", "fixtures"),
    )
    return {"version": version("revbench"), "revision": revision, "unclean": bool(changes)}


def _git(*arguments: str) -> str | None:
    if not (_CHECKOUT / ".git").exists():
        return None
    try:
        run = subprocess.run(["git", *arguments], cwd=_CHECKOUT, capture_output=True, text=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return run.stdout.strip()
