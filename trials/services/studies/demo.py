"""A finished study, answered by scripts, for a first look at the audit."""

import random

from django.db import transaction

from trials.core.stats.values import Gate
from trials.core.studies.protocol import StudyProtocol
from trials.core.tasks.revision.files.corpus import ILLUSTRATIVE
from trials.core.tasks.revision.simulated import simulated_answer
from trials.core.tasks.revision.solver import oracle_answer
from trials.errors import ConflictError
from trials.models import Participant, Role, Study
from trials.services import people
from trials.services.answering import answers, study_trials
from trials.services.keys import sealed
from trials.services.studies import closing, design, locking, seating

_PROTOCOL = StudyProtocol(
    slug="demo",
    question="A demonstration of the audit. Its readers are scripts that slip at random, so it measures nothing.",
    corpus=ILLUSTRATIVE,
    arms=("decision_ledger", "nn_projected", "bm25"),
    gates=(
        Gate("ledger-wins", "primary", "decision_ledger", "nn_projected", above=0.05),
        Gate("few-false-revisions", "false_revision", "decision_ledger", below=0.4),
    ),
    overlap=2,
    word_cap=400,
    seed=1,
    simulated=True,
)


@transaction.atomic
def ensure_demo() -> Study:
    if study := Study.objects.filter(slug=_PROTOCOL.slug).first():
        if not study.protocol.simulated or str(study.owner) != "demo":
            raise ConflictError('This bench has a study "demo" of its own. Set REVBENCH_HOME to an empty folder.')
        return study
    coordinator = people.create_user(actor=None, username="demo", roles=[Role.COORDINATOR])
    study = locking.request(actor=coordinator, study=design.create(actor=coordinator, protocol=_PROTOCOL))
    locking.lock_now(study.pk, lambda: None)  # No worker runs yet.
    study.refresh_from_db()
    rng = random.Random(_PROTOCOL.seed)
    for number in range(1, study.seat_count + 1):
        script = people.create_user(actor=None, username=f"simulated-{number:02}", roles=[Role.ANNOTATOR])
        participant = seating.seat_reader(actor=coordinator, study=study, user=script)
        _read_seat(participant, rng.uniform(0.05, 0.3), rng)
    return closing.close(actor=coordinator, study=study)


def _read_seat(participant: Participant, slip_rate: float, rng: random.Random) -> None:
    while trial := study_trials.next_trial(reader=participant.user, slug=_PROTOCOL.slug):
        history = sealed.load(participant.sessions.get(pk=trial.id).history)
        oracle = oracle_answer(history.labelled, history.sealed.logic, trial.packet)
        answer = simulated_answer(oracle, trial.packet, slip_rate, rng)
        answers.submit(reader=participant.user, session_id=trial.id, answer=answer)
