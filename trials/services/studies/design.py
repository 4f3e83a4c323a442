"""Creates, changes and previews a study before it is locked."""

import secrets

import msgspec
from django.db import IntegrityError, transaction

from trials import access
from trials.core.errors import InputError, quoted
from trials.core.formats import jsontext
from trials.core.memory.built_in import arm_named, public_arms
from trials.core.studies.planner import Plan
from trials.core.studies.protocol import StudyProtocol, fitted_to
from trials.core.tasks.revision.solver import why_unscorable
from trials.errors import ConflictError
from trials.models import Corpus, Role, Study, TrialSession, User, log
from trials.services.answering import trial_sessions
from trials.services.keys import sealed
from trials.services.memories import packets
from trials.services.studies import locking, study_queries
from trials.services.studies.study_queries import readers_of
from trials.services.transactions.locks import lock_corpus_row, lock_study_row, require_unchanged


def new_seed() -> int:
    """Return a random seed that is small enough for any JSON parser to read exactly."""
    return secrets.randbits(53)


def create(*, actor: User, protocol: StudyProtocol) -> Study:
    access.require_role(actor, Role.COORDINATOR)
    study = Study(slug=protocol.slug, owner=actor)
    corpus, plan = locking.plan(actor, protocol)  # Planning can take seconds, so it stays out of the transaction.
    with transaction.atomic():
        lock_corpus_row(corpus.pk)  # So that it is not deleted meanwhile.
        try:
            _save(study, protocol, corpus, plan, default_seed=new_seed())
        except IntegrityError:
            raise ConflictError(f"The short name {quoted(protocol.slug)} is taken. Choose another.") from None
        log.record(actor=actor, action="study created", subject=study)
    return study


def change(*, actor: User, study: Study, protocol: StudyProtocol, opened_hash: str = "") -> Study:
    require_in_design(study)
    if protocol.slug != study.slug:
        raise InputError(f"A study keeps its slug, which is {quoted(study.slug)}.")
    corpus, plan = locking.plan(actor, protocol)
    with transaction.atomic():
        lock_corpus_row(corpus.pk)
        study = lock_study_row(study)
        require_in_design(study)
        require_unchanged("The protocol", opened_hash=opened_hash, present_hash=study.frozen_protocol.hash)
        _save(study, protocol, corpus, plan, default_seed=study.protocol.seed)
        log.record(actor=actor, action="protocol changed", subject=study)
    return study


def require_in_design(study: Study) -> None:
    readers_of(study).require_led_by_coordinator()
    progress = study_queries.lock_progress(study)
    if study.status != Study.Status.DESIGN or (progress and progress.running):
        raise ConflictError("The protocol is locked, or being locked. Record a change as an amendment.")


def _save(study: Study, protocol: StudyProtocol, corpus: Corpus, plan: Plan, *, default_seed: int | None) -> None:
    if protocol.seed is None:
        protocol = msgspec.structs.replace(protocol, seed=default_seed)
    protocol = fitted_to(corpus.current.style, protocol)
    study.corpus = corpus
    study.protocol = protocol
    study.protocol_json = jsontext.encode(protocol).decode()
    study.seat_count = plan.seats
    study.version = None
    study.lock_error = ""
    study.save()


def preview(*, actor: User, study: Study) -> TrialSession:
    """Open a random trial as a reader would see it. It counts in no result, but it exposes the coordinator."""
    readers_of(study).require_led_by_coordinator()
    if study.status != Study.Status.DESIGN:
        raise ConflictError("Previews end at the lock, since the coordinator sees no trial until the study closes.")
    protocol = study.protocol
    corpus = study_queries.usable_corpus(actor, protocol.corpus)
    access.require_practice_open(actor, corpus)
    candidates = corpus.current.histories.exclude(scorable=False).order_by("?")[:20]
    history = next((row for row in candidates if not why_unscorable(sealed.load(row))), None)
    if history is None:
        raise ConflictError("No scorable history was found. See the corpus's checks.")
    # All arms' packets look alike, so use one that needs no download or server.
    offered = public_arms(corpus.current.style)
    name = secrets.choice([name for name in protocol.arms if name in offered] or ["recent"])
    arm = arm_named(name, corpus.current.style, protocol.search)
    packet = packets.packet_for(history=history, arm=arm, word_cap=protocol.word_cap)
    return trial_sessions.open_on_current_version(
        reader=actor, history=history, packet=packet, study=study, purpose=TrialSession.Purpose.PREVIEW
    )
