"""An arm on a memory server: add a history's messages to a space of their own, search it, and delete it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Protocol
from uuid import uuid4

from trials.adapters.calls import ServiceError
from trials.core.formats import jsontext
from trials.core.memory.arm import Arm, ArmError, fill
from trials.core.memory.history import Message, PublicHistory


class Store(Protocol):
    def add(self, space: str, messages: Mapping[str, Message]) -> None:
        """Return once the messages can be found."""

    def search(self, space: str, public: PublicHistory, word_cap: int) -> list[str]:
        """The keys of messages, best first."""

    def delete(self, space: str) -> None: ...


class RemoteArm(Arm):
    remote = True

    def __init__(self, name: str, version: str, store: Store) -> None:
        self.name, self.version, self._store = name, version, store

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        with self.holding(public) as space:
            found = self.search(space, public, word_cap)
        if None in found:
            raise ArmError(f"{self.name} returned a key that was not added for this history. Run `revbench checkarm`.")
        return fill(public, [position for position in found if position is not None], word_cap)

    @contextmanager
    def holding(self, public: PublicHistory) -> Iterator[str]:
        space = f"revbench-{uuid4().hex[:16]}"
        try:
            self._store.add(space, dict(zip(_keys(public), public.messages, strict=True)))
            yield space
        except ServiceError as error:
            raise ArmError(f"{self.name} failed ({error.kind}): {error}") from None
        finally:
            with suppress(ServiceError):
                self._store.delete(space)

    def search(self, space: str, public: PublicHistory, word_cap: int) -> list[int | None]:
        """Positions, best first, with None for anything that is not this history's."""
        positions = {key: position for position, key in enumerate(_keys(public))}
        return [positions.get(key) for key in self._store.search(space, public, word_cap)]


def _keys(public: PublicHistory) -> list[str]:
    """The same each time for one history, and shared with no other, so that a leak between spaces shows."""
    history = jsontext.digest(public)[:10]
    return [f"{history}-{position:06}" for position in range(len(public.messages))]
