"""Plans and locks a study. A worker builds the schedule and the packets, and only then marks the study as locked."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.memory.arm import Arm, ArmError, require_within_cap
from trials.core.memory.built_in import BUILT_IN
from trials.core.memory.history import Style, public_hash
from trials.core.memory.packet import DEFAULT_WORD_CAP
from trials.core.studies import manifest, schedule
from trials.core.studies.planner import Plan, plan_study
from trials.core.studies.protocol import ROUNDS, StudyProtocol, fitted_to
from trials.core.tasks.revision.examples import THREAD_FAMILY, WORKED_HISTORY, WORKED_MATCHED_HISTORY
from trials.core.tasks.revision.files.corpus import illustrative_corpus, illustrative_thread
from trials.core.tasks.revision.instructions import instructions_text
from trials.core.tasks.revision.metrics import TARGET_ERRORS
from trials.core.tasks.revision.solver import why_unscorable
from trials.errors import ConflictError, NotFoundError
from trials.models import Cell, Corpus, CorpusVersion, History, Seat, Slot, Study, User, log
from trials.services.corpora import corpus_queries, managing
from trials.services.keys import sealed
from trials.services.memories import arm_queries, building, packets
from trials.services.memories.packets import Scope, make_arms, memories_behind
from trials.services.operations import jobs
from trials.services.studies import recruiting, study_queries
from trials.services.studies.study_queries import readers_of
from trials.services.transactions.locks import (
    batches,
    delete_in_batches,
    insert_rows,
    lock_corpus_row,
    lock_study_row,
    require_unchanged,
    write_in_batches,
)

LOCK = "lock_study"

# Called inside each transaction of a batched write. It raises if the caller may no longer write the rows.
_Check = Callable[[], object]
_Histories = tuple[list[schedule.Entry], list[tuple[str, str]]]
# Each run of an experiment locks a study of the same corpus, which is then read only for the first.
_last_read: dict[tuple[str, ...], _Histories] = {}


def plan(person: User, protocol: StudyProtocol) -> tuple[Corpus, Plan]:
    """Plan a study on its corpus's current version. Raise `InputError` if the design cannot work."""
    managing.store_if_reference(protocol.corpus)
    corpus = study_queries.usable_corpus(person, protocol.corpus)
    arm_queries.require_known(protocol.arms, corpus.current)
    result = _plan_version(protocol, corpus.current)
    state = corpus_queries.checks_of(person, corpus.name)
    if state.result is None or state.result.stale:
        result.warnings.append(
            "The corpus's checks are still running. Any history that they find unscorable drops out."
        )
    elif not state.passed:
        result.warnings.append("The corpus fails preflight. See its checks before you lock.")
    return corpus, result


def plan_or_reason(person: User, study: Study, protocol: StudyProtocol) -> Plan | InputError | NotFoundError:
    """Return the plan, or the error: the corpus may have changed, or a grant ended, since the protocol was saved."""
    try:
        if study.status != Study.Status.DESIGN and study.version is not None:
            return _plan_version(protocol, study.version)
        return plan(person, protocol)[1]
    except (InputError, NotFoundError) as error:
        return error


def _plan_version(protocol: StudyProtocol, version: CorpusVersion) -> Plan:
    """Plan a study. Keys are read only for a gate on an error rate, since nothing else depends on a pair's sides."""
    actions = sealed.target_actions(version) if any(gate.metric in TARGET_ERRORS for gate in protocol.gates) else {}
    rows = version.histories.exclude(scorable=False).values_list("name", "family", "pair", "kind")
    entries = []
    pairs_met = set[str]()
    for index, (name, family, pair, kind) in enumerate(rows):
        assumed_side = pair in pairs_met if pair else bool(index % 2)
        changes = actions[name] != "RETAIN" if actions else assumed_side
        entries.append(schedule.Entry(name, family, pair or None, kind or None, changes))
        pairs_met.add(pair)
    own_words = arm_queries.own_words(protocol.arms)
    return plan_study(fitted_to(version.style, protocol), entries, version.status, own_words, actions)


def _store_schedule(
    study: Study, cells: Mapping[schedule.Cell, Cell], seats: Sequence[Sequence[schedule.Cell]], check: _Check
) -> None:
    """Store the cells (given as unsaved rows), seats and slots. They have no effect until the study is locked."""

    def create(rows: list[Any]) -> None:
        check()
        type(rows[0]).objects.bulk_create(rows)

    def insert_slots(rows: list[tuple[int, int, int]]) -> None:
        check()
        insert_rows(Slot, ("seat_id", "position", "cell_id"), rows)

    clear_schedule(study, check)
    seat_rows = [Seat(study=study, number=number, size=len(seat)) for number, seat in enumerate(seats, 1)]
    write_in_batches(cells.values(), create, size=500)
    write_in_batches(seat_rows, create, size=500)
    slots = (
        (row.pk, position, cells[cell].pk)
        for row, seat in zip(seat_rows, seats, strict=True)
        for position, cell in enumerate(seat)
    )
    write_in_batches(slots, insert_slots)


def clear_schedule(study: Study, check: _Check) -> None:
    """Delete whatever a failed attempt to lock has left."""
    for rows in (Slot.objects.filter(seat__study=study), study.seats.all(), study.cells.all()):
        delete_in_batches(rows, before_each=check)


class _SupersededError(Exception):
    """Another attempt has taken over this lock, or the protocol has changed since the lock was requested."""


class _Survey(NamedTuple):
    """What the lock needs from one pass over a corpus. The dicts are keyed by history name."""

    entries: list[schedule.Entry]
    fingerprints: list[tuple[str, str]]
    row_ids: dict[str, int]
    pair_hashes: dict[str, list[str]]
    public_hashes: dict[str, str]
    # Empty in a labelled corpus.
    threads: dict[str, str]


def request(*, actor: User, study: Study, opened_hash: str = "") -> Study:
    """Queue the job that locks the study. Do nothing if it is already locked or being locked."""
    if _is_requested(study):
        return study
    require_unchanged("The protocol", opened_hash=opened_hash, present_hash=study.frozen_protocol.hash)
    if reason := study.protocol.why_no_way_back:
        raise ConflictError(f"The study cannot be locked. {reason}")
    try:
        _, planned = plan(actor, study.protocol)  # Planning can take seconds, so it stays out of the transaction.
    except InputError as error:
        raise ConflictError("The study cannot be locked. ", *error.parts) from None
    planned_hash = study.frozen_protocol.hash
    with transaction.atomic():
        corpus = lock_corpus_row(study.corpus_id)
        study = lock_study_row(study)
        if _is_requested(study):
            return study
        require_unchanged("The protocol", opened_hash=planned_hash, present_hash=study.frozen_protocol.hash)
        study.version = corpus.current
        study.lock_error = ""
        study.save()
        log.record(actor=actor, action="lock requested", subject=study, detail=str(study.version))
        memories = set(study.protocol.arms).intersection(arm_queries.outside_memories())
        spaces = min(planned.histories, corpus_queries.space_count(study.version))
        steps = study.version.history_count + planned.histories + spaces * len(memories)
        jobs.enqueue(
            kind=LOCK,
            subject=study_queries.lock_subject(study),
            steps_by_target=[(study.pk, steps)],
            long=arm_queries.any_outside_memory(study.protocol.arms),
        )
    return study


def _is_requested(study: Study) -> bool:
    if study.status == Study.Status.CLOSED:
        raise ConflictError("The study is closed.")
    readers_of(study).require_led_by_coordinator()
    under_way = study_queries.lock_progress(study)
    return study.status == Study.Status.LOCKED or bool(under_way and under_way.running)


def lock_now(study_id: int, step: Callable[[], None]) -> None:
    study = Study.objects.filter(pk=study_id, status=Study.Status.DESIGN).first()
    if study is None or study.version is None:
        return
    try:
        _build(study, study.version, step)
    except _SupersededError:
        return
    except (InputError, ArmError) as error:
        with transaction.atomic():
            version = study.version if readers_of(study).keeps_corpus_version else None
            Study.objects.filter(pk=study.pk, status=Study.Status.DESIGN).update(version=version, lock_error=str(error))
            log.record(actor=None, action="lock failed", subject=study, detail=str(error))


def _build(study: Study, version: CorpusVersion, step: Callable[[], None]) -> None:
    readers = readers_of(study)
    survey = _survey(version, step)
    seats = readers.seats(survey.entries)
    arms = make_arms(study.protocol.arms, readers.memories, readers.search)
    in_use = {cell for seat in seats for cell in seat}
    scope = packets.scope_of_lock(study)
    _build_memory_packets(study, arms, {survey.public_hashes[cell.history] for cell in in_use}, scope, step)
    cells, packet_digests, tested, rewritten = _cells(study, survey, arms, in_use, scope, step)
    if study.protocol.qualification and version.style == "thread":
        managing.thread_corpus()  # An import cannot be part of the transaction that locks the study.
    salt = secrets.token_hex(32)
    parts = manifest.manifest(
        study.frozen_protocol.content, version.status, survey.fingerprints, packet_digests, seats, salt, version.style
    )
    parts |= {"tested_arms": sorted(tested)} | readers.manifest_parts()
    if rewritten:
        parts["rewritten_arms"] = sorted(rewritten)
    if searches := {arm.name: arm.search for arm in arms if arm.search != "once"}:
        parts["searches"] = searches
    if labels := {arm.name: arm.label for arm in arms if arm.label and arm.name not in BUILT_IN}:
        parts["arm_labels"] = labels
    # The salt also marks this attempt as the one that may write, in case a worker presumed dead is still running.
    if not _as_requested(study).update(salt=salt):
        raise _SupersededError
    still_ours = partial(_lock_own_attempt, study, salt)
    _store_schedule(study, cells, seats, still_ours)
    try:
        _mark_as_locked(study, salt, parts, len(seats))
    except InputError:
        clear_schedule(study, still_ours)
        raise


@transaction.atomic
def _mark_as_locked(study: Study, salt: str, parts: dict[str, Any], seat_count: int) -> None:
    qualifying = _qualifying_cells(study) if study.protocol.qualification else []
    study = _lock_own_attempt(study, salt)
    Cell.objects.bulk_create(qualifying)
    if study.protocol.recruitment:
        recruiting.create_link(study)
    study.status = Study.Status.LOCKED
    study.locked_at = timezone.now()
    study.seat_count = seat_count
    study.manifest = parts
    study.lock_hash = manifest.lock_hash(parts)
    study.instructions = instructions_text(_style(study))
    study.lock_error = ""
    study.save()
    log.record(actor=None, action="study locked", subject=study, detail=study.lock_hash)


def _lock_own_attempt(study: Study, salt: str) -> Study:
    fresh = lock_study_row(study)
    if not _as_requested(study).filter(salt=salt).exists():
        raise _SupersededError
    return fresh


def _as_requested(study: Study) -> QuerySet[Study]:
    return Study.objects.filter(
        pk=study.pk, status=Study.Status.DESIGN, version=study.version_id, protocol_json=study.protocol_json
    )


def _survey(version: CorpusVersion, step: Callable[[], None]) -> _Survey:
    rows = list(version.histories.values_list("pk", "name", "public", "thread_name", "pair", "content_hash"))
    survey = _Survey(*_read_histories(version, tuple(row[-1] for row in rows), step), {}, {}, {}, {})
    by_pair = dict[str, list[str]]()
    for pk, name, public, thread, pair, _ in rows:
        survey.row_ids[name] = pk
        survey.public_hashes[name] = public
        if thread:
            survey.threads[name] = thread
        survey.pair_hashes[name] = by_pair.setdefault(pair, []) if pair else []
        survey.pair_hashes[name].append(public)
    return survey


def _read_histories(version: CorpusVersion, hashes: tuple[str, ...], step: Callable[[], None]) -> _Histories:
    """Return the scorable histories' entries, and every history's fingerprints. `hashes` identify their content."""
    if known := _last_read.get(hashes):
        for _ in hashes:
            step()
        return known
    entries, fingerprints = [], []
    for _, history in sealed.load_version(version):
        fingerprints.append(manifest.fingerprints(history))
        if not why_unscorable(history):
            changes = history.sealed.target_key.action != "RETAIN"
            entries.append(schedule.Entry(history.id, history.family, history.pair, history.kind, changes))
        step()
    _last_read.clear()
    _last_read[hashes] = entries, fingerprints
    return entries, fingerprints


def _style(study: Study) -> Style:
    assert study.version is not None
    return study.version.style


def _build_memory_packets(
    study: Study, arms: list[Arm], hashes: set[str], scope: Scope, step: Callable[[], None]
) -> None:
    subject = study_queries.lock_subject(study)
    for memory in memories_behind(arms):
        building.build(
            memory,
            building.of_histories(hashes),
            scope=scope,
            word_caps=[study.protocol.word_cap],
            subject=subject,
            watch=building.in_steps(step),
        )


def _cells(
    study: Study,
    survey: _Survey,
    arms: list[Arm],
    in_use: Iterable[schedule.Cell],
    scope: Scope,
    step: Callable[[], None],
) -> tuple[dict[schedule.Cell, Cell], dict[schedule.Cell, str], set[str], set[str]]:
    """Return the cells' unsaved rows, their packets' digests, the arms that need no warning, and those with items."""
    arms_of: dict[str, list[str]] = {}
    for cell in sorted(in_use):
        arms_of.setdefault(cell.history, []).append(cell.arm)
    examples = _worked_example_hashes(_style(study))
    cells = {}
    digests = {}
    tested = set()
    rewritten = set()
    by_name = {arm.name: arm for arm in arms}
    word_cap = study.protocol.word_cap
    for names in batches(sorted(arms_of, key=lambda name: survey.threads.get(name, "")), 32):
        rows = list(History.objects.filter(pk__in=[survey.row_ids[name] for name in names]).select_related("public"))
        stored = packets.packets_for(histories=rows, arms=arms, word_cap=word_cap, scope=scope)
        for row in sorted(rows, key=lambda row: row.name):
            known_to_all = not examples.isdisjoint(survey.pair_hashes[row.name])
            for arm in arms_of[row.name]:
                cell = schedule.Cell(row.name, arm)
                packet = stored[row.public_id, arm]
                require_within_cap(by_name[arm], packet.value, row.name, word_cap)
                tested |= {arm} if packet.tested else set()
                rewritten |= {arm} if packet.value.items else set()
                digests[cell] = jsontext.digest(packet.value.as_stored())
                cells[cell] = Cell(study=study, history_id=row.pk, packet_id=packet.pk, known_to_all=known_to_all)
            step()
    return cells, digests, tested, rewritten


def _worked_example_hashes(style: Style) -> set[str]:
    """Return the hashes of the Guide's examples, as shipped and as edited. Its thread gives away its whole family."""
    if style == "thread":
        shipped = [history for history in illustrative_thread().histories if history.family == THREAD_FAMILY]
    else:
        shipped = list(map(illustrative_corpus().history, (WORKED_HISTORY, WORKED_MATCHED_HISTORY)))
    rows = History.objects.filter(version__corpus__builtin=True, name__in=[history.id for history in shipped])
    return {*rows.values_list("public_id", flat=True), *(public_hash(history.public) for history in shipped)}


def _qualifying_cells(study: Study) -> list[Cell]:
    """Return the qualification round's unsaved cells, in serving order."""
    arm, names = ROUNDS[_style(study)]
    corpus = corpus_queries.built_in(_style(study))
    assert corpus is not None
    rows = {row.name: row for row in lock_corpus_row(corpus.pk).current.histories.filter(name__in=names)}
    cells = []
    for name in names:
        if name not in rows or why_unscorable(sealed.load(rows[name])):
            raise InputError(
                f"The qualification round needs {name} of the built-in corpus, which is gone or unscorable."
            )
        packet = packets.packet_for(history=rows[name], arm=BUILT_IN[arm], word_cap=DEFAULT_WORD_CAP)
        cells.append(Cell(study=study, history=rows[name], packet=packet, qualifying=True, known_to_all=True))
    return cells
