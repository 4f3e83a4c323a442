"""The files of a study's bundle."""

from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from trials.core.formats import jsontext
from trials.core.formats.json_files import as_json_lines
from trials.core.formats.jsontext import FrozenDocument
from trials.core.memory.effort import Effort
from trials.core.memory.packet import Packet
from trials.core.reports.bundles import Files, json_file, readme_file
from trials.core.reports.study.codebook import codebook
from trials.core.reports.study.estimates import StudyEstimates
from trials.core.reports.study.record import Head, Record
from trials.core.runs.flags import after_a_name
from trials.core.studies import manifest
from trials.core.studies.schedule import Cell
from trials.core.tasks.revision.claims import LIMITS
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.files.corpus import write_corpus
from trials.core.tasks.revision.scoring.score import Score

FILES = {
    "study.json": "The lock hash, the manifest that it is the hash of, and the salt of the key commitment.",
    "protocol.json": "The protocol, as locked.",
    "instructions.txt": "What every reader was told.",
    "corpus.json": "The corpus with its keys, as locked.",
    "fingerprints.jsonl": "Each history's two digests, from which the manifest's are made.",
    "packets.jsonl": "What was shown in each cell, and what an outside memory took to make it. "
    'One with "whole_thread" held all of its thread.',
    "schedule.jsonl": "Each seat's cells as locked, in order. Seats count from 1, and positions from 0. "
    'Any that study.json lists as "repeated" were added again at the end of their seat.',
    "answers.jsonl": 'Every answer, as given. One marked "retried" took the place of an error after the close.',
    "scores.jsonl": "Each answer's score as locked, and as corrected if that differs. report.json splits unattributed.",
    "amendments.jsonl": "All that was added after the lock. A correction holds the new key.",
    "report.json": "The report's estimates and verdicts.",
    "codebook.csv": "What the fields of answers and scores mean.",
    "run.json": "For a model: the run's frozen protocol and prompts.",
}


class Cover(msgspec.Struct, frozen=True):
    """A bundle's study.json."""

    format: Literal["revbench-bundle"]
    version: Literal[1]
    study: Head
    salt: str


class Fingerprint(msgspec.Struct, frozen=True):
    history: str
    public: str
    sealed: str


class ShownPacket(msgspec.Struct, frozen=True, omit_defaults=True):
    history: str
    arm: str
    packet: Packet
    effort: Effort | None = None


class Seat(msgspec.Struct, frozen=True):
    seat: int
    cells: list[Cell]


class Scored(msgspec.Struct, frozen=True, omit_defaults=True):
    session: str
    answer_digest: str
    score: Score
    corrected: Score | None = None


def bundle_files(
    record: Record,
    estimates: StudyEstimates,
    *,
    salt: str,
    instructions: str,
    histories: Iterable[History],
    packets: Iterable[ShownPacket],
    protocol: FrozenDocument,
    run: FrozenDocument | None,
) -> Files:
    """`histories` is the whole corpus and `packets` every cell's, both in full. Each is read once, as it is written."""
    head = record.head
    fingerprints = []

    def noting(history: History) -> History:
        fingerprints.append(Fingerprint(history.id, *manifest.fingerprints(history)))
        return history

    name = record.protocol.slug + after_a_name(head.flags)
    opening = [
        f"Study {name}. Corpus {head.corpus}, status {head.status}. Readers: {head.readers}.",
        f"Lock hash: {head.lock_hash}",
        "",
        "Check it with `revbench verify`. It holds every key of the corpus, so whoever reads it is no blind reader.",
    ]
    yield "README.txt", readme_file(opening, FILES, LIMITS)
    yield "study.json", json_file(Cover("revbench-bundle", 1, head, salt))
    yield "protocol.json", json_file(protocol.content)
    yield "instructions.txt", [instructions.encode()]
    yield "corpus.json", write_corpus(head.corpus, head.status, map(noting, histories), compact=True)
    yield "fingerprints.jsonl", as_json_lines(fingerprints)
    yield "packets.jsonl", as_json_lines(packets)
    yield "schedule.jsonl", as_json_lines(Seat(n, list(cells)) for n, cells in enumerate(record.schedule, 1))
    yield "answers.jsonl", as_json_lines(record.answers)
    yield "scores.jsonl", as_json_lines(_scored(record))
    yield "amendments.jsonl", as_json_lines(record.amendments)
    yield "report.json", json_file(estimates)
    yield "codebook.csv", codebook()
    if run:
        yield "run.json", json_file(run.content)


def _scored(record: Record) -> Iterator[Scored]:
    for submitted in record.answers:
        locked, latest = record.scores[submitted.session]
        yield Scored(submitted.session, jsontext.digest(submitted.answer), locked, None if latest == locked else latest)
