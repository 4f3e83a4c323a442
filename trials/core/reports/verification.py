"""Verifies a study's bundle against its lock hash and recomputes its report. Also picks the verifier for a bundle."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from trials.core.errors import InputError, quoted
from trials.core.formats import jsontext
from trials.core.formats.archives import Archive
from trials.core.memory.history import Thread
from trials.core.memory.packet import Packet, word_count
from trials.core.reports.bundles import Verification, differences, flag_faults, require_known_scorer
from trials.core.reports.run_bundle import COVER, RunVerification
from trials.core.reports.study.bundle import Cover, Fingerprint, Scored, Seat, ShownPacket
from trials.core.reports.study.computing import compute
from trials.core.reports.study.estimates import study_results
from trials.core.reports.study.record import Entry, Record, Scores, Submitted
from trials.core.studies import manifest
from trials.core.studies.protocol import StudyProtocol, check_protocol, study_of_run
from trials.core.studies.schedule import Cell
from trials.core.tasks.registry import read_frozen
from trials.core.tasks.revision.files.corpus import MAX_FILE_BYTES, parse_corpus
from trials.core.tasks.revision.files.structure import structure_faults
from trials.core.tasks.revision.scorer import SCORER_VERSION, Score, Scorer
from trials.core.tasks.revision.solver import why_unscorable
from trials.core.tasks.revision.task import RevisionProtocol

# For each part of the manifest, the start of the message when it does not match.
_LOCKED = {
    "protocol": "protocol.json: the protocol is",
    "instructions": "instructions.txt: the instructions are",
    "corpus": "corpus.json: the histories are",
    "key_commitment": "corpus.json: the keys are",
    "packets": "packets.jsonl: the packets are",
    "schedule": "schedule.jsonl: the schedule is",
}


class StudyVerification(Verification):
    def record(self) -> Record:
        """Read the bundle's record, without its scores. Only the files' hashes are checked."""
        for fault in self._archive.hash_faults():
            raise InputError(fault)
        self._read()
        return self._record

    def _recompute(self) -> Iterator[str]:
        yield from self._check_lock()
        if broken := [*self._check_schedule(), *self._check_keys()]:
            yield from broken
            return
        yield from self._check_scores()
        scorer_version = self._record.head.manifest["scorer_version"]
        yield from self._check_report(study_results(compute(self._record), scorer_version))

    def _read(self) -> None:
        self._cover = self._document("study.json", Cover)
        self.lock_hash = self._cover.study.lock_hash
        self.run_hash = self._cover.study.manifest.get("run")
        require_known_scorer("study.json", self._cover.study.manifest.get("scorer_version"), SCORER_VERSION)
        protocol = self._document("protocol.json", StudyProtocol)
        try:
            self._corpus = parse_corpus(self._archive.read("corpus.json", MAX_FILE_BYTES))
        except InputError as error:
            raise InputError(f"corpus.json, which holds the histories and keys: {error}") from None
        check_protocol(protocol)
        shown = self._rows("packets.jsonl", ShownPacket)
        all_messages = (history.public.messages for history in self._corpus.histories)
        threads = {messages.hash: messages for messages in all_messages if isinstance(messages, Thread)}
        # A thread that was altered is not found, and is reported as an altered history.
        packets = {
            Cell(row.history, row.arm): row.packet.restored(lambda key: threads.get(key, Thread())) for row in shown
        }
        if len(packets) < len(shown):
            raise InputError("packets.jsonl: a cell has two packets.")
        self._scores: dict[str, Scores] = {}
        self._record = Record(
            head=self._cover.study,
            protocol=protocol,
            histories={history.id: history for history in self._corpus.histories},
            packets=packets,
            schedule=[seat.cells for seat in self._rows("schedule.jsonl", Seat)],
            answers=self._rows("answers.jsonl", Submitted),
            scores=self._scores,
            amendments=self._rows("amendments.jsonl", Entry),
            efforts={Cell(row.history, row.arm): row.effort for row in shown if row.effort},
        )

    def _check_other_hash(self, published_hash: str) -> Iterator[str]:
        """Accept the run's own hash too. It is the only hash before the first call, so it may be the published one."""
        if published_hash != self.run_hash:
            yield from super()._check_other_hash(published_hash)
            return
        frozen = read_frozen(self._document("run.json", dict))
        if not isinstance(frozen.protocol, RevisionProtocol):
            raise InputError("run.json: it is not from a revision run.")
        study = self._record.protocol
        if study != study_of_run(frozen.protocol, study.slug):
            yield "protocol.json: the protocol is not the one that the run froze."
        if frozen.dataset.content_hash != self._corpus.content_hash():
            yield "corpus.json: the corpus is not the one that the run froze."
        self.caveat = (
            "You gave the hash of the run's protocol. It vouches for the protocol, the prompts and the corpus. "
            "Only the lock hash also vouches for the packets and the schedule."
        )

    def _check_lock(self) -> Iterator[str]:
        record = self._record
        head = self._cover.study
        corpus = self._corpus
        if manifest.lock_hash(head.manifest) != head.lock_hash:
            yield "study.json: the manifest does not give the lock hash."
        fingerprints = [manifest.fingerprints(history) for history in corpus.histories]
        listed = {row.history: (row.public, row.sealed) for row in self._rows("fingerprints.jsonl", Fingerprint)}
        for history, found in zip(corpus.histories, fingerprints, strict=True):
            for part, digest, wanted in zip(("text", "key"), found, listed.get(history.id, ("", "")), strict=True):
                if digest != wanted:
                    yield f"corpus.json: the {part} of the history {quoted(history.id)} was altered."
        packets = {cell: jsontext.digest(packet.as_stored()) for cell, packet in record.packets.items()}
        protocol = self._document("protocol.json", dict)  # As it was hashed. Today's struct could add keys.
        rebuilt = manifest.manifest(protocol, corpus.status, fingerprints, packets, record.schedule, self._cover.salt)
        rebuilt["instructions"] = jsontext.digest(self._archive.read("instructions.txt").decode(errors="replace"))
        for part, what in _LOCKED.items():
            if rebuilt[part] != head.manifest.get(part):
                yield f"{what} not what was locked."
        if (head.status, head.corpus) != (corpus.status, record.protocol.corpus):
            yield "study.json: the corpus's name or status is not the locked one."
        if not isinstance(head.manifest.get("tested_arms"), list):
            raise InputError("study.json: the manifest lacks the arms' labels.")
        readers = "simulated" if record.protocol.simulated else "people"
        model = None
        if self.run_hash:
            run = self._document("run.json", dict)
            if jsontext.digest(run) != self.run_hash:
                raise InputError("run.json: the run's protocol is not what was locked.")
            readers = "model"
            frozen = read_frozen(run)
            model = frozen.protocol.model.model_name
            cached = any(submitted.cached for submitted in record.answers)
            yield from flag_faults("study.json", head.flags, frozen.protocol, cached=cached)
        if (head.readers, head.model) != (readers, model):
            yield "study.json: the readers are not those that were locked."

    def _check_schedule(self) -> Iterator[str]:
        record = self._record
        planned = record.planned()
        for cell in sorted(set(planned.values())):
            if not (cell in record.packets and cell.history in record.histories and cell.arm in record.protocol.arms):
                yield f"schedule.jsonl: {quoted(cell.history)} under {quoted(cell.arm)} has no history, arm or packet."
        slots = Counter((submitted.seat, submitted.position) for submitted in record.answers)
        sessions = Counter(submitted.session for submitted in record.answers)
        agents = record.agents
        for submitted in record.answers:
            slot = submitted.seat, submitted.position
            session = submitted.session
            if planned.get(slot) != (submitted.history, submitted.arm) or slots[slot] > 1 or sessions[session] > 1:
                yield f"answers.jsonl: the answer of session {session} is not the one answer to a planned trial."
            if (submitted.packet is None) == (submitted.arm in agents) or _is_over(submitted.packet, record.protocol):
                yield f"answers.jsonl: the packet of session {session} is not one that its search could give."
        excluded_slots = {(one.seat, one.position) for one in record.answers if one.reader in record.excluded_readers}
        if Counter(record.head.repeated) - Counter({*excluded_slots, *record.head.erased}):
            yield "study.json: a trial was repeated, and no exclusion of its reader accounts for that."
        if any(one.retried for one in record.answers) and all(entry.kind != "retry" for entry in record.amendments):
            yield "amendments.jsonl: some answers were retried, and no amendment says so."
        for entry in record.amendments:
            if entry.history is not None and entry.history not in record.histories:
                raise InputError(f"amendments.jsonl: there is no history {quoted(entry.history)}.")

    def _check_keys(self) -> Iterator[str]:
        record = self._record
        in_use = [record.histories[name] for name in sorted({name for name, _ in record.packets} & {*record.histories})]
        for place, histories in (("corpus.json", in_use), ("amendments.jsonl", record.corrected().values())):
            for history in histories:
                if reason := next((cause for _, cause in structure_faults(history)), None) or why_unscorable(history):
                    yield f"{place}: the key of {quoted(history.id)} cannot be used: {reason}"

    def _check_scores(self) -> Iterator[str]:
        record = self._record
        corrected = record.corrected()
        rows = self._rows("scores.jsonl", Scored)
        stored = {row.session: row for row in rows}
        scorers = dict[Cell, list[Scorer]]()
        if len(stored) < len(rows):
            yield "scores.jsonl: a session has two scores."
        for submitted in record.answers:
            if (cell := Cell(submitted.history, submitted.arm)) not in scorers or submitted.packet:
                packet = submitted.packet or record.packets[cell]
                versions = filter(None, (record.histories[cell.history], corrected.get(cell.history)))
                scorers[cell] = [record.scorer(history, packet) for history in versions]
            scores = [scorer.score_text(submitted.answer) for scorer in scorers[cell]]
            self._scores[submitted.session] = Scores(locked=scores[0], latest=scores[-1])
            yield from _score_faults(submitted, stored.pop(submitted.session, None), scores[0], scores[-1])
        yield from (f"answers.jsonl: the answer of session {session} is missing." for session in stored)


def _is_over(packet: Packet | None, protocol: StudyProtocol) -> bool:
    return packet is not None and max(packet.words, sum(map(word_count, packet.messages))) > protocol.word_cap


def _score_faults(submitted: Submitted, stored: Scored | None, locked: Score, latest: Score) -> Iterator[str]:
    item = f"session {submitted.session} ({submitted.history}, {submitted.arm})"
    if stored is None:
        yield f"scores.jsonl: {item} has no score."
        return
    if stored.answer_digest != jsontext.digest(submitted.answer):
        yield f"answers.jsonl: the answer of {item} was altered."
    pairs = {(stored.score, locked), (stored.corrected or stored.score, latest)}
    for one, other in (pair for pair in pairs if pair[0] != pair[1]):
        yield from differences(f"scores.jsonl: {item}: score", msgspec.to_builtins(one), other)


def verification_of(archive: Archive) -> Verification:
    if "study.json" in archive.names or "answers.jsonl" in archive.names:
        return StudyVerification(archive)
    if COVER in archive.names or "trials.jsonl" in archive.names:
        return RunVerification(archive)
    raise InputError("This zip file is not a study's bundle, nor a run's.")
