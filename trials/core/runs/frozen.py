"""All that is fixed before a run's first call."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.formats.jsontext import FrozenDocument
from trials.core.runs import release_0_1, release_0_2
from trials.core.runs.prompts import Prompts
from trials.core.runs.protocol import RunProtocol
from trials.core.runs.settings import Price

_MOST_DIFFERENCES = 12


FROZEN_VERSION = 3
# In the version of a memory, before the rankers that it has on this machine.
RANKING_BY = ", ranking by "


class Frozen(msgspec.Struct, frozen=True):
    protocol: RunProtocol
    prompts: Prompts
    # What the samples come from. Its type is the task's.
    dataset: Any
    scorer_version: int
    # The name of the task. It differs from the protocol's if a recall suite turns out to hold conversations.
    task: str
    # What reading the dataset's files gave notice of.
    notices: tuple[str, ...] = ()
    # By name, of every arm, and of a memory that has a version.
    memory_versions: dict[str, str] = {}
    # Of the document that it was read from.
    version: int = FROZEN_VERSION
    # By service, as the memories state them or inherit them.
    memory_prices: dict[str, Price] = {}

    @property
    def dataset_status(self) -> str | None:
        """A label that must go wherever the dataset is named. Only a corpus has one."""
        return getattr(self.dataset, "status", None)

    def document(self) -> "FrozenRunDocument":
        # Programs that read a run's files expect both of these keys, whatever the task.
        datasets = {"suite": None, "corpus": None, self.protocol.dataset_key: self.dataset}
        versions = {
            "memory_versions": self.memory_versions,
            "scorer_version": self.scorer_version,
            "frozen_version": FROZEN_VERSION,
            **({"memory_prices": self.memory_prices} if self.memory_prices else {}),
            **({"variant": self.task} if self.task != self.protocol.task else {}),
        }
        content = {"protocol": self.protocol, "prompts": self.prompts, **datasets, "notices": self.notices, **versions}
        return FrozenRunDocument(jsontext.encode(content).decode())

    def differences(self, other: "Frozen") -> list[str]:
        """What would have to change to get from this to the other."""
        comparable = replace(other, notices=self.notices)
        found = list(_differences("", self.document().content, comparable.document().content))
        more = [f"and {len(found) - _MOST_DIFFERENCES} more"] if len(found) > _MOST_DIFFERENCES else []
        return found[:_MOST_DIFFERENCES] + more

    def has_version(self, arm: str, today: str) -> bool:
        """Whether an arm is still the one that was frozen. Release 0.2 did not freeze Mem0's rankers."""
        return self.memory_versions.get(arm, today) == today or (self.version <= 2 and RANKING_BY in today)

    def obstacles_to_resuming(self, today: "Frozen") -> list[str]:
        """A run keeps its own scorer and its own schema for answers, so a change to those is none.

        Nor is a change of price or of `max_cost`, which the run records.
        """
        frozen = replace(self, protocol=self.protocol.unpriced(), memory_prices={})
        versions = {
            name: self.memory_versions[name] if name in self.memory_versions and self.has_version(name, now) else now
            for name, now in today.memory_versions.items()
        }
        today = replace(today, protocol=today.protocol.unpriced(), memory_prices={}, memory_versions=versions)
        schema = {"answer_schema": self.prompts.answer_schema, "id_keys": self.prompts.id_keys}
        prompts = replace(today.prompts, **schema)
        today = replace(today, prompts=prompts, scorer_version=self.scorer_version)
        if self.version <= 2:
            today = replace(today, protocol=release_0_2.with_its_defaults(today.protocol, frozen.protocol))
        if self.version == 1:
            protocol = release_0_1.as_it_would_have_completed(today.protocol, self.protocol)
            today = replace(today, protocol=protocol, memory_versions={})
        return frozen.differences(today)


class FrozenRunDocument(FrozenDocument):
    @cached_property
    def content(self) -> dict[str, Any]:
        stored: dict[str, Any] = jsontext.decode(self.text, dict)
        return stored if "frozen_version" in stored else release_0_1.as_hashed(stored)


class EarlierRun(msgspec.Struct, frozen=True):
    """One of the same person's runs on the same dataset. They are listed so that tuning after a result shows."""

    id: str
    created_at: str
    status: str
    # None for one that is too far back to have been compared.
    differences: list[str] | None

    @property
    def what_differed(self) -> str:
        return "not compared" if self.differences is None else "; ".join(self.differences) or "nothing differed"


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
