"""What the bundles of studies and of runs share: their small files, and the way that one is verified."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import isclose
from typing import Any, TypeVar

import msgspec
from msgspec import UNSET
from msgspec.structs import fields

from trials.core.errors import InputError, quoted, utf8_lines
from trials.core.formats import jsontext
from trials.core.formats.archives import HASHES, Archive
from trials.core.reports.estimates import Results
from trials.core.runs import release_0_2
from trials.core.runs.protocol import RunProtocol, flags_of

T = TypeVar("T")
Files = Iterator[tuple[str, Iterable[bytes]]]
# Sentences may be reworded by a later release, so only their presence is compared.
_PROSE = ("reason", "reader_reason", "reasons", "format_error")


def json_file(value: Any) -> list[bytes]:
    return [f"{jsontext.pretty(value)}\n".encode()]


def readme_file(opening: Sequence[str], meanings: Mapping[str, str], limits: Sequence[str]) -> list[bytes]:
    files = [f"{name:<20}{meaning}" for name, meaning in {**meanings, HASHES: "The hash of every other file."}.items()]
    return list(utf8_lines([*opening, "", *files, "", "Limits on claims", *(f"- {limit}" for limit in limits)]))


class Verification(ABC):
    """`faults` yields all that differs. If it yields nothing, `results` has the recomputed estimates."""

    results: Results
    # The hash that its owner could publish before the first answer.
    lock_hash: str
    # The hash in a run's PROTOCOL.md, where that is not the lock hash.
    run_hash: str | None = None
    # What the published hash leaves open, if it is not the lock hash.
    caveat = ""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    def faults(self, published_hash: str | None = None) -> Iterator[str]:
        try:
            yield from self._archive.hash_faults()
            self._read()
            if published_hash and published_hash.lower() != self.lock_hash:
                yield from self._against_another_hash(published_hash.lower())
            yield from self._recompute()
        except InputError as error:
            yield str(error)

    def _against_another_hash(self, published_hash: str) -> Iterator[str]:
        yield f"The bundle's lock hash is {self.lock_hash}, and not the one that you gave."

    @abstractmethod
    def _read(self) -> None:
        """Sets `lock_hash`."""

    @abstractmethod
    def _recompute(self) -> Iterator[str]:
        """Ends with `_against_the_report`, unless a fault leaves nothing to compute from."""

    def _against_the_report(self, results: Results) -> Iterator[str]:
        self.results = results
        stored = release_0_2.as_todays_estimates(self._document("report.json", dict))
        yield from differences("report.json: $", stored, results.parts[0].estimates)

    def _parsed(self, place: str, data: bytes, kind: type[T]) -> T:
        try:
            return jsontext.decode(data, kind)
        except (InputError, UnicodeError, RecursionError) as error:
            raise InputError(f"{place}: {error}") from None

    def _document(self, name: str, kind: type[T]) -> T:
        return self._parsed(name, self._archive.read(name), kind)

    def _rows(self, name: str, kind: type[T]) -> list[T]:
        return list(self._each_row(name, kind))

    def _each_row(self, name: str, kind: type[T]) -> Iterator[T]:
        lines = enumerate(self._archive.lines(name), 1)
        return (self._parsed(f"{name}, line {number}", line, kind) for number, line in lines if line.strip())


def flag_faults(place: str, stored: Sequence[str], protocol: RunProtocol, *, cached: bool) -> Iterator[str]:
    """Nothing in a bundle shows a change of price, and no figure in it depends on one."""
    for flag in flags_of(protocol, cached=cached, repriced=False):
        if flag not in stored:
            yield f"{place}: the run is {flag}, and its flags do not say so."


def require_known_scorer(place: str, version: object, latest: int) -> None:
    if not isinstance(version, int) or not 1 <= version <= latest:
        raise InputError(f"{place}: it was scored by version {version}, and this release has versions 1 to {latest}.")


def differences(path: str, stored: Any, again: Any) -> Iterator[str]:
    """`stored` is plain JSON. `again` may hold structs."""
    if isinstance(again, msgspec.Struct):
        again = _as_once_stored(again, stored)
    if isinstance(stored, dict) and isinstance(again, dict):
        if path.endswith(".outcomes"):  # A metric may be newer than the bundle.
            again = {name: rate for name, rate in again.items() if name in stored}
        for key in again | stored:
            pair = stored.get(key), again.get(key)
            yield from differences(f"{path}.{key}", *(map(bool, pair) if key in _PROSE else pair))
    elif isinstance(stored, list | tuple) and isinstance(again, list | tuple) and len(stored) == len(again):
        for index, (one, other) in enumerate(zip(stored, again, strict=True)):
            name = getattr(other, "name", None) or getattr(other, "condition", None)
            yield from differences(f"{path}[{quoted(name) if name else index}]", one, other)
    elif stored != again and not _near(stored, again):
        shown = (jsontext.encode(value).decode()[:80] for value in (stored, again))
        yield "{} is {}, and recomputes as {}.".format(path, *shown)


def _as_once_stored(value: msgspec.Struct, stored: Any) -> dict[str, Any]:
    """A field with a default may be newer than the bundle, and is compared only if the bundle has it."""
    members = {}
    for field in fields(value):
        member = getattr(value, field.name)
        is_expected = field.required or field.default is UNSET or not isinstance(stored, dict)
        if member is not UNSET and (is_expected or field.encode_name in stored):
            members[field.encode_name] = member
    return members


def _near(one: Any, other: Any) -> bool:
    """The last digits depend on the processor and on SciPy's release."""
    return (
        isinstance(one, int | float)
        and isinstance(other, float)
        and abs(one) < 1e300
        and isclose(one, other, rel_tol=1e-7, abs_tol=1e-9)
    )
