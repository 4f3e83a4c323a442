"""Checks a bundle against its lock hash, and computes its scores and its report again."""

from collections import Counter
from collections.abc import Iterator
from math import isclose
from typing import Any, TypeVar

import msgspec

from trials.core.errors import InputError, quoted
from trials.core.formats import jsontext
from trials.core.formats.archives import Archive
from trials.core.reports.study import figures
from trials.core.reports.study.bundle import Cover, Fingerprint, Scored, Seat, ShownPacket
from trials.core.reports.study.record import Entry, Given, Record, Scores
from trials.core.studies import manifest
from trials.core.studies.protocol import StudyProtocol, check_protocol
from trials.core.studies.schedule import Cell
from trials.core.tasks.registry import read_frozen
from trials.core.tasks.revision.files.corpus import MAX_FILE_BYTES, parse_corpus
from trials.core.tasks.revision.files.structure import structure_faults
from trials.core.tasks.revision.scoring.score import SCORER_VERSION, Score
from trials.core.tasks.revision.scoring.scorer import Scorer
from trials.core.tasks.revision.solving.scorability import why_unscorable

T = TypeVar("T")

# Sentences may be reworded by a later release, so only their presence is compared.
_PROSE = ("reason", "reader_reason", "reasons", "format_error")


class Verification:
    """`faults` yields all that differs. If it yields nothing, `report` holds the recomputed figures."""

    def __init__(self, archive: Archive) -> None:
        if "study.json" not in archive.names and "answers.jsonl" not in archive.names:
            raise InputError("This zip file is not a study's bundle.")
        self._archive, self.report = archive, dict[str, Any]()

    def faults(self, published_hash: str | None = None) -> Iterator[str]:
        try:
            yield from self._archive.hash_faults()
            self._read()
            if published_hash and published_hash.lower() != self._cover.study.lock_hash:
                yield f"study.json: its lock hash is {self._cover.study.lock_hash}, and not the one that you gave."
            yield from self._against_the_lock()
            if broken := [*self._against_the_schedule(), *self._broken_keys()]:
                yield from broken
                return
            yield from self._against_the_scores()
            self.report = figures.compute(self._record)
            yield from differences("report.json: $", self._document("report.json", dict), self.report)
        except InputError as error:
            yield str(error)

    def _parsed(self, place: str, data: bytes, kind: type[T]) -> T:
        try:
            return jsontext.decode(data, kind)
        except (InputError, UnicodeError, RecursionError) as error:
            raise InputError(f"{place}: {error}") from None

    def _document(self, name: str, kind: type[T]) -> T:
        return self._parsed(name, self._archive.read(name), kind)

    def _rows(self, name: str, kind: type[T]) -> list[T]:
        lines = enumerate(self._archive.lines(name), 1)
        return [self._parsed(f"{name}, line {number}", line, kind) for number, line in lines if line.strip()]

    def _read(self) -> None:
        self._cover, protocol = self._document("study.json", Cover), self._document("protocol.json", StudyProtocol)
        if (scorer := self._cover.study.manifest.get("scorer_version")) != SCORER_VERSION:
            raise InputError(f"study.json: it was scored by version {scorer}, and this release has {SCORER_VERSION}.")
        try:
            self._corpus = parse_corpus(self._archive.read("corpus.json", MAX_FILE_BYTES))
        except InputError as error:
            raise InputError(f"corpus.json, which holds the histories and keys: {error}") from None
        check_protocol(protocol)
        shown = self._rows("packets.jsonl", ShownPacket)
        packets = {Cell(row.history, row.arm): row.packet for row in shown}
        if len(packets) < len(shown):
            raise InputError("packets.jsonl: a cell has two packets.")
        self._scores: dict[str, Scores] = {}
        self._record = Record(
            head=self._cover.study,
            protocol=protocol,
            histories={history.id: history for history in self._corpus.histories},
            packets=packets,
            schedule=[seat.cells for seat in self._rows("schedule.jsonl", Seat)],
            answers=self._rows("answers.jsonl", Given),
            scores=self._scores,
            amendments=self._rows("amendments.jsonl", Entry),
        )

    def _against_the_lock(self) -> Iterator[str]:
        record, head, corpus = self._record, self._cover.study, self._corpus
        if manifest.lock_hash(head.manifest) != head.lock_hash:
            yield "study.json: the manifest does not give the lock hash."
        prints = [manifest.fingerprints(history) for history in corpus.histories]
        listed = {row.history: (row.public, row.sealed) for row in self._rows("fingerprints.jsonl", Fingerprint)}
        for history, found in zip(corpus.histories, prints, strict=True):
            for part, digest, wanted in zip(("text", "key"), found, listed.get(history.id, ("", "")), strict=True):
                if digest != wanted:
                    yield f"corpus.json: the {part} of the history {quoted(history.id)} was altered."
        packets = {cell: jsontext.digest(packet) for cell, packet in record.packets.items()}
        # As written, so that a field which a later release adds to protocols does not count as a change.
        protocol = self._document("protocol.json", dict)
        again = manifest.manifest(protocol, corpus.status, prints, packets, record.schedule, self._cover.salt)
        again["instructions"] = jsontext.digest(self._archive.read("instructions.txt").decode(errors="replace"))
        for part, what in _LOCKED.items():
            if again[part] != head.manifest.get(part):
                yield f"{what} not what was locked."
        if (head.status, head.corpus) != (corpus.status, record.protocol.corpus):
            yield "study.json: the corpus's name or status is not the locked one."
        if not isinstance(head.manifest.get("tested_arms"), list):
            raise InputError("study.json: the manifest lacks the arms' labels.")
        readers, model = "simulated" if record.protocol.simulated else "people", None
        if run_hash := head.manifest.get("run"):
            run = self._document("run.json", dict)
            if jsontext.digest(run) != run_hash:
                raise InputError("run.json: the run's protocol is not what was locked.")
            readers, model = "model", read_frozen(run).protocol.model.model_name
        if (head.readers, head.model) != (readers, model):
            yield "study.json: the readers are not those that were locked."

    def _against_the_schedule(self) -> Iterator[str]:
        record = self._record
        planned = {(n, place): cell for n, seat in enumerate(record.schedule, 1) for place, cell in enumerate(seat)}
        for cell in sorted(set(planned.values())):
            if (
                cell not in record.packets
                or cell.history not in record.histories
                or cell.arm not in record.protocol.arms
            ):
                yield f"schedule.jsonl: {quoted(cell.history)} under {quoted(cell.arm)} has no history, arm or packet."
        uses = Counter(key for given in record.answers for key in (given.session, (given.seat, given.position)))
        for given in record.answers:
            slot = given.seat, given.position
            if planned.get(slot) != (given.history, given.arm) or max(uses[slot], uses[given.session]) > 1:
                yield f"answers.jsonl: the answer of session {given.session} is not the one answer to a planned trial."
        for entry in record.amendments:
            if entry.history is not None and entry.history not in record.histories:
                raise InputError(f"amendments.jsonl: there is no history {quoted(entry.history)}.")

    def _broken_keys(self) -> Iterator[str]:
        record = self._record
        in_use = [record.histories[name] for name in sorted({name for name, _ in record.packets} & {*record.histories})]
        for place, histories in (("corpus.json", in_use), ("amendments.jsonl", record.corrected().values())):
            for history in histories:
                if reason := next((cause for _, cause in structure_faults(history)), None) or why_unscorable(history):
                    yield f"{place}: the key of {quoted(history.id)} cannot be used: {reason}"

    def _against_the_scores(self) -> Iterator[str]:
        record, corrected = self._record, self._record.corrected()
        rows = self._rows("scores.jsonl", Scored)
        stored, scorers = {row.session: row for row in rows}, dict[Cell, list[Scorer]]()
        if len(stored) < len(rows):
            yield "scores.jsonl: a session has two scores."
        for given in record.answers:
            if (cell := Cell(given.history, given.arm)) not in scorers:
                versions = filter(None, (record.histories[cell.history], corrected.get(cell.history)))
                scorers[cell] = [Scorer(history, record.packets[cell]) for history in versions]
            again = [scorer.score_text(given.answer) for scorer in scorers[cell]]
            self._scores[given.session] = Scores(again[0], again[-1])
            yield from _score_faults(given, stored.pop(given.session, None), again[0], again[-1])
        yield from (f"answers.jsonl: the answer of session {session} is missing." for session in stored)


_LOCKED = {
    "protocol": "protocol.json: the protocol is",
    "instructions": "instructions.txt: the instructions are",
    "corpus": "corpus.json: the histories are",
    "key_commitment": "corpus.json: the keys are",
    "packets": "packets.jsonl: the packets are",
    "schedule": "schedule.jsonl: the schedule is",
}


def _score_faults(given: Given, stored: Scored | None, locked: Score, latest: Score) -> Iterator[str]:
    item = f"session {given.session} ({given.history}, {given.arm})"
    if stored is None:
        yield f"scores.jsonl: {item} has no score."
        return
    if stored.answer_digest != jsontext.digest(given.answer):
        yield f"answers.jsonl: the answer of {item} was altered."
    pairs = {(stored.score, locked), (stored.corrected or stored.score, latest)}
    for one, other in (pair for pair in pairs if pair[0] != pair[1]):
        yield from differences(f"scores.jsonl: {item}: score", msgspec.to_builtins(one), msgspec.to_builtins(other))


def differences(path: str, stored: Any, again: Any) -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(again, dict):
        for key in again | stored:
            one, other = stored.get(key), again.get(key)
            yield from differences(f"{path}.{key}", *((bool(one), bool(other)) if key in _PROSE else (one, other)))
    elif isinstance(stored, list | tuple) and isinstance(again, list | tuple) and len(stored) == len(again):
        for index, (one, other) in enumerate(zip(stored, again, strict=True)):
            name = other.get("name") or other.get("arm") if isinstance(other, dict) else None
            yield from differences(f"{path}[{quoted(name) if name else index}]", one, other)
    elif stored != again and not _near(stored, again):
        shown = (jsontext.encode(value).decode()[:80] for value in (stored, again))
        yield "{} is {}, and recomputes as {}.".format(path, *shown)


def _near(one: Any, other: Any) -> bool:
    """The last digits depend on the processor and on SciPy's release."""
    return (
        isinstance(one, int | float)
        and isinstance(other, float)
        and abs(one) < 1e300
        and isclose(one, other, rel_tol=1e-7, abs_tol=1e-9)
    )
