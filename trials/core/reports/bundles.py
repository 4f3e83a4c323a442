"""What study bundles and run bundles share: writers for their small files, and the base class for verifying one."""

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
    """Verifies a bundle. `faults` yields every mismatch. If it yields none, `results` has the recomputed estimates."""

    results: Results
    # The hash that the bundle's owner could publish before the first answer.
    lock_hash: str
    # The hash in a run's PROTOCOL.md, where that is not the lock hash.
    run_hash: str | None = None
    # What the published hash does not vouch for, if it is not the lock hash.
    caveat = ""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    def faults(self, published_hash: str | None = None) -> Iterator[str]:
        try:
            yield from self._archive.hash_faults()
            self._read()
            if published_hash and published_hash.lower() != self.lock_hash:
                yield from self._check_other_hash(published_hash.lower())
            yield from self._recompute()
        except InputError as error:
            yield str(error)

    def _check_other_hash(self, published_hash: str) -> Iterator[str]:
        yield f"The bundle's lock hash is {self.lock_hash}, and not the one that you gave."

    @abstractmethod
    def _read(self) -> None:
        """Read the bundle, and set `lock_hash`."""

    @abstractmethod
    def _recompute(self) -> Iterator[str]:
        """Yield the faults found by recomputing. End with `_check_report`, unless a fault leaves nothing to compute."""

    def _check_report(self, results: Results) -> Iterator[str]:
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
    """Yield a fault for each missing flag. Repricing is not checked: no bundle shows it, or depends on prices."""
    for flag in flags_of(protocol, cached=cached, repriced=False):
        if flag not in stored:
            yield f"{place}: the run is {flag}, and its flags do not say so."


def require_known_scorer(place: str, version: object, latest: int) -> None:
    if not isinstance(version, int) or not 1 <= version <= latest:
        raise InputError(f"{place}: it was scored by version {version}, and this release has versions 1 to {latest}.")


def differences(path: str, stored: Any, recomputed: Any) -> Iterator[str]:
    """Describe each way that a recomputed value, which may hold structs, differs from the stored plain JSON."""
    if isinstance(recomputed, msgspec.Struct):
        recomputed = _fields_to_compare(recomputed, stored)
    if isinstance(stored, dict) and isinstance(recomputed, dict):
        if path.endswith(".outcomes"):  # A metric may be newer than the bundle.
            recomputed = {name: rate for name, rate in recomputed.items() if name in stored}
        for key in recomputed | stored:
            pair = stored.get(key), recomputed.get(key)
            yield from differences(f"{path}.{key}", *(map(bool, pair) if key in _PROSE else pair))
    elif isinstance(stored, list | tuple) and isinstance(recomputed, list | tuple) and len(stored) == len(recomputed):
        for index, (one, other) in enumerate(zip(stored, recomputed, strict=True)):
            name = getattr(other, "name", None) or getattr(other, "condition", None)
            yield from differences(f"{path}[{quoted(name) if name else index}]", one, other)
    elif stored != recomputed and not _is_close(stored, recomputed):
        shown = (jsontext.encode(value).decode()[:80] for value in (stored, recomputed))
        yield "{} is {}, and recomputes as {}.".format(path, *shown)


def _fields_to_compare(value: msgspec.Struct, stored: Any) -> dict[str, Any]:
    """Return a struct's fields by JSON name. Skip one with a default that the bundle lacks, since it may be newer."""
    members = {}
    for field in fields(value):
        member = getattr(value, field.name)
        is_expected = field.required or field.default is UNSET or not isinstance(stored, dict)
        if member is not UNSET and (is_expected or field.encode_name in stored):
            members[field.encode_name] = member
    return members


def _is_close(one: Any, other: Any) -> bool:
    """Compare numbers with a tolerance, since the last digits depend on the processor and on SciPy's release."""
    return (
        isinstance(one, int | float)
        and isinstance(other, float)
        and abs(one) < 1e300
        and isclose(one, other, rel_tol=1e-7, abs_tol=1e-9)
    )
