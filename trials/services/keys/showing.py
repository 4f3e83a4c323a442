"""Every way in which a person can see a key. Each checks their permission and records the exposure first."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from trials import access
from trials.core.errors import InputError, quoted
from trials.core.memory.built_in import Tag, arms_for
from trials.core.memory.history import Decision, Message, Thread
from trials.core.memory.packet import DEFAULT_WORD_CAP, Packet
from trials.core.reports.explanation import Casebook
from trials.core.tasks.revision import corpus as core
from trials.core.tasks.revision.corpus import DecisionKey, Label, unmet_needs
from trials.core.tasks.revision.files.corpus import write_corpus
from trials.core.tasks.revision.scorer import scorer_of
from trials.core.tasks.revision.solver import NoSolutionError, explain, solve, why_unscorable
from trials.errors import ConflictError, NotFoundError
from trials.models import AuditRow, Cell, CorpusVersion, Exposure, History, Role, Study, TrialSession, User, log
from trials.services.corpora import corpus_queries
from trials.services.keys import exposures, sealed
from trials.services.memories import packets
from trials.services.studies import study_queries
from trials.services.studies.audit_queries import Scope
from trials.services.studies.study_queries import readers_of
from trials.services.transactions.locks import lock_session_row


class Reveal(NamedTuple):
    history: str
    key: dict[str, DecisionKey]
    target: str
    matched_history: str | None


@transaction.atomic
def reveal(*, reader: User, session: TrialSession) -> Reveal:
    if session.reader_id != reader.pk:
        raise NotFoundError(access.NOTHING_HERE)
    lock_session_row(session)
    if session.scored_at is None:
        raise ConflictError("The key is revealed only after scoring. Submit an answer first.")
    if session.feedback_held and reader.recruited:
        raise ConflictError("This study does not show its scores or its keys.")
    if session.feedback_held:
        raise ConflictError("This study shows scores and keys only after it has closed. Ask again then.")
    row = session.history
    if session.revealed_at is None:
        if session.is_self_chosen:
            access.require_own_trial_usable(reader, session)
        session.revealed_at = timezone.now()
        session.save(update_fields=["revealed_at"])
        exposures.record(person=reader, public_hashes=[row.public_id], source=Exposure.Source.REVEAL)
        log.record(actor=reader, action="key revealed", subject=session.study or row.version.corpus, detail=row.name)
    part = sealed.load(row).sealed
    matched = row.matched()
    return Reveal(row.name, part.key, part.target, matched.name if matched else None)


def open_study(*, actor: User, study: Study, source: Exposure.Source) -> Scope:
    """Open a study's answers and keys to its coordinator. The study must come from `study_queries.run` or `run_by`."""
    open_studies(actor=actor, studies=[study], source=source)
    return Scope(study.corpus, study)


def open_studies(*, actor: User, studies: Sequence[Study], source: Exposure.Source) -> None:
    if not all(readers_of(study).answers_visible for study in studies):
        raise ConflictError("Answers and outcomes stay sealed until the study is closed. Close it first.")
    _expose_unseen(actor, Cell.objects.filter(study__in=studies, qualifying=False), source)


def open_practice(*, actor: User, corpus_name: str) -> Scope:
    """Open everyone's practice on a corpus to its authors and coordinators."""
    if not access.has_role(actor, Role.AUTHOR):
        access.require_role(actor, Role.COORDINATOR)
    scope = Scope(corpus_queries.named(corpus_queries.visible(actor), corpus_name), None)
    _expose_unseen(actor, scope.audit_rows(), Exposure.Source.AUDIT)
    return scope


def _expose_unseen(actor: User, rows: QuerySet[Cell] | QuerySet[AuditRow], source: Exposure.Source) -> None:
    # Only served trials have a session. Filtering on that lets the index skip what may be millions of them.
    seen = Exposure.objects.filter(user=actor, source=source, session=None).values("public_hash")
    unseen = rows.exclude(history__public__in=seen).values_list("history__public", flat=True).distinct()
    exposures.record(person=actor, public_hashes=unseen, source=source)


def history_within(scope: Scope, row: History) -> core.History:
    """Load a history of an opened scope, with any key correction."""
    study = scope.study
    return sealed.load(row) if study is None else sealed.load_corrected(study, row, study.score_version)


def casebook_within(scope: Scope, history_name: str, arm: str = "") -> Casebook:
    """Diagnose the packets of one history of an opened study: those of one arm, or of all."""
    study = scope.study
    assert study is not None
    cells = study.cells.filter(qualifying=False, history__name=history_name).select_related("history", "packet__body")
    found = list((cells.filter(packet__arm=arm) if arm else cells).order_by("pk"))
    if not found:
        raise InputError.at(
            "history", f"the study has no packet of {quoted(history_name)}{f' under {arm}' * bool(arm)}."
        )
    history = history_within(scope, found[0].history)
    scorer = scorer_of((study.manifest or {})["scorer_version"])
    casebook = Casebook.empty()
    # As in the report, a searching model's first repeat that was no error stands for its arm.
    searched = study_queries.searching_sessions(study).filter(history=found[0].history)
    in_order = searched.exclude(submissions__absence="error").select_related("packet__body").order_by("-seat__number")
    own = {session.packet.arm: session.packet for session in in_order}
    for packet in (own.get(cell.packet.arm, cell.packet) for cell in found):
        casebook.add(history, packet.arm, packet.word_cap, packet.value, scorer(history, packet.value))
    return casebook


def open_history(*, author: User, row: History, source: Exposure.Source) -> core.History:
    access.require_role(author, Role.AUTHOR)
    exposures.record(person=author, public_hashes=[row.public_id], source=source)
    return sealed.load(row)


def open_corpus(*, version: CorpusVersion) -> core.Corpus:
    """Load a whole corpus for a command on the server, where there is no person to record as exposed."""
    histories = tuple(history for _, history in sealed.load_version(version))
    return core.Corpus(version.corpus.name, version.status, histories, version.origin)


def export(
    *, actor: User | None, version: CorpusVersion, public_only: bool = False, include_private: bool = False
) -> Iterator[bytes]:
    """Stream the corpus file. Even without keys this is an exposure, since it shows both histories of each pair."""
    access.require_role(actor, Role.AUTHOR)
    access.require_shareable(version.status, include_private)
    with transaction.atomic():
        hashes = list(version.histories.values_list("public_id", flat=True))
        exposures.record(person=actor, public_hashes=hashes, source=Exposure.Source.EXPORT)
        detail = f"version {version.number}, {'without' if public_only else 'with'} keys"
        log.record(actor=actor, action="corpus exported", subject=version.corpus, detail=detail)
    return write_corpus(
        version.corpus.name, version.status, _exported(version), version.origin, public_only=public_only
    )


def _exported(version: CorpusVersion) -> Iterator[core.History]:
    for _, history in sealed.load_version(version):
        yield history
    # Raising here leaves the file without its closing lines, so it cannot be mistaken for a complete one.
    if not CorpusVersion.objects.filter(pk=version.pk, content_hash=version.content_hash).exists():
        raise ConflictError("The corpus was edited during the export. Export it again.")


class Working(NamedTuple):
    """One decision's stated key, beside the solver's answer and its steps."""

    decision: Decision
    is_target: bool
    stated: DecisionKey
    solved: DecisionKey | None
    steps: list[str]


class ArmView(NamedTuple):
    arm: Tag
    packet: Packet
    # The groups of records that a correct citation needs and the packet lacks.
    lost: list[tuple[str, ...]]


class Entry(NamedTuple):
    position: int
    message: Message | None
    # Whether the pair diverges here, and if so what the matched history has instead.
    diverges: bool = False
    other: Message | None = None
    label: Label | None = None


class BenchView(NamedTuple):
    history: core.History
    unscorable: str | None
    workings: list[Working]
    arms: list[ArmView]
    matched: core.History | None
    divergence: list[int]

    def entries(self) -> Iterator[Entry]:
        """Yield the messages to show. For a thread, yield only those that concern either history of the pair."""
        messages = self.history.public.messages
        if isinstance(messages, Thread):
            yield from self._thread_entries(messages)
            return
        others = self.matched.public.messages if self.matched else ()
        diverging = set(self.divergence)
        for position, (message, other) in enumerate(zip_longest(messages, others)):
            if position in diverging:
                yield Entry(position, message, diverges=True, other=other)
            elif message is not None:
                yield Entry(position, message)

    def _thread_entries(self, thread: Thread) -> Iterator[Entry]:
        labels = {label.id: label for label in self.history.sealed.records}
        others = self.matched.public.messages if self.matched else ()
        concerned = {thread.positions[name] for name in self.history.sealed.labelled_with_context()}
        for position in sorted(concerned.union(place for place in self.divergence if place < len(thread))):
            message = thread[position]
            diverges = position in self.divergence
            other = others.message(message.id or "") if diverges and isinstance(others, Thread) else None
            yield Entry(position, message, diverges, other, labels.get(message.id or ""))


def inspect(*, author: User, row: History, source: Exposure.Source) -> BenchView:
    history = open_history(author=author, row=row, source=source)
    matched_row = row.matched()
    matched = open_history(author=author, row=matched_row, source=source) if matched_row else None
    stored = packets.packets_for(
        histories=[row], arms=arms_for(history.public.style).values(), word_cap=DEFAULT_WORD_CAP
    )
    return BenchView(
        history=history,
        unscorable=why_unscorable(history),
        workings=_workings(history),
        arms=[_arm_view(history, packet.method, packet.value) for packet in stored.values()],
        matched=matched,
        divergence=core.divergence(history, matched) if matched else [],
    )


def _workings(history: core.History) -> list[Working]:
    part = history.sealed
    try:
        solutions = solve(history.labelled, part.logic)
    except NoSolutionError:
        solutions = {}
    workings = []
    for decision in history.public.decisions:
        solution = solutions.get(decision.id)
        solved, steps = (solution.key, explain(solution, part.logic)) if solution else (None, [])
        workings.append(Working(decision, decision.id == part.target, part.key[decision.id], solved, steps))
    return workings


def _arm_view(history: core.History, arm: Tag, packet: Packet) -> ArmView:
    held = history.sealed.logic.understood(packet.record_ids)
    lost = {group for key in history.sealed.key.values() for group in unmet_needs(key, held)}
    return ArmView(arm, packet, sorted(lost))
