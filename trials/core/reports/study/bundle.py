"""The files of a study's bundle, and the codebook of its results."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from trials.core.formats import jsontext
from trials.core.formats.json_files import as_json_lines
from trials.core.formats.jsontext import FrozenDocument
from trials.core.formats.table_files import records_as_csv
from trials.core.memory.effort import Effort
from trials.core.memory.packet import Packet
from trials.core.reports.bundles import Files, json_file, readme_file
from trials.core.reports.study.estimates import StudyEstimates
from trials.core.reports.study.record import Head, Record
from trials.core.runs.protocol import after_a_name
from trials.core.studies import manifest
from trials.core.studies.schedule import Cell
from trials.core.tasks.revision.corpus import History, Origin
from trials.core.tasks.revision.files.corpus import write_corpus
from trials.core.tasks.revision.instructions import LIMITS
from trials.core.tasks.revision.scorer import Score

CORPUS_FILE = "corpus.json"
COLUMNS = {
    "session": "The trial session's random id.",
    "reader": "The reader's pseudonym in this study.",
    "simulated": "True if the reader was a script and not a person.",
    "status": "The corpus's status. Quote it with every result.",
    "family": "The history's family. Families are the independent unit.",
    "pair": "The history's pair, if it has one.",
    "kind": "The kind of pair: cc, we, se or vt.",
    "history": "The history's id.",
    "arm": "The memory method that made the packet.",
    "label": "A warning that goes with the arm, if it has one.",
    "exposed": "True if the reader had seen this pair or its key in some other way. Leave these out of blind totals.",
    "excluded": "True if an amendment excluded the history or the reader. Leave these out of every total.",
    "disposition": "answered, or for a model also withheld, refused or error. Those have no answer, and score 0.",
    "answer": "The answer's text, as given.",
    "scorable": "False if the history had no valid key. The outcomes are then empty.",
    "format_error": "Why the answer is not well formed. Every outcome but support_in_packet is then 0.",
    "primary": "1 if both decisions are grounded.",
    "target": "1 if the target decision is grounded.",
    "control": "1 if the control decision is grounded.",
    "action_only": "1 if both actions and options are right, whatever was cited.",
    "support_in_packet": "1 if the packet held an accepted citation for both decisions. Empty for rewritten text.",
    "decisions": "For each decision, as JSON: its id, whether it is grounded, what failed, and the cause.",
    "evidence_share": "The share of the needed evidence in the packet, or in those of its sources that fit the cap. "
    "Empty under the first scorer.",
    "score_version": "1 for the score as locked. Higher if a key correction rescored this answer.",
    "seconds": "Time on task, as the server measured it, leaving out pauses and time away from the page.",
    "opened_at": "When the trial was first served, in UTC.",
    "submitted_at": "When the answer was stored, in UTC.",
    "flags": "For a model's run: partial, cached, repriced or re-prompted, where it is. Quote them with every result.",
}
_CSV_NOTE = (
    "In CSV, text that a spreadsheet could run as a formula, or that starts with an apostrophe, gets one apostrophe "
    "in front. Remove it to get the text back. JSON Lines holds every text exactly."
)
FILES = {
    "study.json": "The lock hash, the manifest that it is the hash of, and the salt of the key commitment.",
    "protocol.json": "The protocol, as locked.",
    "instructions.txt": "What every reader was told.",
    CORPUS_FILE: "The corpus with its keys, as locked.",
    "fingerprints.jsonl": "Each history's two digests, from which the manifest's are made.",
    "packets.jsonl": "What was shown in each cell, and what an outside memory took to make it. "
    'One with "whole_thread" held all of its thread.',
    "schedule.jsonl": "Each seat's cells as locked, in order. Seats count from 1, and positions from 0. "
    'Any that study.json lists as "repeated" were added again at the end of their seat.',
    "answers.jsonl": 'Every answer, as given. One marked "retried" took the place of an error after the close. '
    'If the model searched for itself, "packet" has its queries and all that it was shown.',
    "scores.jsonl": "Each answer's score as locked, and as corrected if that differs. report.json splits unattributed.",
    "amendments.jsonl": "All that was added after the lock. A correction holds the new key.",
    "report.json": "The report's estimates and verdicts.",
    "codebook.csv": "What the fields of answers and scores mean.",
    "run.json": "For a model: the run's frozen protocol and prompts.",
}


def codebook() -> Iterator[bytes]:
    entries = [*COLUMNS.items(), ("(note)", _CSV_NOTE), *(("(limit on claims)", limit) for limit in LIMITS)]
    return records_as_csv(["column", "meaning"], ({"column": name, "meaning": meaning} for name, meaning in entries))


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
    origin: Origin,
    packets: Iterable[ShownPacket],
    protocol: FrozenDocument,
    run: FrozenDocument | None,
) -> Files:
    """Yield the bundle's files. `histories` and `packets` must be complete and unabridged. Each is iterated once.

    The caller may skip the corpus's file.
    """
    head = record.head
    fingerprints = []

    def fingerprinted(history: History) -> History:
        fingerprints.append(Fingerprint(history.id, *manifest.fingerprints(history)))
        return history

    name = record.protocol.slug + after_a_name(head.flags)
    opening = [
        f"Study {name}. Corpus {head.corpus}, status {head.status}. Readers: {head.readers}.",
        *origin.sentences(),
        f"Lock hash: {head.lock_hash}",
        "",
        "Check it with `revbench verify`. It holds every key of the corpus, so whoever reads it is no blind reader.",
    ]
    yield "README.txt", readme_file(opening, FILES, LIMITS)
    yield "study.json", json_file(Cover("revbench-bundle", 1, head, salt))
    yield "protocol.json", json_file(protocol.content)
    yield "instructions.txt", [instructions.encode()]
    remaining = map(fingerprinted, histories)
    yield corpus_file(head.corpus, head.status, remaining, origin)
    deque(remaining, maxlen=0)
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


def corpus_file(name: str, status: str, histories: Iterable[History], origin: Origin) -> tuple[str, Iterable[bytes]]:
    return CORPUS_FILE, write_corpus(name, status, histories, origin, compact=True)


def _scored(record: Record) -> Iterator[Scored]:
    for submitted in record.answers:
        locked, latest = record.scores[submitted.session]
        yield Scored(submitted.session, jsontext.digest(submitted.answer), locked, None if latest == locked else latest)
